#include "step/step.h"

#include "index/choice.h"
#include "patches/patches.h"

namespace p2s {
namespace {

std::tuple<Tensor, Tensor> p2s_step(Tensor points, Tensor clean, Tensor gradient,
                                    MaybeTensor lengths, MaybeTensor clean_index, double rate,
                                    double theta, std::optional<double> sigma, MaybeTensor patches,
                                    MaybeTensor field, bool per_point, MaybeTensor moments,
                                    MaybeTensor penalty, MaybeTensor taken,
                                    std::optional<double> budget, bool per_coordinate) {
  return with_precision(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    STD_TORCH_CHECK(!moments || (penalty && taken), "moments need penalty and taken beside them");
    Step<T> job{call.clouds<T>("points", points, lengths)};
    const int64_t batch = job.points.batch, size = job.points.size;
    Clouds<T> origins = job.points;
    origins.data = call.input<T>("clean", clean, {batch, size, 3});
    const bool large = clean_index || patches || index_pays(call, origins, origins, kFieldPairCost);
    job.clean =
        large && (sigma || patches) ? index_of(call, origins, clean_index) : Index<T>{origins};
    if (large && call.on_gpu()) {
      job.norm_parts =
          reinterpret_cast<SquaredNorms*>(call.scratch<double>({batch, kNormParts, 2}));
    }
    job.gradient = call.input<T>("gradient", gradient, {batch, size, 3});
    job.query_clean = sigma.has_value();
    job.gaussian = Gaussian<T>::of_width(sigma.value_or(1));
    job.patches = call.input<T>("patches", patches, {batch, size, kPatchSize});
    job.per_point = per_point;
    job.field = call.input<T>("field", field, {batch, size, 3});
    job.theta = T(theta), job.rate = T(rate);
    job.moments = call.input<T>("moments", moments, {batch, size, 2});
    job.penalty = call.input<T>("penalty", penalty, {batch});
    job.taken = call.input<int64_t>("taken", taken, {batch});
    job.clip = !budget ? Clip::none : per_coordinate ? Clip::linf : Clip::l2;
    job.budget = budget.value_or(0);
    Tensor moved, new_moments, arrivals;
    job.moved = call.output<T>(moved, {batch, size, 3});
    job.new_moments = call.output<T>(new_moments, {batch, moments ? size : 0, 2});
    if (call.on_gpu() && job.clip == Clip::l2) {
      job.arrivals = call.output<int>(arrivals, {batch});
      torch::stable::zero_(arrivals);
    }
    call.run(job);
    return std::tuple(moved, new_moments);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "p2s_step(Tensor points, Tensor clean, Tensor gradient, Tensor? lengths, "
      "Tensor? clean_index, float rate, float theta, float? sigma, Tensor? patches, Tensor? field, "
      "bool per_point, Tensor? moments, Tensor? penalty, Tensor? taken, "
      "float? budget, bool per_coordinate) -> (Tensor, Tensor)");
}

P2S_KERNELS(library) { library.impl("p2s_step", TORCH_BOX(&p2s_step)); }

}  // namespace p2s
