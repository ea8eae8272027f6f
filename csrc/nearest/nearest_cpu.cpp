// Queries in lanes, a few vectors at once; each point is broadcast to all of them.
#include "common/rows_cpu.h"
#include "nearest/nearest.h"

namespace p2s {
namespace {

// As many as stay in registers: AVX-512 has 32, the others 16.
constexpr int kVectors = kVectorBytes == 64 ? 4 : 2;

template <class T>
void search_rows(const Direction<T>& side, int64_t cloud, int first, int end) {
  using V = Lanes<T>;
  using I = IndexLanes<T>;
  const T* points = side.points.points(cloud);
  const int count = side.points.count(cloud), query_count = side.query.count(cloud);
  const bool finite = all_finite(points, int64_t{3} * count);

  for (; first < end; first += kVectors * kLanes<T>) {
    Vec3<V> queries[kVectors];
    V least[kVectors];
    I chunks[kVectors] = {};
    for (int v = 0; v < kVectors; ++v) {
      queries[v] = gather_points(side.query.points(cloud), first + v * kLanes<T>, query_count);
      least[v] = splat<V>(kInfinity<T>);
    }
    const auto visit = [&](int chunk, int size) __attribute__((always_inline)) {
      V updated[kVectors];
      for (int v = 0; v < kVectors; ++v) updated[v] = least[v];
      for (int offset = 0; offset < size; ++offset) {
        const Vec3<V> point = point_at<V>(points, int64_t(chunk) + offset);
        P2S_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          updated[v] = lesser(squared_length(queries[v] - point), updated[v]);
        }
      }
      P2S_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        chunks[v] = updated[v] < least[v] ? splat<I>(chunk) : chunks[v];
        least[v] = updated[v];
      }
    };
    if (first < query_count) {
      const int whole = count - count % kChunk;
      for (int chunk = 0; chunk < whole; chunk += kChunk) visit(chunk, kChunk);
      visit(whole, count - whole);
    }

    T distances[kVectors * kLanes<T>];
    LaneIndex<T> starts[kVectors * kLanes<T>];
    for (int v = 0; v < kVectors; ++v) {
      store_lanes(distances + v * kLanes<T>, least[v]);
      store_lanes(starts + v * kLanes<T>, chunks[v]);
    }
    for (int at = 0; at < lesser(end - first, kVectors * kLanes<T>); ++at) {
      side.finish(cloud, first + at, finite, distances[at], int(starts[at]));
    }
  }
}

template <class T>
void search(const Direction<T>& side) {
  parallel_rows(side.query,
                [&](int64_t cloud, int first, int end) { search_rows(side, cloud, first, end); });
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Nearest<T>& job) {
  search(job.forward);
  if (!job.directed) search(job.backward);
  parallel_for(job.forward.query.batch, [&](int64_t cloud) {
    job.finish(cloud, job.partial(job.forward, cloud, 0, 1),
               job.directed ? 0 : job.partial(job.backward, cloud, 0, 1));
  });
}

P2S_INSTANTIATE_CPU(Nearest);

}  // namespace p2s
