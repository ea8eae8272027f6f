// A point per lane. Neighbours are gathered once, and then all arithmetic is on whole vectors.
#include "common/rows_cpu.h"
#include "surface/gradient.h"

namespace p2s {
namespace {

// Calls task(cloud, first row, rows, neighbours) in parallel for each vector of rows.
template <class T, class Task>
void parallel_patches(const Neighbourhoods<T>& shared, const Task& task) {
  parallel_rows(shared.points, [&](int64_t cloud, int first, int end) {
    const Neighbourhoods<T> around = shared;  // A copy that no store can alias stays in registers.
    const Scratch<Neighbour<Lanes<T>>> neighbours(around.k);
    for (; first < end; first += kLanes<T>) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        for (int rank = 0; rank < around.k; ++rank) {
          const Neighbour<T> one = around.neighbour(cloud, first + lane, rank);
          // Scalar stores: assigning to one lane would rewrite the whole vector.
          T* const all = reinterpret_cast<T*>(&neighbours[rank]) + lane;
          all[0] = one.offset.x, all[kLanes<T>] = one.offset.y, all[2 * kLanes<T>] = one.offset.z;
          all[3 * kLanes<T>] = one.present;
        }
      }
      task(cloud, first, lesser(end - first, kLanes<T>), neighbours.data());
    }
  });
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Surface<T>& job) {
  using V = Lanes<T>;
  const Neighbourhoods<T>& around = job.around;
  parallel_patches(around, [&](int64_t cloud, int first, int rows, const Neighbour<V>* neighbours) {
    Vec3<V> given{};
    if (around.given_normals) {
      given = gather_points(around.given_normals + 3 * around.points.row(cloud, first), 0, rows);
    }
    const auto neighbour_at = [&](int rank) { return neighbours[rank]; };
    const Patch<V> patch = fit_patch<T>(around.k, neighbour_at, around.given_normals, given);
    for (int lane = 0; lane < rows; ++lane) {
      job.store(cloud, first + lane,
                {lane_of<T>(patch.normal, lane), patch.curvature[lane], patch.roughness[lane]});
    }
  });
}

template <Isa isa, class T>
void run_cpu(const SurfaceGradient<T>& job) {
  using V = Lanes<T>;
  const int k = job.around.k;
  parallel_patches(job.around, [&](int64_t cloud, int first, int rows,
                                   const Neighbour<V>* neighbours) {
    const int64_t start = job.around.points.row(cloud, first);
    T* const slopes = job.slopes + 3 * k * start;
    const Vec3<V> for_given = job.template differentiate<V>(
        [&](int rank) { return neighbours[rank]; },
        [&](const T* array, int stride) { return gather(array + start * stride, stride, 0, rows); },
        [&](int rank, const Vec3<V>& slope) {
          for (int lane = 0; lane < rows; ++lane)
            store_point(slopes, lane * k + rank, lane_of<T>(slope, lane));
        });
    for (int lane = 0; job.around.given_normals && lane < rows; ++lane) {
      store_point(job.for_given, start + lane, lane_of<T>(for_given, lane));
    }
  });
}

P2S_INSTANTIATE_CPU(Surface);
P2S_INSTANTIATE_CPU(SurfaceGradient);

}  // namespace p2s
