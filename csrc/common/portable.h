// What every back end needs before anything else.
#pragma once

#include <math.h>
#include <stdint.h>

#include <type_traits>

// Always inlined: an out-of-line copy built for AVX-512 could be linked into every caller.
#ifdef __CUDACC__
#define P2S_INLINE __host__ __device__ __forceinline__
#define P2S_INLINE_LAMBDA
#define P2S_UNROLL _Pragma("unroll")
#else
#define P2S_INLINE inline __attribute__((always_inline))
#define P2S_INLINE_LAMBDA __attribute__((always_inline))
#define P2S_UNROLL _Pragma("GCC unroll 32")
#endif

namespace p2s {

// Each x_cpu.cpp is compiled once for each of these. The baseline is SSE2 or NEON.
enum class Isa { baseline, avx2, avx512 };

template <class T>
P2S_INLINE constexpr T blocks_of(T count, int size) {
  return (count + size - 1) / size;
}

// The integer as wide as T.
template <class T>
using Word = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

#ifdef __CUDA_ARCH__
P2S_INLINE int count_bits(unsigned bits) { return __popc(bits); }
P2S_INLINE int lowest_bit(unsigned bits) { return __ffs(bits) - 1; }
P2S_INLINE int highest_bit(unsigned bits) { return 31 - __clz(bits); }
#else
P2S_INLINE int count_bits(unsigned bits) { return __builtin_popcount(bits); }
P2S_INLINE int lowest_bit(unsigned bits) { return __builtin_ctz(bits); }
P2S_INLINE int highest_bit(unsigned bits) { return 31 - __builtin_clz(bits); }
#endif

// The least n with 2^n >= count.
P2S_INLINE int levels_over(int count) { return count > 1 ? highest_bit(count - 1) + 1 : 0; }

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
