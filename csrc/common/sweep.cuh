// The all-pairs pattern of the nearest-neighbour search and the field.
//
// Every warp of a block holds the same few queries in each lane and visits its own slice of the
// points; the warps' results are merged at the end. Splitting the points, not only the queries,
// is what lets 32 clouds of 1,024 points fill a large GPU.
#pragma once

#include "common/clouds.h"
#include "common/warp.cuh"

namespace p2s {

constexpr int kSweepWarps = 8;
constexpr int kSweepThreads = kSweepWarps * kWarpSize;
constexpr int kSliceSize = 128;
constexpr int kStageSize = kSweepWarps * kSliceSize;

template <class T>
using Stage = Quad<T>[kStageSize];

// Query q of each lane is row first + 32 q + lane. Rows from `count` on read as zero.
template <class T, int kQueries>
__device__ __forceinline__ void load_queries(const T* rows, int first, int count,
                                             Vec3<T> (&queries)[kQueries]) {
  P2S_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    const int row = first + q * kWarpSize + lane_id();
    queries[q] = row < count ? point_at<T>(rows, row) : Vec3<T>{};
  }
}

// Calls visit(slice, index of its first point, its size) for this warp's slices. Places past the
// end of the cloud hold NaN. Returns whether all points are finite; `stage` is then free again.
template <class T, class Visit>
__device__ __forceinline__ bool sweep(const T* points, int count, Stage<T>& stage, Visit visit) {
  bool finite = true;
  for (int start = 0; start < count; start += kStageSize) {
    // Each warp stages the slice that it reads, so warps need not wait for one another.
    Quad<T>* slice = stage + warp_id() * kSliceSize;
    const int first = start + warp_id() * kSliceSize;
    if (first >= count) break;
    P2S_UNROLL
    for (int pass = 0; pass < kSliceSize / kWarpSize; ++pass) {
      const int place = pass * kWarpSize + lane_id();
      Vec3<T> point{kNan<T>, kNan<T>, kNan<T>};
      if (first + place < count) {
        point = point_at<T>(points, first + place);
        finite &= is_finite(point);
      }
      slice[place] = {{point.x, point.y, point.z, 0}};
    }
    __syncwarp();
    visit(slice, first, lesser(count - first, kSliceSize));
    __syncwarp();
  }
  return __syncthreads_and(finite);
}

}  // namespace p2s
