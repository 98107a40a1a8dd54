// The loop over trees.
#pragma once

#include <optional>
#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"
#include "train/training_set.hpp"

namespace gapforest::train {

class ForestSink;
struct GrowingTree;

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
  Trainer(const Matrix& features, Targets targets, model::Sampling sampling, GrowOptions options,
          std::uint64_t seed, const Execution& execution);
  // The training set points into the trainer.
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() = default;

  // Unless `leaves` is empty, fills in its in-bag cells and marks the others unrouted. Threads may
  // call this at once.
  [[nodiscard]] model::Forest grow(TreeRange trees, const model::RowLeaves& leaves,
                                   const Execution& execution) const;

 private:
  [[nodiscard]] std::vector<double> row_counts() const;
  [[nodiscard]] data::Access choose_access(const Execution& execution) const;
  // `rows` must outlive the result.
  [[nodiscard]] TrainingSet encode(const std::vector<RowId>& rows, data::Access access,
                                   const Execution& execution) const;
  void draw_bag(std::size_t tree, model::Bag& bag) const;
  void start_tree(std::size_t tree, const model::Bag& bag, GrowingTree& growing) const;
  // Draws the bag too.
  void start_tree(std::size_t tree, GrowingTree& growing) const;

  void grow_whole_trees(const TrainingSet& set, TreeRange trees, ForestSink& sink,
                        const Execution& execution) const;
  void grow_shared_trees(const TrainingSet& set, TreeRange trees, ForestSink& sink,
                         const Execution& execution) const;
  void grow_on_own_tables(TreeRange trees, ForestSink& sink, const Execution& execution) const;

  Matrix features_;
  Targets targets_;
  model::Sampling sampling_;
  GrowOptions options_;
  task::ResponseFormat format_;
  std::uint64_t seed_;
  // Every row that any tree may draw, so that ranks do not depend on which trees are asked for.
  model::RowOrder order_;
  // See Problem::groups.
  std::vector<RowId> groups_;
  // Absent if bags are so small that each tree encodes its own.
  std::optional<TrainingSet> shared_set_;
};

}  // namespace gapforest::train
