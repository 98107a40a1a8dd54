// One section for Windows, one for POSIX systems, and then what is built on either.
#include "base/system.hpp"

#ifdef _WIN32
#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>

#include "base/affinity.hpp"
#include "base/types.hpp"

namespace gapforest::base {

#ifdef _WIN32

namespace {

// Null if there is no memory. Huge pages need a privilege here, so none are asked for.
void* try_allocate(std::size_t bytes) { return _aligned_malloc(bytes, kCacheLine); }

using Thread = HANDLE;

DWORD WINAPI pass(void* gate) {
  const std::scoped_lock passed(*static_cast<std::mutex*>(gate));
  return 0;
}

// Starts a thread that ends once `gate` is unlocked, and says whether it could.
bool start_at_gate(Thread& thread, std::mutex& gate, std::size_t stack_bytes) {
  thread =
      CreateThread(nullptr, stack_bytes, pass, &gate, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  return thread != nullptr;
}

void join(Thread thread) {
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}

}  // namespace

void free_aligned(void* memory) noexcept { _aligned_free(memory); }

std::int64_t process_id() { return GetCurrentProcessId(); }

bool has_address_limit() { return false; }

#else

namespace {

// Null if there is no memory.
void* try_allocate(std::size_t bytes) {
  void* memory = nullptr;
#ifdef MADV_HUGEPAGE
  // Random reads of a large table otherwise spend much of their time on address translation.
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  if (bytes >= 2 * kHugePage) {
    if (posix_memalign(&memory, kHugePage, bytes) != 0) return nullptr;
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }
#endif
  return posix_memalign(&memory, kCacheLine, bytes) == 0 ? memory : nullptr;
}

using Thread = pthread_t;

void* pass(void* gate) {
  const std::scoped_lock passed(*static_cast<std::mutex*>(gate));
  return nullptr;
}

// Starts a thread that ends once `gate` is unlocked, and says whether it could.
bool start_at_gate(Thread& thread, std::mutex& gate, std::size_t stack_bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes > 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  const bool has_started = pthread_create(&thread, &attributes, pass, &gate) == 0;
  pthread_attr_destroy(&attributes);
  return has_started;
}

void join(Thread thread) { pthread_join(thread, nullptr); }

}  // namespace

void free_aligned(void* memory) noexcept { std::free(memory); }

std::int64_t process_id() { return getpid(); }

bool has_address_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

#endif

#ifdef __linux__

Cores current_affinity() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return {};
  Cores cores(CPU_COUNT(&set));
  int core = 0;
  for (int& found : cores) {
    while (!CPU_ISSET(core, &set)) ++core;
    found = core++;
  }
  return cores;
}

void set_affinity(const Cores& cores) noexcept {
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const int core : cores) CPU_SET(core, &wanted);
  // Reading is far quicker than setting, which is seldom needed.
  cpu_set_t current;
  if (sched_getaffinity(0, sizeof current, &current) != 0 || CPU_EQUAL(&current, &wanted)) return;
  if (!cores.empty()) sched_setaffinity(0, sizeof wanted, &wanted);
}

#else

Cores current_affinity() { return {}; }

void set_affinity(const Cores& /*cores*/) noexcept {}

#endif

void* allocate_aligned(std::size_t bytes) {
  // A request for no bytes may give a null pointer, which memcpy must not be handed.
  void* memory = try_allocate(std::max<std::size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

std::size_t probe_threads(std::size_t count, std::size_t stack_bytes) noexcept {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would throw when memory is short.
  const std::unique_ptr<Thread[]> threads(new (std::nothrow) Thread[count]);
  if (!threads) return 0;
  std::mutex gate;
  std::size_t n_started = 0;
  {
    const std::scoped_lock closed(gate);
    while (n_started < count && start_at_gate(threads[n_started], gate, stack_bytes)) ++n_started;
  }
  std::for_each_n(threads.get(), n_started, join);
  return n_started;
}

}  // namespace gapforest::base
