// The environment is read once, on import: getenv is not safe while another thread changes it.
#include "base/threads.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <limits>
#include <string_view>
#include <thread>
#include <vector>

#include "base/affinity.hpp"
#include "base/parallel.hpp"
#include "base/system.hpp"

namespace gapforest::base {

#ifdef _OPENMP

namespace {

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

const std::size_t kStackSize = openmp_stack_size();

}  // namespace

bool has_openmp() { return true; }

std::size_t thread_limit() { return omp_get_thread_limit(); }

std::size_t allowed_threads() {
  return std::min({omp_get_max_threads(), omp_get_num_procs(), omp_get_thread_limit()});
}

std::size_t count_startable(std::size_t count) noexcept { return probe_threads(count, kStackSize); }

void run_on_threads(std::size_t count, const std::function<void(std::size_t)>& started,
                    const std::function<void()>& work) {
  // Repeats the barrier that ends the region, in a form that ThreadSanitizer can see.
  std::atomic<int> n_finished{0};
#pragma omp parallel num_threads(static_cast<int>(count) + 1) default(shared)
  {
    if (omp_get_thread_num() == 0) started(omp_get_num_threads() - 1);
    work();
    n_finished.fetch_add(1, std::memory_order_release);
  }
  static_cast<void>(n_finished.load(std::memory_order_acquire));
}

#else

namespace {

// OpenMP's variables hold here too, since joblib and job schedulers set them to share out cores.
std::size_t limit_in(const char* variable) noexcept {
  const char* text = std::getenv(variable);
  const int limit = text == nullptr ? 0 : std::atoi(text);
  return limit > 0 ? limit : std::numeric_limits<int>::max();
}

const std::size_t kThreadLimit = limit_in("OMP_THREAD_LIMIT");
const std::size_t kDefaultLimit = std::min(kThreadLimit, limit_in("OMP_NUM_THREADS"));

}  // namespace

bool has_openmp() { return false; }

std::size_t thread_limit() { return kThreadLimit; }

std::size_t allowed_threads() {
  const Cores cores = current_affinity();
  const std::size_t n_cores = cores.empty() ? std::thread::hardware_concurrency() : cores.size();
  return std::clamp<std::size_t>(n_cores, 1, kDefaultLimit);
}

std::size_t count_startable(std::size_t count) noexcept { return probe_threads(count, 0); }

void run_on_threads(std::size_t count, const std::function<void(std::size_t)>& started,
                    const std::function<void()>& work) {
  std::vector<std::thread> threads;
  try {
    while (threads.size() < count) threads.emplace_back(std::cref(work));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  started(threads.size());
  work();
  for (std::thread& thread : threads) thread.join();
}

#endif

}  // namespace gapforest::base
