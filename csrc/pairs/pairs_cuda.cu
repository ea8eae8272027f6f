// A thread per row of either cloud. The first launch starts both gradients; the second spreads to
// the matched points with atomic sums, whose order varies.
#include "common/launch.cuh"
#include "pairs/pairs.h"

namespace p2s {
namespace {

constexpr int kThreads = 128;

template <class T, bool kSpreads>
P2S_INLINE int64_t blocks_for(const GradientOf<T>& of) {
  if (!of.gradient || (kSpreads && !of.as_points.indices)) return 0;
  return tile_count(kSpreads ? of.as_points.query : of.as_query.query, kThreads);
}

template <class T, int kDim, bool kSpreads>
__global__ void __launch_bounds__(kThreads) gradient_kernel(const PairGradients<T> job) {
  const int64_t first_blocks = blocks_for<T, kSpreads>(job.a);
  const GradientOf<T> of = blockIdx.x < first_blocks ? job.a : job.b;
  const Clouds<T> rows = kSpreads ? of.as_points.query : of.as_query.query;
  const Tile tile =
      tile_at(rows, kThreads, blockIdx.x - (blockIdx.x < first_blocks ? 0 : first_blocks));
  const int row = tile.first + threadIdx.x;
  if (row >= rows.size) return;
  if constexpr (kSpreads) {
    T* const gradient = of.gradient + of.as_points.points.row(tile.cloud) * rows.dim;
    job.template each_slope<kDim>(of.as_points, tile.cloud, row,
                                  [&](int64_t index, int axis, T slope) {
                                    atomicAdd(gradient + index * rows.dim + axis, slope);
                                  });
  } else {
    job.template start_row<kDim>(of, tile.cloud, row);
  }
}

template <class T, bool kSpreads>
void launch_pass(const PairGradients<T>& job, void* stream) {
  const bool spatial = job.a.as_query.query.dim == 3;
  launch(spatial ? gradient_kernel<T, 3, kSpreads> : gradient_kernel<T, 0, kSpreads>,
         blocks_for<T, kSpreads>(job.a) + blocks_for<T, kSpreads>(job.b), kThreads, 0, stream, job);
}

}  // namespace

template <class T>
void run_cuda(const PairGradients<T>& job, void* stream) {
  launch_pass<T, false>(job, stream);
  launch_pass<T, true>(job, stream);
}

P2S_INSTANTIATE_CUDA(PairGradients);

}  // namespace p2s
