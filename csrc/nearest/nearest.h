// Each point's nearest in the other cloud, reduced to a Chamfer or Hausdorff distance.
//
// Per point, the result is that of knn with k = 1. Per cloud, it is the mean (or the largest) of
// those distances from a to b, plus (or against) the same from b to a; NaN where a cloud is empty
// or not finite.
#pragma once

#include "common/clouds.h"

namespace p2s {

// The searches track the minimum over this many points at a time, and which chunk gave it.
// Only the winning chunk is measured again for the index.
constexpr int kChunk = 8;

template <class T>
struct Direction {
  Clouds<T> query, points;
  T* distances;      // [B, N], squared
  int64_t* indices;  // [B, N]

  // Writes a query's result, given its least distance and the first point of that chunk.
  P2S_INLINE void finish(int64_t cloud, int row, bool points_finite, T least, int chunk) const {
    T distance = kInfinity<T>;
    int index = -1;
    if (row < query.count(cloud)) {
      const Vec3<T> position = point_at<T>(query.points(cloud), row);
      const bool sound = points_finite && is_finite(position);
      const int count = sound ? points.count(cloud) : 0;
      distance = sound ? least : kNan<T>;
      for (int point = lesser(chunk + kChunk, count) - 1; point >= chunk; --point) {
        const T again = squared_length(point_at<T>(points.points(cloud), point) - position);
        index = again == least ? point : index;
      }
    }
    distances[query.row(cloud, row)] = distance;
    indices[query.row(cloud, row)] = index;
  }
};

// A sum, or a maximum that keeps NaN.
struct Accumulate {
  bool largest;

  P2S_INLINE double operator()(double a, double b) const {
    return !largest ? a + b : (a > b || a != a) ? a : b;
  }
};

template <class T>
struct Nearest {
  Direction<T> forward, backward;
  bool largest, squared;
  bool directed;  // backward is left out
  T* values;      // [B]

  // Accumulates rows first, first + stride, ... of one direction.
  P2S_INLINE double partial(const Direction<T>& side, int64_t cloud, int first, int stride) const {
    const T* distances = side.distances + side.query.row(cloud);
    double total = 0;
    for (int row = first, count = side.query.count(cloud); row < count; row += stride) {
      total = Accumulate{largest}(total, squared ? distances[row] : root(distances[row]));
    }
    return total;
  }

  P2S_INLINE void finish(int64_t cloud, double forward_total, double backward_total) const {
    const int a_count = forward.query.count(cloud), b_count = forward.points.count(cloud);
    const double value = largest ? Accumulate{true}(forward_total, backward_total)
                                 : forward_total / a_count + backward_total / b_count;
    values[cloud] = a_count && b_count ? T(value) : kNan<T>;
  }
};

P2S_DECLARE_KERNELS(Nearest);

}  // namespace p2s
