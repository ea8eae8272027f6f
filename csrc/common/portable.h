// What every back end needs before anything else.
#pragma once

#include <math.h>
#include <stdint.h>

// Always inlined: an out-of-line copy built for AVX-512 could be linked into every caller.
#ifdef __CUDACC__
#define P2S_INLINE __host__ __device__ __forceinline__
#define P2S_UNROLL _Pragma("unroll")
#else
#define P2S_INLINE inline __attribute__((always_inline))
#define P2S_UNROLL _Pragma("GCC unroll 32")
#endif

namespace p2s {

// Each x_cpu.cpp is compiled once for each of these. The baseline is SSE2 or NEON.
enum class Isa { baseline, avx2, avx512 };

template <class T>
P2S_INLINE constexpr T blocks_of(T count, int size) {
  return (count + size - 1) / size;
}

}  // namespace p2s

// Ends an x_cpu.cpp or x_cuda.cu: emits its entry point in both precisions.
#define P2S_INSTANTIATE_CPU(Problem)                          \
  template void run_cpu<Isa::P2S_ISA>(const Problem<float>&); \
  template void run_cpu<Isa::P2S_ISA>(const Problem<double>&)
#define P2S_INSTANTIATE_CUDA(Problem)                   \
  template void run_cuda(const Problem<float>&, void*); \
  template void run_cuda(const Problem<double>&, void*)

// Follows a problem's struct in x.h: declares its entry points.
#define P2S_DECLARE_KERNELS(Problem)   \
  template <Isa isa, class T>          \
  void run_cpu(const Problem<T>& job); \
  template <class T>                   \
  void run_cuda(const Problem<T>& job, void* stream)
