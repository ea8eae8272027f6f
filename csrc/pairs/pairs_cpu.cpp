// One task adds up all that a cloud gets as the other's points, so the order of sums is fixed.
#include "common/rows_cpu.h"
#include "pairs/pairs.h"

namespace p2s {
namespace {

template <class T, int kDim>
void run(const PairGradients<T>& shared_job) {
  const GradientOf<T>* wanted[2];
  int count = 0;
  if (shared_job.a.gradient) wanted[count++] = &shared_job.a;
  if (shared_job.b.gradient) wanted[count++] = &shared_job.b;

  for (int side = 0; side < count; ++side) {
    parallel_rows(wanted[side]->as_query.query, [&](int64_t cloud, int first, int end) {
      const PairGradients<T> job = shared_job;  // Copies that no store can alias stay in registers.
      const GradientOf<T> of = *wanted[side];
      for (int row = first; row < end; ++row) job.template start_row<kDim>(of, cloud, row);
    });
  }
  parallel_for(count * shared_job.a.as_query.query.batch, [&](int64_t number) {
    const PairGradients<T> job = shared_job;
    const Pairs<T> pairs = wanted[number % count]->as_points;
    const int64_t cloud = number / count, dim = kDim ? kDim : pairs.points.dim;
    T* const gradient = wanted[number % count]->gradient + pairs.points.row(cloud) * dim;
    for (int row = 0; pairs.indices && row < pairs.query.size; ++row) {
      job.template each_slope<kDim>(pairs, cloud, row, [&](int64_t index, int axis, T slope) {
        gradient[index * dim + axis] += slope;
      });
    }
  });
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const PairGradients<T>& job) {
  (job.a.as_query.query.dim == 3 ? run<T, 3> : run<T, 0>)(job);
}

P2S_INSTANTIATE_CPU(PairGradients);

}  // namespace p2s
