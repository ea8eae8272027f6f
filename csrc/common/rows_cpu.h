// Moving the rows of a cloud into lanes and out again.
#pragma once

#include "common/clouds.h"
#include "common/threads.h"

namespace p2s {
namespace {

// Enough to pay for a task's set-up, and few enough that one cloud keeps several threads busy.
constexpr int kRowsPerTask = 128;

// Calls task(cloud, first, end) in parallel over all rows, padding included.
template <class T, class Task>
void parallel_rows(const Clouds<T>& clouds, const Task& task) {
  parallel_for(tile_count(clouds, kRowsPerTask), [&](int64_t number) {
    const Tile tile = tile_at(clouds, kRowsPerTask, number);
    task(tile.cloud, tile.first, lesser(tile.first + kRowsPerTask, clouds.size));
  });
}

// values[first * stride], values[(first + 1) * stride], ...; rows from `count` on read as zero.
template <class T>
P2S_INLINE Lanes<T> gather(const T* values, int stride, int first, int count) {
  Lanes<T> lanes{};
  const int live = lesser(count - first, kLanes<T>);
  for (int lane = 0; lane < live; ++lane) lanes[lane] = values[int64_t(first + lane) * stride];
  return lanes;
}

template <class T>
P2S_INLINE Vec3<Lanes<T>> gather_points(const T* points, int first, int count) {
  return {gather(points, 3, first, count), gather(points + 1, 3, first, count),
          gather(points + 2, 3, first, count)};
}

template <class T>
P2S_INLINE Vec3<T> lane_of(const Vec3<Lanes<T>>& points, int lane) {
  return {points.x[lane], points.y[lane], points.z[lane]};
}

template <class T>
bool all_finite(const T* values, int64_t count) {
  Lanes<T> zeros{};
  int64_t at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) zeros += load_lanes<Lanes<T>>(values + at) * 0;
  T zero = 0;
  for (; at < count; ++at) zero += values[at] * 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) zero += zeros[lane];
  return zero == 0;
}

}  // namespace
}  // namespace p2s
