// Small clouds sweep all pairs. Large ones, and the gradients, take a thread per row through the
// other cloud's index.
#include "field/query_cuda.cuh"
#include "field/search.h"

namespace p2s {
namespace {

template <class T>
__global__ void __launch_bounds__(kSweepThreads) sweep_kernel(const MeanShift<T> job) {
  const Clouds<T> query = job.query.clouds, points = job.points.clouds;
  const auto [cloud, first] = tile_at(query, kFieldRows, blockIdx.x);
  const ShiftSum<T> sum =
      query_field(query.points(cloud), first, query.count(cloud), points.points(cloud),
                  points.count(cloud), job.gaussian, *shared_memory<FieldMemory<T>>());
  const int row = first + threadIdx.x;
  if (threadIdx.x < kFieldRows && row < query.size) job.store(cloud, row, sum);
}

template <class Job>
__global__ void __launch_bounds__(kPacketThreads, 1) tree_kernel(const Job job) {
  const Tile tile = own_packet(job.rows());
  run_packet(job, tile.cloud, tile.first);
}

template <class Job>
void launch_packets(const Job& job, void* stream) {
  launch(tree_kernel<Job>, tile_count(job.rows(), kPacketThreads), kPacketThreads, 0, stream, job);
}

}  // namespace

template <class T>
void run_cuda(const MeanShift<T>& job, void* stream) {
  if (job.points.data) return launch_packets(job, stream);
  launch(sweep_kernel<T>, tile_count(job.rows(), kFieldRows), kSweepThreads, sizeof(FieldMemory<T>),
         stream, job);
}

template <class T>
void run_cuda(const QueryGradient<T>& job, void* stream) {
  launch_packets(job, stream);
}

template <class T>
void run_cuda(const PointsGradient<T>& job, void* stream) {
  launch_packets(job, stream);
}

P2S_INSTANTIATE_CUDA(MeanShift);
P2S_INSTANTIATE_CUDA(QueryGradient);
P2S_INSTANTIATE_CUDA(PointsGradient);

}  // namespace p2s
