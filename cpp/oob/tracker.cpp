// A thread takes a block of rows through the new trees, in order. Each tree updates the sums and
// the loss of its OOB rows, and the block's losses are then added up by stratum.
#include "oob/tracker.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "predict/predict.hpp"

namespace gapforest::oob {
namespace {

// Fixed, so that losses are summed in the same order on any number of threads.
constexpr std::size_t kBlockRows = 2048;

// Lists the rows of begin .. end - 1 that are out of the bag. Their leaves are validated in a
// separate loop, which also serves as a prefetch: its loads are independent, so they overlap.
Span<const RowId> list_out_of_bag(const model::Tree& tree, const model::RowLeaves::Cell* cells,
                                  std::size_t begin, std::size_t end, RowId* rows) {
  std::size_t count = 0;
  for (std::size_t row = begin; row < end; ++row) {
    rows[count] = static_cast<RowId>(row);
    count += static_cast<std::size_t>(!model::RowLeaves::in_bag(cells[row]));
  }
  const Span<const RowId> listed{rows, count};
  for (const RowId row : listed) {
    const NodeId leaf = model::RowLeaves::leaf(cells[row]);
    require(leaf < tree.nodes.size() && tree.nodes[leaf].is_leaf(),
            "The leaf samples name a node that is not a leaf.");
  }
  return listed;
}

// Eight independent partial sums, which the compiler can vectorise without reordering additions.
double sum_range(const std::vector<double>& values, std::size_t begin, std::size_t end) {
  constexpr std::size_t kPartialSums = 8;
  std::array<double, kPartialSums> partials{};
  double total = 0;
  std::size_t i = begin;
  for (; i + kPartialSums <= end; i += kPartialSums) {
    for (std::size_t j = 0; j < kPartialSums; ++j) partials[j] += values[i + j];
  }
  for (; i < end; ++i) total += values[i];
  for (const double partial : partials) total += partial;
  return total;
}

}  // namespace

OobTracker::OobTracker(const Targets& targets, bool hard_voting, std::vector<double> weights,
                       const std::vector<std::uint32_t>& strata)
    : targets_(&targets),
      hard_voting_(hard_voting),
      sums_(targets.n_rows * targets.outputs.n_slots()),
      weights_(std::move(weights)),
      oob_counts_(targets.n_rows),
      trees_to_cover_(targets.n_rows),
      positions_(targets.n_rows),
      weighted_losses_(targets.n_rows),
      covered_weights_(targets.n_rows) {
  const Outputs& outputs = targets.outputs;
  require(!hard_voting || outputs.is_classification, "Only classifiers can vote.");
  require(weights_.size() == targets.n_rows && strata.size() == targets.n_rows,
          "Each row needs one weight and one stratum.");
  sort_into_segments(strata);
  if (!outputs.is_classification) return;
  top_classes_.resize(targets.n_rows * outputs.count());
  for (std::size_t i = 0; i < top_classes_.size(); ++i) {
    top_classes_[i].slot = outputs.first_slot[i % outputs.count()];
  }
}

void OobTracker::sort_into_segments(const std::vector<std::uint32_t>& strata) {
  const Blocks blocks{strata.size(), kBlockRows};
  std::vector<RowId> rows;
  for (std::size_t block = 0; block < blocks.count(); ++block) {
    std::size_t position = blocks.begin(block);
    rows.resize(blocks.end(block) - position);
    std::iota(rows.begin(), rows.end(), static_cast<RowId>(position));
    std::sort(rows.begin(), rows.end(),
              [&](RowId a, RowId b) { return std::pair(strata[a], a) < std::pair(strata[b], b); });
    first_segments_.push_back(segments_.size());
    for (const RowId row : rows) {
      if (row == rows.front() || strata[row] != segments_.back().stratum) {
        segments_.push_back({strata[row], position, position});
        n_strata_ = std::max(n_strata_, std::size_t{strata[row]} + 1);
      }
      positions_[row] = static_cast<RowId>(position);
      segments_.back().end = ++position;
    }
  }
  first_segments_.push_back(segments_.size());
}

// The argmax of the row's means, with ties going to the first class, exactly as NumPy finds it in
// `predictions`. Two sums that differ in their last bits may round to the same mean.
Slot OobTracker::predicted_class(std::size_t row, std::size_t output) const {
  // Sums further apart than this stay apart when they are divided by the number of trees.
  constexpr double kNearTie = 1 - 0x1p-50;
  const Outputs& outputs = targets_->outputs;
  const double* sums = &sums_[row * outputs.n_slots()];
  const TopClass& top = top_classes_[(row * outputs.count()) + output];
  const double top_sum = sums[top.slot];
  if (top.second_sum < top_sum * kNearTie) return top.slot;
  const double count = oob_counts_[row];
  Slot slot = outputs.first_slot[output];
  while (slot < top.slot &&
         (sums[slot] < top_sum * kNearTie || sums[slot] / count < top_sum / count)) {
    ++slot;
  }
  return slot;
}

double OobTracker::add_votes(std::size_t row, const model::Tree& tree, const model::Node& leaf) {
  const Outputs& outputs = targets_->outputs;
  double* sums = &sums_[row * outputs.n_slots()];
  std::size_t slot_output = 0;
  predict::for_each_contribution(tree, leaf, outputs, hard_voting_, [&](Slot slot, double value) {
    while (slot >= outputs.first_slot[slot_output + 1]) ++slot_output;
    TopClass& top = top_classes_[(row * outputs.count()) + slot_output];
    sums[slot] += value;
    if (slot == top.slot) return;
    const double top_sum = sums[top.slot];
    top.second_sum = std::max(top.second_sum, std::min(top_sum, sums[slot]));
    if (sums[slot] > top_sum) top.slot = slot;
  });
  std::size_t n_wrong = 0;
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    n_wrong +=
        static_cast<std::size_t>(predicted_class(row, output) != targets_->slot(row, output));
  }
  return static_cast<double>(n_wrong);
}

double OobTracker::add_values(std::size_t row, const model::Tree& tree, const model::Node& leaf) {
  const std::size_t n_outputs = targets_->outputs.count();
  double* sums = &sums_[row * n_outputs];
  tree.for_each_value(leaf, [sums](Slot slot, double value) { sums[slot] += value; });
  double loss = 0;
  for (std::size_t output = 0; output < n_outputs; ++output) {
    const double residual = (sums[output] / oob_counts_[row]) - targets_->value(row, output);
    loss += residual * residual;
  }
  return loss;
}

void OobTracker::add_row(std::size_t row, const model::Tree& tree, const model::Node& leaf) {
  const double loss = targets_->outputs.is_classification ? add_votes(row, tree, leaf)
                                                          : add_values(row, tree, leaf);
  weighted_losses_[positions_[row]] = weights_[row] * loss;
}

StratumSums OobTracker::add(const model::Forest& forest, const model::RowLeaves& leaves,
                            const Execution& execution) {
  const Outputs& outputs = targets_->outputs;
  require(forest.outputs == outputs && leaves.n_rows == targets_->n_rows,
          "The trees were not trained on these targets.");
  const Blocks blocks{leaves.n_rows, kBlockRows};
  const std::size_t n_added = forest.size();
  // Segments x trees: the loss and the weight of the covered rows.
  std::vector<std::pair<double, double>> segment_sums(segments_.size() * n_added);
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    std::array<RowId, kBlockRows> listed{};
    while (const auto block = tasks.next()) {
      const std::size_t begin = blocks.begin(*block);
      const std::size_t end = blocks.end(*block);
      for (std::size_t t = 0; t < n_added; ++t) {
        const model::Tree& tree = forest[t];
        const model::RowLeaves::Cell* cells = leaves.of_tree(t);
        for (const RowId row : list_out_of_bag(tree, cells, begin, end, listed.data())) {
          if (oob_counts_[row]++ == 0) {
            trees_to_cover_[row] = n_trees_ + t + 1;
            covered_weights_[positions_[row]] = weights_[row];
          }
          add_row(row, tree, tree.nodes[model::RowLeaves::leaf(cells[row])]);
        }
        // Summed afresh: a running total would keep the rounding errors of early, large losses.
        for (std::size_t s = first_segments_[*block]; s < first_segments_[*block + 1]; ++s) {
          const Segment& segment = segments_[s];
          segment_sums[(s * n_added) + t] = {
              sum_range(weighted_losses_, segment.begin, segment.end),
              sum_range(covered_weights_, segment.begin, segment.end)};
        }
        tasks.checkpoint((end - begin) * outputs.n_slots());
      }
    }
  });
  n_trees_ += n_added;

  const std::vector<double> zeros(n_added * n_strata_);
  StratumSums result{n_strata_, zeros, zeros};
  for (std::size_t s = 0; s < segments_.size(); ++s) {
    for (std::size_t t = 0; t < n_added; ++t) {
      const auto [loss, weight] = segment_sums[(s * n_added) + t];
      result.losses[(t * n_strata_) + segments_[s].stratum] += loss;
      result.weights[(t * n_strata_) + segments_[s].stratum] += weight;
    }
  }
  return result;
}

std::vector<double> OobTracker::predictions() const {
  const std::size_t n_slots = targets_->outputs.n_slots();
  std::vector<double> means = sums_;
  for (std::size_t row = 0; row < oob_counts_.size(); ++row) {
    const double count = oob_counts_[row] == 0 ? kNaN : oob_counts_[row];
    for (double& mean : Span<double>{&means[row * n_slots], n_slots}) mean /= count;
  }
  return means;
}

}  // namespace gapforest::oob
