// The field at a vector of queries, for mean_shift and p2s_step.
#pragma once

#include "common/rows_cpu.h"
#include "field/field.h"

namespace p2s {
namespace {

template <class T>
ShiftSum<Lanes<T>> query_field(const Vec3<Lanes<T>> queries, const T* points, int count,
                               const Gaussian<T> gaussian) {
  using V = Lanes<T>;
  const auto distance = [&](int point) {
    return squared_length(point_at<V>(points, point) - queries);
  };
  ShiftSum<V> sum{splat<V>(kInfinity<T>)};
  // In pairs, which halves the chain of dependent minima.
  for (int point = 0; point < count; point += 2) {
    sum.nearest =
        lesser(lesser(distance(point), distance(lesser(point + 1, count - 1))), sum.nearest);
  }
  for (int point = 0; point < count; ++point)
    sum.add(gaussian, point_at<V>(points, point) - queries);
  return sum;
}

}  // namespace
}  // namespace p2s
