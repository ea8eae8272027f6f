#include "pairwise/pairwise.h"

#include <algorithm>

#include "pairwise/binding.h"

namespace p2s {
namespace {

Tensor nearest_pairs(Tensor a, Tensor b, MaybeTensor a_lengths, MaybeTensor b_lengths,
                     MaybeTensor a_index, MaybeTensor b_index, Tensor pairs, bool largest,
                     bool squared) {
  return with_precision(a, [&](auto zero) {
    using T = decltype(zero);
    Call call(a), for_b(b);
    NearestPairs<T> job{
        checked_pairs<T>(call, for_b, a, b, a_lengths, b_lengths, a_index, b_index, pairs),
        {largest, squared}};
    Tensor values;
    job.values = call.output<T>(values, {job.pairs.count});
    if (call.on_gpu()) {
      job.workspaces = std::min<int64_t>(job.pairs.count, 2048);  // further pairs take turns
      job.workspace = call.scratch<T>({job.workspaces, job.pairs.b.size});
    }
    call.run(job);
    return values;
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "nearest_pairs(Tensor a, Tensor b, Tensor? a_lengths, Tensor? b_lengths, "
      "Tensor? a_index, Tensor? b_index, Tensor pairs, bool largest, bool squared) -> Tensor");
}

P2S_KERNELS(library) { library.impl("nearest_pairs", TORCH_BOX(&nearest_pairs)); }

}  // namespace p2s
