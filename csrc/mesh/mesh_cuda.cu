// A thread per point. A warp walks the index of the triangles together, so it never diverges.
#include "mesh/search.h"

namespace p2s {
namespace {

template <class T>
__global__ void __launch_bounds__(kPacketThreads, 1) prepare_kernel(const PrepareMesh<T> job) {
  const int64_t number = int64_t(blockIdx.x) * kPacketThreads + threadIdx.x;
  if (number < job.corners.row(job.corners.batch)) job.prepare(number);
}

template <class T>
__global__ void __launch_bounds__(kPacketThreads, 1) distance_kernel(const MeshDistance<T> job) {
  const Tile own = own_packet(job.points.clouds);
  measure_packet(job, own.cloud, own.first);
}

}  // namespace

template <class T>
void run_cuda(const PrepareMesh<T>& job, void* stream) {
  launch(prepare_kernel<T>, blocks_of(job.corners.row(job.corners.batch), kPacketThreads),
         kPacketThreads, 0, stream, job);
}

template <class T>
void run_cuda(const MeshDistance<T>& job, void* stream) {
  launch(distance_kernel<T>, tile_count(job.points.clouds, kPacketThreads), kPacketThreads, 0,
         stream, job);
}

P2S_INSTANTIATE_CUDA(PrepareMesh);
P2S_INSTANTIATE_CUDA(MeshDistance);

}  // namespace p2s
