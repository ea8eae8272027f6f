// A thread per pair of clouds, columns in lanes.
#include "common/rows_cpu.h"
#include "emd/emd.h"

namespace p2s {
namespace {

using Indices = IndexLanes<double>;
constexpr int kWidth = kLanes<double>;
constexpr double kFar = kInfinity<double>;

class Assignment {
 public:
  template <class T>
  Assignment(const T* rows, const T* columns, int count)
      : count_(count),
        vectors_(blocks_of(count, kWidth)),
        rows_(3 * count),
        columns_(vectors_),
        prices_(vectors_ * kWidth),
        path_(vectors_ * kWidth),
        reached_from_(vectors_ * kWidth),
        row_of_(vectors_ * kWidth),
        column_of_(count),
        settled_(count) {
    for (int at = 0; at < 3 * count; ++at) rows_[at] = rows[at];
    for (int column = 0; column < vectors_ * kWidth; ++column) {
      const auto point = column < count ? point_at<double>(columns, column) : Vec3<double>{};
      Vec3<Doubles>& lanes = columns_[column / kWidth];
      const int lane = column % kWidth;
      lanes.x[lane] = point.x, lanes.y[lane] = point.y, lanes.z[lane] = point.z;
      row_of_[column] = kUnmatched;
      prices_[column] = kClosed;
    }
    for (int row = 0; row < count; ++row) column_of_[row] = kUnmatched;
  }

  // Fails only where distances overflow.
  bool solve() {
    if (!match_nearest()) return false;
    for (int row = 0; row < count_; ++row) {
      if (column_of_[row] == kUnmatched && !match(row)) return false;
    }
    return true;
  }

  const int64_t* column_of() const { return column_of_.data(); }

 private:
  // At this price no path reaches a column: it marks padding, and columns already settled.
  static constexpr double kClosed = -kFar;

  struct Settled {
    int64_t column;
    double path, price;
  };

  bool match_nearest() {
    constexpr int kTogether = 4;
    for (int first = 0; first < vectors_; first += kTogether) {
      Vec3<Doubles> columns[kTogether];
      Doubles least[kTogether];
      Indices nearest[kTogether] = {};
      for (int v = 0; v < kTogether; ++v) {
        columns[v] = columns_[lesser(first + v, vectors_ - 1)];
        least[v] = splat<Doubles>(kFar);
      }
      Indices row_lanes{};
      for (int row = 0; row < count_; ++row, row_lanes += 1) {
        const Vec3<Doubles> point = point_at<Doubles>(rows_.data(), row);
        P2S_UNROLL
        for (int v = 0; v < kTogether; ++v) {
          const Doubles distance = squared_length(columns[v] - point);
          nearest[v] = distance < least[v] ? row_lanes : nearest[v];
          least[v] = lesser(distance, least[v]);
        }
      }
      for (int at = 0; at < lesser(count_ - first * kWidth, kTogether * kWidth); ++at) {
        const int64_t column = first * kWidth + at, row = nearest[at / kWidth][at % kWidth];
        prices_[column] = root(least[at / kWidth][at % kWidth]);
        if (prices_[column] == kFar) return false;
        if (column_of_[row] == kUnmatched) column_of_[row] = column, row_of_[column] = row;
      }
    }
    return true;
  }

  // Offers every open column a path through `row`, and returns the column now cheapest to reach.
  // Among equals a free one wins, which ends the search at once in a cloud of duplicates.
  int64_t relax(int64_t row, double base) {
    const Vec3<Doubles> point = point_at<Doubles>(rows_.data(), row);
    const Vec3<Doubles>* columns = columns_.data();
    const double* prices = prices_.data();
    const int64_t* row_of = row_of_.data();
    double* paths = path_.data();
    int64_t* reached_from = reached_from_.data();

    Doubles least = splat<Doubles>(kFar), least_free = least;
    Indices best{}, best_free{}, numbers = lane_numbers<double>();
    for (int v = 0, vectors = vectors_; v < vectors; ++v, numbers += kWidth) {
      const int at = v * kWidth;
      const Doubles offer = length(columns[v] - point) + (base - load_lanes<Doubles>(prices + at));
      const Doubles known = load_lanes<Doubles>(paths + at), path = lesser(offer, known);
      store_lanes(paths + at, path);
      store_lanes(reached_from + at,
                  offer < known ? splat<Indices>(row) : load_lanes<Indices>(reached_from + at));
      best = path < least ? numbers : best;
      least = lesser(path, least);
      const Doubles if_free = load_lanes<Indices>(row_of + at) < 0 ? path : splat<Doubles>(kFar);
      best_free = if_free < least_free ? numbers : best_free;
      least_free = lesser(if_free, least_free);
    }

    int64_t column = kUnmatched;
    double cheapest = kFar;
    const auto consider = [&](Doubles paths_found, Indices columns_found, bool wins_ties) {
      for (int lane = 0; lane < kWidth; ++lane) {
        const double path = paths_found[lane];
        const int64_t rival = wins_ties ? count_ : column;
        if (path < kFar && precedes(path, columns_found[lane], cheapest, rival)) {
          cheapest = path, column = columns_found[lane];
        }
      }
    };
    consider(least, best, false);
    consider(least_free, best_free, true);
    return column;
  }

  bool match(int64_t row) {
    for (int column = 0; column < vectors_ * kWidth; ++column) path_[column] = kFar;
    int settled = 0;
    int64_t column;
    for (double base = 0;;) {
      column = relax(row, base);
      if (column == kUnmatched) return false;
      row = row_of_[column];
      if (row == kUnmatched) break;
      const Vec3<double> offset = lane_of<double>(columns_[column / kWidth], column % kWidth) -
                                  point_at<double>(rows_.data(), row);
      base = path_[column] - (length(offset) - prices_[column]);
      settled_[settled++] = {column, path_[column], prices_[column]};
      path_[column] = kFar, prices_[column] = kClosed;
    }
    for (int at = 0; at < settled; ++at) {
      prices_[settled_[at].column] = settled_[at].price + (settled_[at].path - path_[column]);
    }
    augment(column, reached_from_.data(), row_of_.data(), column_of_.data());
    return true;
  }

  int count_, vectors_;
  Scratch<double> rows_;
  Scratch<Vec3<Doubles>> columns_;
  Scratch<double> prices_, path_;
  Scratch<int64_t> reached_from_, row_of_, column_of_;
  Scratch<Settled> settled_;
};

}  // namespace

template <Isa isa, class T>
void run_cpu(const Emd<T>& job) {
  parallel_for(job.a.batch, [&](int64_t cloud) {
    const int count = job.count(cloud);
    const T *a = job.a.points(cloud), *b = job.b.points(cloud);
    Assignment assignment(a, b, count);
    const bool sound = all_finite(a, 3 * count) && all_finite(b, 3 * count) && assignment.solve();
    const int solved = sound ? count : 0;
    job.values[cloud] = T(job.store(cloud, solved, assignment.column_of(), 0, 1) / solved);
  });
}

P2S_INSTANTIATE_CPU(Emd);

}  // namespace p2s
