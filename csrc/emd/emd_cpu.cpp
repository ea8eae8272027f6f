// A thread per pair of clouds.
#include "emd/paths_cpu.h"

namespace p2s {
namespace {

template <class S>
class Solver {
 public:
  explicit Solver(Assignment& pair) : pair_(pair), market_(pair), count_(pair.count) {}

  int auction(double full_step) {
    const S step = S(full_step);
    const Scratch<int> before(count_), queue(count_);
    for (int row = 0; row < count_; ++row) {
      before[row] = pair_.column_of[row], queue[row] = row;
      if (!market_.has_list(row)) market_.scan(row);
    }
    pair_.free_all();
    int waiting = count_;
    // Each bidder gives its place in the queue to the row that it outbids.
    while (waiting > 0) {
      const int bidders = waiting;
      waiting = 0;
      for (int at = 0; at < bidders; ++at) {
        const int outbid = bid(queue[at], step);
        queue[waiting] = outbid;
        waiting += outbid != kUnmatched;
      }
    }
    int changed = 0;
    for (int at = 0; at < count_; ++at) {
      changed += pair_.column_of[at] != before[at];
      pair_.prices[at] = market_.price(at);
    }
    return changed;
  }

  void keep_optimal() {
    pair_.free_all();
    for (int row = 0; row < count_; ++row) {
      if (!market_.has_list(row)) continue;
      const auto choice = market_.choose(row);
      if (choice.runner_up - choice.best > (2 + Market<S>::kChoiceMargins) * margin()) {
        pair_.claim(row, market_.list(row).column(choice.place));
      }
    }
  }

  bool complete(int64_t turns) { return Paths<S>(pair_, market_).complete(turns); }

  void forget_prices() {
    for (int column = 0; column < count_; ++column) pair_.prices[column] = 0;
  }

  double mean_cost() const {
    double total = 0;
    for (int row = 0; row < count_; ++row) total += pair_.cost(row, pair_.column_of[row]);
    return total / count_;
  }

  double dual_bound() const {
    double total = 0;
    for (int at = 0; at < count_; ++at) total += double(least_value(at)) - market_.price(at);
    return total / count_ - margin();
  }

  bool is_blurred() const { return market_.is_blurred(); }
  double margin() const { return market_.margin(); }

 private:
  P2S_INLINE S least_value(int row) const {
    return lesser(market_.choose(row).best, market_.floor(row));
  }

  // Returns the row that held the column.
  P2S_INLINE int bid(int row, S step) {
    auto choice = market_.choose(row);
    if (choice.best > market_.floor(row) + step / 2) {
      market_.scan(row);
      choice = market_.choose(row);
    }
    const int column = market_.list(row).column(choice.place), outbid = pair_.row_of[column];
    market_.set_price(column, market_.price(column) + (choice.runner_up - choice.best + step));
    pair_.match(row, column);
    return outbid;
  }

  Assignment& pair_;
  Market<S> market_;
  const int count_;
};

template <class T>
void solve(const Emd<T>& job, int64_t number) {
  const CloudPairs<T>& pairs = job.pairs;
  const int count = job.count(number);
  const T *a = pairs.first(number).points, *b = pairs.second(number).points;
  int64_t* matching = job.matching ? job.matching + pairs.a.row(number) : nullptr;
  for (int row = 0; matching && row < pairs.a.size; ++row) matching[row] = kUnmatched;
  job.store(number, {}, {});
  if (count == 0 || !all_finite(a, 3 * count) || !all_finite(b, 3 * count)) return;

  const Tree<T> a_tree = pairs.a_index.tree(pairs.index(number, 0));
  const Tree<T> b_tree = pairs.b_index.tree(pairs.index(number, 1));
  Assignment pair(a, a_tree, b, b_tree);
  if (pair.frame.scale == 0) return;
  Schedule schedule(count, pair.frame, job.tolerance, job.ceiling(number));
  const auto match_nearest = [&] {
    return pair.match_nearest(pairs.a_index, pairs.index(number, 0), b_tree);
  };
  const auto run_in = [&](auto zero) {
    Solver<decltype(zero)> solver(pair);
    return schedule.run<decltype(zero)>(solver, match_nearest);
  };
  for (bool done = run_in(float{}); !done;) done = run_in(double{});
  job.store(number, schedule.found(), pair.frame);
  for (int row = 0; matching && row < count; ++row) {
    matching[greater(a_tree.row(row), 0)] = b_tree.row(pair.column_of[row]);
  }
}

}  // namespace

template <Isa isa, class T>
void run_cpu(const Emd<T>& job) {
  parallel_for(job.pairs.count, [&](int64_t number) { solve(job, number); });
}

P2S_INSTANTIATE_CPU(Emd);

}  // namespace p2s
