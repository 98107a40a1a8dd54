// Which cores a thread may run on. Like system.hpp, it is implemented in system.cpp.
#pragma once

#include <vector>

namespace gapforest::base {

// The system's numbers of some logical cores.
using Cores = std::vector<int>;

// Those of the calling thread. Empty but on Linux: macOS has no affinity, and on Windows every
// thread starts with that of its process.
Cores current_affinity();

// Confines the calling thread to `cores`, if there are any and the system allows it.
void set_affinity(const Cores& cores) noexcept;

}  // namespace gapforest::base
