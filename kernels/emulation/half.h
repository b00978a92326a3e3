// FP16 for the emulation. Most processors have no instructions for it, and the compiler's routines are slow.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace emulation {

template <class Value, class Function>
std::array<Value, 1 << 16> for_every_half(Function function) {
  std::array<Value, 1 << 16> table;
  for (unsigned bits = 0; bits < table.size(); ++bits) table[bits] = function(std::bit_cast<_Float16>(std::uint16_t(bits)));
  return table;
}

inline const auto kHalves = for_every_half<float>([](float value) { return value; });
inline float from_half(unsigned bits) { return kHalves[bits]; }

// To the nearest, and ties to even.
inline unsigned to_half(double value) {
  const std::uint64_t bits = std::bit_cast<std::uint64_t>(value);
  const unsigned sign = bits >> 63 << 15;
  const double size = std::fabs(value);
  if (!(size < 65520)) return sign | (std::isnan(value) ? 0x7fff : 0x7c00);
  if (size < 0x1p-14) return sign | (std::bit_cast<std::uint64_t>(size + 0x1p28) & 0x7ff);  // the sum's last bit is 2^-24
  const std::uint64_t rounded = std::bit_cast<std::uint64_t>(size) + (1ull << 41) - 1 + (bits >> 42 & 1);
  return sign | ((rounded >> 42) - ((1023 - 15) << 10));
}

// The PTX manual says of tanh.approx.f16 only that it is within 2^-10.987, and exact for zeros and infinities. This is
// the worst that it may be: the FP16 value nearest to zero within that error, so that the errors never cancel.
inline const auto kWorstTanh = for_every_half<std::uint16_t>([](double x) {
  if (!std::isfinite(x)) return to_half(std::tanh(x));
  const double least = std::fmax(std::tanh(std::fabs(x)) - std::exp2(-10.987), 0);
  const unsigned nearest = to_half(least);
  return (from_half(nearest) < least ? nearest + 1 : nearest) | (std::signbit(x) ? 0x8000 : 0);
});
inline unsigned worst_tanh(unsigned bits) { return kWorstTanh[bits]; }

}  // namespace emulation
