// A small kernel with faults to plant: `faults FAULT ORDER` prints how many results are wrong.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "common/warp.cuh"

constexpr int kThreads = 64, kRounds = 2;

struct Job {
  const char* fault;
  const float* input;
  float* output;

  bool has(const char* name) const { return std::strcmp(fault, name) == 0; }
};

// Reverses each run of kThreads values, through shared memory.
__global__ void reverse_kernel(const Job job) {
  float* tile = p2s::shared_memory<float>();
  if (job.has("early-return") && threadIdx.x >= 32) return;
  if (job.has("divergent-shuffle") && threadIdx.x % 2) __shfl_sync(p2s::kAllLanes, 0, 0);
  for (int round = 0; round < kRounds; ++round) {
    const int at = round * kThreads + threadIdx.x;
    tile[threadIdx.x + job.has("shared-overrun")] = job.input[at + job.has("global-overrun")];
    if (!job.has("no-barrier-before-read")) __syncthreads();
    job.output[at] = tile[kThreads - 1 - threadIdx.x];
    if (!job.has("no-barrier-after-read")) __syncthreads();
  }
}

int main(int, char** arguments) {
  std::vector<float> input(kRounds * kThreads), output(input.size());
  for (size_t at = 0; at < input.size(); ++at) input[at] = float(at);
  const Job job{arguments[1], input.data(), output.data()};
  emulator::set_order(emulator::Order(std::atoi(arguments[2])));
  try {
    const size_t shared_bytes = job.has("too-much-shared") ? 1 << 16 : kThreads * sizeof(float);
    p2s::launch(reverse_kernel, 1, kThreads, shared_bytes, nullptr, job);
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
    return 1;
  }
  int wrong = 0;
  for (size_t at = 0; at < input.size(); ++at) wrong += output[at] != float(at ^ (kThreads - 1));
  std::printf("%d wrong\n", wrong);
  return wrong != 0;
}
