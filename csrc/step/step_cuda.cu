// Small clouds take the whole step in one launch: each block sums its cloud's norms for itself,
// which is cheap beside the field. Large ones, and any with patches, sum them in a launch before.
// An l2 clip needs the whole moved cloud, so the block that finishes last applies it.
#include "field/query_cuda.cuh"
#include "step/packet.h"

namespace p2s {
namespace {

constexpr int kNormThreads = 512;
static_assert(kNormParts == kWarpSize);

__device__ __forceinline__ SquaredNorms block_total(SquaredNorms own, double* partials) {
  const double gradient = block_reduce(own.gradient, partials, Add{});
  return {gradient, block_reduce(own.delta, partials, Add{})};
}

template <class T>
__device__ __forceinline__ void clip_if_last(const Step<T>& job, int64_t cloud, int rows_per_block,
                                             double* partials) {
  if (job.clip != Clip::l2) return;
  // The first fence publishes this block's rows before it is counted; the second orders the last
  // block's reads after the count.
  __threadfence();
  __syncthreads();
  bool others_pending = false;
  if (threadIdx.x == 0) {
    others_pending =
        atomicAdd(job.arrivals + cloud, 1) + 1 < blocks_of(job.points.size, rows_per_block);
    __threadfence();
  }
  if (__syncthreads_and(!others_pending)) {
    job.template clip_l2<volatile T>(cloud, threadIdx.x, blockDim.x, [&](double sum) {
      return block_reduce(sum, partials, Add{});
    });
  }
}

template <class T>
struct SweepMemory {
  FieldMemory<T> field;
  double partials[kSweepWarps];
};

template <class T>
__global__ void __launch_bounds__(kSweepThreads, 2) sweep_kernel(const Step<T> job) {
  SweepMemory<T>& memory = *shared_memory<SweepMemory<T>>();
  const auto [cloud, first] = tile_at(job.points, kFieldRows, blockIdx.x);
  const int count = job.points.count(cloud);

  Vec3<T> field{};
  if (job.query_clean && !job.field) {
    field = query_field(job.points.points(cloud), first, count, job.origins(cloud), count,
                        job.gaussian, memory.field)
                .mean();
  }
  const SquaredNorms norms =
      block_total(job.squared_norms(cloud, threadIdx.x, kSweepThreads), memory.partials);

  const int row = first + threadIdx.x;
  if (threadIdx.x < kFieldRows && row < job.points.size) {
    const int64_t at = job.points.row(cloud, row);
    PointState<T> state{point_at<T>(job.points.data, at)};
    if (job.moments)
      state.first_moment = job.moments[2 * at], state.second_moment = job.moments[2 * at + 1];
    if (job.field) field = point_at<T>(job.field, at);
    job.store(
        cloud, row,
        job.advance(job.cloud_terms(cloud, norms), state, point_at<T>(job.origins(cloud), row),
                    point_at<T>(job.gradient, at), field));
  }
  clip_if_last(job, cloud, kFieldRows, memory.partials);
}

template <class T>
__global__ void __launch_bounds__(kNormThreads) norms_kernel(const Step<T> job) {
  const int first = blockIdx.x % kNormParts * kNormThreads + threadIdx.x;
  const SquaredNorms norms =
      block_total(job.squared_norms(blockIdx.x / kNormParts, first, kNormParts * kNormThreads),
                  shared_memory<double>());
  if (threadIdx.x == 0) job.norm_parts[blockIdx.x] = norms;
}

template <class T, bool kPatches>
__global__ void __launch_bounds__(kPacketThreads, 1) packet_kernel(const Step<T> job) {
  const auto [cloud, first] = own_packet(job.points);
  const SquaredNorms part = job.norm_parts[cloud * kNormParts + lane_id()];
  const SquaredNorms norms{warp_reduce(part.gradient, Add{}), warp_reduce(part.delta, Add{})};
  step_packet<kPatches>(job, job.cloud_terms(cloud, norms), cloud, first);
  clip_if_last(job, cloud, kPacketThreads, shared_memory<double>());
}

}  // namespace

template <class T>
void run_cuda(const Step<T>& job, void* stream) {
  if (!job.norm_parts) {
    return launch(sweep_kernel<T>, tile_count(job.points, kFieldRows), kSweepThreads,
                  sizeof(SweepMemory<T>), stream, job);
  }
  constexpr size_t kPartialBytes = kNormThreads / kWarpSize * sizeof(double);
  launch(norms_kernel<T>, job.points.batch * kNormParts, kNormThreads, kPartialBytes, stream, job);
  launch(job.patches ? packet_kernel<T, true> : packet_kernel<T, false>,
         tile_count(job.points, kPacketThreads), kPacketThreads, kPartialBytes, stream, job);
}

P2S_INSTANTIATE_CUDA(Step);

}  // namespace p2s
