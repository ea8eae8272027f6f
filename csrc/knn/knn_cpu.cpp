// Queries in lanes. In three dimensions they walk the index; in any other, they meet every point.
#include "knn/search.h"

namespace p2s {
namespace {

// Writes a packet's rows; `spoiled` has a bit for each lane that gets NaN.
template <class T, int kBlocks>
void store(const Knn<T>& shared_job, int64_t cloud, const Packet<T>& packet, unsigned spoiled,
           const Shortlist<T, kBlocks>& list, Candidate<T>* found) {
  const Knn<T> job = shared_job;  // A copy that no store can alias stays in registers.
  list.each([&](int place, const Candidate<T>& candidate) { found[place] = candidate; });
  packet.each_row([&](int lane, int row) {
    const bool real = row < packet.count, sound = real && !(spoiled >> lane & 1);
    const T spare = real && !sound ? kNan<T> : kInfinity<T>;
    for (int place = 0; place < job.k; ++place) {
      const int index = sound ? int(found[place].index[lane]) : kNoPoint;
      job.store(cloud, row, place, found[place].distance[lane], index, spare);
    }
  });
}

template <class T, int kBlocks>
void search_tree(const Knn<T>& job, int64_t cloud, int first, int end) {
  using List = Shortlist<T, kBlocks>;
  const Scratch<typename List::Key> keys(List::keys_for(job.k));
  const Scratch<Candidate<T>> found(job.k);
  const Tree<T> tree = job.points.tree(cloud);
  for (; first < end; first += kLanes<T>) {
    const Packet<T> packet(job.query, cloud, first);
    NeighbourSearch<T, kBlocks> search{job, packet, tree, List(keys.data(), job.k, job.limit)};
    if (packet.real() && tree.finite()) traverse(tree, packet.position, search);
    store(job, cloud, packet, tree.finite() ? packet.spoiled : ~0u, search.list, found.data());
  }
}

// The distances from a packet, stored axis by axis, to points first to first + 15.
template <class T>
P2S_INLINE void measure(const Lanes<T>* axes, const T* points, int first, int count, int dim,
                        Candidate<T> (&block)[kBlock]) {
  constexpr int kTogether = 8;
  for (int start = 0; start < kBlock; start += kTogether) {
    const T* rows[kTogether];
    Lanes<T> sums[kTogether] = {};
    P2S_UNROLL
    for (int at = 0; at < kTogether; ++at) {
      rows[at] = points + int64_t(lesser(first + start + at, count - 1)) * dim;
    }
    for (int axis = 0; axis < dim; ++axis) {
      P2S_UNROLL
      for (int at = 0; at < kTogether; ++at) {
        const Lanes<T> difference = axes[axis] - rows[at][axis];
        sums[at] = fused(difference, difference, sums[at]);
      }
    }
    P2S_UNROLL
    for (int at = 0; at < kTogether; ++at) {
      const int index = first + start + at;
      block[start + at] =
          index < count ? Candidate<T>{sums[at], splat<Rows<T>>(index)} : no_candidate<T>();
    }
  }
}

template <class T, int kBlocks>
void search_all(const Knn<T>& job, int64_t cloud, int first, int end) {
  using List = Shortlist<T, kBlocks>;
  const int dim = job.points.clouds.dim, count = job.points.clouds.count(cloud);
  const T* points = job.points.clouds.points(cloud);
  const bool finite = all_finite(points, int64_t(count) * dim);
  const Scratch<typename List::Key> keys(List::keys_for(job.k));
  const Scratch<Candidate<T>> found(job.k);
  const Scratch<Lanes<T>> axes(dim);
  for (; first < end; first += kLanes<T>) {
    const Packet<T> packet(job.query.clouds, cloud, first);
    List list(keys.data(), job.k, job.limit);
    Lanes<T> zeros{};
    if (packet.real() && finite) {
      for (int axis = 0; axis < dim; ++axis) {
        axes[axis] = packet.gather(job.query.clouds.points(cloud) + axis, dim);
        zeros += axes[axis] * 0;
      }
      for (int start = 0; start < count; start += kBlock) {
        Candidate<T> block[kBlock];
        measure(axes.data(), points, start, count, dim, block);
        apply_options(job, packet, block);
        list.offer(block);
      }
    }
    store(job, cloud, packet, finite ? lanes_where(zeros != 0) : ~0u, list, found.data());
  }
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Knn<T>& job) {
  const bool short_list = job.k <= kBlock;
  const auto search = job.points.data ? (short_list ? search_tree<T, 1> : search_tree<T, 0>)
                                      : (short_list ? search_all<T, 1> : search_all<T, 0>);
  parallel_rows(job.query.clouds,
                [&](int64_t cloud, int first, int end) { search(job, cloud, first, end); });
}

P2S_INSTANTIATE_CPU(Knn);

}  // namespace p2s
