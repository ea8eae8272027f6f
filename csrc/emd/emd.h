// The exact earth mover's distance: the least mean distance over one-to-one matchings of a to b.
//
// Shortest augmenting paths (Jonker and Volgenant), in float64, with each cost computed when it is
// needed. Rows are the points of a, columns those of b. Each column starts priced at the distance
// to its nearest row, and takes that row if no lower column does; for a cloud and its perturbed
// copy, that leaves few rows to search for. Each search settles a new column at every turn, so it
// ends. Clouds that are empty, not finite or of unequal length get NaN and a matching of -1.
#pragma once

#include "common/clouds.h"

namespace p2s {

constexpr int kMaxEmdPoints = 65536;
constexpr int kUnmatched = -1;

// CUDA's working arrays take this many doubles for each point.
constexpr int kEmdWorkspace = 4;

template <class T>
struct Emd {
  Clouds<T> a, b;
  T* values;          // [B]
  int64_t* matching;  // [B, N]: the point of b for each point of a
  double* workspace;  // [B, N, kEmdWorkspace] on CUDA

  // Zero for clouds of unequal length.
  P2S_INLINE int count(int64_t cloud) const {
    return a.count(cloud) == b.count(cloud) ? a.count(cloud) : 0;
  }

  P2S_INLINE double cost(int64_t cloud, int row, int column) const {
    return length(point_at<double>(b.points(cloud), column) -
                  point_at<double>(a.points(cloud), row));
  }

  // Writes rows first, first + stride, ... of the matching, and returns the sum of their costs.
  // `solved` is the number of points, or zero where there is no answer.
  template <class Index>
  P2S_INLINE double store(int64_t cloud, int solved, const Index* column_of, int first,
                          int stride) const {
    double total = 0;
    for (int row = first; row < a.size; row += stride) {
      matching[a.row(cloud, row)] = row < solved ? column_of[row] : kUnmatched;
      if (row < solved) total += cost(cloud, row, int(column_of[row]));
    }
    return total;
  }
};

// Flips the matching along the path that ends in a free column.
template <class Index>
P2S_INLINE void augment(Index column, const Index* reached_from, Index* row_of, Index* column_of) {
  while (column != kUnmatched) {
    const Index row = reached_from[column], released = column_of[row];
    row_of[column] = row;
    column_of[row] = column;
    column = released;
  }
}

P2S_DECLARE_KERNELS(Emd);

}  // namespace p2s
