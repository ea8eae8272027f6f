// One query at a time, points in lanes, and next to no unpredictable branches:
// 1. Store all distances, keeping the minimum of each of about 2k groups of points.
// 2. The k-th least of those minima bounds the k-th distance, and only about 1.4k points pass it.
// 3. Sort those by counting, for each, the ones that precede it.
#include "common/rows_cpu.h"
#include "knn/knn.h"

namespace p2s {
namespace {

// Vectors of distances that are in flight together.
constexpr int kUnroll = 4;

// Candidates for one query's neighbours, cut back to the best k whenever they grow too many.
template <class T>
class Shortlist {
  using V = Lanes<T>;
  using I = IndexLanes<T>;

 public:
  explicit Shortlist(int k)
      : k_(k),
        capacity_(2 * k + 32),
        distances_(capacity_ + kSlack),
        indices_(capacity_ + kSlack),
        sorted_distances_(capacity_ + kSlack),
        sorted_indices_(capacity_ + kSlack) {}

  void clear() { size_ = 0; }
  bool full() const { return size_ >= capacity_; }

  // Adds point first + b * kLanes for each set bit b.
  void add(uint32_t bits, int first, const T* distances) {
    const int count = __builtin_popcount(bits);
    int place = size_;
    do {
      // Writing three whether or not they are there makes the loop's end predictable.
      P2S_UNROLL
      for (int repeat = 0; repeat < 3; ++repeat, ++place, bits &= bits - 1) {
        const int index = first + (__builtin_ctzll(bits | uint64_t{1} << 32) & 31) * kLanes<T>;
        indices_[place] = index;
        distances_[place] = distances[index];
      }
    } while (bits);
    size_ += count;
  }

  // Leaves the best k in order in distance() and index(), and returns how many there are.
  int sort() {
    for (int first = 0; first < size_; first += kLanes<T>) {
      const V distance = load_lanes<V>(&distances_[first]);
      const I index = load_lanes<I>(&indices_[first]);
      I rank{};
      for (int other = 0; other < size_; ++other) {
        const V other_distance = splat<V>(distances_[other]);
        rank =
            precedes(other_distance, splat<I>(indices_[other]), distance, index) ? rank + 1 : rank;
      }
      for (int lane = 0; lane < lesser(size_ - first, kLanes<T>); ++lane) {
        sorted_distances_[rank[lane]] = distances_[first + lane];
        sorted_indices_[rank[lane]] = indices_[first + lane];
      }
    }
    return lesser(size_, k_);
  }

  void keep_best() {
    size_ = sort();
    __builtin_memcpy(distances_.data(), sorted_distances_.data(), size_ * sizeof(T));
    __builtin_memcpy(indices_.data(), sorted_indices_.data(), size_ * sizeof(T));
  }

  T distance(int rank) const { return sorted_distances_[rank]; }
  int64_t index(int rank) const { return sorted_indices_[rank]; }

 private:
  // Room for one more add(), and for a whole vector read at the last entry.
  static constexpr int kSlack = 33 + kLanes<T>;

  int k_, capacity_, size_ = 0;
  Scratch<T> distances_;
  Scratch<LaneIndex<T>> indices_;
  Scratch<T> sorted_distances_;
  Scratch<LaneIndex<T>> sorted_indices_;
};

// Searches one cloud. kDim is 3, or 0 for a dimension known only at run time.
template <class T, int kDim>
class Search {
  using V = Lanes<T>;
  using I = IndexLanes<T>;

 public:
  Search(const T* points, int count, int dim, int k, bool exclude_self)
      : dim_(dim),
        vectors_(blocks_of(count, kUnroll * kLanes<T>) * kUnroll),
        needed_(k + exclude_self),
        groups_(group_vectors(k)),
        columns_(int64_t(vectors_) * dim),
        distances_(vectors_),
        minima_(greater(groups_, kUnroll)),
        shortlist_(k) {
    // Padding is NaN, which fails every comparison.
    for (int point = 0; point < vectors_ * kLanes<T>; ++point) {
      V* column = &columns_[int64_t(point / kLanes<T>) * this->dim()];
      for (int axis = 0; axis < this->dim(); ++axis) {
        column[axis][point % kLanes<T>] =
            point < count ? points[int64_t(point) * this->dim() + axis] : kNan<T>;
      }
    }
  }

  // Returns how many neighbours it wrote. `skipped` is a point to pass over, or -1.
  int find(const T* query, int skipped, T* distances, int64_t* indices) {
    measure(query);
    if (skipped >= 0) distances_[skipped / kLanes<T>][skipped % kLanes<T>] = kNan<T>;
    collect(upper_bound());
    const int found = shortlist_.sort();
    for (int rank = 0; rank < found; ++rank) {
      distances[rank] = shortlist_.distance(rank);
      indices[rank] = shortlist_.index(rank);
    }
    return found;
  }

 private:
  int dim() const { return kDim ? kDim : dim_; }

  // A power of two, so that a mask finds a vector's group.
  static int group_vectors(int k) {
    int vectors = 1;
    while (vectors * kLanes<T> < 2 * k) vectors *= 2;
    return vectors;
  }

  void measure(const T* __restrict query) {
    const int vectors = vectors_, kept = greater(groups_, kUnroll);
    const V* __restrict columns = columns_.data();
    V* __restrict distances = distances_.data();
    V* __restrict minima = minima_.data();
    for (int group = 0; group < kept; ++group) minima[group] = splat<V>(kInfinity<T>);
    for (int first = 0; first < vectors; first += kUnroll, columns += kUnroll * dim()) {
      V sums[kUnroll] = {};
      for (int axis = 0; axis < dim(); ++axis) {
        P2S_UNROLL
        for (int v = 0; v < kUnroll; ++v) {
          const V difference = columns[v * dim() + axis] - query[axis];
          sums[v] = fused(difference, difference, sums[v]);
        }
      }
      V* least = minima + (first & (kept - 1));
      P2S_UNROLL
      for (int v = 0; v < kUnroll; ++v) {
        distances[first + v] = sums[v];
        least[v] = lesser(sums[v], least[v]);
      }
    }
    for (int group = groups_; group < kept; ++group) {
      V& least = minima[group & (groups_ - 1)];
      least = lesser(minima[group], least);
    }
  }

  // The greatest minimum that has fewer than needed_ others below it.
  T upper_bound() const {
    const T* minima = reinterpret_cast<const T*>(minima_.data());
    V bounds{};
    for (int group = 0; group < groups_; ++group) {
      const V own = minima_[group];
      I below[2] = {};
      for (int other = 0; other < groups_ * kLanes<T>; other += 2) {
        below[0] = minima[other] < own ? below[0] + 1 : below[0];
        below[1] = minima[other + 1] < own ? below[1] + 1 : below[1];
      }
      bounds = below[0] + below[1] < needed_ ? greater(own, bounds) : bounds;
    }
    T bound = 0;
    for (int lane = 0; lane < kLanes<T>; ++lane) bound = greater(bounds[lane], bound);
    return bound;
  }

  void collect(T bound) {
    const T* distances = reinterpret_cast<const T*>(distances_.data());
    shortlist_.clear();
    for (int first = 0; first < vectors_; first += 32) {
      // Bit b of a lane says whether that lane of vector first + b is within the bound.
      I bits{};
      for (int v = lesser(first + 32, vectors_) - kUnroll; v >= first; v -= kUnroll) {
        I nibble{};
        P2S_UNROLL
        for (int u = 0; u < kUnroll; ++u) nibble |= (distances_[v + u] <= bound) & (1 << u);
        bits = bits << kUnroll | nibble;
      }
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        shortlist_.add(uint32_t(bits[lane]), first * kLanes<T> + lane, distances);
        if (shortlist_.full()) shortlist_.keep_best();
      }
    }
  }

  int dim_, vectors_, needed_, groups_;
  Scratch<V> columns_, distances_, minima_;
  Shortlist<T> shortlist_;
};

template <class T, int kDim>
void search_rows(const Knn<T>& job, int64_t cloud, int first, int end) {
  const int dim = job.query.dim, count = job.points.count(cloud);
  const bool finite = all_finite(job.points.points(cloud), int64_t(count) * dim);
  Search<T, kDim> search(job.points.points(cloud), count, dim, job.k, job.exclude_self);
  for (int row = first; row < end; ++row) {
    const T* query = job.query.points(cloud) + int64_t(row) * dim;
    T* distances = job.distances + job.query.row(cloud, row) * job.k;
    int64_t* indices = job.indices + job.query.row(cloud, row) * job.k;
    int found = 0;
    T spare = kInfinity<T>;
    if (row < job.query.count(cloud)) {
      bool sound = finite;
      for (int axis = 0; axis < dim; ++axis) sound &= is_finite(query[axis]);
      const int skipped = job.exclude_self && row < count ? row : -1;
      if (sound) {
        found = search.find(query, skipped, distances, indices);
      } else {
        spare = kNan<T>;
      }
    }
    for (int rank = found; rank < job.k; ++rank) distances[rank] = spare, indices[rank] = -1;
  }
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Knn<T>& job) {
  parallel_rows(job.query, [&](int64_t cloud, int first, int end) {
    (job.query.dim == 3 ? search_rows<T, 3> : search_rows<T, 0>)(job, cloud, first, end);
  });
}

P2S_INSTANTIATE_CPU(Knn);

}  // namespace p2s
