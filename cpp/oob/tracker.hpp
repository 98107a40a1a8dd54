// The out-of-bag (OOB) predictions of a growing forest, and their loss after each tree.
//
//   covered  said of a row once it has been out of at least one bag, and so has a prediction
//   stratum  a set of rows whose losses are summed together, such as a class
//
// No result depends on how the trees are batched, or on the number of threads.
#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::oob {

// Trees x strata. Entry (t, s) is a sum over the rows of s that trees 0 to t cover.
struct StratumSums {
  std::size_t n_strata = 0;
  // Of weight x loss. A row's loss is its wrong labels or squared errors, summed over outputs.
  std::vector<double> losses;
  std::vector<double> weights;
};

class OobTracker {
 public:
  // `targets` must outlive the tracker. `weights` and `strata` have one entry a row.
  OobTracker(const Targets& targets, bool hard_voting, std::vector<double> weights,
             const std::vector<std::uint32_t>& strata);

  // Takes in further trees, and returns the sums after each of them. If this throws, the tracker
  // must not be used again.
  StratumSums add(const model::Forest& forest, const model::RowLeaves& leaves,
                  const Execution& execution);

  // By row, the number of trees that it took to cover it, or 0 if it is not covered.
  [[nodiscard]] const std::vector<std::uint32_t>& trees_to_cover() const { return trees_to_cover_; }

  // Rows x slots; NaN for rows that are not covered.
  [[nodiscard]] std::vector<double> predictions() const;

 private:
  // The running argmax of one output of one row, so that a vote does not rescan every class.
  struct TopClass {
    Slot slot = 0;
    // The largest sum of any other class.
    double second_sum = 0;
  };

  // The positions, begin to end - 1, of the rows of one stratum within one block of rows.
  struct Segment {
    std::uint32_t stratum;
    std::size_t begin;
    std::size_t end;
  };

  void sort_into_segments(const std::vector<std::uint32_t>& strata);
  void add_row(std::size_t row, const model::Tree& tree, const model::Node& leaf);
  // Each adds a leaf to a row's sums, and returns the row's new loss.
  double add_votes(std::size_t row, const model::Tree& tree, const model::Node& leaf);
  double add_values(std::size_t row, const model::Tree& tree, const model::Node& leaf);
  [[nodiscard]] Slot predicted_class(std::size_t row, std::size_t output) const;

  const Targets* targets_;
  bool hard_voting_;
  std::size_t n_trees_ = 0;
  std::size_t n_strata_ = 0;
  // Rows x slots: the sum of the row's OOB leaves.
  std::vector<double> sums_;
  // Rows x outputs; empty in regression.
  std::vector<TopClass> top_classes_;

  // By row.
  std::vector<double> weights_;
  std::vector<std::uint32_t> oob_counts_;
  std::vector<std::uint32_t> trees_to_cover_;
  std::vector<RowId> positions_;

  // By position, which sorts each block of rows by stratum so that a segment is one contiguous sum.
  // Both are 0 until the row is covered.
  std::vector<double> weighted_losses_;
  std::vector<double> covered_weights_;

  std::vector<Segment> segments_;
  // By block, its first segment; one more entry ends the last block.
  std::vector<std::size_t> first_segments_;
};

}  // namespace gapforest::oob
