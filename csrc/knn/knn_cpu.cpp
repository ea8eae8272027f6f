// Queries in lanes, through the index: of the points in three dimensions, and of their shadows
// (see shadows.h) in any other.
#include "knn/search.h"
#include "knn/shadows.h"

namespace p2s {
namespace {

template <class T, int kBlocks>
struct ShadowSearch : NeighbourSearch<T, kBlocks> {
  using V = Lanes<T>;
  using Base = NeighbourSearch<T, kBlocks>;
  const T* points;
  const V* axes;  // the queries, axis by axis
  V slack;

  P2S_INLINE int dim() const { return this->job.points.clouds.dim; }

  P2S_INLINE auto wants(V distance, Rows<T> first_row) const {
    const V gap = greater(root(distance) * (1 - rounding_allowance<T>(dim())) - slack, V{});
    return Base::wants(gap * gap, first_row);
  }

  void visit(Node leaf) {
    Candidate<T> block[kBlock];
    for (int at = 0; at < kBlock; at += kTogether) measure(leaf.first_place() + at, block + at);
    apply_options(this->job, this->packet, block);
    this->list.offer(block);
  }

 private:
  static constexpr int kTogether = 8, kAxesPerLook = 32;

  // A sum is left unfinished once it is too great for every lane.
  P2S_INLINE void measure(int first, Candidate<T>* found) const {
    const Tree<T>& tree = this->tree;
    const T* rows[kTogether];
    V sums[kTogether] = {};
    for (int at = 0; at < kTogether; ++at) {
      rows[at] = points + int64_t(tree.row(lesser(first + at, tree.count - 1))) * dim();
    }
    for (int axis = 0, count = dim(); axis < count;) {
      for (const int end = lesser(axis + kAxesPerLook, count); axis < end; ++axis) {
        P2S_UNROLL
        for (int at = 0; at < kTogether; ++at) {
          const V difference = axes[axis] - rows[at][axis];
          sums[at] = fused(difference, difference, sums[at]);
        }
      }
      V least = sums[0];
      for (int at = 1; at < kTogether; ++at) least = lesser(sums[at], least);
      if (!lanes_where(this->job.rank_of(least) <= this->list.last().distance)) break;
    }
    for (int at = 0; at < kTogether; ++at) {
      const Candidate<T> point{sums[at], splat<Rows<T>>(tree.rows[first + at])};
      found[at] = first + at < tree.count ? point : no_candidate<T>();
    }
  }
};

// `spoiled` has a bit for each lane that gets NaN.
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

constexpr int kCachedPoints = 1 << 15;

// In a larger cloud a packet's results lie far apart, and can be fetched while it searches.
template <class T>
void fetch_results(const Knn<T>& job, int64_t cloud, const Packet<T>& packet) {
  packet.each_row([&](int, int row) {
    const int64_t first = job.query.clouds.row(cloud, row) * job.k;
    for (int place = 0; place < lesser(job.k, 32); place += 8) {
      __builtin_prefetch(job.indices + first + place, 1);
      if (job.distances) __builtin_prefetch(job.distances + first + place, 1);
    }
  });
}

template <class T, int kBlocks, bool kShadows>
void search_rows(const Knn<T>& job, int64_t cloud, int first, int end) {
  using List = Shortlist<T, kBlocks>;
  const Clouds<T>& query = job.query.clouds;
  const Scratch<typename List::Key> keys(List::keys_for(job.k));
  const Scratch<Candidate<T>> found(job.k);
  const Scratch<Lanes<T>> axes(query.dim);
  const Tree<T> tree = job.points.tree(cloud);
  for (; first < end; first += kLanes<T>) {
    const Packet<T> packet(job.query, cloud, first);
    if (query.size > kCachedPoints) fetch_results(job, cloud, packet);
    std::conditional_t<kShadows, ShadowSearch<T, kBlocks>, NeighbourSearch<T, kBlocks>> search{
        NeighbourSearch<T, kBlocks>{job, packet, tree, List(keys.data(), job.k, job.limit)}};
    if (packet.real() && tree.finite() && tree.count > 0) {
      if constexpr (kShadows) {
        for (int axis = 0; axis < query.dim; ++axis) {
          axes[axis] = packet.gather(query.points(cloud) + axis, query.dim);
        }
        search.points = job.points.clouds.points(cloud), search.axes = axes.data();
        search.slack = packet.gather(job.slack + query.row(cloud), 1);
      }
      traverse(tree, packet.position, search);
    }
    store(job, cloud, packet, tree.finite() ? packet.spoiled : ~0u, search.list, found.data());
  }
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Knn<T>& job) {
  const bool one_block = job.k <= kBlock;
  const auto search = job.slack ? (one_block ? search_rows<T, 1, true> : search_rows<T, 0, true>)
                                : (one_block ? search_rows<T, 1, false> : search_rows<T, 0, false>);
  parallel_rows(job.query.clouds,
                [&](int64_t cloud, int first, int end) { search(job, cloud, first, end); });
}

P2S_INSTANTIATE_CPU(Knn);

}  // namespace p2s
