// The instruction set that the CPU kernels use.
#pragma once

#include <string>
#include <vector>

#include "common/portable.h"

namespace p2s {

Isa active_isa();
std::string active_isa_name();
// Those that this processor runs, slowest first.
std::vector<std::string> supported_isa_names();
void select_isa(const std::string& name);

}  // namespace p2s
