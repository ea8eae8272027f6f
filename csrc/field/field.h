// The mean-shift field: at q, the mean of p - q over the points p, weighted by
// exp(-|p - q|^2 / (2 sigma^2)). It is sigma^2 times the gradient of the log Gaussian density.
//
// Weights are taken relative to the nearest point's, so a query however far away has an answer.
// The field of an empty or non-finite cloud is NaN. Padded queries get zero.
#pragma once

#include "index/tree.h"

namespace p2s {

// See index_pays.
constexpr int kFieldPairCost = 3;

template <class T>
struct Gaussian {
  T falloff;    // weight = 2^(-falloff * squared distance)
  T precision;  // 1 / sigma^2

  static Gaussian of_width(double sigma) {
    const double precision = fmin(1 / (sigma * sigma), sizeof(T) == 4 ? FLT_MAX : DBL_MAX);
    return {T(precision * M_LOG2E / 2), T(precision)};
  }

  // All of `count` points whose squared distance is this much above the nearest one's weigh less
  // together than a rounding error.
  P2S_INLINE T reach(int count) const {
    return T((sizeof(T) == 4 ? FLT_MANT_DIG : DBL_MANT_DIG) + levels_over(count)) / falloff;
  }

  // The weight at one squared distance, over that at a smaller one.
  template <class V>
  P2S_INLINE V weight(V distance, V nearest) const {
    // Far below rounding error, and far above the denormals.
    constexpr T kCutoff = sizeof(T) == 4 ? -60 : -200;
    const V exponent = (nearest - distance) * falloff;
    return exponent > kCutoff ? power_of_two(exponent) : V{};
  }
};

// The weighted sum over some of a cloud's points.
template <class V>
struct ShiftSum {
  V nearest;  // the least squared distance among them, where the weight is 1
  V weight;
  Vec3<V> shift;

  P2S_INLINE void add(V added, const Vec3<V>& offset) {
    weight += added;
    shift = fused(offset, added, shift);
  }

  // Restates the sum for a point that may be nearer than any so far.
  template <class T>
  P2S_INLINE void rebase(const Gaussian<T>& gaussian, V distance) {
    distance = lesser(distance, nearest);
    const V scale = gaussian.weight(nearest, distance);
    *this = {distance, weight * scale, shift * scale};
  }

  P2S_INLINE Vec3<V> mean() const {
    // A NaN in one coordinate spoils all three.
    return shift * (1 / weight + (shift.x + shift.y + shift.z) * 0);
  }
};

template <class T>
struct MeanShift {
  Index<T> query, points;
  Gaussian<T> gaussian;
  T* offsets;      // [B, N, 3]
  T* normalisers;  // [B, N, 2]: the sum's nearest and weight, for the gradient

  P2S_INLINE Clouds<T> rows() const { return query.clouds; }

  P2S_INLINE void store(int64_t cloud, int row, const ShiftSum<T>& sum) const {
    const bool real = row < query.clouds.count(cloud);
    const int64_t at = query.clouds.row(cloud, row);
    store_point(offsets, at, real ? sum.mean() : Vec3<T>{});
    normalisers[2 * at] = real ? sum.nearest : 0;
    normalisers[2 * at + 1] = real ? sum.weight : 0;
  }
};

P2S_DECLARE_KERNELS(MeanShift);

// What the gradient needs to know of a query.
template <class V>
struct QueryTerms {
  Vec3<V> position;
  Vec3<V> upstream;  // divided by the sum of weights
  V along_mean;      // its product with the field there, less the slope in the sum of weights
  V nearest;

  // One pair's share of the point's gradient. The field depends on p - q alone, so the query's
  // share is its negative.
  template <class T>
  P2S_INLINE Vec3<V> share(const Gaussian<T>& gaussian, const Vec3<V>& point) const {
    const Vec3<V> offset = point - position;
    const V weight = gaussian.weight(squared_length(offset), nearest);
    const V slope = weight * (along_mean - dot(upstream, offset)) * gaussian.precision;
    return fused(offset, slope, upstream * weight);
  }
};

// Each gradient is summed on its own. That costs a second pass, but needs no atomics, so it repeats
// exactly.
template <class T>
struct QueryGradient {
  Index<T> query, points;
  Gaussian<T> gaussian;
  const T* offsets;          // [B, N, 3]
  const T* normalisers;      // [B, N, 2]
  const T* upstream;         // [B, N, 3]
  const T* for_normalisers;  // [B, N, 2] or null; the nearest counts as a constant
  T* gradient;               // [B, N, 3]
  QueryTerms<T>* terms;      // [B, N], for the points' gradient; or null
  T* radii;                  // [B, N], with them: how far from each query points have weight

  P2S_INLINE Clouds<T> rows() const { return query.clouds; }
};

P2S_DECLARE_KERNELS(QueryGradient);

template <class T>
struct PointsGradient {
  Index<T> query, points;  // The queries' boxes are inflated by their radii.
  Gaussian<T> gaussian;
  const QueryTerms<T>* terms;  // [B, N]
  T* gradient;                 // [B, M, 3]

  P2S_INLINE Clouds<T> rows() const { return points.clouds; }
};

P2S_DECLARE_KERNELS(PointsGradient);

}  // namespace p2s
