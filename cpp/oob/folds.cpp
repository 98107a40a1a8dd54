#include "oob/folds.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel_sum.hpp"

namespace gapforest::oob {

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
  return parallel_sum(execution, blocks.count(), n_sums, [&](Tasks& tasks) {
    return [&, add_tree = make_adder(tasks)](std::size_t block, double* sums) {
      for (std::size_t tree = blocks.begin(block); tree < blocks.end(block); ++tree) {
        tasks.checkpoint(n_rows);
        add_tree(tree, sums);
      }
    };
  });
}

}  // namespace gapforest::oob
