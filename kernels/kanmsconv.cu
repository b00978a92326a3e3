// KanMSConv from raw windows to logits in one launch: a block of 512 threads for each window.
//
// Activations stay in shared memory as FP16, a row for each time step. The stem and the 1x1 convolutions run on
// tensor cores with FP32 sums, and all other arithmetic is FP32. Each layer ends with a barrier.
// bearing_edge/runtime/cuda/packing.py lays the weights out.
#include "geometry.h"
#include "primitives.cuh"

namespace bearing_edge {

struct Workspace {
  Pair* hidden;
  float* partial_sums;
  float* per_channel;  // a stage's means and then its gates; at the end, the features
  float* squeezed;
};

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warp() { return threadIdx.x / 32; }
// In a tile of sums, a thread holds columns 2 * tile_pair() and the next, of rows tile_row() and tile_row() + 8.
__device__ inline int tile_row() { return lane() / 4; }
__device__ inline int tile_pair() { return lane() % 4; }
__device__ inline float2 two_at(const float* values, int pair) { return reinterpret_cast<const float2*>(values)[pair]; }

// relu(x) - |x| Phi(-|x|), with the polynomial of bearing_edge/simd/formulas.py. Unlike fmaxf, this keeps a NaN.
__device__ inline float gelu(float x) {
  const float a = fminf(fabsf(x), 6.0f);
  float tail = 0.917003922f + a * (-0.0914931289f + a * (-0.0317182843f +
               a * (-0.00111046106f + a * (0.00194035639f + a * -0.000191025421f))));
  tail *= tail;
  tail *= tail;
  return 0.5f * (x + fabsf(x)) - a * tail * tail;
}

__device__ inline float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};
struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Combine>
__device__ inline float across_warp(float value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

// Each call needs kWarps slots of its own.
template <class Combine>
__device__ inline float across_block(float value, Combine combine, float* slots) {
  value = across_warp(value, combine);
  if (lane() == 0) slots[warp()] = value;
  __syncthreads();
  value = slots[0];
#pragma unroll
  for (int other = 1; other < kWarps; ++other) value = combine(value, slots[other]);
  return value;
}

// sums += rows[16 x DEPTH] * weights[DEPTH x 8 TILES], for one warp.
template <int DEPTH, int TILES>
__device__ inline void multiply_rows(float (&sums)[TILES][4], const Pair* rows, int stride, const float* weights) {
  const Pair* top = rows + tile_row() * stride + tile_pair();
  const Pair* bottom = top + 8 * stride;
  const uint2* fragments = reinterpret_cast<const uint2*>(weights) + lane();
#pragma unroll 2
  for (int step = 0; step < DEPTH / 16; ++step) {
    const Pair a[4] = {top[8 * step], bottom[8 * step], top[8 * step + 4], bottom[8 * step + 4]};
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) multiply_tiles(sums[tile], a, fragments[(tile * (DEPTH / 16) + step) * 32]);
  }
}

// A 1x1 convolution. `finish(row, pair, first, second)` receives every two neighbouring channels of every row.
template <int IN, int OUT, int TILES, class Finish>
__device__ inline void pointwise(const Pair* x, int stride, int rows, const float* weights, Finish finish) {
  constexpr int kPanels = OUT / (8 * TILES);
#pragma unroll 1
  for (int task = warp(); task < rows / 16 * kPanels; task += kWarps) {
    const int row = task / kPanels * 16, column = task % kPanels * 8 * TILES;
    float sums[TILES][4] = {};
    multiply_rows<IN>(sums, x + row * stride, stride, weights + OUT + column * IN / 2);
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
      const int pair = column / 2 + 4 * tile + tile_pair();
      const float2 bias = two_at(weights, pair);
      finish(row + tile_row(), pair, sums[tile][0] + bias.x, sums[tile][1] + bias.y);
      finish(row + tile_row() + 8, pair, sums[tile][2] + bias.x, sums[tile][3] + bias.y);
    }
  }
}

// Leaves the window in `hidden` as FP16, after seven zeros, and returns the factor that restores its size.
// Dividing by the peak is what lets a signal of any size through FP16.
__device__ inline float load_window(const float* samples, int window, bool standardise, Workspace work) {
  constexpr int kEach = kLongestWindow / kThreads;
  const float origin = standardise ? samples[0] : 0.0f;
  float values[kEach], peak = 1e-30f;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    values[i] = i * kThreads < window ? samples[i * kThreads + threadIdx.x] - origin : 0.0f;
    peak = fmaxf(peak, fabsf(values[i]));
  }
  float size = across_block(peak, Largest(), work.partial_sums), sum = 0.0f, mean = 0.0f;
  const float inverse = 1.0f / size;
#pragma unroll
  for (int i = 0; i < kEach; ++i) sum += values[i] *= inverse;
  if (standardise) {
    mean = across_block(sum, Sum(), work.partial_sums + kWarps) / window;
    float squares = 0.0f;
#pragma unroll
    for (int i = 0; i < kEach; ++i) squares += i * kThreads < window ? (values[i] - mean) * (values[i] - mean) : 0.0f;
    size = rsqrtf(across_block(squares, Sum(), work.partial_sums + 2 * kWarps) / window + 1e-12f);
  }
  unsigned short* signal = reinterpret_cast<unsigned short*>(work.hidden);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (i * kThreads < window) signal[7 + i * kThreads + threadIdx.x] = pack(values[i] - mean, 0.0f) & 0xffff;
  }
  if (threadIdx.x < 16) signal[threadIdx.x < 7 ? threadIdx.x : window + threadIdx.x] = 0;
  __syncthreads();
  return size;
}

// The convolution is a product whose rows overlap in the signal. Taking its even and its odd outputs as two
// products puts both halves of each average in the same thread.
__device__ inline void stem(const Pair* signal, float size, int rows, const float* weights, Pair* out) {
  const float *scales = weights, *biases = weights + kStemChannels, *matrix = biases + kStemChannels;
#pragma unroll 1
  for (int task = warp(); task < rows / 8; task += kWarps) {
    const int row = task / 2 * 16, column = task % 2 * 16;
    float even[2][4] = {}, odd[2][4] = {};
    multiply_rows<16>(even, signal + 2 * row, 2, matrix + column * 8);
    multiply_rows<16>(odd, signal + 2 * row + 1, 2, matrix + column * 8);
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const int pair = column / 2 + 4 * tile + tile_pair();
      const float2 scale = two_at(scales, pair), bias = two_at(biases, pair);
      const auto pooled = [&](int i, float factor, float shift) {
        return 0.5f * (gelu(even[tile][i] * factor + shift) + gelu(odd[tile][i] * factor + shift));
      };
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        out[(row + tile_row() + 8 * half) * row_words(kStemChannels) + pair] =
            pack(pooled(2 * half, size * scale.x, bias.x), pooled(2 * half + 1, size * scale.y, bias.y));
      }
    }
  }
  __syncthreads();
}

template <int WIDE>
__device__ inline void reduce(const Pair* x, int rows, const float* weights, Pair* z) {
  constexpr int kPairs = WIDE / 8;
  pointwise<WIDE / 2, WIDE / 4, 2>(x, row_words(WIDE / 2), rows, weights, [&](int row, int pair, float a, float b) {
    z[row * kPairs + pair] = pack(gelu(a), gelu(b));
  });
  const int halo = threadIdx.x;
  if (halo < kHalo * kPairs) z[halo - kHalo * kPairs] = z[rows * kPairs + halo] = 0;
  __syncthreads();
}

// A quarter of the block runs each branch. A thread keeps two channels' taps and walks along time.
template <int WIDE, int BRANCH>
__device__ inline void branch(const Pair* z, int rows, const float* weights, Pair* y, float* partial_sums) {
  constexpr int kSize = 3 + 2 * BRANCH, kFirstTap = BRANCH * (BRANCH + 2);
  constexpr int kPairs = WIDE / 8, kWalkers = kThreads / 4 / kPairs;
  const int pair = threadIdx.x % kPairs, walker = threadIdx.x % (kThreads / 4) / kPairs, target = BRANCH * kPairs + pair;
  float2 taps[kSize];
#pragma unroll
  for (int k = 0; k < kSize; ++k) taps[k] = two_at(weights, (kFirstTap + k) * kPairs + pair);
  const float* per_channel = weights + kTaps * WIDE / 4;
  const float2 bias = two_at(per_channel, target);
  const float2 scale = two_at(per_channel + WIDE, target), shift = two_at(per_channel + 2 * WIDE, target);
  float2 total = {0.0f, 0.0f};
#pragma unroll 2
  for (int row = walker; row < rows; row += kWalkers) {
    float2 sum = bias;
#pragma unroll
    for (int k = 0; k < kSize; ++k) {
      const float2 value = unpack(z[(2 * row + k - kSize / 2) * kPairs + pair]);
      sum.x += taps[k].x * value.x;
      sum.y += taps[k].y * value.y;
    }
    const float a = gelu(gelu(sum.x) * scale.x + shift.x), b = gelu(gelu(sum.y) * scale.y + shift.y);
    y[row * row_words(WIDE) + target] = pack(a, b);
    total.x += a;
    total.y += b;
  }
  reinterpret_cast<float2*>(partial_sums)[walker * WIDE / 2 + target] = total;
}

template <int WIDE>
__device__ inline void branches(const Pair* z, int rows, const float* weights, Pair* y, float* partial_sums) {
  switch (threadIdx.x / (kThreads / 4)) {
    case 0: branch<WIDE, 0>(z, rows, weights, y, partial_sums); break;
    case 1: branch<WIDE, 1>(z, rows, weights, y, partial_sums); break;
    case 2: branch<WIDE, 2>(z, rows, weights, y, partial_sums); break;
    default: branch<WIDE, 3>(z, rows, weights, y, partial_sums);
  }
  __syncthreads();
}

// Squeeze and excitation: from the branches' sums to a gate for each channel.
template <int WIDE>
__device__ inline void gate(int rows, const float* weights, Workspace work) {
  constexpr int kSqueezed = WIDE / 8;
  const float *squeeze_bias = weights + kSqueezed * WIDE, *excite = squeeze_bias + kSqueezed;
  const int channel = threadIdx.x;
  if (channel < WIDE) {
    float sum = 0.0f;
#pragma unroll
    for (int walker = 0; walker < kPartialSums / WIDE; ++walker) sum += work.partial_sums[walker * WIDE + channel];
    work.per_channel[channel] = __fdividef(sum, rows);
  }
  __syncthreads();
  for (int unit = warp(); unit < kSqueezed; unit += kWarps) {
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < WIDE; i += 32) sum += weights[unit * WIDE + i + lane()] * work.per_channel[i + lane()];
    sum = across_warp(sum, Sum());
    if (lane() == 0) work.squeezed[unit] = fmaxf(sum + squeeze_bias[unit], 0.0f);
  }
  __syncthreads();
  if (channel < WIDE) {
    float sum = excite[kSqueezed * WIDE + channel];
#pragma unroll
    for (int unit = 0; unit < kSqueezed; ++unit) sum += excite[unit * WIDE + channel] * work.squeezed[unit];
    work.per_channel[channel] = sigmoid(sum);
  }
  __syncthreads();
}

// y = GELU(y * gate + shortcut(x)), in place. The shortcut reads every second row.
template <int WIDE>
__device__ inline void residual(const Pair* x, int rows, const float* weights, const float* gates, Pair* y) {
  pointwise<WIDE / 2, WIDE, 4>(x, 2 * row_words(WIDE / 2), rows, weights, [&](int row, int pair, float a, float b) {
    Pair& slot = y[row * row_words(WIDE) + pair];
    const float2 value = unpack(slot), scale = two_at(gates, pair);
    slot = pack(gelu(value.x * scale.x + a), gelu(value.y * scale.y + b));
  });
  __syncthreads();
}

// Halves the rows and doubles the channels, to WIDE. Returns the next layer's weights.
template <int WIDE>
__device__ inline const float* stage(const Pair* x, int rows, const float* weights, Pair* y, Workspace work) {
  Pair* z = work.hidden + kHalo * WIDE / 8;
  const float* branch_weights = weights + product_words(WIDE / 2, WIDE / 4);
  const float* gate_weights = branch_weights + branch_words(WIDE);
  reduce<WIDE>(x, rows, weights, z);
  branches<WIDE>(z, rows / 2, branch_weights, y, work.partial_sums);
  gate<WIDE>(rows / 2, gate_weights, work);
  residual<WIDE>(x, rows / 2, gate_weights + gate_words(WIDE), work.per_channel, y);
  return weights + stage_words(WIDE);
}

// Averages over time, and expands each feature into the terms that the head weighs: SiLU and eight cubic B-splines.
__device__ inline void pool(const Pair* y, int rows, bool splines, float* features, float* terms) {
  const int channel = threadIdx.x;
  if (channel < kFeatures) {
    float sum = 0.0f;
#pragma unroll 8
    for (int row = 0; row < rows; ++row) {
      const float2 values = unpack(y[row * row_words(kFeatures) + channel / 2]);
      sum += channel % 2 ? values.y : values.x;
    }
    const float x = features[channel] = __fdividef(sum, rows);
    terms[channel] = splines ? x * sigmoid(x) : x;
#pragma unroll
    for (int basis = 0; basis < kBases; ++basis) {
      const float distance = fabsf(x * 2.5f + 3.5f - basis);  // knots are 0.4 apart, and the first centre is -1.4
      const float outer = fmaxf(2.0f - distance, 0.0f), inner = fmaxf(1.0f - distance, 0.0f);
      terms[(1 + basis) * kFeatures + channel] = (outer * outer * outer - 4.0f * inner * inner * inner) * (1.0f / 6);
    }
  }
  __syncthreads();
}

__device__ inline void classify(const float* terms, int depth, const float* weights, int classes, float* logits) {
#pragma unroll 1
  for (int label = warp(); label < classes; label += kWarps) {
    const float4* row = reinterpret_cast<const float4*>(weights + label * depth);
    float sum = 0.0f;
#pragma unroll 2
    for (int i = lane(); i < depth / 4; i += 32) {
      const float4 weight = row[i], term = reinterpret_cast<const float4*>(terms)[i];
      sum += weight.x * term.x + weight.y * term.y + weight.z * term.z + weight.w * term.w;
    }
    sum = across_warp(sum, Sum());
    if (lane() == 0) logits[label] = sum + weights[classes * depth + label];
  }
}

}  // namespace bearing_edge

// Launch a block of kThreads for each window, with shared_bytes(window) of dynamic shared memory.
extern "C" __global__ void __launch_bounds__(bearing_edge::kThreads, 2)
    kanmsconv(const float* __restrict__ windows, const float* __restrict__ weights, float* __restrict__ logits,
              float* __restrict__ features, int window, int classes, int standardise, int splines) {
  using namespace bearing_edge;
  Pair* first = shared_memory();
  Pair* second = first + first_buffer_words(window);
  Pair* hidden = second + second_buffer_words(window);
  float* scalars = reinterpret_cast<float*>(hidden + hidden_words(window));
  const Workspace work = {hidden, scalars, scalars + kPartialSums, scalars + kPartialSums + kFeatures};
  float* terms = reinterpret_cast<float*>(hidden);
  const unsigned long long item = blockIdx.x;

  const float size = load_window(windows + item * window, window, standardise, work);
  stem(hidden, size, window / 4, weights, first);
  weights = stage<64>(first, window / 4, weights + stem_words(), second, work);
  weights = stage<128>(second, window / 8, weights, first, work);
  weights = stage<256>(first, window / 16, weights, second, work);
  pool(second, window / 32, splines, features + item * kFeatures, terms);
  classify(terms, (splines ? 1 + kBases : 1) * kFeatures, weights, classes, logits + item * classes);
}
