// One launch searches both directions (see sweep.cuh); a second reduces each cloud.
#include "common/sweep.cuh"
#include "nearest/nearest.h"

namespace p2s {
namespace {

constexpr int kQueries = 4;
constexpr int kRows = kQueries * kWarpSize;
constexpr int kReduceThreads = 256;

template <class T>
union SearchMemory {
  Stage<T> stage;
  struct {
    T least[kSweepWarps][kRows];
    int chunk[kSweepWarps][kRows];
  } found;
};

template <class T>
__global__ void __launch_bounds__(kSweepThreads) search_kernel(const Nearest<T> job) {
  SearchMemory<T>& memory = *shared_memory<SearchMemory<T>>();
  const int64_t forward_tiles = tile_count(job.forward.query, kRows);
  const bool forward = blockIdx.x < forward_tiles;
  const Direction<T> side = forward ? job.forward : job.backward;
  const auto [cloud, first] =
      tile_at(side.query, kRows, blockIdx.x - (forward ? 0 : forward_tiles));
  const int query_count = side.query.count(cloud);

  Vec3<T> queries[kQueries];
  load_queries(side.query.points(cloud), first, query_count, queries);
  T least[kQueries];
  int chunks[kQueries];
  P2S_UNROLL
  for (int q = 0; q < kQueries; ++q) least[q] = kInfinity<T>, chunks[q] = 0;

  const auto visit = [&](const Quad<T>* slice, int start, int size) {
    for (int chunk = 0; chunk < size; chunk += kChunk) {
      T updated[kQueries];
      P2S_UNROLL
      for (int q = 0; q < kQueries; ++q) updated[q] = least[q];
      P2S_UNROLL
      for (int offset = 0; offset < kChunk; ++offset) {
        const Quad<T> point = slice[chunk + offset];
        P2S_UNROLL
        for (int q = 0; q < kQueries; ++q) {
          updated[q] = fmin(squared_length(queries[q] - point.point()), updated[q]);
        }
      }
      P2S_UNROLL
      for (int q = 0; q < kQueries; ++q) {
        chunks[q] = updated[q] < least[q] ? start + chunk : chunks[q];
        least[q] = updated[q];
      }
    }
  };
  const int count = first < query_count ? side.points.count(cloud) : 0;
  const bool finite = sweep(side.points.points(cloud), count, memory.stage, visit);

  P2S_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    memory.found.least[warp_id()][q * kWarpSize + lane_id()] = least[q];
    memory.found.chunk[warp_id()][q * kWarpSize + lane_id()] = chunks[q];
  }
  __syncthreads();

  const int at = threadIdx.x;
  if (at >= kRows || first + at >= side.query.size) return;
  T best = kInfinity<T>;
  int best_chunk = 0;
  for (int warp = 0; warp < kSweepWarps; ++warp) {
    const T distance = memory.found.least[warp][at];
    const int chunk = memory.found.chunk[warp][at];
    if (precedes(distance, chunk, best, best_chunk)) best = distance, best_chunk = chunk;
  }
  side.finish(cloud, first + at, finite, best, best_chunk);
}

template <class T>
__global__ void __launch_bounds__(kReduceThreads) reduce_kernel(const Nearest<T> job) {
  const int64_t cloud = blockIdx.x;
  const auto total = [&](const Direction<T>& side) {
    return block_reduce(job.partial(side, cloud, threadIdx.x, kReduceThreads),
                        shared_memory<double>(), Accumulate{job.largest});
  };
  const double forward = total(job.forward), backward = job.directed ? 0 : total(job.backward);
  if (threadIdx.x == 0) job.finish(cloud, forward, backward);
}

}  // namespace

template <class T>
void run_cuda(const Nearest<T>& job, void* stream) {
  const int64_t tiles = tile_count(job.forward.query, kRows) +
                        (job.directed ? 0 : tile_count(job.backward.query, kRows));
  launch(search_kernel<T>, tiles, kSweepThreads, sizeof(SearchMemory<T>), stream, job);
  launch(reduce_kernel<T>, job.forward.query.batch, kReduceThreads,
         kReduceThreads / kWarpSize * sizeof(double), stream, job);
}

P2S_INSTANTIATE_CUDA(Nearest);

}  // namespace p2s
