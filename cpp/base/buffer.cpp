#include "base/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "base/types.hpp"

namespace gapforest::base {

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  const bool large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kCacheLine, std::max(bytes, kCacheLine)) != 0) {
    throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  // Random reads of a large table otherwise spend much of their time on address translation.
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace gapforest::base
