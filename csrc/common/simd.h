// Vectors of the widest registers that this translation unit is compiled for.
#pragma once

#ifdef __x86_64__
// GCC 12 warns of its own AVX-512 header's undefined vectors.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#else
#include <arm_neon.h>
#endif

#include "common/portable.h"

namespace p2s {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#define P2S_X86(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#define P2S_X86(name) _mm256_##name
#else
constexpr int kVectorBytes = 16;
#define P2S_X86(name) _mm_##name
#endif

template <class T>
struct LaneTypes;
template <>
struct LaneTypes<float> {
  typedef int32_t Index;
  typedef float Values __attribute__((vector_size(kVectorBytes)));
  typedef Index Indices __attribute__((vector_size(kVectorBytes)));
};
template <>
struct LaneTypes<double> {
  typedef int64_t Index;
  typedef double Values __attribute__((vector_size(kVectorBytes)));
  typedef Index Indices __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Lanes = typename LaneTypes<T>::Values;
// Integers as wide as T, so that a comparison of values can select among them.
template <class T>
using LaneIndex = typename LaneTypes<T>::Index;
template <class T>
using IndexLanes = typename LaneTypes<T>::Indices;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

using Floats = Lanes<float>;
using Doubles = Lanes<double>;

#if !defined(__x86_64__)
P2S_INLINE Floats fused(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
P2S_INLINE Doubles fused(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
P2S_INLINE Floats root(Floats a) { return vsqrtq_f32(a); }
P2S_INLINE Doubles root(Doubles a) { return vsqrtq_f64(a); }
#else
#ifdef __FMA__
P2S_INLINE Floats fused(Floats a, Floats b, Floats c) { return P2S_X86(fmadd_ps)(a, b, c); }
P2S_INLINE Doubles fused(Doubles a, Doubles b, Doubles c) { return P2S_X86(fmadd_pd)(a, b, c); }
#else
P2S_INLINE Floats fused(Floats a, Floats b, Floats c) { return a * b + c; }
P2S_INLINE Doubles fused(Doubles a, Doubles b, Doubles c) { return a * b + c; }
#endif
P2S_INLINE Floats root(Floats a) { return P2S_X86(sqrt_ps)(a); }
P2S_INLINE Doubles root(Doubles a) { return P2S_X86(sqrt_pd)(a); }
#endif

// 2^x for x well inside the exponent's range, to about one rounding error.
template <class T>
P2S_INLINE Lanes<T> power_of_two_lanes(Lanes<T> x) {
  constexpr int kMantissaBits = sizeof(T) == 4 ? 23 : 52;
  constexpr int kDegree = sizeof(T) == 4 ? 6 : 12;
  // Adding this leaves the nearest integer in the low bits of the sum.
  constexpr T kRounder = T(3) * T(int64_t{1} << (kMantissaBits - 1));
  const Lanes<T> shifted = x + kRounder;
  const Lanes<T> fraction = x - (shifted - kRounder);

  double taylor[kDegree + 1] = {1};
  P2S_UNROLL
  for (int n = 1; n <= kDegree; ++n) taylor[n] = taylor[n - 1] * M_LN2 / n;
  Lanes<T> sum = T(taylor[kDegree]) - Lanes<T>{};
  P2S_UNROLL
  for (int n = kDegree - 1; n >= 0; --n) sum = fused(sum, fraction, T(taylor[n]) - Lanes<T>{});
  return (Lanes<T>)((IndexLanes<T>)sum + ((IndexLanes<T>)shifted << kMantissaBits));
}
P2S_INLINE Floats power_of_two(Floats x) { return power_of_two_lanes<float>(x); }
P2S_INLINE Doubles power_of_two(Doubles x) { return power_of_two_lanes<double>(x); }

// Loads and stores at any alignment.
template <class V, class T>
P2S_INLINE V load_lanes(const T* from) {
  V values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}
template <class V, class T>
P2S_INLINE void store_lanes(T* to, V values) {
  __builtin_memcpy(to, &values, sizeof values);
}

// 0, 1, 2, ...
template <class T>
P2S_INLINE IndexLanes<T> lane_numbers() {
  IndexLanes<T> numbers{};
  P2S_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

}  // namespace p2s
