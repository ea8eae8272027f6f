// What every x.cpp needs: checked views of tensors, and the route to a back end.
// The Python wrappers explain mistakes to users; these checks keep a direct call memory-safe.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "common/clouds.h"
#include "common/isa.h"

// The tests build these bindings again, under another name, over the CUDA emulator.
#ifdef P2S_EMULATED
#define P2S_SCHEMAS(library) STABLE_TORCH_LIBRARY_FRAGMENT(p2s_emulated, library)
#define P2S_KERNELS(library) STABLE_TORCH_LIBRARY_IMPL(p2s_emulated, CPU, library)
#else
#define P2S_SCHEMAS(library) STABLE_TORCH_LIBRARY_FRAGMENT(p2s, library)
#define P2S_KERNELS(library) STABLE_TORCH_LIBRARY_IMPL(p2s, CompositeExplicitAutograd, library)
#endif

namespace p2s {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using MaybeTensor = std::optional<Tensor>;
using Shape = std::initializer_list<int64_t>;

constexpr int64_t kAnySize = -1;

template <class T>
constexpr ScalarType kDtype = torch::headeronly::CppTypeToScalarType<T>::value;

// Lets C++17 parse run_cpu<isa>(job) before any x.h has declared an overload.
template <Isa>
void run_cpu() = delete;

// Calls body(T{}) with the tensor's precision as T.
template <class Body>
auto with_precision(const Tensor& tensor, const Body& body) {
  return tensor.scalar_type() == ScalarType::Double ? body(double{}) : body(float{});
}

// One call of an op, on the device of its first tensor. It keeps the contiguous copies and the
// scratch that the kernel points to alive until the launch is queued.
class Call {
 public:
  explicit Call(const Tensor& first);

  bool on_gpu() const { return on_gpu_; }

  template <class T>
  const T* input(const char* name, const MaybeTensor& tensor, Shape shape) {
    return static_cast<const T*>(tensor ? checked(name, *tensor, kDtype<T>, shape) : nullptr);
  }

  template <class T>
  Clouds<T> clouds(const char* name, const Tensor& points, const MaybeTensor& lengths,
                   int64_t dim = 3) {
    const T* data = input<T>(name, points, {first_.size(0), kAnySize, dim});
    STD_TORCH_CHECK(points.size(1) <= kMaxPoints && points.size(2) <= kMaxPoints, name,
                    " must have at most ", kMaxPoints, " points, got ", points.size(1));
    return {data, checked_lengths(name, lengths, points.size(1)), points.size(0),
            int(points.size(1)), int(points.size(2))};
  }

  // Allocates `tensor` and gives its memory.
  template <class T>
  T* output(Tensor& tensor, Shape shape) {
    tensor = allocate(kDtype<T>, shape);
    return static_cast<T*>(tensor.mutable_data_ptr());
  }

  // Memory that lasts as long as the call.
  template <class T>
  T* scratch(Shape shape) {
    if (on_gpu_) return output<T>(held_.emplace_back(), shape);
    return static_cast<T*>(host_scratch(shape, sizeof(T)));
  }

  template <class Problem>
  void run_on_gpu([[maybe_unused]] const Problem& job) const {
#if defined(P2S_EMULATED)
    run_cuda(job, nullptr);
#elif defined(P2S_WITH_CUDA)
    const torch::stable::accelerator::DeviceGuard guard(first_.get_device_index());
    run_cuda(job, current_stream());
#endif
  }

  template <class Problem>
  void run_on_cpu([[maybe_unused]] const Problem& job) const {
#ifndef P2S_EMULATED
#ifdef __x86_64__
    if (active_isa() == Isa::avx512) return run_cpu<Isa::avx512>(job);
    if (active_isa() == Isa::avx2) return run_cpu<Isa::avx2>(job);
#endif
    run_cpu<Isa::baseline>(job);
#endif
  }

  template <class Problem>
  void run(const Problem& job) const {
    on_gpu_ ? run_on_gpu(job) : run_on_cpu(job);
  }

 private:
  const void* checked(const char* name, const Tensor& tensor, ScalarType dtype, Shape shape);
  const int64_t* checked_lengths(const char* name, const MaybeTensor& lengths, int64_t size);
  Tensor allocate(ScalarType dtype, Shape shape) const;
  void* host_scratch(Shape shape, int64_t element_bytes);
  void* current_stream() const;

  Tensor first_;
  bool on_gpu_;
  std::vector<Tensor> held_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> host_memory_;
};

}  // namespace p2s
