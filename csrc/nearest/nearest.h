// Each point's nearest in the other cloud, reduced to a Chamfer or Hausdorff distance.
//
// Per point, the result is that of knn with k = 1. Per cloud, it is the mean (or the largest) of
// those distances from a to b, plus (or against) the same from b to a; NaN where a cloud is empty
// or not finite.
#pragma once

#include "index/tree.h"

namespace p2s {

// The queries of a CPU task, or of a CUDA block. Each such tile leaves one partial total.
constexpr int kNearestRows = 128;

// A sum, or a maximum that keeps NaN.
struct Accumulate {
  bool largest;

  P2S_INLINE double operator()(double a, double b) const {
    return !largest ? a + b : (a > b || a != a) ? a : b;
  }
};

template <class T>
struct Direction {
  Index<T> query, points;
  T* distances;      // [B, N], squared; null where only the clouds' distance is wanted
  int64_t* indices;  // [B, N]
  double* partials;  // [tiles()]

  P2S_INLINE int64_t tiles() const { return tile_count(query.clouds, kNearestRows); }

  // Writes a query's result, and returns the squared distance that it adds to the total.
  P2S_INLINE T store(int64_t cloud, int row, bool real, bool sound, T least, int index) const {
    const T distance = !real ? kInfinity<T> : sound ? least : kNan<T>;
    if (distances) {
      const bool found = real && sound && unsigned(index) < unsigned(points.clouds.size);
      distances[query.clouds.row(cloud, row)] = distance;
      indices[query.clouds.row(cloud, row)] = found ? index : -1;
    }
    return real ? distance : 0;
  }
};

template <class T>
struct Nearest {
  Direction<T> forward, backward;
  bool largest, squared;
  bool directed;  // backward is left out
  T* values;      // [B]

  // Of both directions, the forward ones first.
  P2S_INLINE int64_t tiles() const { return forward.tiles() + (directed ? 0 : backward.tiles()); }

  P2S_INLINE T term(T squared_distance) const {
    return squared ? squared_distance : root(squared_distance);
  }

  // Accumulates partials first, first + stride, ... of one direction.
  P2S_INLINE double total(const Direction<T>& side, int64_t cloud, int first, int stride) const {
    const int count = blocks_of(side.query.clouds.size, kNearestRows);
    double sum = 0;
    for (int at = first; at < count; at += stride) {
      sum = Accumulate{largest}(sum, side.partials[cloud * count + at]);
    }
    return sum;
  }

  P2S_INLINE void finish(int64_t cloud, double forward_total, double backward_total) const {
    const int a_count = forward.query.clouds.count(cloud);
    const int b_count = forward.points.clouds.count(cloud);
    const double value = largest ? Accumulate{true}(forward_total, backward_total)
                                 : forward_total / a_count + backward_total / b_count;
    values[cloud] = a_count && b_count ? T(value) : kNan<T>;
  }
};

P2S_DECLARE_KERNELS(Nearest);

}  // namespace p2s
