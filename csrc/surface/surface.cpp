#include "common/binding.h"
#include "knn/knn.h"
#include "surface/gradient.h"

namespace p2s {
namespace {

template <class T>
Neighbourhoods<T> neighbourhoods(Call& call, const Tensor& points, const Tensor& neighbours,
                                 const MaybeTensor& given_normals, const MaybeTensor& lengths) {
  const Clouds<T> clouds = call.clouds<T>("points", points, lengths);
  const int64_t* indices =
      call.input<int64_t>("neighbours", neighbours, {clouds.batch, clouds.size, kAnySize});
  STD_TORCH_CHECK(neighbours.size(2) <= kMaxNeighbours, "k must be at most ", kMaxNeighbours);
  return {clouds, indices, int(neighbours.size(2)),
          call.input<T>("normals", given_normals, {clouds.batch, clouds.size, 3})};
}

std::tuple<Tensor, Tensor, Tensor> surface(Tensor points, Tensor neighbours,
                                           MaybeTensor given_normals, MaybeTensor lengths) {
  return with_precision(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    Surface<T> job{neighbourhoods<T>(call, points, neighbours, given_normals, lengths)};
    const int64_t batch = job.around.points.batch, size = job.around.points.size;
    Tensor normals, curvature, roughness;
    job.normals = call.output<T>(normals, {batch, size, 3});
    job.curvature = call.output<T>(curvature, {batch, size});
    job.roughness = call.output<T>(roughness, {batch, size});
    call.run(job);
    return std::tuple(normals, curvature, roughness);
  });
}

std::tuple<Tensor, Tensor> surface_backward(Tensor points, Tensor neighbours,
                                            MaybeTensor given_normals, MaybeTensor lengths,
                                            Tensor normals, MaybeTensor for_normals,
                                            MaybeTensor for_curvature, MaybeTensor for_roughness) {
  return with_precision(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    SurfaceGradient<T> job{neighbourhoods<T>(call, points, neighbours, given_normals, lengths)};
    const int64_t batch = job.around.points.batch, size = job.around.points.size;
    job.normals = call.input<T>("estimated", normals, {batch, size, 3});
    job.for_normals = call.input<T>("for_normals", for_normals, {batch, size, 3});
    job.for_curvature = call.input<T>("for_curvature", for_curvature, {batch, size});
    job.for_roughness = call.input<T>("for_roughness", for_roughness, {batch, size});
    Tensor slopes, for_given;
    job.slopes = call.output<T>(slopes, {batch, size, job.around.k, 3});
    job.for_given = call.output<T>(for_given, {batch, given_normals ? size : 0, 3});
    call.run(job);
    return std::tuple(slopes, for_given);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "surface(Tensor points, Tensor neighbours, Tensor? normals, Tensor? lengths) "
      "-> (Tensor, Tensor, Tensor)");
  library.def(
      "surface_backward(Tensor points, Tensor neighbours, Tensor? normals, Tensor? lengths, "
      "Tensor estimated, Tensor? for_normals, Tensor? for_curvature, Tensor? for_roughness) "
      "-> (Tensor, Tensor)");
}

P2S_KERNELS(library) {
  library.impl("surface", TORCH_BOX(&surface));
  library.impl("surface_backward", TORCH_BOX(&surface_backward));
}

}  // namespace p2s
