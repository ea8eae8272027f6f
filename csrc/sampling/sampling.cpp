#include "sampling/sampling.h"

#include "index/choice.h"

namespace p2s {
namespace {

Tensor farthest_points(Tensor points, MaybeTensor lengths, MaybeTensor index, int64_t samples) {
  return with_precision(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    const Clouds<T> clouds = call.clouds<T>("points", points, lengths);
    STD_TORCH_CHECK(samples >= 0 && samples <= clouds.size, "n must be from 0 to ", clouds.size);
    Sampling<T> job{{clouds}, int(samples)};
    if (!call.on_gpu() || clouds.size > kResidentPoints || index ||
        forced_choice().value_or(false)) {
      job.points = index_of(call, clouds, index, order_pays(samples));
      if (call.on_gpu()) job.gaps = call.scratch<T>({clouds.batch, job.points.places()});
    }
    Tensor indices;
    job.indices = call.output<int64_t>(indices, {clouds.batch, samples});
    call.run(job);
    return indices;
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def("farthest_points(Tensor points, Tensor? lengths, Tensor? index, int n) -> Tensor");
}

P2S_KERNELS(library) { library.impl("farthest_points", TORCH_BOX(&farthest_points)); }

}  // namespace p2s
