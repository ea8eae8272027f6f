// Checks the arguments of an op on pairs of clouds.
#pragma once

#include "index/choice.h"
#include "pairwise/cloud_pairs.h"

namespace p2s {

// `for_b` may be a second call, since each holds its clouds to one batch size.
template <class T>
CloudPairs<T> checked_pairs(Call& call, Call& for_b, const Tensor& a, const Tensor& b,
                            const MaybeTensor& a_lengths, const MaybeTensor& b_lengths,
                            const MaybeTensor& a_index, const MaybeTensor& b_index,
                            const MaybeTensor& pairs) {
  STD_TORCH_CHECK(a.device() == b.device(), "b must be on the device of a");
  CloudPairs<T> checked{call.clouds<T>("a", a, a_lengths), for_b.clouds<T>("b", b, b_lengths),
                        call.input<int64_t>("pairs", pairs, {kAnySize, 2}),
                        pairs ? pairs->size(0) : a.size(0)};
  if (!call.on_gpu()) {
    checked.a_index = index_of(call, checked.a, a_index);
    checked.b_index = index_of(for_b, checked.b, b_index);
  }
  return checked;
}

}  // namespace p2s
