// With affinity.hpp, all that the core asks of the system. Only system.cpp includes its headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gapforest::base {

// Aligned to a cache line, and on huge pages if large. Throws std::bad_alloc.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* memory) noexcept;

// Never 0. A forked child has another than its parent.
std::int64_t process_id();

// Whether the address space is limited, as by `ulimit -v`. The stacks of threads count toward it.
bool has_address_limit();

// Starts threads until `count` are running or the system refuses one, ends them all, and returns
// how many ran. A `stack_bytes` of 0 stands for the system's default.
std::size_t probe_threads(std::size_t count, std::size_t stack_bytes) noexcept;

}  // namespace gapforest::base
