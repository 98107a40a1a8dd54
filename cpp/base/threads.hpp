// Where threads come from: OpenMP if the compiler has it, and the standard library if not.
#pragma once

#include <cstddef>
#include <functional>

namespace gapforest::base {

// Whether this build uses OpenMP.
bool has_openmp();

// The most threads that `run_on_threads` is allowed in all, by OMP_THREAD_LIMIT.
std::size_t thread_limit();

// How many of `count` more threads the system would start now. It is found by starting them.
std::size_t count_startable(std::size_t count) noexcept;

// Runs `work` on the calling thread and on up to `count` new ones, and returns when all have ended.
// Once they have started, the calling thread first tells `started` how many did. Neither function
// may throw.
//
// OpenMP ends the process if it cannot start a thread, so ask `count_startable` first. And call
// this on a new thread: GNU OpenMP keeps its threads with their parent, and hangs in a forked child
// on any thread that has used it before.
void run_on_threads(std::size_t count, const std::function<void(std::size_t)>& started,
                    const std::function<void()>& work);

}  // namespace gapforest::base
