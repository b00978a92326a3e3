// The fused kernel's launch geometry and memory layout, for device and host code alike. Sizes are in 32-bit words.
#pragma once

#ifdef __CUDACC__
#define BEARING_EDGE_ANYWHERE __host__ __device__
#else
#define BEARING_EDGE_ANYWHERE
#endif

namespace bearing_edge {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / 32;
// The last stage has window / 32 time steps, and the tensor cores take them 16 at a time.
constexpr int kWindowStep = 512;
constexpr int kLongestWindow = 2048;
constexpr int kStemChannels = 32;
constexpr int kFeatures = 256;
constexpr int kBases = 8;
constexpr int kTaps = 3 + 5 + 7 + 9;
constexpr int kHalo = 4;  // rows of zeros that the widest branch reads beyond each end
constexpr int kPartialSums = 2 * kThreads;
constexpr int kMostSqueezed = kFeatures / 8;

// Four spare words put the eight rows that a warp reads at once into different banks.
BEARING_EDGE_ANYWHERE constexpr int row_words(int channels) { return channels / 2 + 4; }

// Stages pass their output back and forth between two buffers. Each is largest when it is first used.
BEARING_EDGE_ANYWHERE constexpr int first_buffer_words(int window) { return window / 4 * row_words(kStemChannels); }
BEARING_EDGE_ANYWHERE constexpr int second_buffer_words(int window) { return window / 8 * row_words(2 * kStemChannels); }

// Holds the signal, then each stage's reduced channels, then the head's terms.
BEARING_EDGE_ANYWHERE constexpr int hidden_words(int window) {
  const int reduced = (window / 16 + 2 * kHalo) * (kFeatures / 8), terms = (1 + kBases) * kFeatures;
  return reduced > terms ? reduced : terms;
}

BEARING_EDGE_ANYWHERE constexpr int shared_bytes(int window) {
  const int scalars = kPartialSums + kFeatures + kMostSqueezed;
  return 4 * (first_buffer_words(window) + second_buffer_words(window) + hidden_words(window) + scalars);
}

static_assert(shared_bytes(kLongestWindow) <= 99 * 1024, "an RTX card gives a block 99 KB");

// The packed weights, in the order that the kernel meets them. A product is its bias, then its FP16 matrix.
BEARING_EDGE_ANYWHERE constexpr int product_words(int inputs, int outputs) { return outputs + inputs * outputs / 2; }
BEARING_EDGE_ANYWHERE constexpr int stem_words() { return kStemChannels + product_words(16, kStemChannels); }
BEARING_EDGE_ANYWHERE constexpr int branch_words(int wide) { return kTaps * wide / 4 + 3 * wide; }
BEARING_EDGE_ANYWHERE constexpr int gate_words(int wide) { return 2 * wide * (wide / 8) + wide / 8 + wide; }
BEARING_EDGE_ANYWHERE constexpr int stage_words(int wide) {
  return product_words(wide / 2, wide / 4) + branch_words(wide) + gate_words(wide) + product_words(wide / 2, wide);
}
BEARING_EDGE_ANYWHERE constexpr int weight_words(int classes, bool splines) {
  const int head = classes * ((splines ? 1 + kBases : 1) * kFeatures + 1);
  return stem_words() + stage_words(64) + stage_words(128) + stage_words(256) + head;
}

}  // namespace bearing_edge
