// The order of a Hilbert curve: one sort, where a k-d tree would take one for each level.
#include "common/warp.cuh"
#include "index/index.h"

namespace p2s {
namespace {

constexpr int kLevelsPerLaunch = 8;
constexpr int kThreads = 1 << kLevelsPerLaunch;
constexpr int kCurveBits = 20;

// The curve's cube is set by a sample less its extremes, so that an outlier cannot squeeze all
// other points into one cell. It is this many times as wide as what remains.
constexpr int kTrimmed = 4, kHeadroom = 16;

template <class T>
struct FrameMemory {
  T samples[3][kThreads];
  T low[3], high[3];
};

template <class T>
__global__ void __launch_bounds__(kThreads) frame_kernel(const CurveKeys<T> job) {
  FrameMemory<T>& memory = *shared_memory<FrameMemory<T>>();
  const int64_t cloud = blockIdx.x;
  const int count = job.clouds.count(cloud), own = threadIdx.x;
  const T* sample = job.clouds.points(cloud) + 3 * (int64_t(own) * count / kThreads);
  for (int axis = 0; axis < 3; ++axis) {
    memory.samples[axis][own] = count > 0 && is_finite(sample[axis]) ? sample[axis] : 0;
  }
  __syncthreads();
  for (int axis = 0; axis < 3; ++axis) {
    const T value = memory.samples[axis][own];
    int rank = 0;
    for (int other = 0; other < kThreads; ++other) {
      rank += precedes(memory.samples[axis][other], other, value, own);
    }
    if (rank == kTrimmed) memory.low[axis] = value;
    if (rank == kThreads - 1 - kTrimmed) memory.high[axis] = value;
  }
  __syncthreads();
  if (own != 0) return;
  T extent = 0;
  for (int axis = 0; axis < 3; ++axis) {
    job.frames[4 * cloud + axis] = memory.low[axis] / 2 + memory.high[axis] / 2;
    extent = greater(memory.high[axis] - memory.low[axis], extent);
  }
  job.frames[4 * cloud + 3] = inverse_or_zero(extent) * ((1 << kCurveBits) / kHeadroom);
}

// From the coarsest cube down: a cell's three bits give its turn in the cube, once the cube's own
// rotation and reflection are undone (Skilling, "Programming the Hilbert curve", 2004).
__device__ __forceinline__ int64_t hilbert_key(unsigned x, unsigned y, unsigned z) {
  int64_t key = 0;
  unsigned parity = 0;
  for (int bit = kCurveBits - 1; bit >= 0; --bit) {
    const unsigned finer = (1u << bit) - 1;
    const auto take = [&](unsigned& axis) {
      const unsigned set = axis >> bit & 1, swapped = set ? 0 : (x ^ axis) & finer;
      axis ^= swapped;
      x ^= set ? finer : swapped;
      parity ^= set;
      key = key << 1 | parity;
    };
    take(x), take(y), take(z);
  }
  return key;
}

template <class T>
__global__ void __launch_bounds__(kThreads) key_kernel(const CurveKeys<T> job) {
  const Tile tile = tile_at(job.clouds, kThreads, blockIdx.x);
  const int row = tile.first + threadIdx.x;
  if (row >= job.clouds.size) return;
  int64_t key = INT64_MAX;
  if (row < job.clouds.count(tile.cloud)) {
    const T* frame = job.frames + 4 * tile.cloud;
    const Vec3<T> at =
        (point_at<T>(job.clouds.points(tile.cloud), row) - point_at<T>(frame, 0)) * frame[3];
    const auto cell = [](T offset) {
      constexpr T kCells = 1 << kCurveBits;
      return unsigned(lesser(greater(offset + kCells / 2, T(0)), kCells - 1));
    };
    key = hilbert_key(cell(at.x), cell(at.y), cell(at.z));
  }
  job.keys[job.clouds.row(tile.cloud, row)] = key;
}

// A thread per place. Half a warp holds a leaf, and puts it back in the order of its rows.
template <class T>
__global__ void __launch_bounds__(kThreads) fill_kernel(const Build<T> job) {
  const Clouds<T>& clouds = job.index.clouds;
  const int per_cloud = blocks_of(job.index.places(), kThreads);
  const int64_t cloud = blockIdx.x / per_cloud;
  const int place = blockIdx.x % per_cloud * kThreads + threadIdx.x;
  const int row = place < clouds.size ? int(job.order[clouds.row(cloud, place)]) : place;
  int rank = 0;
  for (int other = 0; other < kLeafSize; ++other) {
    rank += __shfl_xor_sync(kAllLanes, row, other) < row;
  }
  if (place < job.index.places()) {
    job.index.tree(cloud).put(place - place % kLeafSize + rank, clouds.points(cloud), row);
  }
}

template <class T>
struct Fit {
  Inflate<T> job;  // without radii for plain boxes
  int base;        // the level that earlier launches have fitted, or 0

  P2S_INLINE int blocks_per_cloud() const {
    return blocks_of(blocks_of(job.index.leaves(), 1 << base), kThreads);
  }
};

// A thread per node of the base level; a block fits the levels above its nodes.
template <class T>
__global__ void __launch_bounds__(kThreads) fit_kernel(const Fit<T> fit) {
  const int64_t cloud = blockIdx.x / fit.blocks_per_cloud();
  const Tree<T> tree = fit.job.index.tree(cloud);
  const int64_t start = (int64_t(blockIdx.x % fit.blocks_per_cloud()) * kThreads + threadIdx.x)
                        << fit.base;
  const T* radii = fit.job.radii ? fit.job.radii + fit.job.index.clouds.row(cloud) : nullptr;
  if (fit.base == 0 && start < tree.leaves) tree.fit_leaf(int(start), radii);
  const int top = lesser(fit.base + kLevelsPerLaunch, tree.root().level);
  for (int level = fit.base + 1; level <= top; ++level) {
    __syncthreads();
    if (start < tree.leaves && start % (1 << level) == 0) tree.fit_fork({int(start), level});
  }
}

}  // namespace

template <class T>
void run_cuda(const CurveKeys<T>& job, void* stream) {
  launch(frame_kernel<T>, job.clouds.batch, kThreads, sizeof(FrameMemory<T>), stream, job);
  launch(key_kernel<T>, tile_count(job.clouds, kThreads), kThreads, 0, stream, job);
}

template <class T>
void run_cuda(const Inflate<T>& job, void* stream) {
  Fit<T> fit{job, 0};
  do {
    launch(fit_kernel<T>, job.index.clouds.batch * fit.blocks_per_cloud(), kThreads, 0, stream,
           fit);
    fit.base += kLevelsPerLaunch;
  } while (fit.base < levels_over(job.index.leaves()));
}

template <class T>
void run_cuda(const Build<T>& job, void* stream) {
  launch(fill_kernel<T>, job.index.clouds.batch * blocks_of(job.index.places(), kThreads), kThreads,
         0, stream, job);
  run_cuda(Inflate<T>{job.index, nullptr}, stream);
}

P2S_INSTANTIATE_CUDA(CurveKeys);
P2S_INSTANTIATE_CUDA(Inflate);
P2S_INSTANTIATE_CUDA(Build);

}  // namespace p2s
