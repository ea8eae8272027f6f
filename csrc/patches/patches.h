// The field of a mixture with one shaped Gaussian, a patch, on each point. With x = q - p, over the
// kNearPatches points p that are nearest to q:
//
//   weight = softmax(-(narrow |x|^2 + thin x.Ax + slope.x + prior))
//   offset = bend t / (1 + |bend|^2 |t|) - Ax,  where t = |x|^2 - x.Ax
//
// The field of an empty or non-finite cloud is NaN. Padded queries get zero.
#pragma once

#include "index/tree.h"

namespace p2s {

constexpr int kNearPatches = 6;
// A's upper triangle by rows, bend, slope, narrow, thin, prior.
constexpr int kPatchSize = 15;

template <class V>
struct Vote {
  V energy;  // minus the logarithm of its weight
  Vec3<V> offset;
};

template <class V>
P2S_INLINE Vote<V> vote_of(const V (&patch)[kPatchSize], const Vec3<V>& x) {
  const Vec3<V> pull{dot(Vec3<V>{patch[0], patch[1], patch[2]}, x),
                     dot(Vec3<V>{patch[1], patch[3], patch[4]}, x),
                     dot(Vec3<V>{patch[2], patch[4], patch[5]}, x)};
  const Vec3<V> bend{patch[6], patch[7], patch[8]}, slope{patch[9], patch[10], patch[11]};
  const V square = squared_length(x), across = dot(pull, x), along = square - across;
  return {patch[12] * square + patch[13] * across + dot(slope, x) + patch[14],
          bend * (along / (1 + squared_length(bend) * magnitude(along))) - pull};
}

template <class T>
struct PatchShift {
  Index<T> query, points;
  const T* patches;  // [B, M, kPatchSize]
  T* offsets;        // [B, N, 3]
};

P2S_DECLARE_KERNELS(PatchShift);

}  // namespace p2s
