#pragma once

namespace gapforest::base {

// Starts to load the cache line of `address`, which need not be valid. To GCC, a function that only
// prefetches has no effect, and it drops the calls of one. The empty statement prevents that.
// kLocality is as the builtin has it: 3 for the first-level cache, 2 for the second.
template <int kLocality = 3>
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
  __builtin_prefetch(address, 0, kLocality);
#ifndef __clang__  // Clang keeps prefetches, and would take the statement for a write to memory.
  asm volatile("");
#endif
}

}  // namespace gapforest::base
