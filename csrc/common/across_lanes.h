// What moves data between the lanes of a vector: votes, reductions and compaction.
#pragma once

#include "common/arithmetic.h"

namespace p2s {
namespace {

// Bit i is set where lane i of a comparison holds.
template <class Mask>
P2S_INLINE unsigned lanes_where(Mask mask) {
  constexpr bool kNarrow = sizeof(mask[0]) == 4;
#if defined(__AVX512F__)
  return kNarrow ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__x86_64__)
  return kNarrow ? P2S_X86(movemask_ps)(Floats(mask)) : P2S_X86(movemask_pd)(Doubles(mask));
#else
  return kNarrow ? vaddvq_u32(uint32x4_t(mask) & uint32x4_t{1, 2, 4, 8})
                 : unsigned(vaddvq_u64(uint64x2_t(mask) & uint64x2_t{1, 2}));
#endif
}

// lanes_where(a < b). AVX-512 compares straight into bits, which compilers do not find alone.
#ifdef __AVX512F__
P2S_INLINE unsigned lanes_below(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
P2S_INLINE unsigned lanes_below(Doubles a, Doubles b) {
  return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
}
#else
template <class V>
P2S_INLINE unsigned lanes_below(V a, V b) {
  return lanes_where(a < b);
}
#endif

// Adds one in the lanes where a comparison holds.
template <class Mask, class I>
P2S_INLINE I count_if(Mask mask, I counts) {
  return kVectorBytes == 64 ? (mask ? counts + 1 : counts) : counts - mask;
}

// Folds a vector in half until one lane is left.
template <class T, bool kGreatest, class V>
P2S_INLINE T extreme_lane(V values) {
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return kGreatest ? greater<T>(values[0], values[1]) : lesser<T>(values[0], values[1]);
  } else {
    typedef T Half __attribute__((vector_size(sizeof(V) / 2)));
    Half halves[2];
    __builtin_memcpy(halves, &values, sizeof values);
    return extreme_lane<T, kGreatest>(kGreatest ? greater(halves[0], halves[1])
                                                : lesser(halves[0], halves[1]));
  }
}
template <class T, class V>
P2S_INLINE T least_lane(V values) {
  return extreme_lane<T, false>(values);
}
template <class T, class V>
P2S_INLINE T greatest_lane(V values) {
  return extreme_lane<T, true>(values);
}

// Stores the chosen lanes of a vector side by side. It may write a whole vector's width.
template <class T>
class Compaction {
 public:
#if defined(__AVX512F__)
  explicit Compaction(unsigned lanes) : lanes_(lanes) {}

  P2S_INLINE void store(float* to, Floats values) const {
    store_lanes(to, _mm512_mask_compress_ps(values, __mmask16(lanes_), values));
  }
  P2S_INLINE void store(double* to, Doubles values) const {
    store_lanes(to, _mm512_mask_compress_pd(values, __mmask8(lanes_), values));
  }

 private:
  unsigned lanes_;
#elif defined(__AVX2__)
  explicit Compaction(unsigned lanes)
      : sources_(splat<IndexLanes<float> >(kTable.sources[lanes % kChoices]) >>
                 lane_numbers<float>() * 4) {}

  P2S_INLINE void store(T* to, Lanes<T> values) const {
    store_lanes(to, _mm256_permutevar8x32_ps(Floats(values), __m256i(sources_)));
  }

 private:
  static constexpr unsigned kChoices = 1 << kLanes<T>;

  // For each choice of lanes, the 32-bit words to take, four bits to a word.
  struct Table {
    int32_t sources[kChoices];
  };
  static constexpr Table kTable = [] {
    Table table{};
    for (unsigned lanes = 0; lanes < kChoices; ++lanes) {
      for (int word = 0, taken = 0; word < 8; ++word) {
        if (lanes >> (word * 4 / sizeof(T)) & 1) table.sources[lanes] |= word << 4 * taken++;
      }
    }
    return table;
  }();

  IndexLanes<float> sources_;
#else
  explicit Compaction(unsigned lanes) : lanes_(lanes) {}

  P2S_INLINE void store(T* to, Lanes<T> values) const {
    P2S_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) *to = values[lane], to += lanes_ >> lane & 1;
  }

 private:
  unsigned lanes_;
#endif
};

}  // namespace
}  // namespace p2s
