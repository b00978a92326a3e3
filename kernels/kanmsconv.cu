// KanMSConv from raw windows to logits in one launch: a block of 512 threads for each window.
//
// Activations stay in shared memory as pairs of FP16 channels. Matrix products run on tensor cores with FP32 sums, and
// GELU and the depthwise branches work on both halves of a pair at once. Each layer first fetches its weights into
// registers, and only then waits at a barrier for the layer before it, so that the two waits overlap.
// bearing_edge/runtime/cuda/packing.py lays the weights out.
#include "geometry.h"
#include "primitives.cuh"

namespace bearing_edge {

struct Workspace {
  Pair* hidden;
  Pair* partial_sums;
  Pair* means;
  Pair* squeezed;
};

// Each layer makes its own. With one for all, the compiler keeps addresses from layer to layer, and runs out of registers.
struct Thread {
  const unsigned index = thread_index();
  const int lane = index % 32, warp = index / 32;
  // A quarter of the block loads each input channel, and later runs each branch.
  const int quarter = index / kQuarter, in_quarter = index % kQuarter;
  // In a tile of sums, a thread holds columns 2 * tile_pair and the next, of rows tile_row and tile_row + 8.
  const int tile_row = index % 32 / 4, tile_pair = index % 4;
};

// A constant between 0 and 2 as FP16, in both halves.
BEARING_EDGE_ANYWHERE constexpr Pair both(double value) {
  unsigned exponent = 15;
  for (; value < 1; value *= 2) --exponent;
  return 0x10001 * ((exponent << 10) + unsigned((value - 1) * 1024 + 0.5));
}
constexpr Pair kHalf = both(0.5);

// x (1 + tanh(a x + b x^3)) / 2, with the FP16 values of a and b that come closest to GELU: within 3e-4.
__device__ inline Pair gelu(Pair x) {
  constexpr Pair a = both(0.7998), b = both(0.03482);
  const Pair angle = multiply(x, multiply_add(multiply(x, x), b, a));
  const Pair half = multiply(x, kHalf);
  return multiply_add(half, approximate_tanh(angle), half);
}

__device__ inline float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};
struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines the lanes that lie a multiple of APART from each other.
template <int APART = 1, class Combine>
__device__ inline float across_warp(float value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance >= APART; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

template <class Combine>
__device__ inline float of_four(float4 values, Combine combine) {
  return combine(combine(values.x, values.y), combine(values.z, values.w));
}

// One warp's share of a product with DEPTH inputs and OUT outputs: the weights of 8 TILES columns, in registers.
template <int DEPTH, int OUT, int TILES = 2>
struct Panel {
  static constexpr int kSteps = DEPTH / 16, kPanels = OUT / (8 * TILES);
  // Twelve fragments fit the registers. The deepest products fetch their last steps while they work on the first.
  static constexpr int kAhead = kSteps * TILES < 12 ? kSteps : 12 / TILES;
  // Where there are fewer panels than warps, those that have the same one take 16 rows each in turn.
  static constexpr int kRowStep = 16 * kWarps / kPanels;
  __device__ int first_row() const { return me.index / (32 * kPanels) * 16; }
  __device__ int first_tile() const { return me.index / 32 % kPanels * TILES; }
  __device__ int pair(int tile) const { return 4 * (first_tile() + tile) + me.tile_pair; }

  const Thread me;
  const uint2* matrix;
  float2 bias[TILES];
  uint2 fragments[TILES][kAhead];

  __device__ explicit Panel(Thread thread) : me(thread) {}

  __device__ void fetch(const float* weights) {
    const float2* biases = reinterpret_cast<const float2*>(weights) + pair(0);
    matrix = reinterpret_cast<const uint2*>(weights + OUT) + first_tile() * kSteps * 32 + me.lane;
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
      bias[tile] = biases[4 * tile];
#pragma unroll
      for (int step = 0; step < kAhead; ++step) fragments[tile][step] = matrix[(tile * kSteps + step) * 32];
    }
  }

  // sums = 16 rows * weights + bias. Each lane names row me.lane % 16. To multiply one vector, all name the same.
  __device__ void apply(const Pair* row, float (&sums)[TILES][4]) const {
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
      sums[tile][0] = sums[tile][2] = bias[tile].x;
      sums[tile][1] = sums[tile][3] = bias[tile].y;
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      Pair inputs[4];
      load_tile(inputs, row + me.lane / 16 * 4 + 8 * step);
#pragma unroll
      for (int tile = 0; tile < TILES; ++tile) {
        multiply_tiles(sums[tile], inputs, step < kAhead ? fragments[tile][step] : matrix[(tile * kSteps + step) * 32]);
      }
    }
  }
};

// Leaves each channel in `hidden` as FP16, between eight zeros each side, and returns the factor that restores its
// size. Dividing by the peak is what lets a signal of any size through FP16.
__device__ inline float load_window(const float* samples, int window, int channels, bool standardise, Workspace work) {
  const Thread me;
  constexpr int kMostLoads = kLongestWindow / kWindowStep;
  const int loads = me.quarter < channels ? window / kWindowStep : 0;
  float* slots = reinterpret_cast<float*>(work.partial_sums);  // for each warp a peak, a sum and a sum of squares
  const float4* slots_of_quarters = reinterpret_cast<const float4*>(slots);
  samples += me.quarter * window;

  const float origin = standardise && loads ? samples[0] : 0.0f;
  float4 values[kMostLoads];
  float peak = 1e-30f;
#pragma unroll
  for (int i = 0; i < kMostLoads; ++i) {
    if (i < loads) values[i] = reinterpret_cast<const float4*>(samples)[i * kQuarter + me.in_quarter];
  }
#pragma unroll
  for (int i = 0; i < kMostLoads && i < loads; ++i) {
    float4& four = values[i];
    four = {four.x - origin, four.y - origin, four.z - origin, four.w - origin};
    peak = fmaxf(peak, of_four({fabsf(four.x), fabsf(four.y), fabsf(four.z), fabsf(four.w)}, Largest()));
  }
  peak = across_warp(peak, Largest());
  if (me.lane == 0) slots[me.warp] = peak;
  __syncthreads();

  // A standardised channel has a scale of its own. Otherwise they keep their proportions.
  peak = standardise ? of_four(slots_of_quarters[me.quarter], Largest()) : across_warp(slots[me.lane % kWarps], Largest());
  const float inverse = 1.0f / peak;
  float sum = 0.0f, squares = 0.0f;
#pragma unroll
  for (int i = 0; i < kMostLoads && i < loads; ++i) {
    float4& four = values[i];
    four = {four.x * inverse, four.y * inverse, four.z * inverse, four.w * inverse};
    sum += of_four(four, Sum());
    squares += four.x * four.x + four.y * four.y + four.z * four.z + four.w * four.w;
  }
  if (loads) {
    sum = across_warp(sum, Sum());
    squares = across_warp(squares, Sum());
    if (me.lane == 0) {
      slots[kWarps + me.warp] = sum;
      slots[2 * kWarps + me.warp] = squares;
    }
  }
  __syncthreads();

  if (loads) {
    // The first sample is now 0, so the mean is within sqrt(window) deviations of 0, and the variance keeps its digits.
    const float mean = standardise ? __fdividef(of_four(slots_of_quarters[4 + me.quarter], Sum()), window) : 0.0f;
    const float variance = __fdividef(of_four(slots_of_quarters[8 + me.quarter], Sum()), window) - mean * mean;
    const float gain = standardise ? rsqrtf(variance + 1e-12f) : 1.0f;
    const auto scaled = [&](float a, float b) { return pack((a - mean) * gain, (b - mean) * gain); };
    Pair* signal = work.hidden + me.quarter * signal_words(window);
#pragma unroll
    for (int i = 0; i < kMostLoads && i < loads; ++i) {
      const float4 four = values[i];
      reinterpret_cast<uint2*>(signal + 4)[i * kQuarter + me.in_quarter] = {scaled(four.x, four.y), scaled(four.z, four.w)};
    }
    if (me.in_quarter < 4) signal[me.in_quarter] = signal[4 + window / 2 + me.in_quarter] = 0;
  }
  return standardise ? 1.0f : peak;
}

// The convolution is a product whose rows overlap in the signal. Taking its even and its odd outputs as two
// products puts both halves of each average in the same thread.
__device__ inline void stem(const Pair* signals, int window, int channels, float size, const float* weights, Pair* out) {
  const Thread me;
  using Filters = Panel<16 * kMostChannels, kStemChannels>;  // a step for each channel
  Filters filters(me);
  filters.fetch(weights + kStemChannels);
  const float2* all_scales = reinterpret_cast<const float2*>(weights);
  const float2 scales[2] = {all_scales[filters.pair(0)], all_scales[filters.pair(1)]};
  __syncthreads();
#pragma unroll 1
  for (int row = filters.first_row(); row < window / 4; row += Filters::kRowStep) {
    float sums[2][2][4] = {};  // even and odd, of each tile
#pragma unroll
    for (int channel = 0; channel < kMostChannels && (channel == 0 || channel < channels); ++channel) {
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const Pair* top = signals + channel * signal_words(window) + 2 * (row + me.tile_row) + odd + me.tile_pair;
        const Pair inputs[4] = {top[0], top[16], top[4], top[20]};
#pragma unroll
        for (int tile = 0; tile < 2; ++tile) multiply_tiles(sums[odd][tile], inputs, filters.fragments[tile][channel]);
      }
    }
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const float2 scale = {size * scales[tile].x, size * scales[tile].y}, bias = filters.bias[tile];
      const auto activated = [&](const float* two) { return gelu(pack(two[0] * scale.x + bias.x, two[1] * scale.y + bias.y)); };
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Pair even = activated(sums[0][tile] + 2 * half), odd = activated(sums[1][tile] + 2 * half);
        out[(row + me.tile_row) * row_words(kStemChannels) + half * row_start(8, kStemChannels) + filters.pair(tile)] =
            multiply_add(even, kHalf, multiply(odd, kHalf));
      }
    }
  }
}

// A 1x1 convolution to a quarter of the width. In z each pair of channels runs along time, between kHalo zeros.
template <int WIDE>
__device__ inline void reduce(const Pair* x, int rows, const float* weights, Pair* z) {
  const Thread me;
  using Reducer = Panel<WIDE / 2, WIDE / 4>;
  Reducer reducer(me);
  reducer.fetch(weights);
  __syncthreads();
#pragma unroll 1
  for (int row = reducer.first_row(); row < rows; row += Reducer::kRowStep) {
    float sums[2][4];
    reducer.apply(x + row * row_words(WIDE / 2) + row_start(me.lane % 16, WIDE / 2), sums);
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      Pair* top = z + reducer.pair(tile) * (kHalo + rows) + kHalo + row + me.tile_row;
      top[0] = gelu(pack(sums[tile][0], sums[tile][1]));
      top[8] = gelu(pack(sums[tile][2], sums[tile][3]));
    }
  }
  if (me.index <= WIDE / 8) *reinterpret_cast<uint4*>(z + me.index * (kHalo + rows)) = {};
}

template <int COUNT>
__device__ inline void read_pairs(Pair (&pairs)[COUNT], const void* from) {
#pragma unroll
  for (int i = 0; i < COUNT; i += 4) {
    const uint4 four = static_cast<const uint4*>(from)[i / 4];
    pairs[i] = four.x, pairs[i + 1] = four.y, pairs[i + 2] = four.z, pairs[i + 3] = four.w;
  }
}

// A thread keeps one branch's taps for two channels, and slides them over 16 inputs in registers, for 4 rows at a time.
// Narrow branches are padded with zeros to the widest, so that every warp runs the same code.
template <int WIDE>
__device__ inline void branches(const Pair* z, int rows, const float* weights, Pair* y, Pair* partial_sums) {
  const Thread me;
  constexpr int kPairs = WIDE / 8, kWalkers = kQuarter / kPairs;
  const int pair = me.in_quarter % kPairs, walker = me.in_quarter / kPairs, target = me.quarter * kPairs + pair;
  constexpr Pair kShare = both(1.0 / kMostWalked);  // of each row in a thread's total, which then can't overflow
  Pair own[kBranchWords];
  read_pairs(own, weights + target * kBranchWords);
  const Pair *taps = own, bias = own[kTaps], scale = own[kTaps + 1], shift = own[kTaps + 2];
  __syncthreads();
  Pair total = 0;
#pragma unroll 1
  for (int row = 4 * walker; row < rows; row += 4 * kWalkers) {
    Pair inputs[16];
    read_pairs(inputs, z + pair * (kHalo + 2 * rows) + 2 * row);
    Pair* outputs = y + row_start(row, WIDE) + target;
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      Pair sum = bias;
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) sum = multiply_add(taps[tap], inputs[2 * step + tap], sum);
      const Pair output = outputs[step * row_words(WIDE)] = gelu(multiply_add(gelu(sum), scale, shift));
      total = multiply_add(output, kShare, total);
    }
  }
  partial_sums[walker * WIDE / 2 + target] = total;
}

// The first half of squeeze and excitation: from the branches' sums to their means, and on to a few units.
template <int WIDE>
__device__ inline void squeeze(int rows, const float* weights, Workspace work) {
  const Thread me;
  using Squeezer = Panel<WIDE, squeezed_units(WIDE), 1>;
  const bool squeezes = me.warp < Squeezer::kPanels;
  Squeezer squeezer(me);
  if (squeezes) squeezer.fetch(weights);
  __syncthreads();
  if (me.index < WIDE / 2) {
    float2 sum = {};
#pragma unroll
    for (int walker = 0; walker < kThreads; walker += WIDE / 2) {
      const float2 part = unpack(work.partial_sums[walker + me.index]);
      sum = {sum.x + part.x, sum.y + part.y};
    }
    const float factor = __fdividef(kMostWalked, rows);
    work.means[me.index] = pack(sum.x * factor, sum.y * factor);
  }
  __syncthreads();
  if (squeezes) {
    float sums[1][4];
    squeezer.apply(work.means, sums);
    if (me.tile_row == 0) work.squeezed[squeezer.pair(0)] = pack(fmaxf(sums[0][0], 0.0f), fmaxf(sums[0][1], 0.0f));
  }
}

// y = GELU(y * gate + shortcut(x)), in place. Each warp excites the gates of its own columns.
template <int WIDE>
__device__ inline void residual(const Pair* x, int rows, const float* weights, const Pair* squeezed, Pair* y) {
  const Thread me;
  using Shortcut = Panel<WIDE / 2, WIDE>;
  Panel<squeezed_units(WIDE), WIDE> exciter(me);
  Shortcut shortcut(me);
  exciter.fetch(weights);
  shortcut.fetch(weights + product_words(squeezed_units(WIDE), WIDE));
  __syncthreads();
  float sums[2][4];
  exciter.apply(squeezed, sums);
  const Pair gates[2] = {pack(sigmoid(sums[0][0]), sigmoid(sums[0][1])), pack(sigmoid(sums[1][0]), sigmoid(sums[1][1]))};
#pragma unroll 1
  for (int row = shortcut.first_row(); row < rows; row += Shortcut::kRowStep) {
    shortcut.apply(x + 2 * row * row_words(WIDE / 2) + row_start(me.lane % 16 * 2, WIDE / 2), sums);  // every second row
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Pair& slot = y[(row + me.tile_row) * row_words(WIDE) + half * row_start(8, WIDE) + shortcut.pair(tile)];
        slot = gelu(multiply_add(slot, gates[tile], pack(sums[tile][2 * half], sums[tile][2 * half + 1])));
      }
    }
  }
}

// Halves the rows and doubles the channels, to WIDE. Returns the next layer's weights.
template <int WIDE>
__device__ inline const float* stage(const Pair* x, int rows, const float* weights, Pair* y, Workspace work) {
  const float* branch_weights = weights + product_words(WIDE / 2, WIDE / 4);
  const float* squeeze_weights = branch_weights + WIDE / 2 * kBranchWords;
  const float* residual_weights = squeeze_weights + product_words(WIDE, squeezed_units(WIDE));
  reduce<WIDE>(x, rows, weights, work.hidden);
  branches<WIDE>(work.hidden, rows / 2, branch_weights, y, work.partial_sums);
  squeeze<WIDE>(rows / 2, squeeze_weights, work);
  residual<WIDE>(x, rows / 2, residual_weights, work.squeezed, y);
  return weights + stage_words(WIDE);
}

__device__ inline float spline(float x, int basis) {
  const float distance = fabsf(x * 2.5f + (3.5f - basis));  // knots are 0.4 apart, and the first centre is -1.4
  const float outer = fmaxf(2.0f - distance, 0.0f), inner = fmaxf(1.0f - distance, 0.0f);
  return (outer * outer * outer - 4.0f * inner * inner * inner) * (1.0f / 6);
}

// Averages over time, and expands each feature into the terms that the head weighs: SiLU and eight cubic B-splines.
// A warp has 16 features. Each pair of them has four lanes, which share out the rows and then the splines.
__device__ inline void pool(const Pair* y, int rows, bool splines, float* features, Pair* terms) {
  const Thread me;
  const int pair = me.lane % 8, share = me.lane / 8;
  Pair* own_terms = terms + me.warp * (kTermsOfWarp / 2);
  const Pair* column = y + 8 * me.warp + pair;
  __syncthreads();
  float2 mean = {};
#pragma unroll 1
  for (int row = 4 * share; row < rows; row += 16) {
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const float2 values = unpack(column[row_start(row, kFeatures) + step * row_words(kFeatures)]);
      mean = {mean.x + values.x, mean.y + values.y};
    }
  }
  mean = {__fdividef(across_warp<8>(mean.x, Sum()), rows), __fdividef(across_warp<8>(mean.y, Sum()), rows)};
  if (share == 0) {
    reinterpret_cast<float2*>(features)[8 * me.warp + pair] = mean;
    own_terms[pair] = splines ? pack(mean.x * sigmoid(mean.x), mean.y * sigmoid(mean.y)) : pack(mean.x, mean.y);
  }
#pragma unroll
  for (int first = 0; first < kBases; first += 4) {
    own_terms[8 * (1 + first + share) + pair] = pack(spline(mean.x, first + share), spline(mean.y, first + share));
  }
}

// For 16 classes at a time, every warp weighs its own terms, and then the warps' sums are added.
__device__ inline void classify(const Pair* terms, const float* weights, int classes, float* partial_sums, float* logits) {
  const Thread me;
  weights += me.warp * product_words(kTermsOfWarp, 16);
#pragma unroll 1
  for (int first = 0; first < classes; first += 16, weights += kWarps * product_words(kTermsOfWarp, 16)) {
    Panel<kTermsOfWarp, 16> head(me);
    head.fetch(weights);
    __syncthreads();
    float sums[2][4];
    head.apply(terms + me.warp * (kTermsOfWarp / 2), sums);
    if (me.tile_row == 0) {
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        reinterpret_cast<float2*>(partial_sums)[8 * me.warp + head.pair(tile)] = {sums[tile][0], sums[tile][1]};
      }
    }
    __syncthreads();
    if (me.warp == 0 && me.lane < 16 && first + me.lane < classes) {
      float logit = 0.0f;
#pragma unroll
      for (int other = 0; other < kWarps; ++other) logit += partial_sums[16 * other + me.lane];
      logits[first + me.lane] = logit;
    }
  }
}

}  // namespace bearing_edge

// windows[blocks][channels][window] -> logits[blocks][classes] and features[blocks][kFeatures], all aligned to 16 bytes.
// Launch a block of kThreads for each window, with shared_bytes(window) of dynamic shared memory.
// No pointer is __restrict__: ptxas would then know the weights to be constant, and fetch them after the barriers.
extern "C" __global__ void __launch_bounds__(bearing_edge::kThreads, 2)
    kanmsconv(const float* windows, const float* weights, float* logits, float* features,
              int window, int classes, int standardise, int splines, int channels) {
  using namespace bearing_edge;
  Pair* scalars = shared_memory();
  Pair* first = scalars + kScalarWords;
  Pair* second = first + first_buffer_words(window);
  Pair* hidden = second + second_buffer_words(window);
  const Workspace work = {hidden, scalars, scalars + kThreads, scalars + kThreads + kFeatures / 2};
  const unsigned long long item = blockIdx.x;

  const float size = load_window(windows + item * channels * window, window, channels, standardise, work);
  stem(hidden, window, channels, size, weights, first);
  weights = stage<64>(first, window / 4, weights + stem_words(), second, work);
  weights = stage<128>(second, window / 8, weights, first, work);
  weights = stage<256>(first, window / 16, weights, second, work);
  pool(second, window / 32, splines, features + item * kFeatures, hidden);
  classify(hidden, weights, classes, reinterpret_cast<float*>(work.partial_sums), logits + item * classes);
}
