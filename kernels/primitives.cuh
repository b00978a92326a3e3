// The few instructions that have no plain C++ spelling. emulation/cuda_host.h defines the same ones for a CPU.
// They are written in PTX so that NVRTC needs no CUDA header.
#pragma once

#include "geometry.h"

namespace bearing_edge {

// Two FP16 values, the first in the low half.
using Pair = unsigned int;

#ifdef __CUDACC__

// threadIdx.x, read afresh, so that the compiler can't tell that it is the same as before.
__device__ inline unsigned thread_index() {
  unsigned index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < kThreads);
  return index;
}

__device__ inline Pair pack(float first, float second) {
  Pair pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline float2 unpack(Pair pair) {
  float2 values;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(values.x), "=f"(values.y)
      : "r"(pair));
  return values;
}

// These three work on both halves at once, in FP16.
__device__ inline Pair multiply(Pair a, Pair b) {
  Pair product;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
  return product;
}

__device__ inline Pair multiply_add(Pair a, Pair b, Pair c) {
  Pair sum;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(b), "r"(c));
  return sum;
}

// Within 2^-10.987, by the PTX manual.
__device__ inline Pair approximate_tanh(Pair x) {
  Pair result;
  asm("tanh.approx.f16x2 %0, %1;" : "=r"(result) : "r"(x));
  return result;
}

// Loads a[16 x 16] for multiply_tiles from shared memory, across a warp. Lanes 0 to 15 give the addresses of the rows,
// and lanes 16 to 31 those of their second halves, each aligned to 16 bytes.
__device__ inline void load_tile(Pair (&a)[4], const Pair* half_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
      : "r"(static_cast<unsigned>(__cvta_generic_to_shared(half_row)))
      : "memory");
}

// sums[16 x 8] += a[16 x 16] * b[16 x 8] across a warp, with FP16 operands and FP32 sums.
__device__ inline void multiply_tiles(float (&sums)[4], const Pair (&a)[4], uint2 b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y));
}

__device__ inline Pair* shared_memory() {
  extern __shared__ __align__(16) Pair memory[];
  return memory;
}

#endif

}  // namespace bearing_edge
