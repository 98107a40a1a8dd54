// Pairwise summation. The parts are the leaves of a fixed binary tree, and of two siblings, the
// thread that finishes last adds them up and carries on with their parent. So the order of the
// additions does not depend on the threads, no thread waits, and as parts are handed out in order,
// only about threads + log2(parts) arrays exist at once.
#include "base/parallel_sum.hpp"

#include <map>
#include <mutex>
#include <utility>

namespace gapforest::base {
namespace {

using Sums = std::vector<double>;

class PairwiseSum {
 public:
  PairwiseSum(std::size_t n_parts, std::size_t size) : n_parts_(n_parts), size_(size) {}

  Sums zeros() {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) {
      lock.unlock();
      return Sums(size_);
    }
    Sums sums = std::move(spare_.back());
    spare_.pop_back();
    return sums;
  }

  void add(std::size_t part, Sums sums) {
    // `sums` covers `width` parts, from `part` rounded down to a multiple of `width`.
    for (std::size_t width = 1; width < n_parts_; width *= 2) {
      // The first part of the right sibling, which no other pair of siblings has.
      const std::size_t middle = (part / (2 * width) * (2 * width)) + width;
      if (middle >= n_parts_) continue;
      std::unique_lock lock(mutex_);
      const auto sibling = waiting_.extract(middle);
      if (!sibling) {
        waiting_.emplace(middle, std::move(sums));
        return;
      }
      lock.unlock();
      Sums& other = sibling.mapped();
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += std::exchange(other[i], 0);
      lock.lock();
      spare_.push_back(std::move(other));
    }
    total_ = std::move(sums);
  }

  Sums take_total() { return n_parts_ == 0 ? zeros() : std::move(total_); }

 private:
  std::size_t n_parts_;
  std::size_t size_;
  std::mutex mutex_;
  std::map<std::size_t, Sums> waiting_;
  // Arrays of zeros, which are quicker to reuse than to allocate.
  std::vector<Sums> spare_;
  Sums total_;
};

}  // namespace

Sums parallel_sum(const Execution& execution, std::size_t n_parts, std::size_t size,
                  const std::function<AddPart(Tasks&)>& make_adder) {
  PairwiseSum sum(n_parts, size);
  parallel_for(execution, n_parts, [&](Tasks& tasks) {
    const AddPart add_part = make_adder(tasks);
    while (const auto part = tasks.next()) {
      Sums sums = sum.zeros();
      add_part(*part, sums.data());
      sum.add(*part, std::move(sums));
    }
  });
  return sum.take_total();
}

}  // namespace gapforest::base
