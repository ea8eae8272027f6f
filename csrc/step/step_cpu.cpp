// A point per lane.
#include "step/packet.h"

namespace p2s {

template <Isa isa, class T>
void run_cpu(const Step<T>& job) {
  if (job.points.size == 0) return;
  const Scratch<CloudTerms<T>> terms(job.points.batch);
  parallel_for(job.points.batch, [&](int64_t cloud) {
    terms[cloud] = job.cloud_terms(cloud, job.squared_norms(cloud, 0, 1));
  });
  parallel_packets(job.points, [&](int64_t cloud, int first) {
    if (job.patches) return step_packet<true>(job, terms[cloud], cloud, first);
    step_packet<false>(job, terms[cloud], cloud, first);
  });
  if (job.clip != Clip::l2) return;
  parallel_for(job.points.batch, [&](int64_t cloud) {
    job.template clip_l2<T>(cloud, 0, 1, [](double sum) { return sum; });
  });
}

P2S_INSTANTIATE_CPU(Step);

}  // namespace p2s
