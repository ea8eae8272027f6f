// A point per lane. Neighbours are gathered once, and then all arithmetic is on whole vectors.
#include "common/rows_cpu.h"
#include "surface/surface.h"

namespace p2s {

template <Isa isa, class T>
void run_cpu(const Surface<T>& shared_job) {
  using V = Lanes<T>;
  parallel_rows(shared_job.points, [&](int64_t cloud, int first, int end) {
    const Surface<T> job = shared_job;  // A copy that no store can alias stays in registers.
    const Scratch<Neighbour<V>> neighbours(job.k);
    for (; first < end; first += kLanes<T>) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        for (int rank = 0; rank < job.k; ++rank) {
          const Neighbour<T> one = job.neighbour(cloud, first + lane, rank);
          Neighbour<V>& all = neighbours[rank];
          all.offset.x[lane] = one.offset.x;
          all.offset.y[lane] = one.offset.y;
          all.offset.z[lane] = one.offset.z;
          all.present[lane] = one.present;
        }
      }
      Vec3<V> given{};
      if (job.given_normals) {
        given = gather_points(job.given_normals + 3 * job.points.row(cloud), first, end);
      }
      const auto neighbour_at = [&](int rank) { return neighbours[rank]; };
      const Patch<V> patch = fit_patch<T>(job.k, neighbour_at, job.given_normals, given);
      for (int lane = 0; lane < lesser(end - first, kLanes<T>); ++lane) {
        job.store(cloud, first + lane,
                  {lane_of<T>(patch.normal, lane), patch.curvature[lane], patch.roughness[lane]});
      }
    }
  });
}

P2S_INSTANTIATE_CPU(Surface);

}  // namespace p2s
