// A stack of its own, that can be left and resumed.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#ifdef __x86_64__
// swapcontext makes a system call for the signal mask, and is many times slower than this.
extern "C" void p2s_switch_stack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .hidden p2s_switch_stack
  .globl p2s_switch_stack
p2s_switch_stack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  pop %rax
  jmp *%rax
  .popsection
)");
#else
#include <ucontext.h>
#endif

namespace emulator {

class Fiber {
 public:
  // The next resume() calls `entry`, which must call entered() first and never return.
  void reset(void (*entry)()) {
    if (!stack_) {
      void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (memory == MAP_FAILED) throw std::bad_alloc();
      mprotect(memory, kGuardBytes, PROT_NONE);
      stack_ = static_cast<char*>(memory) + kGuardBytes;
    }
#ifdef __x86_64__
    // Six registers, the entry, and a slot that aligns the stack as a call would. The offset keeps
    // the stacks' tops out of one cache set.
    void** top = reinterpret_cast<void**>(stack_ + kStackBytes) - size_t(stack_) / 4096 % 61 * 8;
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    own_ = top - 8;
#else
    getcontext(&own_);
    own_.uc_stack.ss_sp = stack_, own_.uc_stack.ss_size = kStackBytes;
    makecontext(&own_, entry, 0);
#endif
  }

  void resume() {
    void* fake_stack = nullptr;
    announce(&fake_stack, stack_, kStackBytes);
    swap(caller_, own_);
    confirm(fake_stack, nullptr, nullptr);
  }

  void entered() { confirm(nullptr, &caller_stack_, &caller_bytes_); }

  void suspend(bool for_good = false) {
    void* fake_stack = nullptr;
    announce(for_good ? nullptr : &fake_stack, caller_stack_, caller_bytes_);
    swap(own_, caller_);
    confirm(fake_stack, &caller_stack_, &caller_bytes_);
  }

 private:
  static constexpr size_t kGuardBytes = 64 * 1024, kStackBytes = 128 * 1024;

#ifdef __x86_64__
  using Context = void*;
  static void swap(Context& from, Context& to) { p2s_switch_stack(&from, to); }
#else
  using Context = ucontext_t;
  static void swap(Context& from, Context& to) { swapcontext(&from, &to); }
#endif

#ifdef __SANITIZE_ADDRESS__
  static constexpr auto announce = __sanitizer_start_switch_fiber;
  static constexpr auto confirm = __sanitizer_finish_switch_fiber;
#else
  static void announce(void**, const void*, size_t) {}
  static void confirm(void*, const void**, size_t*) {}
#endif

  char* stack_ = nullptr;
  Context own_{}, caller_{};
  const void* caller_stack_ = nullptr;
  size_t caller_bytes_ = 0;
};

}  // namespace emulator
