// The one parallel loop. It carries exceptions out, stays interruptible, and works after fork().
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>

#include "base/types.hpp"

namespace gapforest::base {

// How a call may use the machine. Both callbacks are optional and run on the calling thread.
struct Execution {
  std::size_t threads = 1;
  // Called several times a second; cancels the work by throwing.
  std::function<void()> poll;
  // Told what share of a loop is done.
  std::function<void(double)> progress;
  // The bytes that the process may use. A result of more than half of them is refused.
  std::size_t memory = std::numeric_limits<std::size_t>::max();

  // For the preparatory loops of a call, which should not move its progress bar.
  [[nodiscard]] Execution quiet() const { return {threads, poll, nullptr, memory}; }
};

class Loop;

// One thread's handle on a loop's queue of tasks, which are numbered from 0.
class Tasks {
 public:
  Tasks(Loop& loop, bool is_caller) : loop_(&loop), is_caller_(is_caller) {}

  // Finishes the current task and claims another. Tasks are handed out in rising order.
  std::optional<std::size_t> next();

  // A long task calls this now and then with the number of cells that it has touched since the last
  // call. It throws if the loop has been cancelled.
  void checkpoint(std::size_t work) {
    unchecked_work_ += work;
    if (unchecked_work_ >= kWorkBetweenChecks) check();
  }

  // For a loop inside the current task, which is to stop when this loop is cancelled.
  Execution nested(std::size_t threads) {
    return {threads, [this] { check(); }, nullptr};
  }

 private:
  // Around a millisecond of work, beside which reading the clock costs nothing.
  static constexpr std::size_t kWorkBetweenChecks = 1U << 17U;

  void check();

  Loop* loop_;
  bool is_caller_;
  bool has_task_ = false;
  std::size_t unchecked_work_ = 0;
};

// Calls `work` once on each thread, the caller's included. `work` sets up its scratch space, then
// calls `Tasks::next` until no task is left. Fewer threads than were asked for may take part.
// The first exception cancels the other threads and is rethrown here.
void parallel_for(const Execution& execution, std::size_t n_tasks,
                  const std::function<void(Tasks&)>& work);

// Consecutive ranges of equal length (but for the last) that cover 0 .. total - 1.
struct Blocks {
  std::size_t total;
  std::size_t length;

  [[nodiscard]] std::size_t count() const { return divide_up(total, length); }
  [[nodiscard]] std::size_t begin(std::size_t block) const { return block * length; }
  [[nodiscard]] std::size_t end(std::size_t block) const {
    return std::min(total, (block + 1) * length);
  }
};

// Calls body(begin, end) for each block, for loops that need no scratch space.
template <class Body>
void parallel_blocks(const Execution& execution, Blocks blocks, Body body) {
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    while (const auto block = tasks.next()) body(blocks.begin(*block), blocks.end(*block));
  });
}

// What affinity, OMP_NUM_THREADS and threadpoolctl allow the calling thread.
std::size_t allowed_threads();

}  // namespace gapforest::base
