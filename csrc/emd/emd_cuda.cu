// A block per pair of clouds, for the whole solve, so that nothing returns to the host.
//
// In a round of an auction as many rows bid as the block has warps. When fewer are left, which is
// most rounds, the warps form teams and split each bidder's columns. The first warp then settles
// the bids in its lanes, without atomics, so results repeat exactly.
#include "emd/paths.cuh"

namespace p2s {
namespace {

template <class T, class S>
class Solver {
 public:
  __device__ __forceinline__ Solver(const Assignment<T>& pair, Quad<S>* columns)
      : pair_(pair), columns_(columns) {
    load_columns();
  }

  __device__ __forceinline__ Start match_nearest() {
    const Claims claims = claim_clear_choices();
    return {int(pair_.sum(claims.lost)), pair_.sum(claims.total) / pair_.count - margin()};
  }

  __device__ __forceinline__ void keep_optimal() { claim_clear_choices(); }

  __device__ __forceinline__ int auction(double step) {
    Exchange& exchange = *pair_.exchange;
    const int warps = blockDim.x / kWarpSize;
    load_columns();
    for (int at = threadIdx.x; at < pair_.count; at += blockDim.x) pair_.row_of[at] = kUnmatched;
    int bidders = lesser(warps, pair_.count), next_row = bidders;
    if (int(threadIdx.x) < bidders) exchange.bidders[threadIdx.x] = threadIdx.x;
    __syncthreads();

    auto* choices = reinterpret_cast<Choice<S>*>(exchange.choices);
    while (bidders > 0) {
      const int team = warps / bidders, bidder = warp_id() / team;
      if (bidder < bidders) {
        const int first = threadIdx.x % (team * kWarpSize);
        const Choice<S> own = warp_merge(choose(exchange.bidders[bidder], first, team * kWarpSize));
        if (lane_id() == 0) choices[warp_id()] = own;
      }
      __syncthreads();
      if (warp_id() == 0) next_row = settle_bids(choices, bidders, team, S(step), next_row);
      __syncthreads();
      bidders = exchange.bidder_count;
    }

    int changed = 0;
    double top = 0;
    for (int column = threadIdx.x; column < pair_.count; column += blockDim.x) {
      int& held = pair_.column_of[pair_.row_of[column]];
      changed += held != column, held = column;
      top = greater(pair_.prices[column] = columns_[column].at[3], top);
    }
    top_price_ = pair_.most(top);
    return int(pair_.sum(changed));
  }

  __device__ __forceinline__ bool complete(int64_t turns) { return match_free_rows(pair_, turns); }

  __device__ __forceinline__ void forget_prices() {
    for (int at = threadIdx.x; at < pair_.count; at += blockDim.x) pair_.prices[at] = 0;
  }

  __device__ __forceinline__ double mean_cost() const {
    double total = 0;
    for (int row = threadIdx.x; row < pair_.count; row += blockDim.x) {
      total += pair_.cost(row, pair_.column_of[row]);
    }
    return pair_.sum(total) / pair_.count;
  }

  __device__ __forceinline__ double dual_bound() const {
    double total = 0;
    for (int at = threadIdx.x; at < pair_.count; at += blockDim.x) {
      total += double(choose(at, 0, 1).best) - columns_[at].at[3];
    }
    return pair_.sum(total) / pair_.count - margin();
  }

  // Doubtful rows go to the shortest paths, which need nothing of S here.
  __device__ __forceinline__ bool is_blurred() const { return false; }
  __device__ __forceinline__ double margin() const { return rounding_margin<S>(top_price_); }

 private:
  struct Claims {
    int lost;
    double total;  // of the least values
  };

  __device__ __forceinline__ void load_columns() {
    double top = 0;
    for (int column = threadIdx.x; column < pair_.count; column += blockDim.x) {
      const Vec3<S> p = pair_.frame.template inside<S>(point_at<double>(pair_.columns, column));
      columns_[column] = {{p.x, p.y, p.z, S(pair_.prices[column])}};
      top = greater(pair_.prices[column], top);
    }
    top_price_ = pair_.most(top);
  }

  __device__ __forceinline__ Choice<S> choose(int row, int first, int stride) const {
    const Vec3<S> point = pair_.frame.template inside<S>(point_at<double>(pair_.rows, row));
    Choice<S> choice;
    for (int column = first; column < pair_.count; column += stride) {
      const Quad<S> offered = columns_[column];
      const S value = length(offered.point() - point) + offered.at[3];
      choice.runner_up = lesser(greater(value, choice.best), choice.runner_up);
      if (value < choice.best) choice.best = value, choice.column = column;
    }
    return choice;
  }

  static __device__ __forceinline__ Choice<S> warp_merge(Choice<S> own) {
    P2S_UNROLL
    for (int step = kWarpSize / 2; step > 0; step /= 2) {
      const S best = __shfl_xor_sync(kAllLanes, own.best, step);
      const S runner_up = __shfl_xor_sync(kAllLanes, own.runner_up, step);
      own.merge({best, runner_up, __shfl_xor_sync(kAllLanes, own.column, step)});
    }
    return own;
  }

  // A lane per bidder. The highest bid for a column wins it; losers and outbid rows bid next,
  // along with new rows from `next_row` on. Returns the new `next_row`.
  __device__ __forceinline__ int settle_bids(const Choice<S>* choices, int bidders, int team,
                                             S step, int next_row) {
    Exchange& exchange = *pair_.exchange;
    const int lane = lane_id();
    Choice<S> choice;
    for (int member = 0; lane < bidders && member < team; ++member) {
      choice.merge(choices[lane * team + member]);
    }
    const S rise = choice.runner_up - choice.best + step;
    bool wins = lane < bidders;
    for (int rival = 0; bidders > 1 && rival < bidders; ++rival) {
      const int column = __shfl_sync(kAllLanes, choice.column, rival);
      const S rival_rise = __shfl_sync(kAllLanes, rise, rival);
      wins &= column != choice.column || !precedes(-rival_rise, rival, -rise, lane);
    }
    int row = lane < bidders ? exchange.bidders[lane] : kUnmatched;
    if (wins) {
      const int outbid = pair_.row_of[choice.column];
      pair_.row_of[choice.column] = row, row = outbid;
      columns_[choice.column].at[3] += rise;
    }
    const unsigned staying = __ballot_sync(kAllLanes, row != kUnmatched);
    const int kept = count_bits(staying);
    const int joining = lesser(int(blockDim.x / kWarpSize) - kept, pair_.count - next_row);
    __syncwarp();
    if (row != kUnmatched) exchange.bidders[count_bits(staying & ((1u << lane) - 1))] = row;
    if (lane < joining) exchange.bidders[kept + lane] = next_row + lane;
    if (lane == 0) exchange.bidder_count = kept + joining;
    return next_row + joining;
  }

  // Gives each column to the first row for which it is the best beyond rounding.
  __device__ __forceinline__ Claims claim_clear_choices() {
    Claims claims{0, 0};
    for (int at = threadIdx.x; at < pair_.count; at += blockDim.x) pair_.row_of[at] = kUnmatched;
    __syncthreads();
    for (int row = threadIdx.x; row < pair_.count; row += blockDim.x) {
      const Choice<S> choice = choose(row, 0, 1);
      const bool clear = choice.runner_up - choice.best > 2 * margin();
      claims.total += choice.best;
      pair_.column_of[row] = clear ? choice.column : kUnmatched;
      // As an unsigned number, kUnmatched is above every row.
      if (clear) atomicMin(reinterpret_cast<unsigned*>(pair_.row_of + choice.column), row);
    }
    __syncthreads();
    for (int row = threadIdx.x; row < pair_.count; row += blockDim.x) {
      int& column = pair_.column_of[row];
      if (column != kUnmatched && pair_.row_of[column] != row) column = kUnmatched, ++claims.lost;
    }
    __syncthreads();
    return claims;
  }

  const Assignment<T>& pair_;
  Quad<S>* columns_;
  double top_price_;
};

// The box of a cloud that is not finite has no end.
template <class T>
__device__ __forceinline__ Box<double> box_around(const Assignment<T>& pair, const T* points) {
  auto box = Box<double>::empty();
  for (int at = threadIdx.x; at < pair.count; at += blockDim.x) {
    const Vec3<double> point = point_at<double>(points, at);
    box = box.with({point, 0, is_finite(point) ? point : Vec3<double>{kFar, kFar, kFar}});
  }
  return {{-pair.most(-box.low.x), -pair.most(-box.low.y), -pair.most(-box.low.z)},
          0,
          {pair.most(box.high.x), pair.most(box.high.y), pair.most(box.high.z)}};
}

template <class T>
__device__ __forceinline__ void solve(const Emd<T>& job, int64_t number, Assignment<T>& pair) {
  pair.rows = job.pairs.first(number).points, pair.columns = job.pairs.second(number).points;
  pair.count = job.count(number);
  const Box<double> around_rows = box_around(pair, pair.rows);
  pair.frame = Frame::around(around_rows, box_around(pair, pair.columns));
  const int solved = pair.frame.scale > 0 ? pair.count : 0;
  for (int at = threadIdx.x; at < solved; at += blockDim.x) {
    pair.prices[at] = 0, pair.column_of[at] = at;
  }

  Schedule schedule(solved, pair.frame, job.tolerance, job.ceiling(number));
  if (solved > 0) {
    Solver<T, float> coarse(pair, pair.coarse_columns);
    bool done = schedule.run<float>(coarse, [&] { return coarse.match_nearest(); });
    while (!done) {
      Solver<T, double> fine(pair, pair.fine_columns);
      done = schedule.run<double>(fine, [&] { return fine.match_nearest(); });
    }
  }
  if (threadIdx.x == 0) job.store(number, schedule.found(), pair.frame);
  for (int row = threadIdx.x; job.matching && row < job.pairs.a.size; row += blockDim.x) {
    job.matching[job.pairs.a.row(number, row)] = row < solved ? pair.column_of[row] : kUnmatched;
  }
}

P2S_INLINE size_t shared_array_bytes(int size) {
  return lesser(size_t(size) * kEmdWorkspace * sizeof(double), kMaxSharedBytes - sizeof(Exchange));
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 1) emd_kernel(const Emd<T> job) {
  const int size = job.pairs.a.size;
  Assignment<T> pair;
  pair.exchange = shared_memory<Exchange>();
  double* workspace = job.workspace + int64_t(blockIdx.x) * size * kEmdWorkspace;
  pair.take_arrays({reinterpret_cast<char*>(pair.exchange + 1), reinterpret_cast<char*>(workspace),
                    shared_array_bytes(size)},
                   size);
  for (int64_t number = blockIdx.x; number < job.pairs.count; number += job.workspaces) {
    solve(job, number, pair);
  }
}

}  // namespace

template <class T>
void run_cuda(const Emd<T>& job, void* stream) {
  const int size = job.pairs.a.size;
  const int warps = greater(lesser(blocks_of(size, 2 * kWarpSize), kMaxWarps), 1);
  launch(emd_kernel<T>, job.workspaces, warps * kWarpSize,
         sizeof(Exchange) + shared_array_bytes(size), stream, job);
}

P2S_INSTANTIATE_CUDA(Emd);

}  // namespace p2s
