// What the CPU solver needs of lanes, beyond common/across_lanes.h.
#pragma once

#include "common/across_lanes.h"

namespace p2s {
namespace {

// Lane i gets the value of lane i ^ kFlip.
template <int kFlip, class V>
P2S_INLINE V flipped(V values) {
  constexpr int kCount = sizeof(V) / sizeof(values[0]);
#ifdef __clang__
  V result;
  P2S_UNROLL
  for (int lane = 0; lane < kCount; ++lane) result[lane] = values[lane ^ kFlip];
  return result;
#else
  decltype(values < values) sources{};
  P2S_UNROLL
  for (int lane = 0; lane < kCount; ++lane) sources[lane] = lane ^ kFlip;
  return __builtin_shuffle(values, sources);
#endif
}

// Given the two least of each lane, leaves the two least of all in every lane.
template <class V, int kFlip = sizeof(V) / sizeof(V{}[0]) / 2>
P2S_INLINE void two_least(V& first, V& second) {
  if constexpr (kFlip > 0) {
    const V other = flipped<kFlip>(first);
    second = lesser(lesser(second, flipped<kFlip>(second)), greater(first, other));
    first = lesser(first, other);
    two_least<V, kFlip / 2>(first, second);
  }
}

// The least of all lanes, in every lane.
template <class V, int kFlip = sizeof(V) / sizeof(V{}[0]) / 2>
P2S_INLINE V least_of(V values) {
  if constexpr (kFlip == 0) {
    return values;
  } else {
    return least_of<V, kFlip / 2>(lesser(values, flipped<kFlip>(values)));
  }
}

// Bit i is set where a[i] <= b[i], neither being NaN.
template <class V>
P2S_INLINE unsigned at_most(V a, V b) {
  return lanes_below(b, a) ^ ((1u << sizeof(V) / sizeof(a[0])) - 1);
}

#if defined(__AVX512F__)
P2S_INLINE Floats look_up(const float* table, IndexLanes<float> places) {
  return _mm512_mask_i32gather_ps(Floats{}, 0xffff, __m512i(places), table, sizeof(float));
}
#elif defined(__AVX2__)
P2S_INLINE Floats look_up(const float* table, IndexLanes<float> places) {
  return _mm256_i32gather_ps(table, __m256i(places), sizeof(float));
}
#endif
template <class T>
P2S_INLINE Lanes<T> look_up(const T* table, IndexLanes<T> places) {
  Lanes<T> values{};
  P2S_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) values[lane] = table[places[lane]];
  return values;
}

// Appends first + i to `list` for each set bit i, and may write kLanes<float> places in all.
P2S_INLINE int* append_bits(int* list, unsigned bits, int first) {
#ifdef __AVX512F__
  store_lanes(list, _mm512_maskz_compress_epi32(bits, __m512i(lane_numbers<float>() + first)));
  return list + count_bits(bits);
#else
  for (; bits; bits &= bits - 1) *list++ = first + lowest_bit(bits);
  return list;
#endif
}

template <class T>
struct Lowest {
  T value;
  int place;
};

// The least value among vector_at(0), ..., vector_at(vectors - 1), none of them NaN.
template <class T, class VectorAt>
P2S_INLINE Lowest<T> lowest(int vectors, const VectorAt& vector_at) {
  Lanes<T> least = splat<Lanes<T>>(kInfinity<T>);
  IndexLanes<T> where{}, number{};
  for (int vector = 0; vector < vectors; ++vector, number += 1) {
    const Lanes<T> values = vector_at(vector);
    where = values < least ? number : where;
    least = lesser(values, least);
  }
  const Lanes<T> overall = least_of(least);
  const int lane = lowest_bit(at_most(least, overall));
  return {overall[0], int(where[lane]) * kLanes<T> + lane};
}

}  // namespace
}  // namespace p2s
