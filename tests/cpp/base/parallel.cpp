#include "base/parallel.hpp"

#include <atomic>
#include <ostream>
#include <stdexcept>
#include <thread>

#include "base/progress.hpp"
#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("base");

namespace {

Execution with_threads(std::size_t threads) { return {threads, nullptr, nullptr}; }

// Holds each thread until `count` have arrived. Relaxed, so as to hide no race.
void meet(std::atomic<std::size_t>& n_arrived, std::size_t count) {
  n_arrived.fetch_add(1, std::memory_order_relaxed);
  while (n_arrived.load(std::memory_order_relaxed) < count) std::this_thread::yield();
}

// Returns only by an exception.
[[noreturn]] void work_until_cancelled(Tasks& tasks) {
  while (true) {
    tasks.checkpoint(kMaxRows);
    std::this_thread::yield();
  }
}

}  // namespace

TEST_CASE("every task runs once, and the caller sees what it wrote") {
  for (const std::size_t threads : {1, 2, 5}) {
    for (const std::size_t total : {0, 1, 3, 1000}) {
      std::vector<int> visits(total);
      parallel_blocks(with_threads(threads), {total, 7}, [&](std::size_t begin, std::size_t end) {
        for (std::size_t i = begin; i < end; ++i) ++visits[i];
      });
      CHECK(visits == std::vector<int>(total, 1));
    }
  }
}

TEST_CASE("the threads run at once, also in loops that are nested") {
  std::vector<int> visits(3 * 2);
  std::atomic<std::size_t> n_arrived{0};
  parallel_for(with_threads(3), 3, [&](Tasks& tasks) {
    while (const auto outer = tasks.next()) {
      parallel_blocks(tasks.nested(2), {2, 1}, [&](std::size_t inner, std::size_t /*end*/) {
        meet(n_arrived, visits.size());
        ++visits[(2 * *outer) + inner];
      });
    }
  });
  CHECK(visits == std::vector<int>(visits.size(), 1));
}

TEST_CASE("an exception on any thread cancels the others, and reaches the caller") {
  for (std::size_t failing = 0; failing < 4; ++failing) {
    std::atomic<std::size_t> n_arrived{0};
    const auto work = [&](Tasks& tasks) {
      const auto task = tasks.next();
      meet(n_arrived, 4);
      if (task == failing) throw std::domain_error("the first");
      work_until_cancelled(tasks);
    };
    CHECK_THROWS_WITH_AS(parallel_for(with_threads(4), 100, work), "the first", std::domain_error);
  }
}

TEST_CASE("polling happens on the calling thread, and cancels nested loops too") {
  Execution execution = with_threads(3);
  std::thread::id polled_on;
  execution.poll = [&] {
    polled_on = std::this_thread::get_id();
    throw std::domain_error("interrupted");
  };
  const auto work = [](Tasks& tasks) {
    while (tasks.next()) parallel_for(tasks.nested(2), 2, work_until_cancelled);
  };
  CHECK_THROWS_AS(parallel_for(execution, 3, work), std::domain_error);
  CHECK(polled_on == std::this_thread::get_id());
}

TEST_CASE("progress never falls, and ends where its part does") {
  std::vector<double> shares;
  Execution execution = with_threads(2);
  execution.progress = [&](double share) { shares.push_back(share); };
  parallel_blocks(part_of(execution, 0.25, 0.5), {30, 1}, [](std::size_t, std::size_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  });
  REQUIRE(shares.size() >= 2);
  CHECK(std::is_sorted(shares.begin(), shares.end()));
  CHECK(shares.front() >= 0.25);
  CHECK(shares.back() == 0.5);
}

TEST_SUITE_END();

}  // namespace gapforest::testing
