// A pair of clouds in the order of their indexes, with its prices and matching.
#pragma once

#include "emd/schedule.h"
#include "index/traverse.h"

namespace p2s {
namespace {

// Finds each row's nearest column, and the next nearest if that is within rounding of it.
template <class T>
struct TwoNearest {
  using V = Lanes<T>;
  // Below this, squares have lost their precision.
  static constexpr T kTiny = T(sizeof(T) == 4 ? FLT_MIN : DBL_MIN), kRounding = 16 * kEpsilon<T>;

  const Tree<T>& tree;
  const Vec3<V> from;
  V best = splat<V>(kInfinity<T>), runner_up = best;
  IndexLanes<T> column{};

  P2S_INLINE V doubt() const { return best * (1 + kRounding) + kTiny; }
  P2S_INLINE auto wants(V distance, Rows<T>) const { return distance <= doubt(); }
  P2S_INLINE bool takes_whole(Node) const { return false; }

  P2S_INLINE void visit(Node node) {
    const Leaf<T> leaf = tree.leaf(node);
    auto place = splat<IndexLanes<T>>(LaneIndex<T>(node.first_place()));
    for (int at = 0; at < kLeafSize; ++at, place += 1) {
      const V distance = squared_length(leaf.template point<V>(at) - from);
      column = distance < best ? place : column;
      runner_up = lesser(greater(distance, best), runner_up);
      best = lesser(distance, best);
    }
  }
};

struct Assignment {
  template <class T>
  Assignment(const T* a, const Tree<T>& a_tree, const T* b, const Tree<T>& b_tree)
      : count(a_tree.count),
        rows(count),
        columns(count),
        prices(count),
        row_of(count),
        column_of(count) {
    const Box<double> around_rows = copy(a, a_tree, rows.data());
    frame = Frame::around(around_rows, copy(b, b_tree, columns.data()));
    for (int at = 0; at < count; ++at) prices[at] = 0, match(at, at);
  }

  P2S_INLINE double cost(int row, int column) const {
    return frame.cost(rows[row], columns[column]);
  }

  P2S_INLINE void match(int row, int column) { row_of[column] = row, column_of[row] = column; }

  P2S_INLINE bool claim(int row, int column) {
    const bool free = row_of[column] == kUnmatched;
    if (free) match(row, column);
    return free;
  }

  void free_all() {
    for (int at = 0; at < count; ++at) row_of[at] = column_of[at] = kUnmatched;
  }

  // Rows whose nearest column is in doubt stay free.
  template <class T>
  Start match_nearest(const Index<T>& a, int64_t cloud, const Tree<T>& b) {
    using Search = TwoNearest<T>;
    free_all();
    int contested = 0;
    double total = 0;
    for (int first = 0; first < count; first += kLanes<T>) {
      const Packet<T> packet(a, cloud, first);
      Search search{b, packet.position};
      traverse(b, packet.position, search);
      const unsigned clear = lanes_below(search.doubt(), search.runner_up);
      const Lanes<T> sure = search.best < kInfinity<T> ? search.best - Search::kTiny : Lanes<T>{};
      const Lanes<T> distances = root(greater(sure, Lanes<T>{}));
      for (int lane = 0; lane < lesser(count - first, kLanes<T>); ++lane) {
        const int column = lesser(int(search.column[lane]), count - 1);
        contested += (clear >> lane & 1) && !claim(first + lane, column);
        total += distances[lane];
      }
    }
    return {contested, total / count * (1 - Search::kRounding) * frame.scale};
  }

  const int count;
  Scratch<Vec3<double>> rows, columns;
  Scratch<double> prices;
  Scratch<int> row_of, column_of;
  Frame frame;

 private:
  template <class T>
  Box<double> copy(const T* points, const Tree<T>& tree, Vec3<double>* ordered) const {
    Box<double> box = Box<double>::empty();
    for (int at = 0; at < count; ++at) {
      const Vec3<double> point = ordered[at] = point_at<double>(points, greater(tree.row(at), 0));
      box.low = lesser(point, box.low), box.high = greater(point, box.high);
    }
    return box;
  }
};

}  // namespace
}  // namespace p2s
