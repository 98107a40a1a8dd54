#include "base/parallel.hpp"

#include <atomic>
#include <cfenv>
#include <ostream>
#include <stdexcept>
#include <thread>

#include "base/affinity.hpp"
#include "base/parallel_sum.hpp"
#include "base/progress.hpp"
#include "base/team.hpp"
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

// What `observe` returns on each thread of a loop in which all take part.
template <class Observe>
auto on_each_thread(std::size_t threads, Observe observe) {
  std::vector<decltype(observe())> seen(threads);
  std::atomic<std::size_t> n_arrived{0};
  parallel_blocks(with_threads(threads), {threads, 1}, [&](std::size_t task, std::size_t /*end*/) {
    meet(n_arrived, threads);
    seen[task] = observe();
  });
  return seen;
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

TEST_CASE("later loops use the same threads") {
  stop_idle_helpers();
  std::atomic<int> n_threads{0};
  const auto number = [&] {
    thread_local const int own = ++n_threads;
    return own;
  };
  for (const std::size_t threads : {3, 5, 2, 5, 4, 5}) on_each_thread(threads, number);
  CHECK(n_threads == 5);
}

TEST_CASE("loops on several callers all finish, while the helpers are stopped between them") {
  std::atomic<std::size_t> n_tasks{0};
  std::vector<std::thread> callers;
  for (std::size_t threads = 2; threads < 6; ++threads) {
    callers.emplace_back([&, threads] {
      for (int round = 0; round < 50; ++round) {
        parallel_blocks(with_threads(threads), {10, 1}, [&](auto, auto) { ++n_tasks; });
        stop_idle_helpers();
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(n_tasks == 4 * 50 * 10);
}

TEST_CASE("helpers take on their caller's rounding and cores") {
  const Cores all = current_affinity();
  on_each_thread(3, std::fegetround);
  std::fesetround(FE_UPWARD);
  const auto rounding = on_each_thread(3, std::fegetround);
  std::fesetround(FE_TONEAREST);
  CHECK(rounding == std::vector<int>(3, FE_UPWARD));
  if (all.empty()) return;

  const Cores last{all.back()};
  set_affinity(last);
  CHECK(on_each_thread(3, current_affinity) == std::vector<Cores>(3, last));
  set_affinity(all);
  CHECK(on_each_thread(3, current_affinity) == std::vector<Cores>(3, all));
}

TEST_CASE("a parallel sum is the pairwise sum, with a thread for each part or with few") {
  const auto term = [](std::size_t part) { return 1 / (0.1 + static_cast<double>(part)); };
  for (const std::size_t n_parts : {0, 1, 2, 3, 13, 16, 37}) {
    std::vector<double> level(n_parts + 64);
    for (std::size_t part = 0; part < n_parts; ++part) level[part] = term(part);
    for (std::size_t width = 1; width < n_parts; width *= 2) {
      for (std::size_t i = 0; i < n_parts; i += 2 * width) level[i] += level[i + width];
    }
    for (const std::size_t threads : {1, 3, 37}) {
      std::atomic<std::size_t> n_arrived{0};
      const auto add = [&](std::size_t part, double* sums) {
        meet(n_arrived, std::min(threads, n_parts));
        sums[0] += term(part);
        sums[1] += 1;
      };
      const auto sums =
          parallel_sum(with_threads(threads), n_parts, 2, [&](Tasks&) { return add; });
      CHECK(sums == std::vector<double>{level[0], static_cast<double>(n_parts)});
    }
  }
}

TEST_SUITE_END();

}  // namespace gapforest::testing
