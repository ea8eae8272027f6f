#include "surface/surface.h"

#include "common/binding.h"
#include "knn/knn.h"

namespace p2s {
namespace {

std::tuple<Tensor, Tensor, Tensor> surface(Tensor points, Tensor neighbours,
                                           MaybeTensor given_normals, MaybeTensor lengths) {
  return with_precision(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    Surface<T> job;
    job.points = call.clouds<T>("points", points, lengths);
    const int64_t batch = job.points.batch, size = job.points.size;
    job.neighbours = call.input<int64_t>("neighbours", neighbours, {batch, size, kAnySize});
    STD_TORCH_CHECK(neighbours.size(2) <= kMaxNeighbours, "k must be at most ", kMaxNeighbours);
    job.k = int(neighbours.size(2));
    job.given_normals = call.input<T>("normals", given_normals, {batch, size, 3});
    Tensor normals, curvature, roughness;
    job.normals = call.output<T>(normals, {batch, size, 3});
    job.curvature = call.output<T>(curvature, {batch, size});
    job.roughness = call.output<T>(roughness, {batch, size});
    call.run(job);
    return std::tuple(normals, curvature, roughness);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "surface(Tensor points, Tensor neighbours, Tensor? normals, Tensor? lengths) "
      "-> (Tensor, Tensor, Tensor)");
}

P2S_KERNELS(library) { library.impl("surface", TORCH_BOX(&surface)); }

}  // namespace p2s
