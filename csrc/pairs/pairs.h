// The gradients of two clouds through pairs of their points that a search has matched.
//
// Each pair adds weight * |p - q|^2 to the loss. With `upstream`, each also has its part in a
// Chamfer distance: upstream / (its cloud's count) times its distance, squared or not.
// With `slopes`, each pair's gradient in p - q is given instead. Indices out of range are passed
// over.
#pragma once

#include "common/clouds.h"

namespace p2s {

template <class T>
struct Pairs {
  Clouds<T> query, points;
  int k;
  const int64_t* indices;  // [B, N, k]; null for no pairs
  const T* weights;        // [B, N, k] or null
  const T* slopes;         // [B, N, k, D] or null
};

// One cloud's gradient.
template <class T>
struct GradientOf {
  Pairs<T> as_query, as_points;
  T* gradient;  // [B, N, D], or null where it is not wanted
};

template <class T>
struct PairGradients {
  GradientOf<T> a, b;
  const T* upstream;  // [B] or null
  bool squared;

  // Calls add(index, axis, slope) with the slope of each of a row's pairs in each coordinate of
  // the point; that in the query is its negative. kDim is 3, or 0 for any dimension.
  template <int kDim, class Add>
  P2S_INLINE void each_slope(const Pairs<T>& pairs, int64_t cloud, int row, const Add& add) const {
    const int dim = kDim ? kDim : pairs.query.dim, count = pairs.query.count(cloud);
    if (!pairs.indices || row >= count) return;
    const T mean_weight = upstream ? upstream[cloud] / T(count) : 0;
    const T* query = pairs.query.points(cloud) + int64_t(row) * dim;
    for (int64_t at = pairs.query.row(cloud, row) * pairs.k, end = at + pairs.k; at < end; ++at) {
      const int64_t index = pairs.indices[at];
      if (index < 0 || index >= pairs.points.count(cloud)) continue;
      if (pairs.slopes) {
        for (int axis = 0; axis < dim; ++axis) add(index, axis, pairs.slopes[at * dim + axis]);
        continue;
      }
      const T* point = pairs.points.points(cloud) + index * dim;
      T scale = 2 * mean_weight;
      if (!squared)
        scale = mean_weight * inverse_or_zero(root(squared_distance(query, point, dim)));
      if (pairs.weights) scale += 2 * pairs.weights[at];
      for (int axis = 0; axis < dim; ++axis) add(index, axis, (point[axis] - query[axis]) * scale);
    }
  }

  // Starts a row of the gradient with what it gets as a query.
  template <int kDim>
  P2S_INLINE void start_row(const GradientOf<T>& of, int64_t cloud, int row) const {
    const int dim = kDim ? kDim : of.as_query.query.dim;
    T* const stored = of.gradient + of.as_query.query.row(cloud, row) * dim;
    T registers[kDim ? kDim : 1];
    T* const sums = kDim ? registers : stored;
    for (int axis = 0; axis < dim; ++axis) sums[axis] = 0;
    each_slope<kDim>(of.as_query, cloud, row,
                     [&](int64_t, int axis, T slope) P2S_INLINE_LAMBDA { sums[axis] -= slope; });
    for (int axis = 0; axis < kDim; ++axis) stored[axis] = sums[axis];
  }
};

P2S_DECLARE_KERNELS(PairGradients);

}  // namespace p2s
