// Lanes hold neighbouring channels, so every load and store of a warp is one stretch of memory.
// The order of the gradients' atomic sums varies.
#include "common/warp.cuh"
#include "grouping/grouping.h"

namespace p2s {
namespace {

constexpr int kWarps = 8, kThreads = kWarps * kWarpSize;

// A warp for each row: calls body(cloud, row, channel) for this thread's channels.
template <class T, class Body>
__device__ __forceinline__ void own_channels(const Clouds<T>& rows, const Body& body) {
  if (grid_warp_id() >= tile_count(rows, 1)) return;
  const Tile tile = tile_at(rows, 1, grid_warp_id());
  for (int channel = lane_id(); channel < rows.dim; channel += kWarpSize) {
    body(tile.cloud, tile.first, channel);
  }
}

template <class Job, class T>
void launch_rows(void (*kernel)(Job), const Clouds<T>& rows, const Job& job, void* stream) {
  launch(kernel, blocks_of(tile_count(rows, 1), kWarps), kThreads, 0, stream, job);
}

template <class T>
__global__ void __launch_bounds__(kThreads) max_kernel(const GroupMax<T> job) {
  own_channels(job.groups, [&](int64_t cloud, int row, int channel) {
    job.template pool<T>(cloud, row, channel);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) max_gradient_kernel(const GroupMaxGradient<T> job) {
  own_channels(job.upstream, [&](int64_t cloud, int row, int channel) {
    job.spread(cloud, row, channel, [](T* sum, T amount) { atomicAdd(sum, amount); });
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) relu_kernel(const GroupRelu<T> job) {
  own_channels(job.groups, [&](int64_t cloud, int row, int channel) {
    job.template fill<T>(cloud, row, channel);
  });
}

template <class T>
__global__ void __launch_bounds__(kThreads) relu_gradient_kernel(const GroupReluGradient<T> job) {
  own_channels(job.groups, [&](int64_t cloud, int row, int channel) {
    job.template spread<T>(cloud, row, channel, [](T* sum, T amount) {
      if (amount != 0) atomicAdd(sum, amount);
    });
  });
}

// A block takes 32 channels of one cloud, and each of its warps a run of the points.
template <class T>
__global__ void __launch_bounds__(kThreads) pool_kernel(const LeakyPool<T> job) {
  using Sum = Pooled<T, T>;
  Sum* const sums = shared_memory<Sum>();
  const int parts = blocks_of(job.features.dim, kWarpSize);
  const int64_t cloud = blockIdx.x / parts;
  const int channel = blockIdx.x % parts * kWarpSize + lane_id();
  const int rows = blocks_of(job.features.size, kWarps), first = warp_id() * rows;
  const int end = channel < job.features.dim ? lesser(first + rows, job.features.size) : 0;
  Sum sum = Sum::empty();
  for (int row = first; row < end; ++row) job.take(sum, cloud, row, channel);
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (warp_id() > 0 || channel >= job.features.dim) return;
  for (int warp = 1; warp < kWarps; ++warp) {
    const Sum other = sums[warp * kWarpSize + lane_id()];
    if (overtakes(other.best, sum.best)) sum.best = other.best, sum.winner = other.winner;
    sum.total += other.total;
  }
  job.store(cloud, channel, sum);
}

template <class T>
__global__ void __launch_bounds__(kThreads) pool_gradient_kernel(const LeakyPoolGradient<T> job) {
  own_channels(job.features, [&](int64_t cloud, int row, int channel) {
    job.template fill<T>(cloud, row, channel);
  });
}

}  // namespace

template <class T>
void run_cuda(const GroupMax<T>& job, void* stream) {
  launch_rows(max_kernel<T>, job.groups, job, stream);
}

template <class T>
void run_cuda(const GroupMaxGradient<T>& job, void* stream) {
  launch_rows(max_gradient_kernel<T>, job.upstream, job, stream);
}

template <class T>
void run_cuda(const GroupRelu<T>& job, void* stream) {
  launch_rows(relu_kernel<T>, job.groups, job, stream);
}

template <class T>
void run_cuda(const GroupReluGradient<T>& job, void* stream) {
  launch_rows(relu_gradient_kernel<T>, job.groups, job, stream);
}

template <class T>
void run_cuda(const LeakyPool<T>& job, void* stream) {
  launch(pool_kernel<T>, job.features.batch * blocks_of(job.features.dim, kWarpSize), kThreads,
         kThreads * sizeof(Pooled<T, T>), stream, job);
}

template <class T>
void run_cuda(const LeakyPoolGradient<T>& job, void* stream) {
  launch_rows(pool_gradient_kernel<T>, job.features, job, stream);
}

P2S_INSTANTIATE_CUDA(GroupMax);
P2S_INSTANTIATE_CUDA(GroupMaxGradient);
P2S_INSTANTIATE_CUDA(GroupRelu);
P2S_INSTANTIATE_CUDA(GroupReluGradient);
P2S_INSTANTIATE_CUDA(LeakyPool);
P2S_INSTANTIATE_CUDA(LeakyPoolGradient);

}  // namespace p2s
