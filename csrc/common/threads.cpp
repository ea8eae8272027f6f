#include "common/threads.h"

#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <atomic>
#include <new>

namespace p2s {

constexpr std::align_val_t kScratchAlignment{64};

void run_tasks(int64_t count, void (*task)(const void*, int64_t), const void* context) {
  // torch hands each thread one fixed range; the counter balances uneven tasks.
  std::atomic<int64_t> next{0};
  std::atomic<bool> out_of_memory{false};
  const int64_t workers = std::min<int64_t>(count, torch::stable::get_num_threads());
  torch::stable::parallel_for(0, workers, 1, [&](int64_t, int64_t) {
    try {
      for (int64_t number; (number = next++) < count;) task(context, number);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;  // An exception would lose its message on the way out of torch.
    }
  });
  if (out_of_memory) throw std::bad_alloc();
}

void* allocate_scratch(int64_t bytes) { return ::operator new(bytes, kScratchAlignment); }

void free_scratch(void* memory) { ::operator delete(memory, kScratchAlignment); }

}  // namespace p2s
