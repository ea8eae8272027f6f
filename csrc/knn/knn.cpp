#include "knn/knn.h"

#include "common/binding.h"

namespace p2s {
namespace {

std::tuple<Tensor, Tensor> knn(Tensor query, Tensor points, MaybeTensor query_lengths,
                               MaybeTensor points_lengths, int64_t k, bool exclude_self) {
  return with_precision(query, [&](auto zero) {
    using T = decltype(zero);
    Call call(query);
    STD_TORCH_CHECK(k >= 1 && k <= kMaxNeighbours, "k must be from 1 to ", kMaxNeighbours);
    Knn<T> job;
    job.query = call.clouds<T>("query", query, query_lengths, kAnySize);
    job.points = call.clouds<T>("points", points, points_lengths, job.query.dim);
    job.k = int(k);
    job.exclude_self = exclude_self;
    Tensor distances, indices;
    job.distances = call.output<T>(distances, {job.query.batch, job.query.size, k});
    job.indices = call.output<int64_t>(indices, {job.query.batch, job.query.size, k});
    call.run(job);
    return std::tuple(distances, indices);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def(
      "knn(Tensor query, Tensor points, Tensor? query_lengths, Tensor? points_lengths, int k, "
      "bool exclude_self) -> (Tensor, Tensor)");
}

P2S_KERNELS(library) { library.impl("knn", TORCH_BOX(&knn)); }

}  // namespace p2s
