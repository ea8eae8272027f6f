// The Chamfer or Hausdorff distance of listed pairs of clouds, as the nearest op defines them.
// A pair with a cloud that is empty or not finite gets NaN.
#pragma once

#include "pairwise/cloud_pairs.h"

namespace p2s {

// The mean or the largest of a cloud's nearest distances, as they come.
struct Tally {
  bool largest, squared;

  P2S_INLINE double join(double a, double b) const { return largest ? greater(a, b) : a + b; }
  template <class V>
  P2S_INLINE V term(V squared_distance) const {
    return squared ? squared_distance : root(squared_distance);
  }
  P2S_INLINE double finish(double total, int count) const {
    return largest ? total : total / count;
  }
};

template <class T>
struct NearestPairs {
  CloudPairs<T> pairs;
  Tally tally;
  T* values;     // [P]
  T* workspace;  // [workspaces, M] on CUDA
  int64_t workspaces;
};

P2S_DECLARE_KERNELS(NearestPairs);

}  // namespace p2s
