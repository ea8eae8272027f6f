#include "nearest/nearest.h"

#include "common/binding.h"

namespace p2s {
namespace {

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> nearest(Tensor a, Tensor b,
                                                           MaybeTensor a_lengths,
                                                           MaybeTensor b_lengths, bool largest,
                                                           bool squared, bool directed) {
  return with_precision(a, [&](auto zero) {
    using T = decltype(zero);
    Call call(a);
    const Clouds<T> from = call.clouds<T>("a", a, a_lengths),
                    to = call.clouds<T>("b", b, b_lengths);
    const int64_t batch = from.batch, backward_size = directed ? 0 : to.size;
    Tensor values, a_distances, a_indices, b_distances, b_indices;
    Nearest<T> job;
    job.forward = {from, to, call.output<T>(a_distances, {batch, from.size}),
                   call.output<int64_t>(a_indices, {batch, from.size})};
    job.backward = {to, from, call.output<T>(b_distances, {batch, backward_size}),
                    call.output<int64_t>(b_indices, {batch, backward_size})};
    job.largest = largest, job.squared = squared, job.directed = directed;
    job.values = call.output<T>(values, {batch});
    call.run(job);
    return std::tuple(values, a_distances, a_indices, b_distances, b_indices);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "nearest(Tensor a, Tensor b, Tensor? a_lengths, Tensor? b_lengths, bool largest, "
      "bool squared, bool directed) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");
}

P2S_KERNELS(library) { library.impl("nearest", TORCH_BOX(&nearest)); }

}  // namespace p2s
