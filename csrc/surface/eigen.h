// The eigenvector of least eigenvalue of a symmetric 3x3 matrix, by Jacobi rotations.
// A fixed number of sweeps has no branches, so it suits lanes and warps, and unlike the closed
// form it stays accurate when eigenvalues are close.
#pragma once

#include "common/arithmetic.h"

namespace p2s {

template <class V>
struct Symmetric3 {
  V xx, yy, zz, xy, xz, yz;

  P2S_INLINE Vec3<V> operator*(const Vec3<V>& a) const {
    return {dot<V>({xx, xy, xz}, a), dot<V>({xy, yy, yz}, a), dot<V>({xz, yz, zz}, a)};
  }
};

// Zeroes entry pq; r is the third axis.
template <class T, class V>
P2S_INLINE void rotate(V& pp, V& qq, V& pq, V& rp, V& rq, Vec3<V>& p_axis, Vec3<V>& q_axis) {
  // Entries this small no longer matter, and would turn into slow denormals.
  pq = magnitude(pq) < kEpsilon<T> * kEpsilon<T> ? V{} : pq;
  const V gap = qq - pp, twice = pq + pq;
  const V span = magnitude(gap) + root(fused(gap, gap, twice * twice));
  const V tangent = pq == V{} ? V{} : (gap < V{} ? -twice : twice) / span;
  const V cosine = 1 / root(tangent * tangent + 1), sine = tangent * cosine;
  pp -= tangent * pq;
  qq += tangent * pq;
  pq = V{};
  const V old_rp = rp;
  rp = cosine * old_rp - sine * rq;
  rq = sine * old_rp + cosine * rq;
  const Vec3<V> old_axis = p_axis;
  p_axis = old_axis * cosine - q_axis * sine;
  q_axis = old_axis * sine + q_axis * cosine;
}

template <class V, class Mask>
P2S_INLINE Vec3<V> choose(Mask first, const Vec3<V>& a, const Vec3<V>& b) {
  return {first ? a.x : b.x, first ? a.y : b.y, first ? a.z : b.z};
}

// For a positive semi-definite matrix. The result's largest component is positive.
template <class T, class V>
P2S_INLINE Vec3<V> least_eigenvector(const Symmetric3<V>& matrix) {
  const V trace = matrix.xx + matrix.yy + matrix.zz, one = splat<V>(T(1));
  const V scale = trace > V{} ? trace : one;
  V xx = matrix.xx / scale, yy = matrix.yy / scale, zz = matrix.zz / scale;
  V xy = matrix.xy / scale, xz = matrix.xz / scale, yz = matrix.yz / scale;
  Vec3<V> x_axis{one, V{}, V{}}, y_axis{V{}, one, V{}}, z_axis{V{}, V{}, one};
  for (int sweep = 0; sweep < (sizeof(T) == 4 ? 4 : 6); ++sweep) {
    rotate<T>(xx, yy, xy, xz, yz, x_axis, y_axis);
    rotate<T>(xx, zz, xz, xy, yz, x_axis, z_axis);
    rotate<T>(yy, zz, yz, xy, xz, y_axis, z_axis);
  }
  const Vec3<V> axis = choose(zz < lesser(yy, xx), z_axis, choose(yy < xx, y_axis, x_axis));
  V leading = magnitude(axis.y) > magnitude(axis.x) ? axis.y : axis.x;
  leading = magnitude(axis.z) > magnitude(leading) ? axis.z : leading;
  return unit(axis) * (leading < V{} ? -one : one);
}

}  // namespace p2s
