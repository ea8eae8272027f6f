// A block per pair of clouds, for the whole solve. Each thread owns every kThreads-th column, so
// a turn of the search takes one barrier. The arrays are in shared memory where they fit.
#include "common/warp.cuh"
#include "emd/emd.h"

namespace p2s {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;
constexpr double kFar = kInfinity<double>;
// Added to the number of a matched column, so that among equal paths a free column comes first.
constexpr int kMatchedBit = 1 << 30;

struct Cheapest {
  double path;
  int key;

  __device__ void consider(double other_path, int other_key) {
    if (precedes(other_path, other_key, path, key)) path = other_path, key = other_key;
  }
};

// Turns alternate between two sets of partials, so a warp may write the next while others read.
struct Exchange {
  Cheapest partials[2][kWarps];
  double sums[kWarps];
};

struct Arrays {
  double *prices, *path;
  int *reached_from, *row_of, *column_of, *settled;

  __device__ Arrays(double* memory, int size)
      : prices(memory),
        path(prices + size),
        reached_from(reinterpret_cast<int*>(path + size)),
        row_of(reached_from + size),
        column_of(row_of + size),
        settled(column_of + size) {}
};

P2S_INLINE size_t shared_array_bytes(int size) {
  const size_t bytes = size_t(size) * kEmdWorkspace * sizeof(double);
  return sizeof(Exchange) + bytes <= kMaxSharedBytes ? bytes : 0;
}

__device__ Cheapest block_cheapest(Cheapest own, Cheapest* partials) {
  P2S_UNROLL
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    const double path = __shfl_xor_sync(kAllLanes, own.path, step);
    own.consider(path, __shfl_xor_sync(kAllLanes, own.key, step));
  }
  if (lane_id() == 0) partials[warp_id()] = own;
  __syncthreads();
  P2S_UNROLL
  for (int warp = 0; warp < kWarps; ++warp) own.consider(partials[warp].path, partials[warp].key);
  return own;
}

// Returns false for clouds that are not finite, or whose distances overflow.
template <class T>
__device__ bool match_nearest(const Emd<T>& job, int64_t cloud, int count, const Arrays& arrays) {
  const T *rows = job.a.points(cloud), *columns = job.b.points(cloud);
  bool sound = true;
  for (int row = threadIdx.x; row < count; row += kThreads) {
    sound &= is_finite(point_at<T>(rows, row));
    arrays.column_of[row] = kUnmatched;
  }
  __syncthreads();
  for (int column = threadIdx.x; column < count; column += kThreads) {
    const Vec3<double> point = point_at<double>(columns, column);
    double least = kFar;
    int nearest = 0;
    for (int row = 0; row < count; ++row) {
      const double distance = squared_length(point - point_at<double>(rows, row));
      if (distance < least) least = distance, nearest = row;
    }
    sound &= least < kFar;
    arrays.prices[column] = root(least);
    arrays.row_of[column] = nearest;
    // As an unsigned number, kUnmatched is above every column.
    atomicMin(reinterpret_cast<unsigned*>(arrays.column_of + nearest), unsigned(column));
  }
  __syncthreads();
  for (int column = threadIdx.x; column < count; column += kThreads) {
    if (arrays.column_of[arrays.row_of[column]] != column) arrays.row_of[column] = kUnmatched;
  }
  return __syncthreads_and(sound);
}

template <class T>
__device__ bool match(const Emd<T>& job, int64_t cloud, int count, const Arrays& arrays,
                      Exchange& exchange, int row) {
  for (int column = threadIdx.x; column < count; column += kThreads) {
    arrays.path[column] = kFar, arrays.settled[column] = false;
  }
  Cheapest cheapest;
  double base = 0;
  for (int turn = 0;; turn ^= 1) {
    cheapest = {kFar, INT32_MAX};
    for (int column = threadIdx.x; column < count; column += kThreads) {
      if (arrays.settled[column]) continue;
      const double offer = job.cost(cloud, row, column) + (base - arrays.prices[column]);
      if (offer < arrays.path[column])
        arrays.path[column] = offer, arrays.reached_from[column] = row;
      cheapest.consider(arrays.path[column],
                        arrays.row_of[column] == kUnmatched ? column : column + kMatchedBit);
    }
    cheapest = block_cheapest(cheapest, exchange.partials[turn]);
    if (!(cheapest.path < kFar)) return false;
    if (cheapest.key < kMatchedBit) break;
    const int column = cheapest.key - kMatchedBit;
    if (column % kThreads == int(threadIdx.x)) arrays.settled[column] = true;
    row = arrays.row_of[column];
    base = cheapest.path - (job.cost(cloud, row, column) - arrays.prices[column]);
  }
  for (int column = threadIdx.x; column < count; column += kThreads) {
    if (arrays.settled[column]) arrays.prices[column] += arrays.path[column] - cheapest.path;
  }
  if (threadIdx.x == 0) augment(cheapest.key, arrays.reached_from, arrays.row_of, arrays.column_of);
  __syncthreads();
  return true;
}

template <class T>
__global__ void __launch_bounds__(kThreads) emd_kernel(const Emd<T> job) {
  const int64_t cloud = blockIdx.x;
  const int count = job.count(cloud);
  Exchange* exchange = shared_memory<Exchange>();
  const Arrays arrays(shared_array_bytes(job.a.size)
                          ? reinterpret_cast<double*>(exchange + 1)
                          : job.workspace + job.a.row(cloud) * kEmdWorkspace,
                      job.a.size);

  bool sound = match_nearest(job, cloud, count, arrays);
  // A search changes column_of only after a barrier that every thread reaches with this row.
  for (int row = 0; sound && row < count; ++row) {
    if (arrays.column_of[row] == kUnmatched)
      sound = match(job, cloud, count, arrays, *exchange, row);
  }
  const int solved = sound ? count : 0;
  const double own = job.store(cloud, solved, arrays.column_of, threadIdx.x, kThreads);
  const double total = block_reduce(own, exchange->sums, Add{});
  if (threadIdx.x == 0) job.values[cloud] = T(total / solved);
}

}  // namespace

template <class T>
void run_cuda(const Emd<T>& job, void* stream) {
  launch(emd_kernel<T>, job.a.batch, kThreads, sizeof(Exchange) + shared_array_bytes(job.a.size),
         stream, job);
}

P2S_INSTANTIATE_CUDA(Emd);

}  // namespace p2s
