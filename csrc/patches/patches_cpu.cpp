// Queries in lanes, through the index of the points.
#include "patches/search.h"

namespace p2s {

template <Isa isa, class T>
void run_cpu(const PatchShift<T>& job) {
  parallel_packets(job.query.clouds,
                   [&](int64_t cloud, int first) { shift_packet(job, cloud, first); });
}

P2S_INSTANTIATE_CPU(PatchShift);

}  // namespace p2s
