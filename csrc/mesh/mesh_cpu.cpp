// Points in lanes, through an index of the triangles.
#include "mesh/search.h"

namespace p2s {

template <Isa isa, class T>
void run_cpu(const PrepareMesh<T>& job) {
  parallel_rows(job.corners, [&](int64_t mesh, int first, int end) {
    for (int row = first; row < end; ++row) job.prepare(job.corners.row(mesh, row));
  });
}

template <Isa isa, class T>
void run_cpu(const MeshDistance<T>& job) {
  parallel_packets(job.points.clouds,
                   [&](int64_t cloud, int first) { measure_packet(job, cloud, first); });
}

P2S_INSTANTIATE_CPU(PrepareMesh);
P2S_INSTANTIATE_CPU(MeshDistance);

}  // namespace p2s
