// One launch searches both directions, over all pairs (see sweep.cuh) or through the index; a
// second adds up each cloud's partial totals.
#include "common/sweep.cuh"
#include "nearest/search.h"

namespace p2s {
namespace {

constexpr int kQueries = kNearestRows / kWarpSize;
constexpr int kReduceThreads = 256;
// The sweep tracks the minimum over this many points at a time, and which chunk gave it. Only the
// winning chunk is measured again for the index.
constexpr int kChunk = 16;
static_assert(kPacketThreads == kNearestRows);

template <class T>
struct Block {
  Direction<T> side;
  int64_t number;  // among its direction's tiles

  __device__ explicit Block(const Nearest<T>& job)
      : side(blockIdx.x < job.forward.tiles() ? job.forward : job.backward),
        number(blockIdx.x - (blockIdx.x < job.forward.tiles() ? 0 : job.forward.tiles())) {}

  __device__ Tile tile() const { return tile_at(side.query.clouds, kNearestRows, number); }

  // Every thread brings its share of the tile's total.
  __device__ void store_total(const Nearest<T>& job, double share, double* memory) const {
    const double total = block_reduce(share, memory, Accumulate{job.largest});
    if (threadIdx.x == 0) side.partials[number] = total;
  }
};

template <class T, bool kNamed>
__global__ void __launch_bounds__(kPacketThreads, 1) tree_kernel(const Nearest<T> job) {
  const Block<T> block(job);
  const auto [cloud, first] = block.tile();
  const double share =
      search_packet<T, kNamed>(job, block.side, cloud, first + warp_id() * kWarpSize);
  block.store_total(job, share, shared_memory<double>());
}

template <class T>
struct SweepMemory {
  union {
    Stage<T> stage;
    struct {
      T least[kSweepWarps][kNearestRows];
      int chunk[kSweepWarps][kNearestRows];
    } found;
  };
  double partials[kSweepWarps];
};

template <class T>
__global__ void __launch_bounds__(kSweepThreads) sweep_kernel(const Nearest<T> job) {
  SweepMemory<T>& memory = *shared_memory<SweepMemory<T>>();
  const Block<T> block(job);
  const auto [cloud, first] = block.tile();
  const Clouds<T> query = block.side.query.clouds;
  const T* points = block.side.points.clouds.points(cloud);
  const int query_count = query.count(cloud);
  const int count = first < query_count ? block.side.points.clouds.count(cloud) : 0;

  Vec3<T> queries[kQueries];
  load_queries(query.points(cloud), first, query_count, queries);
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
  const bool finite = sweep(points, count, memory.stage, visit);

  P2S_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    memory.found.least[warp_id()][q * kWarpSize + lane_id()] = least[q];
    memory.found.chunk[warp_id()][q * kWarpSize + lane_id()] = chunks[q];
  }
  __syncthreads();

  const int row = first + threadIdx.x;
  T distance = 0;
  if (threadIdx.x < kNearestRows && row < query.size) {
    T best = kInfinity<T>;
    int best_chunk = 0, index = kNoPoint;
    for (int warp = 0; warp < kSweepWarps; ++warp) {
      const T other = memory.found.least[warp][threadIdx.x];
      const int chunk = memory.found.chunk[warp][threadIdx.x];
      if (precedes(other, chunk, best, best_chunk)) best = other, best_chunk = chunk;
    }
    const Vec3<T> position = point_at<T>(query.points(cloud), row);
    if (block.side.indices) {
      for (int point = lesser(best_chunk + kChunk, count) - 1; point >= best_chunk; --point) {
        index = squared_length(point_at<T>(points, point) - position) == best ? point : index;
      }
    }
    distance =
        block.side.store(cloud, row, row < query_count, finite && is_finite(position), best, index);
  }
  block.store_total(job, job.term(distance), memory.partials);
}

template <class T>
__global__ void __launch_bounds__(kReduceThreads) reduce_kernel(const Nearest<T> job) {
  const int64_t cloud = blockIdx.x;
  const auto total = [&](const Direction<T>& side) {
    return block_reduce(job.total(side, cloud, threadIdx.x, kReduceThreads),
                        shared_memory<double>(), Accumulate{job.largest});
  };
  const double forward = total(job.forward), backward = job.directed ? 0 : total(job.backward);
  if (threadIdx.x == 0) job.finish(cloud, forward, backward);
}

}  // namespace

template <class T>
void run_cuda(const Nearest<T>& job, void* stream) {
  constexpr size_t kPartialBytes = kReduceThreads / kWarpSize * sizeof(double);
  if (job.forward.points.data) {
    launch(job.forward.indices ? tree_kernel<T, true> : tree_kernel<T, false>, job.tiles(),
           kPacketThreads, kPartialBytes, stream, job);
  } else {
    launch(sweep_kernel<T>, job.tiles(), kSweepThreads, sizeof(SweepMemory<T>), stream, job);
  }
  launch(reduce_kernel<T>, job.forward.query.clouds.batch, kReduceThreads, kPartialBytes, stream,
         job);
}

P2S_INSTANTIATE_CUDA(Nearest);

}  // namespace p2s
