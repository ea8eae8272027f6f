// The k nearest points of each query, in any dimension.
//
// Distances are squared, summed over coordinate differences in order. Neighbours are sorted by
// distance, ties by lowest index. Spare places and padded queries hold (inf, -1). A query that is
// not finite, or whose cloud of points is not, holds (NaN, -1).
#pragma once

#include "common/clouds.h"

namespace p2s {

constexpr int kMaxNeighbours = 1024;

template <class T>
struct Knn {
  Clouds<T> query, points;
  int k;
  bool exclude_self;  // query i passes over point i
  T* distances;       // [B, N, k]
  int64_t* indices;   // [B, N, k]
};

P2S_DECLARE_KERNELS(Knn);

}  // namespace p2s
