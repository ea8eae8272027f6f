// Queries in lanes, through the index.
#include "nearest/search.h"

namespace p2s {
namespace {

template <class T, bool kNamed>
void search_tile(const Nearest<T>& shared_job, int64_t number) {
  const Nearest<T> job = shared_job;  // A copy that no store can alias stays in registers.
  const bool forward = number < job.forward.tiles();
  const Direction<T> side = forward ? job.forward : job.backward;
  number -= forward ? 0 : job.forward.tiles();
  const Tile tile = tile_at(side.query.clouds, kNearestRows, number);
  const int end = lesser(tile.first + kNearestRows, side.query.clouds.size);
  double total = 0;
  for (int first = tile.first; first < end; first += kLanes<T>) {
    total = Accumulate{job.largest}(total, search_packet<T, kNamed>(job, side, tile.cloud, first));
  }
  side.partials[number] = total;
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Nearest<T>& job) {
  const auto search = job.forward.distances ? search_tile<T, true> : search_tile<T, false>;
  parallel_for(job.tiles(), [&](int64_t number) { search(job, number); });
  for (int64_t cloud = 0; cloud < job.forward.query.clouds.batch; ++cloud) {
    job.finish(cloud, job.total(job.forward, cloud, 0, 1),
               job.directed ? 0 : job.total(job.backward, cloud, 0, 1));
  }
}

P2S_INSTANTIATE_CPU(Nearest);

}  // namespace p2s
