#include "common/threads.h"

#include <sys/mman.h>
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <atomic>
#include <new>

namespace p2s {

constexpr std::align_val_t kScratchAlignment{64};

void run_tasks(int64_t count, void (*task)(const void*, int64_t), const void* context) {
  if (count == 1) return task(context, 0);
  // torch hands each thread one fixed range; the counter balances uneven tasks. Threads take runs
  // of them, ever shorter, since neighbouring tasks share their data.
  std::atomic<int64_t> next{0};
  std::atomic<bool> out_of_memory{false};
  const int64_t workers = std::min<int64_t>(count, torch::stable::get_num_threads());
  torch::stable::parallel_for(0, workers, 1, [&](int64_t, int64_t) {
    try {
      for (;;) {
        const int64_t run = std::max<int64_t>((count - next) / (4 * workers), 1);
        const int64_t first = next.fetch_add(run), end = std::min(first + run, count);
        if (first >= count) return;
        for (int64_t number = first; number < end; ++number) task(context, number);
      }
    } catch (const std::bad_alloc&) {
      out_of_memory = true;  // An exception would lose its message on the way out of torch.
    }
  });
  if (out_of_memory) throw std::bad_alloc();
}

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes < int64_t(2 * kHugePage)) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(memory), skipped = -start % kHugePage;
  madvise(reinterpret_cast<void*>(start + skipped), (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

void* allocate_scratch(int64_t bytes) {
  void* memory = ::operator new(bytes, kScratchAlignment);
  prefer_huge_pages(memory, bytes);
  return memory;
}

void free_scratch(void* memory) { ::operator delete(memory, kScratchAlignment); }

}  // namespace p2s
