#include "base/system.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>

#include "base/types.hpp"

namespace gapforest::base {

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  const bool is_large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  // A request for no bytes may give a null pointer, which memcpy must not be handed.
  bytes = std::max<std::size_t>(bytes, 1);
  if (posix_memalign(&memory, is_large ? kHugePage : kCacheLine, bytes) != 0) {
    throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  // Random reads of a large table otherwise spend much of their time on address translation.
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void free_aligned(void* memory) noexcept { std::free(memory); }

std::int64_t process_id() { return getpid(); }

bool has_address_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

std::size_t probe_threads(std::size_t count, std::size_t stack_bytes) noexcept {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would throw when memory is short.
  const std::unique_ptr<pthread_t[]> handles(new (std::nothrow) pthread_t[count]);
  if (!handles) return 0;
  const auto wait_at = [](void* gate) -> void* {
    const std::scoped_lock passed(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes > 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  std::mutex gate;
  std::size_t n_started = 0;
  {
    const std::scoped_lock closed(gate);
    while (n_started < count &&
           pthread_create(&handles[n_started], &attributes, wait_at, &gate) == 0) {
      ++n_started;
    }
  }
  for (std::size_t i = 0; i < n_started; ++i) pthread_join(handles[i], nullptr);
  pthread_attr_destroy(&attributes);
  return n_started;
}

}  // namespace gapforest::base
