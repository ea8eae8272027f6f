// Kernel launch and shared memory: the only code that differs between nvcc and the emulator.
#pragma once

#include <stdexcept>
#include <string>

#include "common/portable.h"
#ifdef __CUDACC__
#include <cuda_runtime.h>
#else
#include "emulator.h"
#endif

namespace p2s {

// What every card gives a block without being asked for more.
constexpr int kMaxSharedBytes = 48 * 1024;

// The block's dynamic shared memory.
template <class T>
__device__ __forceinline__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(32) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
#else
  return static_cast<T*>(emulator::shared_memory());
#endif
}

template <class Job>
void launch(void (*kernel)(Job), int64_t blocks, int threads, size_t shared_bytes, void* stream,
            const Job& job) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::runtime_error("too many points for one call: split the batch");
#ifdef __CUDACC__
  kernel<<<unsigned(blocks), threads, shared_bytes, static_cast<cudaStream_t>(stream)>>>(job);
  const cudaError_t status = cudaGetLastError();
  if (status == cudaSuccess) return;
  std::string message = std::string("a CUDA kernel did not start: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
      status == cudaErrorInsufficientDriver) {
    message += ". Install p2s_fast again on this machine, with an nvcc that its driver supports.";
  }
  throw std::runtime_error(message);
#else
  emulator::launch(blocks, threads, shared_bytes, [&] { kernel(job); });
#endif
}

}  // namespace p2s
