// Opens the emulated instructions to tests/kernels/test_primitives.py. The arrays of the first two have a row for each lane.
#include "../emulation/cuda_host.h"

#include "../kanmsconv.cu"

using namespace bearing_edge;

extern "C" {

void warp_multiply_tiles(float (*sums)[4], const Pair (*a)[4], const uint2* b) {
  emulation::launch(1, 32, 0, [=] { multiply_tiles(sums[threadIdx.x], a[threadIdx.x], b[threadIdx.x]); });
}

void warp_load_tile(Pair (*a)[4], const Pair (*half_rows)[4]) {
  emulation::launch(1, 32, 0, [=] { load_tile(a[threadIdx.x], half_rows[threadIdx.x]); });
}

void each_multiply_add(Pair* out, const Pair* a, const Pair* b, const Pair* c, int count) {
  for (int i = 0; i < count; ++i) out[i] = multiply_add(a[i], b[i], c[i]);
}

void each_tanh(Pair* out, const Pair* x, int count) {
  for (int i = 0; i < count; ++i) out[i] = approximate_tanh(x[i]);
}

void each_gelu(Pair* out, const Pair* x, int count) {
  for (int i = 0; i < count; ++i) out[i] = gelu(x[i]);
}

}  // extern "C"
