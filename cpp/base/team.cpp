// The pool grows when its teams together want more helpers than it has. It does so on a new thread,
// the founder, which starts the others and then helps too, while the caller is already at work.
// Idle helpers sleep without spinning, and all end together once no team has been seen for a while.
#include "base/team.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/system.hpp"
#include "base/threads.hpp"

namespace gapforest::base {
namespace {

using Clock = std::chrono::steady_clock;
// How long helpers outlive the last team, and how long a shortage of threads is believed. Starting
// threads takes a negligible share of this.
constexpr std::chrono::seconds kPatience{1};

Cores& helper_cores() {
  // Never destroyed, since a daemon thread may start a loop while the process exits.
  static auto* const cores = new Cores;
  return *cores;
}

// How many of `count` more threads to start, in a pool that has `n_helpers`.
std::size_t count_affordable(std::size_t count, std::size_t n_helpers) {
  // Room for the threads that the rest of the program starts between the probe and ours.
  constexpr std::size_t kSpareThreads = 2;
  if (count == 0) return 0;
  const std::size_t n_startable = count_startable(count + kSpareThreads);
  if (n_startable == count + kSpareThreads) return count;
  // At the system's limit, the pool takes a quarter of the room and leaves the rest for the work.
  return std::max((n_helpers + n_startable) / 4, n_helpers) - n_helpers;
}

}  // namespace

class Pool {
 public:
  // A forked child has none of its parent's threads, and perhaps a locked mutex, so it gets a pool
  // of its own. No pool is ever destroyed: its helpers may be at work when the process exits.
  static Pool& of_this_process() {
    static std::atomic<Pool*> current{nullptr};
    Pool* pool = current.load();
    if (pool != nullptr && pool->process_ == process_id()) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  void open(Team& team) {
    std::unique_lock lock(mutex_);
    teams_.push_back(&team);
    demand_ += team.size_;
    grow();
    // Work would otherwise take address space that the probe has found free for the stacks.
    if (is_growing_ && has_address_limit()) grown_.wait(lock, [&] { return !is_growing_; });
    team.n_vacancies_ = team.size_;
    const bool wants_all = team.size_ >= n_helpers_;
    lock.unlock();
    if (wants_all) {
      wanted_.notify_all();
    } else {
      for (std::size_t i = 0; i < team.size_; ++i) wanted_.notify_one();
    }
  }

  bool finishes_within(Team& team, std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    team.n_vacancies_ = 0;
    return team.finished_.wait_for(lock, time, [&] { return team.n_working_ == 0; });
  }

  void close(Team& team) {
    std::unique_lock lock(mutex_);
    teams_.erase(std::find(teams_.begin(), teams_.end(), &team));
    team.finished_.wait(lock, [&] { return team.n_working_ == 0; });
    demand_ -= team.size_;
    last_used_ = Clock::now();
  }

  void stop_if_idle() {
    std::unique_lock lock(mutex_);
    grown_.wait(lock, [&] { return !is_growing_; });
    if (demand_ > 0) return;
    std::vector<std::thread> founders = dismiss();
    lock.unlock();
    for (std::thread& founder : founders) founder.join();
  }

 private:
  // Needs the lock. One founder works at a time, so that two never count on the same room.
  void grow() noexcept {
    const std::size_t n_wanted = std::min(demand_, thread_limit());
    if (is_growing_ || n_helpers_ >= n_wanted || Clock::now() < short_until_) return;
    try {
      founders_.emplace_back(&Pool::found, this, n_wanted - n_helpers_ - 1, n_helpers_,
                             generation_);
      is_growing_ = true;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller works alone.
    }
  }

  // A founder's life. It is to start `count` others, beside the pool's `n_earlier`.
  void found(std::size_t count, std::size_t n_earlier, std::size_t generation) {
    const std::size_t n_affordable = count_affordable(count, n_earlier);
    if (n_affordable == 0 && count > 0 && n_earlier > 0) {
      // Were it to stay, a lasting shortage would grow the pool by one thread at each attempt.
      end_growth(0, true);
      return;
    }
    run_on_threads(
        n_affordable, [this, count](std::size_t n) { end_growth(1 + n, n < count); },
        [this, generation] { serve(generation); });
  }

  void end_growth(std::size_t n_new, bool is_short) {
    const std::scoped_lock lock(mutex_);
    n_helpers_ += n_new;
    if (is_short) short_until_ = Clock::now() + kPatience;
    is_growing_ = false;
    grow();  // For the teams that have opened meanwhile.
    grown_.notify_all();
  }

  // A helper's life.
  void serve(std::size_t generation) {
    const auto has_vacancy = [](const Team* team) { return team->n_vacancies_ > 0; };
    std::unique_lock lock(mutex_);
    while (generation == generation_) {
      const auto hiring = std::find_if(teams_.begin(), teams_.end(), has_vacancy);
      if (hiring != teams_.end()) {
        help(**hiring, lock);
      } else if (demand_ == 0 && !is_growing_ && Clock::now() >= last_used_ + kPatience) {
        for (std::thread& founder : dismiss()) founder.detach();
      } else {
        wanted_.wait_for(lock, kPatience);
      }
    }
  }

  static void help(Team& team, std::unique_lock<std::mutex>& lock) {
    --team.n_vacancies_;
    ++team.n_working_;
    lock.unlock();
    set_affinity(team.cores_);
    std::fesetenv(&team.floating_point_);
    team.work_();
    lock.lock();
    if (--team.n_working_ == 0) team.finished_.notify_one();
  }

  // Needs the lock. Tells all helpers to end, and returns the founders, which end last.
  std::vector<std::thread> dismiss() {
    ++generation_;
    n_helpers_ = 0;
    short_until_ = {};
    wanted_.notify_all();
    return std::exchange(founders_, {});
  }

  std::int64_t process_ = process_id();
  std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable grown_;
  std::vector<Team*> teams_;
  // The sum of the sizes of all teams.
  std::size_t demand_ = 0;
  std::size_t n_helpers_ = 0;
  std::vector<std::thread> founders_;
  // A helper of an earlier generation has been dismissed.
  std::size_t generation_ = 0;
  bool is_growing_ = false;
  Clock::time_point short_until_;
  Clock::time_point last_used_;
};

Team::Team(std::size_t size, std::function<void()> work) : size_(size), work_(std::move(work)) {
  if (size == 0) return;
  cores_ = helper_cores().empty() ? current_affinity() : helper_cores();
  std::fegetenv(&floating_point_);
  pool_ = &Pool::of_this_process();
  pool_->open(*this);
}

Team::~Team() {
  if (pool_ != nullptr) pool_->close(*this);
}

bool Team::finishes_within(std::chrono::milliseconds time) {
  return pool_ == nullptr || pool_->finishes_within(*this, time);
}

void set_helper_cores(Cores cores) { helper_cores() = std::move(cores); }

void stop_idle_helpers() { Pool::of_this_process().stop_if_idle(); }

}  // namespace gapforest::base
