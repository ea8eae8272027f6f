#include "emd/emd.h"

#include "common/binding.h"

namespace p2s {
namespace {

std::tuple<Tensor, Tensor> emd(Tensor a, Tensor b, MaybeTensor a_lengths, MaybeTensor b_lengths) {
  return with_precision(a, [&](auto zero) {
    using T = decltype(zero);
    Call call(a);
    Emd<T> job{call.clouds<T>("a", a, a_lengths), call.clouds<T>("b", b, b_lengths)};
    const int64_t batch = job.a.batch, size = job.a.size;
    STD_TORCH_CHECK(size <= kMaxEmdPoints, "emd takes at most ", kMaxEmdPoints, " points");
    for (int64_t cloud = 0; !call.on_gpu() && cloud < batch; ++cloud) {
      STD_TORCH_CHECK(job.a.count(cloud) == job.b.count(cloud),
                      "emd needs equal lengths, but pair ", cloud, " has ", job.a.count(cloud),
                      " and ", job.b.count(cloud), " points");
    }
    Tensor values, matching;
    job.values = call.output<T>(values, {batch});
    job.matching = call.output<int64_t>(matching, {batch, size});
    if (call.on_gpu()) job.workspace = call.scratch<double>({batch, size, kEmdWorkspace});
    call.run(job);
    return std::tuple(values, matching);
  });
}

}  // namespace

P2S_SCHEMAS(library) {
  library.def("emd(Tensor a, Tensor b, Tensor? a_lengths, Tensor? b_lengths) -> (Tensor, Tensor)");
}

P2S_KERNELS(library) { library.impl("emd", TORCH_BOX(&emd)); }

}  // namespace p2s
