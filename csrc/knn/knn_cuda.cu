// A warp per query. The sorted list lives in registers, one entry per lane; the lanes measure 32
// points at a time, and only those that beat the last entry are shuffled in. A k above 32 takes
// further rounds, each finding the next 32 after the last one written.
#include "common/warp.cuh"
#include "knn/knn.h"

namespace p2s {
namespace {

constexpr int kWarps = 4;
constexpr int kNoPoint = INT32_MAX;

// kDim is 3, or 0 for a dimension known only at run time.
template <class T, int kDim>
__global__ void __launch_bounds__(kWarps* kWarpSize) knn_kernel(const Knn<T> job) {
  const int64_t number = grid_warp_id();
  if (number >= tile_count(job.query, 1)) return;
  const auto [cloud, row] = tile_at(job.query, 1, number);
  const int lane = lane_id(), dim = kDim ? kDim : job.query.dim;
  const bool padding = row >= job.query.count(cloud);
  const int count = padding ? 0 : job.points.count(cloud);
  const int skipped = job.exclude_self ? row : -1;
  const T* __restrict__ query = job.query.data + number * dim;
  const T* __restrict__ points = job.points.points(cloud);

  bool finite = true;
  for (int axis = lane; axis < dim && !padding; axis += kWarpSize) finite &= is_finite(query[axis]);
  Vec3<T> position{};
  if (kDim == 3 && !padding) position = point_at<T>(query, 0);

  T floor_distance = -1;
  int floor_index = -1;
  for (int written = 0; written < job.k; written += kWarpSize) {
    const int last = lesser(job.k - written, kWarpSize) - 1;
    T kept_distance = kInfinity<T>, last_distance = kInfinity<T>;
    int kept_index = kNoPoint, last_index = kNoPoint;

    for (int start = 0; start < count; start += kWarpSize) {
      const int index = start + lane;
      T distance = kNan<T>;
      if (index < count && index != skipped) {
        const T* point = points + int64_t(index) * dim;
        if (kDim == 3) {
          distance = squared_length(point_at<T>(point, 0) - position);
        } else {
          distance = 0;
          for (int axis = 0; axis < dim; ++axis) {
            const T difference = point[axis] - query[axis];
            distance = fused(difference, difference, distance);
          }
        }
      }
      if (index < count && !(distance < kInfinity<T>)) {
        for (int axis = 0; axis < dim; ++axis)
          finite &= is_finite(points[int64_t(index) * dim + axis]);
      }

      const bool unwritten = precedes(floor_distance, floor_index, distance, index);
      unsigned entering = __ballot_sync(
          kAllLanes, unwritten && precedes(distance, index, last_distance, last_index));
      if (!entering) continue;
      for (; entering; entering &= entering - 1) {
        const int source = __ffs(entering) - 1, new_index = start + source;
        const T new_distance = __shfl_sync(kAllLanes, distance, source);
        const T left_distance = __shfl_up_sync(kAllLanes, kept_distance, 1);
        const int left_index = __shfl_up_sync(kAllLanes, kept_index, 1);
        if (precedes(new_distance, new_index, kept_distance, kept_index)) {
          const bool shifts =
              lane > 0 && precedes(new_distance, new_index, left_distance, left_index);
          kept_distance = shifts ? left_distance : new_distance;
          kept_index = shifts ? left_index : new_index;
        }
      }
      last_distance = __shfl_sync(kAllLanes, kept_distance, last);
      last_index = __shfl_sync(kAllLanes, kept_index, last);
    }

    finite = __ballot_sync(kAllLanes, finite) == kAllLanes;
    if (lane <= last) {
      job.distances[number * job.k + written + lane] = finite ? kept_distance : kNan<T>;
      job.indices[number * job.k + written + lane] =
          finite && kept_index != kNoPoint ? kept_index : -1;
    }
    floor_distance = last_distance, floor_index = last_index;
  }
}

}  // namespace

template <class T>
void run_cuda(const Knn<T>& job, void* stream) {
  launch(job.query.dim == 3 ? knn_kernel<T, 3> : knn_kernel<T, 0>,
         blocks_of(tile_count(job.query, 1), kWarps), kWarps * kWarpSize, 0, stream, job);
}

P2S_INSTANTIATE_CUDA(Knn);

}  // namespace p2s
