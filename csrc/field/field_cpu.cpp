// Rows in lanes, through the other cloud's index.
#include "field/search.h"

namespace p2s {
namespace {

template <class Job>
void run_packets(const Job& job) {
  parallel_packets(job.rows(), [&](int64_t cloud, int first) { run_packet(job, cloud, first); });
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const MeanShift<T>& job) {
  run_packets(job);
}

template <Isa isa, class T>
void run_cpu(const QueryGradient<T>& job) {
  run_packets(job);
}

template <Isa isa, class T>
void run_cpu(const PointsGradient<T>& job) {
  run_packets(job);
}

P2S_INSTANTIATE_CPU(MeanShift);
P2S_INSTANTIATE_CPU(QueryGradient);
P2S_INSTANTIATE_CPU(PointsGradient);

}  // namespace p2s
