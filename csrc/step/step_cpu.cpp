// A point per lane: its field, direction, size and move are computed without leaving registers.
#include "field/query_cpu.h"
#include "step/step.h"

namespace p2s {
namespace {

template <class T>
void step_rows(const Step<T>& job, const CloudTerms<T>& terms, int64_t cloud, int first, int end) {
  using V = Lanes<T>;
  const int count = job.points.count(cloud);
  const int64_t start = job.points.row(cloud);
  for (; first < end; first += kLanes<T>) {
    const auto rows_of = [&](const T* array) {
      return gather_points(array + 3 * start, first, count);
    };
    PointState<V> state{rows_of(job.points.data)};
    if (job.moments) {
      state.first_moment = gather(job.moments + 2 * start, 2, first, count);
      state.second_moment = gather(job.moments + 2 * start + 1, 2, first, count);
    }
    Vec3<V> field{};
    if (job.field) {
      field = rows_of(job.field);
    } else if (job.query_clean && first < count) {
      field = query_field(state.position, job.clean + 3 * start, count, job.gaussian).mean();
    }
    state = job.advance(terms, state, rows_of(job.clean), rows_of(job.gradient), field);
    for (int lane = 0; lane < lesser(end - first, kLanes<T>); ++lane) {
      job.store(
          cloud, first + lane,
          {lane_of<T>(state.position, lane), state.first_moment[lane], state.second_moment[lane]});
    }
  }
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Step<T>& job) {
  if (job.points.size == 0) return;
  const Scratch<CloudTerms<T>> terms(job.points.batch);
  parallel_for(job.points.batch, [&](int64_t cloud) {
    terms[cloud] = job.cloud_terms(cloud, job.squared_norms(cloud, 0, 1));
  });
  parallel_rows(job.points, [&](int64_t cloud, int first, int end) {
    step_rows(job, terms[cloud], cloud, first, end);
  });
  if (job.clip != Clip::l2) return;
  parallel_for(job.points.batch, [&](int64_t cloud) {
    job.template clip_l2<T>(cloud, 0, 1, [](double sum) { return sum; });
  });
}

P2S_INSTANTIATE_CPU(Step);

}  // namespace p2s
