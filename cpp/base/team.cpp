// OpenMP has no way to report that it could not start a thread: it ends the process. So plain
// threads, which can fail, are started first, and OpenMP is asked for no more than did start.
#include "base/team.hpp"

#include <omp.h>

#include <atomic>
#include <cctype>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "base/system.hpp"

namespace gapforest::base {
namespace {

// Room for the threads that the rest of the program starts between the probe and the team.
constexpr std::size_t kSpareThreads = 2;

// A spin lock that holds the id of the process that took it. A forked child therefore finds it
// free, where a mutex would stay locked for ever.
class ForkSafeLock {
 public:
  void lock() {
    const std::int64_t own = process_id();
    while (holder_.exchange(own) == own) std::this_thread::yield();
  }

  void unlock() { holder_ = 0; }

 private:
  std::atomic<std::int64_t> holder_{0};
};

// The bytes of stack that OpenMP gives a thread, or 0 for the system's default.
std::size_t openmp_stack_size() noexcept {
  constexpr std::string_view kUnits = "bkmg";
  for (const char* name : {"OMP_STACKSIZE", "GOMP_STACKSIZE"}) {
    const char* text = std::getenv(name);
    if (text == nullptr) continue;
    char* rest = nullptr;
    const std::size_t count = std::strtoull(text, &rest, 10);
    while (*rest == ' ') ++rest;
    const std::size_t unit = kUnits.find(static_cast<char>(std::tolower(*rest)));
    return count << (10 * (unit == std::string_view::npos ? kUnits.find('k') : unit));
  }
  return 0;
}

// Read once, on import: getenv is not safe while another thread changes the environment.
const std::size_t kStackSize = openmp_stack_size();

// The size of team, at most `size`, that the calling thread can open as its first member.
int safe_size(std::size_t size) {
  if (size == 1) return 1;
  const std::size_t n_wanted = size - 1 + kSpareThreads;
  const std::size_t n_started = probe_threads(n_wanted, kStackSize);
  // At the system's limit, most of the room is left for the work itself.
  return static_cast<int>(n_started == n_wanted ? size : 1 + (n_started / 4));
}

}  // namespace

Team::Team(std::size_t size, std::function<bool()> is_needed, std::function<void()> work) {
  if (size == 0) return;
  std::promise<void> started;
  const std::future<void> start = started.get_future();
  auto open = [size, is_needed = std::move(is_needed), work = std::move(work),
               started = std::move(started)]() mutable {
    // One team starts at a time, so that two never count on the same room.
    static ForkSafeLock starting;
    std::unique_lock lock(starting, std::defer_lock);
    if (size > 1) lock.lock();
    const int n_threads = is_needed() ? safe_size(size) : 1;
    // Repeats the barrier that ends the region, in a form that ThreadSanitizer can see.
    std::atomic<int> n_finished{0};
#pragma omp parallel num_threads(n_threads) default(shared)
    {
      if (omp_get_thread_num() == 0) {
        if (lock) lock.unlock();
        started.set_value();
      }
      if (is_needed()) work();
      n_finished.fetch_add(1, std::memory_order_release);
    }
    static_cast<void>(n_finished.load(std::memory_order_acquire));
  };
  try {
    opener_ = std::async(std::launch::async, std::move(open));
  } catch (const std::system_error&) {
    return;  // There is no thread to be had, so the caller does all the work.
  }
  // The caller's work would otherwise take address space that the probe found free for the stacks.
  if (size > 1 && has_address_limit()) start.wait();
}

}  // namespace gapforest::base
