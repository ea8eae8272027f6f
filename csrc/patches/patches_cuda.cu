// A thread per query, with its nearest points in registers.
#include "patches/search.h"

namespace p2s {
namespace {

template <class T>
__global__ void __launch_bounds__(kPacketThreads, 1) shift_kernel(const PatchShift<T> job) {
  const Tile own = own_packet(job.query.clouds);
  shift_packet(job, own.cloud, own.first);
}

}  // namespace

template <class T>
void run_cuda(const PatchShift<T>& job, void* stream) {
  launch(shift_kernel<T>, tile_count(job.query.clouds, kPacketThreads), kPacketThreads, 0, stream,
         job);
}

P2S_INSTANTIATE_CUDA(PatchShift);

}  // namespace p2s
