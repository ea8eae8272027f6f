// Rows in lanes; the other cloud is broadcast a point at a time.
#include "field/query_cpu.h"

namespace p2s {
namespace {

// Writes total(first), a vector of gradients, for all rows; padding gets zero.
template <class T, class Total>
void fill_gradient(const Clouds<T>& rows, T* gradient, const Total& total) {
  parallel_rows(rows, [&](int64_t cloud, int first, int end) {
    const int count = rows.count(cloud);
    for (; first < end; first += kLanes<T>) {
      const Vec3<Lanes<T>> sums = first < count ? total(cloud, first) : Vec3<Lanes<T>>{};
      for (int row = first; row < lesser(first + kLanes<T>, end); ++row) {
        store_point(gradient, rows.row(cloud, row),
                    row < count ? lane_of<T>(sums, row - first) : Vec3<T>{});
      }
    }
  });
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const MeanShift<T>& job) {
  parallel_rows(job.query, [&](int64_t cloud, int first, int end) {
    const int query_count = job.query.count(cloud);
    for (; first < end; first += kLanes<T>) {
      const auto sum = query_field(gather_points(job.query.points(cloud), first, query_count),
                                   job.points.points(cloud),
                                   first < query_count ? job.points.count(cloud) : 0, job.gaussian);
      for (int lane = 0; lane < lesser(end - first, kLanes<T>); ++lane) {
        job.store(cloud, first + lane,
                  {sum.nearest[lane], sum.weight[lane], lane_of<T>(sum.shift, lane)});
      }
    }
  });
}

template <Isa isa, class T>
void run_cpu(const MeanShiftGradient<T>& job) {
  using V = Lanes<T>;
  fill_gradient(job.query, job.query_gradient, [&](int64_t cloud, int first) {
    const QueryTerms<V> terms = job.template terms<V>([&](const T* array, int stride) {
      return gather(array + job.query.row(cloud) * stride, stride, first, job.query.count(cloud));
    });
    Vec3<V> total{};
    for (int point = 0, count = job.points.count(cloud); point < count; ++point) {
      total = total - job.share(terms, point_at<V>(job.points.points(cloud), point));
    }
    return total;
  });
  fill_gradient(job.points, job.points_gradient, [&](int64_t cloud, int first) {
    const Vec3<V> points = gather_points(job.points.points(cloud), first, job.points.count(cloud));
    Vec3<V> total{};
    for (int row = 0, count = job.query.count(cloud); row < count; ++row) {
      const QueryTerms<V> terms = job.template terms<V>([&](const T* array, int stride) {
        return splat<V>(array[job.query.row(cloud, row) * stride]);
      });
      total = total + job.share(terms, points);
    }
    return total;
  });
}

P2S_INSTANTIATE_CPU(MeanShift);
P2S_INSTANTIATE_CPU(MeanShiftGradient);

}  // namespace p2s
