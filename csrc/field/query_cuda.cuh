// The field at a block's queries, for mean_shift and p2s_step (see sweep.cuh).
#pragma once

#include "common/sweep.cuh"
#include "field/field.h"

namespace p2s {

constexpr int kFieldQueries = 2;
constexpr int kFieldRows = kFieldQueries * kWarpSize;

template <class T>
union FieldMemory {
  Stage<T> stage;
  ShiftSum<T> sums[kSweepWarps][kFieldRows];
};

// The whole block calls this. Thread t below kFieldRows gets the sum for row first + t.
template <class T>
__device__ __forceinline__ ShiftSum<T> query_field(const T* rows, int first, int row_count,
                                                   const T* points, int count,
                                                   const Gaussian<T> gaussian,
                                                   FieldMemory<T>& memory) {
  Vec3<T> queries[kFieldQueries];
  load_queries(rows, first, row_count, queries);
  ShiftSum<T> sums[kFieldQueries];
  P2S_UNROLL
  for (int q = 0; q < kFieldQueries; ++q) sums[q] = {kInfinity<T>};

  sweep(points, first < row_count ? count : 0, memory.stage,
        [&](const Quad<T>* slice, int, int size) {
          T nearest[kFieldQueries];
          P2S_UNROLL
          for (int q = 0; q < kFieldQueries; ++q) nearest[q] = kInfinity<T>;
          for (int place = 0; place < size; ++place) {
            const Quad<T> point = slice[place];
            P2S_UNROLL
            for (int q = 0; q < kFieldQueries; ++q) {
              nearest[q] = fmin(squared_length(point.point() - queries[q]), nearest[q]);
            }
          }
          P2S_UNROLL
          for (int q = 0; q < kFieldQueries; ++q) sums[q].rebase(gaussian, nearest[q]);
          for (int place = 0; place < size; ++place) {
            const Quad<T> point = slice[place];
            P2S_UNROLL
            for (int q = 0; q < kFieldQueries; ++q) {
              const Vec3<T> offset = point.point() - queries[q];
              sums[q].add(gaussian.weight(squared_length(offset), sums[q].nearest), offset);
            }
          }
        });

  P2S_UNROLL
  for (int q = 0; q < kFieldQueries; ++q)
    memory.sums[warp_id()][q * kWarpSize + lane_id()] = sums[q];
  __syncthreads();

  ShiftSum<T> total{kInfinity<T>};
  for (int warp = 0; warp < kSweepWarps && threadIdx.x < kFieldRows; ++warp) {
    ShiftSum<T> part = memory.sums[warp][threadIdx.x];
    total.rebase(gaussian, part.nearest);
    part.rebase(gaussian, total.nearest);
    total.weight += part.weight;
    total.shift = total.shift + part.shift;
  }
  return total;
}

}  // namespace p2s
