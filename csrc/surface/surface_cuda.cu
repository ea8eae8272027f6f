// A thread per point, all in registers. A block's neighbour lists and its cloud fit in the L1
// cache, so the second and third passes over them cost no memory traffic.
#include "common/launch.cuh"
#include "surface/surface.h"

namespace p2s {
namespace {

constexpr int kThreads = 128;

template <class T>
__global__ void __launch_bounds__(kThreads) surface_kernel(const Surface<T> job) {
  const Tile tile = tile_at(job.points, kThreads, blockIdx.x);
  const int row = tile.first + threadIdx.x;
  if (row >= job.points.size) return;
  Vec3<T> given{};
  if (job.given_normals) given = point_at<T>(job.given_normals, job.points.row(tile.cloud, row));
  const auto neighbour_at = [&](int rank) { return job.neighbour(tile.cloud, row, rank); };
  job.store(tile.cloud, row, fit_patch<T>(job.k, neighbour_at, job.given_normals, given));
}

}  // namespace

template <class T>
void run_cuda(const Surface<T>& job, void* stream) {
  launch(surface_kernel<T>, tile_count(job.points, kThreads), kThreads, 0, stream, job);
}

P2S_INSTANTIATE_CUDA(Surface);

}  // namespace p2s
