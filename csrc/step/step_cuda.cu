// The whole step in one launch. Each block sums its cloud's norms for itself, which is cheap beside
// the field. An l2 clip needs the whole moved cloud, so the block that finishes last applies it.
#include "field/query_cuda.cuh"
#include "step/step.h"

namespace p2s {
namespace {

template <class T>
struct StepMemory {
  FieldMemory<T> field;
  double partials[kSweepWarps];
};

template <class T>
__global__ void __launch_bounds__(kSweepThreads, 2) step_kernel(const Step<T> job) {
  StepMemory<T>& memory = *shared_memory<StepMemory<T>>();
  const auto total = [&](double value) { return block_reduce(value, memory.partials, Add{}); };
  const auto [cloud, first] = tile_at(job.points, kFieldRows, blockIdx.x);
  const int count = job.points.count(cloud);

  Vec3<T> field{};
  if (job.query_clean && !job.field) {
    field = query_field(job.points.points(cloud), first, count,
                        job.clean + 3 * job.points.row(cloud), count, job.gaussian, memory.field)
                .mean();
  }
  SquaredNorms norms = job.squared_norms(cloud, threadIdx.x, kSweepThreads);
  norms = {total(norms.gradient), total(norms.delta)};

  const int row = first + threadIdx.x;
  if (threadIdx.x < kFieldRows && row < job.points.size) {
    const int64_t at = job.points.row(cloud, row);
    PointState<T> state{point_at<T>(job.points.data, at)};
    if (job.moments)
      state.first_moment = job.moments[2 * at], state.second_moment = job.moments[2 * at + 1];
    if (job.field) field = point_at<T>(job.field, at);
    job.store(cloud, row,
              job.advance(job.cloud_terms(cloud, norms), state, point_at<T>(job.clean, at),
                          point_at<T>(job.gradient, at), field));
  }
  if (job.clip != Clip::l2) return;

  // The first fence publishes this block's rows before it is counted; the second orders the last
  // block's reads after the count.
  __threadfence();
  __syncthreads();
  bool others_pending = false;
  if (threadIdx.x == 0) {
    others_pending =
        atomicAdd(job.arrivals + cloud, 1) + 1 < blocks_of(job.points.size, kFieldRows);
    __threadfence();
  }
  if (__syncthreads_and(!others_pending)) {
    job.template clip_l2<volatile T>(cloud, threadIdx.x, kSweepThreads, total);
  }
}

}  // namespace

template <class T>
void run_cuda(const Step<T>& job, void* stream) {
  launch(step_kernel<T>, tile_count(job.points, kFieldRows), kSweepThreads, sizeof(StepMemory<T>),
         stream, job);
}

P2S_INSTANTIATE_CUDA(Step);

}  // namespace p2s
