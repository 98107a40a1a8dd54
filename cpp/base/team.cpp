// OpenMP has no way to report that it could not start a thread: it ends the process. So each team
// is rehearsed with plain threads, which can fail, and OpenMP is asked for no more than did start.
#include "base/team.hpp"

#include <omp.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cctype>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace gapforest::base {
namespace {

// Room for what the rest of the program starts between the rehearsal and the team.
constexpr std::size_t kSpareThreads = 2;

// Lets one team start at a time, so that two never count on the same room. It names the process
// that holds it, since a mutex would stay locked in a forked child.
class Turn {
 public:
  void lock() {
    const pid_t own = getpid();
    while (holder_.exchange(own) == own) std::this_thread::yield();
  }

  void unlock() { holder_ = 0; }

 private:
  std::atomic<pid_t> holder_{0};
};

// The bytes of stack that OpenMP gives a thread, or 0 for the system's default.
std::size_t openmp_stack_size() {
  constexpr std::string_view kUnits = "bkmg";
  for (const char* name : {"OMP_STACKSIZE", "GOMP_STACKSIZE"}) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): called once, on import
    if (text == nullptr) continue;
    char* rest = nullptr;
    const std::size_t count = std::strtoull(text, &rest, 10);
    while (*rest == ' ') ++rest;
    const std::size_t unit = kUnits.find(static_cast<char>(std::tolower(*rest)));
    return count << (10 * (unit == std::string_view::npos ? kUnits.find('k') : unit));
  }
  return 0;
}

const std::size_t kStackSize = openmp_stack_size();  // NOLINT(*-throwing-static-*,cert-err58-cpp)

// Starts threads until `handles` is full or one fails, ends them all, and returns how many ran.
std::size_t rehearse(std::vector<pthread_t>& handles) {
  const auto wait_at = [](void* gate) -> void* {
    const std::scoped_lock passed(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (kStackSize > 0) pthread_attr_setstacksize(&attributes, kStackSize);
  std::mutex gate;
  std::size_t n_started = 0;
  {
    const std::scoped_lock closed(gate);
    while (n_started < handles.size() &&
           pthread_create(&handles[n_started], &attributes, wait_at, &gate) == 0) {
      ++n_started;
    }
  }
  for (std::size_t i = 0; i < n_started; ++i) pthread_join(handles[i], nullptr);
  pthread_attr_destroy(&attributes);
  return n_started;
}

// The size of team, at most `size`, that the calling thread can open as its first member.
int safe_size(std::size_t size, std::vector<pthread_t>& handles) {
  if (size == 1) return 1;
  const std::size_t n_started = rehearse(handles);
  // At the limit, most of the room is left for the work itself.
  return static_cast<int>(n_started == handles.size() ? size : 1 + (n_started / 4));
}

bool has_address_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

Team::Team(std::size_t size, std::function<bool()> is_needed, std::function<void()> work) {
  if (size == 0) return;
  std::promise<void> started;
  const std::future<void> start = started.get_future();
  auto open = [size, is_needed = std::move(is_needed), work = std::move(work),
               started = std::move(started),
               handles = std::vector<pthread_t>(size - 1 + kSpareThreads)]() mutable {
    static Turn turn;
    std::unique_lock own_turn(turn, std::defer_lock);
    if (size > 1) own_turn.lock();
    const int n_threads = is_needed() ? safe_size(size, handles) : 1;
#pragma omp parallel num_threads(n_threads) default(shared)
    {
      if (omp_get_thread_num() == 0) {
        if (own_turn) own_turn.unlock();
        started.set_value();
      }
      if (is_needed()) work();
    }
  };
  try {
    opener_ = std::async(std::launch::async, std::move(open));
  } catch (const std::system_error&) {
    return;
  }
  // The caller's work would otherwise take address space that the stacks were counted on to have.
  if (size > 1 && has_address_limit()) start.wait();
}

}  // namespace gapforest::base
