// The threads that help one parallel loop. They are borrowed from a pool, which all loops share.
#pragma once

#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>

#include "base/affinity.hpp"

namespace gapforest::base {

class Pool;

class Team {
 public:
  // Has up to `size` helpers call `work`, which must not throw: fewer, or none, if the system has
  // no more threads to give, or if the team is closed before they arrive.
  Team(std::size_t size, std::function<void()> work);
  Team(const Team&) = delete;
  Team(Team&&) = delete;
  Team& operator=(const Team&) = delete;
  Team& operator=(Team&&) = delete;
  // Closes the team, and waits for its helpers.
  ~Team();

  // Closes the team to further helpers, and says whether those in it have returned within `time`.
  [[nodiscard]] bool finishes_within(std::chrono::milliseconds time);

 private:
  friend class Pool;

  // Null if `size_` is 0.
  Pool* pool_ = nullptr;
  std::size_t size_;
  std::function<void()> work_;
  // A helper takes these on, as a thread that the caller had started would have inherited them.
  // With other rounding, or with denormals flushed, a result would depend on the threads.
  Cores cores_;
  std::fenv_t floating_point_{};

  // The pool's mutex guards these.
  std::size_t n_vacancies_ = 0;
  std::size_t n_working_ = 0;
  std::condition_variable finished_;
};

// From now on helpers run on `cores`, and not on those of their caller. This is for OMP_PROC_BIND,
// under which the caller is bound to one core. No loop may be running.
void set_helper_cores(Cores cores);

// Ends the pool's threads now, unless a loop is running. They would end by themselves in a while.
void stop_idle_helpers();

}  // namespace gapforest::base
