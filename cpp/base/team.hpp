// The OpenMP threads that help one parallel loop.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <future>

namespace gapforest::base {

// OpenMP keeps its pool with the thread that opened the team, and a forked child that inherits the
// pool hangs. This team is opened on a new thread, so it inherits none and leaves none behind.
class Team {
 public:
  // Calls `work`, which must not throw, on up to `size` new threads: on fewer, or none, if the
  // system has no more to give, or if `is_needed` turns false before they start.
  Team(std::size_t size, std::function<bool()> is_needed, std::function<void()> work);

  [[nodiscard]] bool finishes_within(std::chrono::milliseconds time) const {
    return !opener_.valid() || opener_.wait_for(time) == std::future_status::ready;
  }

 private:
  // The thread that opens the team. The future's destructor waits for it, and so for all.
  std::future<void> opener_;
};

}  // namespace gapforest::base
