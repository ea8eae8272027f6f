#include "common/isa.h"

#include <atomic>
#include <stdexcept>

namespace p2s {
namespace {

const char* const kNames[] = {"baseline", "avx2", "avx512"};

Isa best_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    return wide ? Isa::avx512 : Isa::avx2;
  }
#endif
  return Isa::baseline;
}

std::atomic<Isa> selected{best_isa()};

}  // namespace

Isa active_isa() { return selected; }

std::string active_isa_name() { return kNames[int(active_isa())]; }

std::vector<std::string> supported_isa_names() { return {kNames, kNames + int(best_isa()) + 1}; }

void select_isa(const std::string& name) {
  std::string choices;
  for (int level = 0; level <= int(best_isa()); ++level) {
    if (name == kNames[level]) {
      selected = Isa(level);
      return;
    }
    choices += std::string(level ? ", " : "") + kNames[level];
  }
  throw std::invalid_argument("the instruction set must be one that this processor has (" +
                              choices + "), got '" + name + "'");
}

}  // namespace p2s
