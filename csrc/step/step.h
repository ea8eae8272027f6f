// One step of a guided attack. With delta = points - clean, and norms taken over the cloud:
//
//   d_i  = -g_i / |g| + theta |delta_i| F_i / |F_i|                        (Eq. 6)
//   s_i  = -<g_i + penalty delta_i / |delta|, d_i / |d_i|>                 (descent of Eq. 2)
//   p_i += rate max(0, Adam(s_i)) d_i, or rate d_i where nothing is fitted (Eq. 7)
//
// and then delta is clipped to the budget. A zero vector contributes zero. F is the clean
// cloud's mean shift or the field of its patches, or is given, or is absent. With `per_point`, g_i
// is divided by its own length. Padding is copied through.
#pragma once

#include "field/field.h"

namespace p2s {

enum class Clip { none, l2, linf };

// What all the points of a cloud share.
template <class T>
struct CloudTerms {
  T inverse_gradient_norm;
  T penalty_per_length;
  T first_correction, second_correction;  // Adam's
};

template <class V>
struct PointState {
  Vec3<V> position;
  V first_moment, second_moment;
};

struct SquaredNorms {
  double gradient, delta;
};

constexpr int kNormParts = 32;

// Eq. 6's pull towards the surface.
template <class T, class V>
P2S_INLINE Vec3<V> surface_pull(const Vec3<V>& delta, const Vec3<V>& field, T theta) {
  return unit(field) * (length(delta) * theta);
}

// origin + delta, never rounded away from the origin, so that a budget holds exactly.
template <class T, class V>
P2S_INLINE V add_inwards(V origin, V delta) {
  const V size =
      greater(magnitude(delta) - (magnitude(origin) + 2 * magnitude(delta)) * kEpsilon<T>, V{});
  return origin + (delta < V{} ? -size : size);
}

template <class T>
struct Step {
  static constexpr double kFirstDecay = 0.9, kSecondDecay = 0.999, kAdamEpsilon = 1e-8;
  static constexpr double kLogFirstDecay = -0.10536051565782630;
  static constexpr double kLogSecondDecay = -0.0010005003335835335;

  Clouds<T> points;
  Index<T> clean;     // indexed where its field is wanted, but for small clouds on CUDA
  const T* gradient;  // [B, N, 3]
  bool query_clean;   // F is the mean shift of `gaussian`
  Gaussian<T> gaussian;
  const T* patches;  // [B, N, kPatchSize] or null
  const T* field;    // [B, N, 3] or null
  bool per_point;
  T theta, rate;
  const T* moments;      // [B, N, 2], or null where nothing is fitted
  const T* penalty;      // [B]
  const int64_t* taken;  // [B]: steps before this one
  Clip clip;
  double budget;
  T* moved;                  // [B, N, 3]
  T* new_moments;            // [B, N, 2]
  int* arrivals;             // [B], zeroed: CUDA's count of finished blocks, for Clip::l2
  SquaredNorms* norm_parts;  // [B, kNormParts] on CUDA, for large clouds

  P2S_INLINE const T* origins(int64_t cloud) const { return clean.clouds.points(cloud); }

  // Over rows first, first + stride, ...
  P2S_INLINE SquaredNorms squared_norms(int64_t cloud, int first, int stride) const {
    SquaredNorms sums{};
    for (int row = first, count = points.count(cloud); row < count; row += stride) {
      const int64_t at = points.row(cloud, row);
      sums.gradient += squared_length(point_at<double>(gradient, at));
      sums.delta +=
          squared_length(point_at<double>(points.data, at) - point_at<double>(origins(cloud), row));
    }
    return sums;
  }

  P2S_INLINE CloudTerms<T> cloud_terms(int64_t cloud, SquaredNorms sums) const {
    // A norm whose inverse overflows T counts as zero.
    const T inverse = T(inverse_or_zero(root(sums.gradient)));
    CloudTerms<T> terms{is_finite(inverse) ? inverse : T(0)};
    if (moments) {
      const double steps = double(taken[cloud]) + 1;
      terms.penalty_per_length = T(penalty[cloud] * inverse_or_zero(root(sums.delta)));
      terms.first_correction = T(-1 / expm1(steps * kLogFirstDecay));
      terms.second_correction = T(-1 / expm1(steps * kLogSecondDecay));
    }
    return terms;
  }

  template <class V>
  P2S_INLINE PointState<V> advance(const CloudTerms<T>& terms, PointState<V> state,
                                   const Vec3<V>& origin, const Vec3<V>& slope,
                                   const Vec3<V>& field_there) const {
    const Vec3<V> delta = state.position - origin;
    const Vec3<V> uphill = slope * terms.inverse_gradient_norm;
    const Vec3<V> direction =
        surface_pull(delta, field_there, theta) - (per_point ? unit(uphill) : uphill);
    V size = splat<V>(rate);
    if (moments) {
      const V descent = -dot(slope + delta * terms.penalty_per_length, unit(direction));
      state.first_moment = state.first_moment * T(kFirstDecay) + descent * T(1 - kFirstDecay);
      state.second_moment =
          state.second_moment * T(kSecondDecay) + descent * descent * T(1 - kSecondDecay);
      const V spread = root(state.second_moment * terms.second_correction) + T(kAdamEpsilon);
      size *= greater(state.first_moment * terms.first_correction / spread, V{});
    }
    const Vec3<V> free = fused(direction, size, state.position);
    state.position = clip == Clip::linf ? Vec3<V>{clamp(free.x, origin.x), clamp(free.y, origin.y),
                                                  clamp(free.z, origin.z)}
                                        : free;
    return state;
  }

  template <class V>
  P2S_INLINE V clamp(V coordinate, V origin) const {
    const V delta = coordinate - origin, limit = splat<V>(T(budget));
    const V edge = add_inwards<T>(origin, delta < V{} ? -limit : limit);
    return magnitude(delta) > limit * (1 - 2 * kEpsilon<T>) ? edge : coordinate;
  }

  P2S_INLINE void store(int64_t cloud, int row, PointState<T> state) const {
    const int64_t at = points.row(cloud, row);
    if (row >= points.count(cloud)) state = {point_at<T>(points.data, at)};
    store_point(moved, at, state.position);
    if (moments)
      new_moments[2 * at] = state.first_moment, new_moments[2 * at + 1] = state.second_moment;
  }

  // Scales a moved cloud into the l2 ball, over coordinates first, first + stride, ...
  // total(x) sums x over all who share the cloud. `Stored` is T, or volatile T to read past a
  // cache.
  template <class Stored, class Total>
  P2S_INLINE void clip_l2(int64_t cloud, int first, int stride, const Total& total) const {
    const int64_t count = int64_t{3} * points.count(cloud);
    Stored* coordinates = moved + 3 * points.row(cloud);
    const T* origins = this->origins(cloud);
    double sum = 0;
    for (int64_t at = first; at < count; at += stride) {
      const double delta = double(coordinates[at]) - origins[at];
      sum += delta * delta;
    }
    const double norm = root(total(sum));
    if (!(norm > budget)) return;
    for (int64_t at = first; at < count; at += stride) {
      const T delta = T((double(coordinates[at]) - origins[at]) * (budget / norm));
      coordinates[at] = add_inwards<T>(origins[at], delta);
    }
  }
};

P2S_DECLARE_KERNELS(Step);

}  // namespace p2s
