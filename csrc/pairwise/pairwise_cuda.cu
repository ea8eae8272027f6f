// A block per pair, which computes each distance once for both directions.
//
// A thread holds 8 points of a, and its warp 32 points of b at a time. Lane l meets them in the
// order l, l + 1, ..., and each one's running minimum moves from lane to lane to keep up. So a
// step of 8 distances costs one load and one shuffle, and no reduction across the warp.
#include "common/warp.cuh"
#include "pairwise/pairwise.h"

namespace p2s {
namespace {

constexpr int kWarps = 4, kThreads = kWarps * kWarpSize, kQueries = 8;

template <class T>
struct Shared {
  Quad<T> staged[kThreads];
  T nearest[kWarps][kThreads];  // to each staged point, among each warp's queries
  double partials[kWarps];
};

// Spare places repeat the last point, which changes no minimum.
template <class T>
__device__ __forceinline__ Vec3<T> point_or_last(const Member<T>& cloud, int index, bool& finite) {
  const Vec3<T> point = point_at<T>(cloud.points, lesser(index, cloud.count - 1));
  finite &= is_finite(point);
  return point;
}

// Lowers `nearest` by the 32 points of `targets`, and returns the least distance to targets[lane].
template <class T>
__device__ __forceinline__ T meet(const Vec3<T> (&queries)[kQueries], T (&nearest)[kQueries],
                                  const Quad<T>* targets) {
  T carried = kInfinity<T>;
  for (int step = 0; step < kWarpSize; ++step) {
    const Vec3<T> target = targets[(lane_id() + step) % kWarpSize].point();
    P2S_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      const T distance = squared_length(target - queries[q]);
      nearest[q] = fmin(distance, nearest[q]), carried = fmin(distance, carried);
    }
    carried = __shfl_sync(kAllLanes, carried, (lane_id() + 1) % kWarpSize);
  }
  return carried;
}

template <class T>
__device__ __forceinline__ T distance(const Member<T>& a, const Member<T>& b, const Tally& tally,
                                      T* b_nearest) {
  Shared<T>& shared = *shared_memory<Shared<T>>();
  bool finite = true;
  double there = 0, back = 0;
  for (int first = 0; first < a.count; first += kThreads * kQueries) {
    const int own = first + warp_id() * kWarpSize * kQueries + lane_id();
    const int warps = lesser(blocks_of(a.count - first, kWarpSize * kQueries), kWarps);
    Vec3<T> queries[kQueries];
    T nearest[kQueries];
    P2S_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      queries[q] = point_or_last(a, own + q * kWarpSize, finite), nearest[q] = kInfinity<T>;
    }
    for (int start = 0; start < b.count; start += kThreads) {
      const int target = start + threadIdx.x;
      const Vec3<T> point = point_or_last(b, target, finite);
      shared.staged[threadIdx.x] = {{point.x, point.y, point.z, 0}};
      __syncthreads();
      const int staged = warp_id() < warps ? lesser(b.count - start, kThreads) : 0;
      for (int at = 0; at < staged; at += kWarpSize) {
        shared.nearest[warp_id()][at + lane_id()] = meet(queries, nearest, shared.staged + at);
      }
      __syncthreads();
      if (target >= b.count) continue;
      T least = first > 0 ? b_nearest[target] : kInfinity<T>;
      for (int warp = 0; warp < warps; ++warp) {
        least = lesser(shared.nearest[warp][threadIdx.x], least);
      }
      if (first + kThreads * kQueries < a.count) {
        b_nearest[target] = least;
      } else {
        back = tally.join(back, tally.term(least));
      }
    }
    P2S_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      if (own + q * kWarpSize < a.count) there = tally.join(there, tally.term(nearest[q]));
    }
  }
  const auto join = [&](double one, double other) { return tally.join(one, other); };
  const double own = tally.join(tally.finish(there, a.count), tally.finish(back, b.count));
  const double both = block_reduce(own, shared.partials, join);
  return __syncthreads_and(finite) ? T(both) : kNan<T>;
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1) nearest_pairs_kernel(const NearestPairs<T> job) {
  T* b_nearest = job.workspace + job.pairs.b.row(blockIdx.x);
  for (int64_t pair = blockIdx.x; pair < job.pairs.count; pair += job.workspaces) {
    const Member<T> a = job.pairs.first(pair), b = job.pairs.second(pair);
    const T value = a.count > 0 && b.count > 0 ? distance(a, b, job.tally, b_nearest) : kNan<T>;
    if (threadIdx.x == 0) job.values[pair] = value;
  }
}

}  // namespace

template <class T>
void run_cuda(const NearestPairs<T>& job, void* stream) {
  launch(nearest_pairs_kernel<T>, job.workspaces, kThreads, sizeof(Shared<T>), stream, job);
}

P2S_INSTANTIATE_CUDA(NearestPairs);

}  // namespace p2s
