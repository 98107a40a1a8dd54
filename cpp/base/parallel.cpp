#include "base/parallel.hpp"

#include <atomic>
#include <chrono>
#include <exception>

#include "base/team.hpp"

namespace gapforest::base {
namespace {

using Clock = std::chrono::steady_clock;
// Prompt enough for Ctrl-C, rare enough not to fight other Python threads for the GIL.
constexpr std::chrono::milliseconds kPollInterval{100};

// Unwinds a thread after another one has failed; never leaves the loop.
class Cancelled : public std::exception {};

}  // namespace

// What the threads of one parallel_for share.
class Loop {
 public:
  Loop(const Execution& execution, std::size_t n_tasks)
      : execution_(&execution), n_tasks_(n_tasks) {}

  std::optional<std::size_t> claim() {
    const std::size_t task = claimed_.fetch_add(1, std::memory_order_relaxed);
    return task < n_tasks_ ? std::optional(task) : std::nullopt;
  }

  void finish_task() { finished_.fetch_add(1, std::memory_order_relaxed); }

  [[nodiscard]] bool failed() const { return failed_.load(std::memory_order_relaxed); }

  [[nodiscard]] bool has_tasks_left() const {
    return !failed() && claimed_.load(std::memory_order_relaxed) < n_tasks_;
  }

  void poll_if_due() {
    if (Clock::now() < next_poll_) return;
    if (execution_->poll) execution_->poll();
    if (execution_->progress) {
      execution_->progress(static_cast<double>(finished_.load()) / static_cast<double>(n_tasks_));
    }
    next_poll_ = Clock::now() + kPollInterval;
  }

  template <class Action>
  void guarded(Action action) noexcept {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  // Only once all threads have returned.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const Execution* execution_;
  std::size_t n_tasks_;
  std::atomic<std::size_t> claimed_{0};
  std::atomic<std::size_t> finished_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  Clock::time_point next_poll_ = Clock::now() + kPollInterval;
};

std::optional<std::size_t> Tasks::next() {
  if (has_task_) loop_->finish_task();
  check();
  const auto task = loop_->claim();
  has_task_ = task.has_value();
  return task;
}

void Tasks::check() {
  unchecked_work_ = 0;
  if (loop_->failed()) throw Cancelled();
  if (is_caller_) loop_->poll_if_due();
}

void parallel_for(const Execution& execution, std::size_t n_tasks,
                  const std::function<void(Tasks&)>& work) {
  if (n_tasks == 0) return;
  Loop loop(execution, n_tasks);
  const auto take_part = [&](bool is_caller) {
    Tasks tasks(loop, is_caller);
    loop.guarded([&] { work(tasks); });
  };

  Team team(std::min(execution.threads, n_tasks) - 1, [&] {
    if (loop.has_tasks_left()) take_part(false);
  });
  take_part(true);
  while (!team.finishes_within(kPollInterval)) {
    if (!loop.failed()) loop.guarded([&] { loop.poll_if_due(); });
  }
  loop.rethrow();
  if (execution.progress) execution.progress(1.0);
}

}  // namespace gapforest::base
