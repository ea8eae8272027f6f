#include "field/query_cuda.cuh"

namespace p2s {
namespace {

constexpr int kGradientWarps = 4;

template <class T>
__global__ void __launch_bounds__(kSweepThreads) mean_shift_kernel(const MeanShift<T> job) {
  const auto [cloud, first] = tile_at(job.query, kFieldRows, blockIdx.x);
  const ShiftSum<T> sum =
      query_field(job.query.points(cloud), first, job.query.count(cloud), job.points.points(cloud),
                  job.points.count(cloud), job.gaussian, *shared_memory<FieldMemory<T>>());
  const int row = first + threadIdx.x;
  if (threadIdx.x < kFieldRows && row < job.query.size) job.store(cloud, row, sum);
}

// A warp per row of either gradient, its lanes striding over the other cloud. Summing each
// gradient on its own costs a second pass, but needs no atomics, so it repeats exactly.
template <class T, bool kForQueries>
__global__ void __launch_bounds__(kGradientWarps* kWarpSize)
    gradient_kernel(const MeanShiftGradient<T> job) {
  const Clouds<T> rows = kForQueries ? job.query : job.points;
  const Clouds<T> others = kForQueries ? job.points : job.query;
  const int64_t number = grid_warp_id();
  if (number >= tile_count(rows, 1)) return;
  const Tile tile = tile_at(rows, 1, number);
  const int count = tile.first < rows.count(tile.cloud) ? others.count(tile.cloud) : 0;

  Vec3<T> total{};
  for (int other = lane_id(); other < count; other += kWarpSize) {
    const int64_t query = job.query.row(tile.cloud, kForQueries ? tile.first : other);
    const QueryTerms<T> terms =
        job.template terms<T>([&](const T* array, int stride) { return array[query * stride]; });
    const Vec3<T> point =
        point_at<T>(job.points.points(tile.cloud), kForQueries ? other : tile.first);
    total = kForQueries ? total - job.share(terms, point) : total + job.share(terms, point);
  }
  total = {warp_reduce(total.x, Add{}), warp_reduce(total.y, Add{}), warp_reduce(total.z, Add{})};
  if (lane_id() == 0)
    store_point(kForQueries ? job.query_gradient : job.points_gradient, number, total);
}

}  // namespace

template <class T>
void run_cuda(const MeanShift<T>& job, void* stream) {
  launch(mean_shift_kernel<T>, tile_count(job.query, kFieldRows), kSweepThreads,
         sizeof(FieldMemory<T>), stream, job);
}

template <class T>
void run_cuda(const MeanShiftGradient<T>& job, void* stream) {
  launch(gradient_kernel<T, true>, blocks_of(tile_count(job.query, 1), kGradientWarps),
         kGradientWarps * kWarpSize, 0, stream, job);
  launch(gradient_kernel<T, false>, blocks_of(tile_count(job.points, 1), kGradientWarps),
         kGradientWarps * kWarpSize, 0, stream, job);
}

P2S_INSTANTIATE_CUDA(MeanShift);
P2S_INSTANTIATE_CUDA(MeanShiftGradient);

}  // namespace p2s
