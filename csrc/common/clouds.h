// A padded batch of clouds, as kernels see it.
#pragma once

#include "common/arithmetic.h"

namespace p2s {

// Keeps a point's index, rounded up to any tile, inside 32 bits.
constexpr int64_t kMaxPoints = int64_t{1} << 30;
// The index of no point. It comes after all others in a tie.
constexpr int kNoPoint = INT32_MAX;

template <class T>
struct Clouds {
  const T* data;           // [batch, size, dim]
  const int64_t* lengths;  // [batch], or null where no cloud is padded
  int64_t batch;
  int size;
  int dim;

  P2S_INLINE bool operator==(const Clouds& other) const {
    return data == other.data && lengths == other.lengths && size == other.size;
  }

  // Where the point's entry stands in any [batch, size] array.
  P2S_INLINE int64_t row(int64_t cloud, int point = 0) const { return cloud * size + point; }
  P2S_INLINE const T* points(int64_t cloud) const { return data + row(cloud) * dim; }
  // A length out of range counts as an empty cloud.
  P2S_INLINE int count(int64_t cloud) const {
    if (!lengths) return size;
    const int64_t claimed = lengths[cloud];
    return claimed < 0 || claimed > size ? 0 : int(claimed);
  }
};

// A run of one cloud's rows: the work of a CPU task, a warp or a block.
struct Tile {
  int64_t cloud;
  int first;
};

template <class T>
P2S_INLINE int64_t tile_count(const Clouds<T>& clouds, int rows) {
  return clouds.batch * blocks_of(clouds.size, rows);
}
template <class T>
P2S_INLINE Tile tile_at(const Clouds<T>& clouds, int rows, int64_t number) {
  const int per_cloud = blocks_of(clouds.size, rows);
  return {number / per_cloud, int(number % per_cloud) * rows};
}

}  // namespace p2s
