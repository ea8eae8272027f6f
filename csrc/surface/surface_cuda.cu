// A thread per point, all in registers. A block's neighbour lists and their points fit in the L1
// cache, so later passes over them cost no memory traffic.
#include "common/launch.cuh"
#include "surface/gradient.h"

namespace p2s {
namespace {

constexpr int kThreads = 128;

template <class T>
__global__ void __launch_bounds__(kThreads) surface_kernel(const Surface<T> job) {
  const Neighbourhoods<T>& around = job.around;
  const Tile tile = tile_at(around.points, kThreads, blockIdx.x);
  const int row = tile.first + threadIdx.x;
  if (row >= around.points.size) return;
  Vec3<T> given{};
  if (around.given_normals)
    given = point_at<T>(around.given_normals, around.points.row(tile.cloud, row));
  const auto neighbour_at = [&](int rank) { return around.neighbour(tile.cloud, row, rank); };
  job.store(tile.cloud, row, fit_patch<T>(around.k, neighbour_at, around.given_normals, given));
}

template <class T>
__global__ void __launch_bounds__(kThreads, 1) gradient_kernel(const SurfaceGradient<T> job) {
  const Neighbourhoods<T>& around = job.around;
  const Tile tile = tile_at(around.points, kThreads, blockIdx.x);
  const int row = tile.first + threadIdx.x;
  if (row >= around.points.size) return;
  const int64_t at = around.points.row(tile.cloud, row);
  const Vec3<T> for_given = job.template differentiate<T>(
      [&](int rank) { return around.neighbour(tile.cloud, row, rank); },
      [&](const T* array, int stride) { return array[at * stride]; },
      [&](int rank, const Vec3<T>& slope) {
        store_point(job.slopes, at * around.k + rank, slope);
      });
  if (around.given_normals) store_point(job.for_given, at, for_given);
}

}  // namespace

template <class T>
void run_cuda(const Surface<T>& job, void* stream) {
  launch(surface_kernel<T>, tile_count(job.around.points, kThreads), kThreads, 0, stream, job);
}

template <class T>
void run_cuda(const SurfaceGradient<T>& job, void* stream) {
  launch(gradient_kernel<T>, tile_count(job.around.points, kThreads), kThreads, 0, stream, job);
}

P2S_INSTANTIATE_CUDA(Surface);
P2S_INSTANTIATE_CUDA(SurfaceGradient);

}  // namespace p2s
