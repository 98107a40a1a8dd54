#pragma once

#include <optional>
#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"
#include "split/problem.hpp"

namespace gapforest::train {

// Tree numbers first .. last - 1.
struct TreeRange {
  std::size_t first;
  std::size_t last;

  [[nodiscard]] std::size_t size() const { return last - first; }
};

// Encodes the features once, then grows trees. A tree depends on the seed and its own number alone,
// so a forest is the same however its trees are shared among threads, calls and machines.
class Trainer {
 public:
  // The memory that `features` views must outlive the trainer.
  Trainer(const Matrix& features, Targets targets, model::Sampling sampling,
          split::GrowOptions options, std::uint64_t seed, TreeRange trees,
          const Execution& execution);

  // Any of the trees named above. Unless `leaves` is empty, fills in its in-bag cells and marks the
  // others unrouted. Threads may call this at once.
  [[nodiscard]] model::Forest grow(TreeRange trees, const model::RowLeaves& leaves,
                                   const Execution& execution) const;

 private:
  struct Sapling;
  struct Harvest;

  // `rows` must outlive the result.
  [[nodiscard]] split::Problem make_problem(const std::vector<RowId>& rows,
                                            const Execution& execution) const;
  // Returns the seed of the tree.
  std::uint64_t draw_bag(std::size_t tree, model::Bag& bag) const;
  void plant(Sapling& sapling, std::size_t tree) const;
  void grow_apart(Harvest& harvest, const split::Problem& problem,
                  const Execution& execution) const;
  void grow_together(Harvest& harvest, const split::Problem& problem,
                     const Execution& execution) const;
  void grow_on_own_tables(Harvest& harvest, const Execution& execution) const;

  Matrix features_;
  Targets targets_;
  model::Sampling sampling_;
  split::GrowOptions options_;
  std::uint64_t seed_;
  TreeRange trees_;
  model::RowOrder order_;
  bool has_whole_weights_ = false;
  bool weights_are_repeats_ = false;
  // For all trees, unless their bags are a small part of the rows.
  std::optional<split::Problem> shared_;
};

}  // namespace gapforest::train
