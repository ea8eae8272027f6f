// Arithmetic written once for V: a scalar in a CUDA thread, or a vector of lanes on the CPU.
// Contraction is off in every build, so the only fused operations are those spelled out here.
#pragma once

#include <float.h>

#include "common/portable.h"
#ifdef P2S_ISA
#include "common/simd.h"
#endif

namespace p2s {

template <class T>
constexpr T kInfinity = T(INFINITY);
template <class T>
constexpr T kNan = T(NAN);
template <class T>
constexpr T kEpsilon = T(sizeof(T) == 4 ? FLT_EPSILON : DBL_EPSILON);

#if defined(P2S_ISA) && defined(__x86_64__) && !defined(__FMA__)
// Scalars must round as this processor's vectors do.
P2S_INLINE float fused(float a, float b, float c) { return a * b + c; }
P2S_INLINE double fused(double a, double b, double c) { return a * b + c; }
#else
P2S_INLINE float fused(float a, float b, float c) { return fmaf(a, b, c); }
P2S_INLINE double fused(double a, double b, double c) { return fma(a, b, c); }
#endif
P2S_INLINE float root(float a) { return sqrtf(a); }
P2S_INLINE double root(double a) { return sqrt(a); }
P2S_INLINE float power_of_two(float x) { return exp2f(x); }
P2S_INLINE double power_of_two(double x) { return exp2(x); }

// The scalar in every lane of V.
template <class V, class T>
P2S_INLINE V splat(T value) {
  return value - V{};
}

// A NaN candidate leaves `kept` as it is.
template <class V>
P2S_INLINE V lesser(V candidate, V kept) {
  return candidate < kept ? candidate : kept;
}
template <class V>
P2S_INLINE V greater(V candidate, V kept) {
  return candidate > kept ? candidate : kept;
}
#if defined(P2S_ISA) && defined(__x86_64__)
// The same, as one instruction each: compilers often turn the above into a comparison and a blend.
P2S_INLINE Floats lesser(Floats candidate, Floats kept) { return P2S_X86(min_ps)(candidate, kept); }
P2S_INLINE Floats greater(Floats candidate, Floats kept) {
  return P2S_X86(max_ps)(candidate, kept);
}
P2S_INLINE Doubles lesser(Doubles candidate, Doubles kept) {
  return P2S_X86(min_pd)(candidate, kept);
}
P2S_INLINE Doubles greater(Doubles candidate, Doubles kept) {
  return P2S_X86(max_pd)(candidate, kept);
}
#endif
template <class V>
P2S_INLINE V magnitude(V a) {
  return greater(-a, a);
}
// 1/a for a positive a, else 0.
template <class V>
P2S_INLINE V inverse_or_zero(V a) {
  return a > V{} ? 1 / a : V{};
}
template <class T>
P2S_INLINE bool is_finite(T a) {
  return a - a == 0;
}

// The order of neighbours everywhere: by distance, ties by index. NaN precedes nothing.
template <class V, class I>
P2S_INLINE auto precedes(V distance, I index, V other_distance, I other_index) {
  return (distance < other_distance) | ((distance == other_distance) & (index < other_index));
}

template <class V>
struct Vec3 {
  V x, y, z;
};

template <class V>
P2S_INLINE Vec3<V> operator+(const Vec3<V>& a, const Vec3<V>& b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}
template <class V>
P2S_INLINE Vec3<V> operator-(const Vec3<V>& a, const Vec3<V>& b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}
template <class V, class S>
P2S_INLINE Vec3<V> operator*(const Vec3<V>& a, S scale) {
  return {a.x * scale, a.y * scale, a.z * scale};
}
// a * scale + b
template <class V>
P2S_INLINE Vec3<V> fused(const Vec3<V>& a, V scale, const Vec3<V>& b) {
  return {fused(a.x, scale, b.x), fused(a.y, scale, b.y), fused(a.z, scale, b.z)};
}
template <class V, class T>
P2S_INLINE Vec3<V> splat(const Vec3<T>& a) {
  return {splat<V>(a.x), splat<V>(a.y), splat<V>(a.z)};
}
template <class V>
P2S_INLINE Vec3<V> lesser(Vec3<V> a, Vec3<V> b) {
  return {lesser(a.x, b.x), lesser(a.y, b.y), lesser(a.z, b.z)};
}
template <class V>
P2S_INLINE Vec3<V> greater(Vec3<V> a, Vec3<V> b) {
  return {greater(a.x, b.x), greater(a.y, b.y), greater(a.z, b.z)};
}
template <class V>
P2S_INLINE V dot(const Vec3<V>& a, const Vec3<V>& b) {
  return fused(a.z, b.z, fused(a.y, b.y, a.x * b.x));
}
template <class V>
P2S_INLINE Vec3<V> cross(const Vec3<V>& a, const Vec3<V>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
template <class V>
P2S_INLINE V squared_length(const Vec3<V>& a) {
  return dot(a, a);
}
template <class V>
P2S_INLINE V length(const Vec3<V>& a) {
  return root(dot(a, a));
}
// A zero vector stays zero.
template <class V>
P2S_INLINE Vec3<V> unit(const Vec3<V>& a) {
  return a * inverse_or_zero(length(a));
}
template <class T>
P2S_INLINE bool is_finite(const Vec3<T>& a) {
  return (a.x - a.x) + (a.y - a.y) + (a.z - a.z) == 0;
}

// In any dimension. In three, it has the bits of squared_length(b - a).
template <class T>
P2S_INLINE T squared_distance(const T* a, const T* b, int dim) {
  T sum = 0;
  for (int axis = 0; axis < dim; ++axis) sum = fused(b[axis] - a[axis], b[axis] - a[axis], sum);
  return sum;
}

// Row `index` of an [N, 3] array, converted to V or copied to each of its lanes.
template <class V, class T>
P2S_INLINE Vec3<V> point_at(const T* points, int64_t index) {
  const T* row = points + 3 * index;
  return {splat<V>(row[0]), splat<V>(row[1]), splat<V>(row[2])};
}
template <class T>
P2S_INLINE void store_point(T* points, int64_t index, const Vec3<T>& point) {
  T* row = points + 3 * index;
  row[0] = point.x, row[1] = point.y, row[2] = point.z;
}

}  // namespace p2s
