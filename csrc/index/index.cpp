#include <cstdlib>
#include <string_view>

#include "index/choice.h"

namespace p2s {

std::optional<bool> forced_choice() {
  const char* setting = std::getenv("P2S_INDEX");
  const std::string_view choice = setting ? setting : "";
  if (choice.empty()) return std::nullopt;
  STD_TORCH_CHECK(choice == "always" || choice == "never",
                  "P2S_INDEX must be always or never, got ", choice);
  return choice == "always";
}

Tensor sorting_order(const Tensor& keys) {
  using torch::stable::detail::from;
  std::array<StableIValue, 4> stack{from(keys), from(true), from(int64_t{1}), from(false)};
  const auto status =
      torch_call_dispatcher("aten::argsort", "stable", stack.data(), TORCH_ABI_VERSION);
  STD_TORCH_CHECK(status == 0,
                  "sorting the points of an index failed; is the device out of memory?");
  return torch::stable::contiguous(torch::stable::detail::to<Tensor>(stack[0]));
}

namespace {

Tensor spatial_index(Tensor points, MaybeTensor lengths) {
  return with_precision(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    Index<T> index{call.clouds<T>("points", points, lengths)};
    Tensor words;
    index.data = reinterpret_cast<T*>(
        call.output<Word<T>>(words, {index.clouds.batch, kIndexPlanes, index.places()}));
    build_index(call, index, true);
    return words;
  });
}

}  // namespace

P2S_SCHEMAS(library) { library.def("spatial_index(Tensor points, Tensor? lengths) -> Tensor"); }

P2S_KERNELS(library) { library.impl("spatial_index", TORCH_BOX(&spatial_index)); }

}  // namespace p2s
