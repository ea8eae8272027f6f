// Farthest point sampling: point 0, and then again and again the point farthest from those chosen,
// ties by lowest index. No point is chosen twice. Places past a cloud's count hold -1, and so do
// all those of a cloud that is not finite.
//
// With an index, points are taken in buckets: subtrees of one level. A new sample is measured only
// against the buckets that it is nearer to than their own farthest point is to the others.
#pragma once

#include "index/tree.h"

namespace p2s {

// CUDA keeps a cloud up to this size in one block's registers, and needs no index for it.
constexpr int kResidentPoints = 4096;

template <class T>
struct Farthest {
  T gap;  // the squared distance to the nearest sample
  int row;

  P2S_INLINE bool beats(const Farthest& other) const {
    return precedes(other.gap, row, gap, other.row);
  }
};

template <class T>
struct Sampling {
  Index<T> points;
  int samples;
  int64_t* indices;  // [B, samples]
  T* gaps;           // CUDA, with an index: [B, places]
};

P2S_DECLARE_KERNELS(Sampling);

}  // namespace p2s
