#include "nearest/nearest.h"

#include "index/choice.h"

namespace p2s {
namespace {

struct Arguments {
  const Tensor &a, &b;
  const MaybeTensor &a_lengths, &b_lengths, &a_index, &b_index;
  bool largest, squared, directed;
};

// The clouds' distance. With `per_point`, also each direction's distances and indices there.
Tensor search(const Arguments& given, Tensor* per_point) {
  return with_precision(given.a, [&](auto zero) {
    using T = decltype(zero);
    Call call(given.a);
    const Clouds<T> a = call.clouds<T>("a", given.a, given.a_lengths);
    const Clouds<T> b = call.clouds<T>("b", given.b, given.b_lengths);
    const auto indexes = index_pair(call, a, b, given.a_index, given.b_index, 1);
    Nearest<T> job{{indexes.a, indexes.b},
                   {indexes.b, indexes.a},
                   given.largest,
                   given.squared,
                   given.directed};
    if (per_point) {
      const int64_t backward_size = given.directed ? 0 : b.size;
      job.forward.distances = call.output<T>(per_point[0], {a.batch, a.size});
      job.forward.indices = call.output<int64_t>(per_point[1], {a.batch, a.size});
      job.backward.distances = call.output<T>(per_point[2], {a.batch, backward_size});
      job.backward.indices = call.output<int64_t>(per_point[3], {a.batch, backward_size});
    }
    job.forward.partials = call.scratch<double>({job.tiles()});
    job.backward.partials = job.forward.partials + job.forward.tiles();
    Tensor values;
    job.values = call.output<T>(values, {a.batch});
    call.run(job);
    return values;
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> nearest(
    Tensor a, Tensor b, MaybeTensor a_lengths, MaybeTensor b_lengths, MaybeTensor a_index,
    MaybeTensor b_index, bool largest, bool squared, bool directed) {
  Tensor found[4];
  Tensor values =
      search({a, b, a_lengths, b_lengths, a_index, b_index, largest, squared, directed}, found);
  return {values, found[0], found[1], found[2], found[3]};
}

Tensor cloud_distance(Tensor a, Tensor b, MaybeTensor a_lengths, MaybeTensor b_lengths,
                      MaybeTensor a_index, MaybeTensor b_index, bool largest, bool squared,
                      bool directed) {
  return search({a, b, a_lengths, b_lengths, a_index, b_index, largest, squared, directed},
                nullptr);
}

}  // namespace

#define P2S_NEAREST_ARGUMENTS                                                    \
  "(Tensor a, Tensor b, Tensor? a_lengths, Tensor? b_lengths, Tensor? a_index, " \
  "Tensor? b_index, bool largest, bool squared, bool directed)"

P2S_SCHEMAS(library) {
  library.def("nearest" P2S_NEAREST_ARGUMENTS " -> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  library.def("cloud_distance" P2S_NEAREST_ARGUMENTS " -> Tensor");
}

P2S_KERNELS(library) {
  library.impl("nearest", TORCH_BOX(&nearest));
  library.impl("cloud_distance", TORCH_BOX(&cloud_distance));
}

}  // namespace p2s
