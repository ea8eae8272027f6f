// A thread per cloud, as each sample waits for the last. Points are in lanes, and so are buckets.
#include "common/across_lanes.h"
#include "common/threads.h"
#include "sampling/sampling.h"

namespace p2s {
namespace {

template <class T>
class Sampler {
  using V = Lanes<T>;
  using I = IndexLanes<T>;

 public:
  explicit Sampler(const Tree<T>& tree)
      : tree_(tree),
        places_(blocks_of(tree.count, kLeafSize) * kLeafSize),
        level_(bucket_level(tree)),
        groups_(blocks_of(blocks_of(tree.count, kLeafSize << level_), kLanes<T>)),
        gaps_(places_),
        buckets_(groups_) {
    for (int place = 0; place < places_; ++place) {
      gaps_[place] = place < tree.count ? kInfinity<T> : -1;
    }
    for (int bucket = 0; bucket < groups_ * kLanes<T>; ++bucket) {
      const bool real = int64_t(bucket) * (kLeafSize << level_) < tree.count;
      const Box<T> box =
          real ? tree.box(tree.settled({bucket << level_, level_})) : Box<T>::empty();
      Buckets& group = buckets_[bucket / kLanes<T>];
      const int lane = bucket % kLanes<T>;
      group.low.x[lane] = box.low.x, group.low.y[lane] = box.low.y, group.low.z[lane] = box.low.z;
      group.high.x[lane] = box.high.x, group.high.y[lane] = box.high.y;
      group.high.z[lane] = box.high.z;
      group.gap[lane] = real ? kInfinity<T> : -1;
      group.row[lane] = box.first_row;
    }
  }

  // Takes in a sample, and gives the point now farthest from all.
  Farthest<T> add(const Vec3<T>& sample) {
    const Vec3<V> from = splat<V>(sample);
    Leaders leaders;
    for (int number = 0; number < groups_; ++number) {
      Buckets& group = buckets_[number];
      const V distance = squared_length(lesser(greater(from, group.low), group.high) - from);
      V gaps = group.gap;
      I rows = group.row;
      // Equality keeps the sample's own bucket in, whatever has overflowed.
      for (unsigned near = lanes_where(distance <= gaps); near; near &= near - 1) {
        const int lane = lowest_bit(near);
        const Farthest<T> farthest = update(number * kLanes<T> + lane, from);
        const auto own = lane_numbers<T>() == lane;
        group.gap = gaps = own ? splat<V>(farthest.gap) : gaps;
        group.row = rows = own ? splat<I>(farthest.row) : rows;
      }
      leaders.consider(gaps, rows);
    }
    return leaders.best();
  }

 private:
  struct Buckets {
    Vec3<V> low, high;
    V gap;
    I row;
  };

  // The farthest point that each lane has seen.
  struct Leaders {
    V gaps = splat<V>(T(-1));
    I rows = splat<I>(kNoPoint);

    P2S_INLINE void consider(V other_gaps, I other_rows) {
      rows = precedes(gaps, other_rows, other_gaps, rows) ? other_rows : rows;
      gaps = greater(other_gaps, gaps);
    }
    P2S_INLINE Farthest<T> best() const {
      const T gap = greatest_lane<T>(gaps);
      return {gap, int(least_lane<Word<T>>(gaps == gap ? rows : splat<I>(kNoPoint)))};
    }
  };

  // Buckets of about half the square root of the count balance the two loops.
  static int bucket_level(const Tree<T>& tree) {
    return lesser(greater(levels_over(tree.count) / 2 - 5, 3), tree.root().level);
  }

  P2S_INLINE Farthest<T> update(int bucket, const Vec3<V>& from) {
    const int first = bucket * (kLeafSize << level_);
    const int end = lesser(first + (kLeafSize << level_), places_);
    const T *x = tree_.x, *y = tree_.y, *z = tree_.z;
    T* gaps = gaps_.data();
    V widest = splat<V>(T(-1));
    for (int at = first; at < end; at += kLanes<T>) {
      const Vec3<V> points{load_lanes<V>(x + at), load_lanes<V>(y + at), load_lanes<V>(z + at)};
      const V gap = lesser(squared_length(points - from), load_lanes<V>(gaps + at));
      store_lanes(gaps + at, gap);
      widest = greater(gap, widest);
    }
    const T gap = greatest_lane<T>(widest);
    I rows = splat<I>(kNoPoint);
    for (int at = first; at < end; at += kLanes<T>) {
      rows = load_lanes<V>(gaps + at) == gap ? lesser(load_lanes<I>(tree_.rows + at), rows) : rows;
    }
    return {gap, int(least_lane<Word<T>>(rows))};
  }

  const Tree<T> tree_;
  const int places_, level_, groups_;
  const Scratch<T> gaps_;  // -1 for padding
  const Scratch<Buckets> buckets_;
};

// Once every point left lies on a sample, they follow in the order of their rows.
void take_copies(int64_t* indices, int taken, int wanted) {
  const Scratch<bool> chosen(wanted);
  for (int row = 0; row < wanted; ++row) chosen[row] = false;
  for (int at = 0; at < taken; ++at) {
    if (indices[at] < wanted) chosen[indices[at]] = true;
  }
  for (int row = 0; taken < wanted; ++row) {
    if (!chosen[row]) indices[taken++] = row;
  }
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Sampling<T>& job) {
  parallel_for(job.points.clouds.batch, [&](int64_t cloud) {
    const Tree<T> tree = job.points.tree(cloud);
    const int wanted = tree.finite() ? lesser(job.samples, tree.count) : 0;
    int64_t* const indices = job.indices + cloud * job.samples;
    for (int at = wanted; at < job.samples; ++at) indices[at] = -1;
    if (wanted == 0) return;
    Sampler<T> sampler(tree);
    indices[0] = 0;
    for (int taken = 1; taken < wanted; ++taken) {
      const Farthest<T> next =
          sampler.add(point_at<T>(job.points.clouds.points(cloud), indices[taken - 1]));
      if (!(next.gap > 0) || unsigned(next.row) >= unsigned(tree.count)) {
        return take_copies(indices, taken, wanted);
      }
      indices[taken] = next.row;
    }
  });
}

P2S_INSTANTIATE_CPU(Sampling);

}  // namespace p2s
