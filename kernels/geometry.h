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
constexpr int kQuarter = kThreads / 4;
// The last stage has window / 32 time steps, and the tensor cores take them 16 at a time.
constexpr int kWindowStep = 512;
constexpr int kLongestWindow = 2048;
constexpr int kMostChannels = 4;
constexpr int kStemChannels = 32;
constexpr int kFeatures = 256;
constexpr int kBases = 8;
constexpr int kTermsOfWarp = (1 + kBases) * kFeatures / kWarps;
constexpr int kTaps = 9;                                       // of the widest branch
constexpr int kHalo = kTaps / 2;                               // zeros that it reads beyond each end
constexpr int kBranchWords = kTaps + 3;                        // for two channels: taps, bias, scale and shift
constexpr int kMostWalked = 4 * kLongestWindow / kWindowStep;  // rows that one thread of a branch makes

// An eighth of the width, padded to the 16 inputs that the tensor cores take.
BEARING_EDGE_ANYWHERE constexpr int squeezed_units(int wide) { return wide < 128 ? 16 : wide / 8; }

// A stage's output has a row for each time step. Four spare words put eight neighbouring rows into different banks.
// Every other eight rows have them in front, which does the same for the shortcut, which reads every second row.
BEARING_EDGE_ANYWHERE constexpr int row_words(int channels) { return channels / 2 + 4; }
BEARING_EDGE_ANYWHERE constexpr int row_start(int row, int channels) { return row * row_words(channels) + (row & 8) / 2; }

// Stages pass their output back and forth between two buffers. Each is largest when it is first used.
BEARING_EDGE_ANYWHERE constexpr int first_buffer_words(int window) { return window / 4 * row_words(kStemChannels); }
BEARING_EDGE_ANYWHERE constexpr int second_buffer_words(int window) { return window / 8 * row_words(2 * kStemChannels); }

// Holds the signals, then each stage's reduced channels, of which the last are the largest, then the head's terms.
BEARING_EDGE_ANYWHERE constexpr int hidden_words(int window) { return kFeatures / 8 * (kHalo + window / 16) + kHalo; }
BEARING_EDGE_ANYWHERE constexpr int signal_words(int window) { return window / 2 + 8; }
static_assert(hidden_words(kWindowStep) >= kMostChannels * signal_words(kWindowStep), "the signals must fit");
static_assert(hidden_words(kWindowStep) >= kWarps * kTermsOfWarp / 2, "the terms must fit");

// A partial sum for each thread, the means, and the squeezed units.
constexpr int kScalarWords = kThreads + kFeatures / 2 + squeezed_units(kFeatures) / 2;

BEARING_EDGE_ANYWHERE constexpr int shared_bytes(int window) {
  return 4 * (kScalarWords + first_buffer_words(window) + second_buffer_words(window) + hidden_words(window));
}

static_assert(shared_bytes(kLongestWindow) <= 99 * 1024, "an RTX card gives a block 99 KB");

// The packed weights, in the order that the kernel meets them. A product is its bias, then its FP16 matrix.
BEARING_EDGE_ANYWHERE constexpr int product_words(int inputs, int outputs) { return outputs + inputs * outputs / 2; }
BEARING_EDGE_ANYWHERE constexpr int stem_words() { return kStemChannels + product_words(16 * kMostChannels, kStemChannels); }
BEARING_EDGE_ANYWHERE constexpr int stage_words(int wide) {
  const int gate = product_words(wide, squeezed_units(wide)) + product_words(squeezed_units(wide), wide);
  return product_words(wide / 2, wide / 4) + wide / 2 * kBranchWords + gate + product_words(wide / 2, wide);
}
BEARING_EDGE_ANYWHERE constexpr int weight_words(int classes) {
  const int head = (classes + 15) / 16 * kWarps * product_words(kTermsOfWarp, 16);
  return stem_words() + stage_words(64) + stage_words(128) + stage_words(256) + head;
}

}  // namespace bearing_edge
