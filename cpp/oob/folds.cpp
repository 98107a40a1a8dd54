#include "oob/folds.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

namespace gapforest::oob {
namespace {

// Adds numbered arrays in the order of their numbers, whatever order threads deliver them in.
class OrderedSum {
 public:
  explicit OrderedSum(std::size_t size) : total_(size) {}

  void add(std::size_t number, std::vector<double> part) {
    const std::scoped_lock lock(mutex_);
    waiting_.emplace(number, std::move(part));
    while (const auto next = waiting_.extract(n_added_)) {
      std::transform(total_.begin(), total_.end(), next.mapped().begin(), total_.begin(),
                     std::plus<>());
      ++n_added_;
    }
  }

  std::vector<double> take_total() { return std::move(total_); }

 private:
  std::mutex mutex_;
  std::vector<double> total_;
  std::size_t n_added_ = 0;
  // The parts that arrived before an earlier one.
  std::map<std::size_t, std::vector<double>> waiting_;
};

}  // namespace

void validate(const Folds& folds, std::size_t n_rows) {
  const auto is_fold = [&](RowId fold) { return static_cast<std::size_t>(fold) < folds.count; };
  const auto is_weight = [](double weight) { return weight >= 0 && std::isfinite(weight); };
  require(folds.fold_of.size() == n_rows && folds.weights.size() == n_rows &&
              std::all_of(folds.fold_of.begin(), folds.fold_of.end(), is_fold) &&
              std::all_of(folds.weights.begin(), folds.weights.end(), is_weight),
          "Each training row needs a fold and a weight.");
}

std::vector<double> sum_over_trees(std::size_t n_trees, std::size_t n_rows, std::size_t n_sums,
                                   const Execution& execution,
                                   const std::function<AddTree(Tasks&)>& make_adder) {
  // Each block of trees is summed into an array of its own. A block has enough trees for their rows
  // to cost several times more than clearing and merging that array.
  constexpr std::size_t kSumsPerRow = 4;
  const Blocks blocks{n_trees, 1 + (n_sums / (kSumsPerRow * std::max<std::size_t>(n_rows, 1)))};

  OrderedSum sum(n_sums);
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    const AddTree add_tree = make_adder(tasks);
    while (const auto block = tasks.next()) {
      std::vector<double> part(n_sums);
      for (std::size_t tree = blocks.begin(*block); tree < blocks.end(*block); ++tree) {
        tasks.checkpoint(n_rows);
        add_tree(tree, part.data());
      }
      sum.add(*block, std::move(part));
    }
  });
  return sum.take_total();
}

}  // namespace gapforest::oob
