#include "field/field.h"

#include "common/binding.h"

namespace p2s {
namespace {

std::tuple<Tensor, Tensor> mean_shift(Tensor query, Tensor points, MaybeTensor query_lengths,
                                      MaybeTensor points_lengths, double sigma) {
  return with_precision(query, [&](auto zero) {
    using T = decltype(zero);
    Call call(query);
    MeanShift<T> job{call.clouds<T>("query", query, query_lengths),
                     call.clouds<T>("points", points, points_lengths),
                     Gaussian<T>::of_width(sigma)};
    Tensor offsets, normalisers;
    job.offsets = call.output<T>(offsets, {job.query.batch, job.query.size, 3});
    job.normalisers = call.output<T>(normalisers, {job.query.batch, job.query.size, 2});
    call.run(job);
    return std::tuple(offsets, normalisers);
  });
}

std::tuple<Tensor, Tensor> mean_shift_backward(Tensor query, Tensor points,
                                               MaybeTensor query_lengths,
                                               MaybeTensor points_lengths, double sigma,
                                               Tensor offsets, Tensor normalisers,
                                               Tensor upstream) {
  return with_precision(query, [&](auto zero) {
    using T = decltype(zero);
    Call call(query);
    MeanShiftGradient<T> job{call.clouds<T>("query", query, query_lengths),
                             call.clouds<T>("points", points, points_lengths),
                             Gaussian<T>::of_width(sigma)};
    const int64_t batch = job.query.batch, size = job.query.size;
    job.offsets = call.input<T>("offsets", offsets, {batch, size, 3});
    job.normalisers = call.input<T>("normalisers", normalisers, {batch, size, 2});
    job.upstream = call.input<T>("upstream", upstream, {batch, size, 3});
    Tensor query_gradient, points_gradient;
    job.query_gradient = call.output<T>(query_gradient, {batch, size, 3});
    job.points_gradient = call.output<T>(points_gradient, {batch, job.points.size, 3});
    call.run(job);
    return std::tuple(query_gradient, points_gradient);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "mean_shift(Tensor query, Tensor points, Tensor? query_lengths, Tensor? points_lengths, "
      "float sigma) -> (Tensor, Tensor)");
  library.def(
      "mean_shift_backward(Tensor query, Tensor points, Tensor? query_lengths, "
      "Tensor? points_lengths, float sigma, Tensor offsets, Tensor normalisers, Tensor upstream) "
      "-> (Tensor, Tensor)");
}

P2S_KERNELS(library) {
  library.impl("mean_shift", TORCH_BOX(&mean_shift));
  library.impl("mean_shift_backward", TORCH_BOX(&mean_shift_backward));
}

}  // namespace p2s
