// Pairs of clouds from two sets, named by index so that no cloud is copied.
#pragma once

#include "index/tree.h"

namespace p2s {

template <class T>
struct Member {
  const T* points;
  int count;
};

template <class T>
struct CloudPairs {
  Clouds<T> a, b;
  const int64_t* indices;  // [count, 2]; null pairs each cloud of a with the same one of b
  int64_t count;
  Index<T> a_index, b_index;  // on the CPU

  P2S_INLINE int64_t index(int64_t pair, int side) const {
    return indices ? indices[2 * pair + side] : pair;
  }
  P2S_INLINE Member<T> first(int64_t pair) const { return member(a, index(pair, 0)); }
  P2S_INLINE Member<T> second(int64_t pair) const { return member(b, index(pair, 1)); }

  // An index out of range names an empty cloud.
  static P2S_INLINE Member<T> member(const Clouds<T>& set, int64_t cloud) {
    if (cloud < 0 || cloud >= set.batch) return {nullptr, 0};
    return {set.points(cloud), set.count(cloud)};
  }
};

}  // namespace p2s
