// The gradient of a patch (see surface.h) in each offset to a neighbour, and in a given normal.
#pragma once

#include "surface/surface.h"

namespace p2s {

template <class V>
P2S_INLINE V sign(V a) {
  const V one = V{} + 1;
  return a > V{} ? one : a < V{} ? -one : V{};
}

// A change dS of the scatter turns its normal n by -(S - λI)⁺ dS n. This is (S - λI)⁺ times
// `upstream`: a 2 x 2 system in the tangent plane. Where that is singular the normal is arbitrary,
// and gets no gradient.
template <class T, class V>
P2S_INLINE Vec3<V> tangent_solve(const Symmetric3<V>& scatter, const Vec3<V>& normal,
                                 const Vec3<V>& upstream) {
  const Vec3<V> u =
      unit(choose(magnitude(normal.x) > magnitude(normal.z), Vec3<V>{-normal.y, normal.x, V{}},
                  Vec3<V>{V{}, -normal.z, normal.y}));
  const Vec3<V> v = cross(normal, u);
  const V scale = inverse_or_zero(scatter.xx + scatter.yy + scatter.zz);
  const V least = dot(normal, scatter * normal);
  const V uu = (dot(u, scatter * u) - least) * scale, vv = (dot(v, scatter * v) - least) * scale;
  const V uv = dot(u, scatter * v) * scale, determinant = uu * vv - uv * uv;
  const V along_u = dot(upstream, u), along_v = dot(upstream, v);
  return (u * (vv * along_u - uv * along_v) + v * (uu * along_v - uv * along_u)) *
         (determinant > 16 * kEpsilon<T> ? scale / determinant : V{});
}

template <class T>
struct SurfaceGradient {
  Neighbourhoods<T> around;
  const T* normals;        // [B, N, 3], as estimated
  const T* for_normals;    // [B, N, 3]; each upstream gradient may be null
  const T* for_curvature;  // [B, N]
  const T* for_roughness;  // [B, N]
  T* slopes;               // [B, N, k, 3]: the gradient of each offset
  T* for_given;            // [B, N, 3], with given normals

  // load(array, stride) gives the point's entry of a [B, N, stride] array as a V.
  // Calls put(rank, slope) for each neighbour, and returns the gradient of the given normal.
  template <class V, class NeighbourAt, class Load, class Put>
  P2S_INLINE Vec3<V> differentiate(const NeighbourAt& neighbour_at, const Load& load,
                                   const Put& put) const {
    const Spread<V> spread = spread_of<V>(around.k, neighbour_at);
    // A point with no neighbours has NaN for a normal, and padding has anything.
    const auto value = [&](const T* array, int stride, int offset) P2S_INLINE_LAMBDA {
      return array ? (spread.count > V{} ? load(array + offset, stride) : V{}) : V{};
    };
    const auto vector = [&](const T* array) P2S_INLINE_LAMBDA {
      return Vec3<V>{value(array, 3, 0), value(array, 3, 1), value(array, 3, 2)};
    };
    const bool given = around.given_normals;
    const Vec3<V> normal = vector(normals), axis = given ? vector(around.given_normals) : normal;
    const V per_bend = value(for_curvature, 1, 0) * inverse_or_zero(spread.count);
    const V per_height = value(for_roughness, 1, 0) * inverse_or_zero(spread.count);

    Vec3<V> for_axis{}, for_normal = vector(for_normals);
    for (int rank = 0; rank < around.k; ++rank) {
      const Vec3<V> offset = neighbour_at(rank).offset;
      for_axis = fused(unit(offset), sign(dot(offset, axis)) * per_bend, for_axis);
      for_normal = fused(offset, sign(dot(offset, normal)) * per_height, for_normal);
    }
    const Vec3<V> turn =
        tangent_solve<T>(spread.scatter, normal, given ? for_normal : for_normal + for_axis);

    for (int rank = 0; rank < around.k; ++rank) {
      const Neighbour<V> neighbour = neighbour_at(rank);
      const V inverse_length = inverse_or_zero(length(neighbour.offset));
      const Vec3<V> direction = neighbour.offset * inverse_length;
      const Vec3<V> centred = neighbour.offset - spread.mean;
      const V bend = dot(direction, axis), height = dot(neighbour.offset, normal);
      const Vec3<V> slope = (axis - direction * bend) * (sign(bend) * per_bend * inverse_length) +
                            normal * (sign(height) * per_height - dot(centred, turn)) -
                            turn * dot(centred, normal);
      put(rank, choose(neighbour.present > V{}, slope, Vec3<V>{}));
    }
    return for_axis;
  }
};

P2S_DECLARE_KERNELS(SurfaceGradient);

}  // namespace p2s
