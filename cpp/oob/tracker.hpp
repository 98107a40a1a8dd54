#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::oob {

// The out-of-bag predictions of a growing forest, and their error after each tree. A row is covered
// once it has been out of a bag. No result depends on how the trees are batched, or on threads.
class OobTracker {
 public:
  // `targets` must outlive the tracker.
  OobTracker(const Targets& targets, bool hard_voting);

  // Takes in further trees. Returns, for each, the error of all trees up to it over the covered
  // rows: error rate or squared error, averaged over outputs; NaN while no row is covered.
  // A tracker that this call leaves by an exception is of no further use.
  std::vector<double> add(const model::Forest& forest, const model::RowLeaves& leaves,
                          const Execution& execution);

  // By row, the number of trees that it took to cover it, or 0 if it is not covered.
  [[nodiscard]] const std::vector<std::uint32_t>& trees_to_cover() const { return trees_to_cover_; }

  // Rows x slots; NaN for rows that are not covered.
  [[nodiscard]] std::vector<double> predictions() const;

 private:
  // The race between the classes of one output of one row.
  struct Standing {
    Slot leader = 0;
    // The largest sum of another class.
    double runner_up = 0;
  };

  // Over the covered rows of a block.
  struct Tally {
    double loss = 0;
    std::size_t n_rows = 0;
  };

  void add_votes(std::size_t row, const model::Tree& tree, const model::Node& leaf);
  void add_values(std::size_t row, const model::Tree& tree, const model::Node& leaf);
  [[nodiscard]] Slot predicted_class(std::size_t row, std::size_t output) const;
  [[nodiscard]] Tally tally(std::size_t begin, std::size_t end) const;

  const Targets* targets_;
  bool hard_voting_;
  std::size_t n_trees_ = 0;
  // Rows x slots.
  std::vector<double> sums_;
  // Rows x outputs, in classification.
  std::vector<Standing> standings_;
  // By row: the trees it was out of, and its present loss summed over outputs.
  std::vector<std::uint32_t> counts_;
  std::vector<double> losses_;
  std::vector<std::uint32_t> trees_to_cover_;
};

}  // namespace gapforest::oob
