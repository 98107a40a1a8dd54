#include "oob/tracker.hpp"

#include <algorithm>
#include <array>

#include "predict/predict.hpp"

namespace gapforest::oob {
namespace {

// Fixed, so that losses are summed in the same order on any number of threads.
constexpr std::size_t kBlockRows = 2048;

// Lists the rows of begin .. end - 1 that are out of the bag. Checking their leaves in a loop of
// its own also brings them into cache, many at a time.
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

}  // namespace

OobTracker::OobTracker(const Targets& targets, bool hard_voting)
    : targets_(&targets),
      hard_voting_(hard_voting),
      sums_(targets.n_rows * targets.outputs.n_slots()),
      counts_(targets.n_rows),
      losses_(targets.n_rows),
      trees_to_cover_(targets.n_rows) {
  const Outputs& outputs = targets.outputs;
  require(!hard_voting || outputs.is_classification, "Only classifiers can vote.");
  if (!outputs.is_classification) return;
  standings_.resize(targets.n_rows * outputs.count());
  for (std::size_t i = 0; i < standings_.size(); ++i) {
    standings_[i].leader = outputs.first_slot[i % outputs.count()];
  }
}

Slot OobTracker::predicted_class(std::size_t row, std::size_t output) const {
  // Sums further apart than this stay apart when they are divided by the number of trees.
  constexpr double kNearTie = 1 - 0x1p-50;
  const Outputs& outputs = targets_->outputs;
  const double* sums = &sums_[row * outputs.n_slots()];
  const Standing& standing = standings_[(row * outputs.count()) + output];
  const double lead = sums[standing.leader];
  if (standing.runner_up < lead * kNearTie) return standing.leader;
  // The first of the largest means, which is what a user finds in `predictions`.
  const double count = counts_[row];
  Slot slot = outputs.first_slot[output];
  while (slot < standing.leader &&
         (sums[slot] < lead * kNearTie || sums[slot] / count < lead / count)) {
    ++slot;
  }
  return slot;
}

void OobTracker::add_votes(std::size_t row, const model::Tree& tree, const model::Node& leaf) {
  const Outputs& outputs = targets_->outputs;
  double* sums = &sums_[row * outputs.n_slots()];
  std::size_t owner = 0;
  predict::for_each_contribution(tree, leaf, outputs, hard_voting_, [&](Slot slot, double value) {
    while (slot >= outputs.first_slot[owner + 1]) ++owner;
    Standing& standing = standings_[(row * outputs.count()) + owner];
    sums[slot] += value;
    if (slot == standing.leader) return;
    const double lead = sums[standing.leader];
    standing.runner_up = std::max(standing.runner_up, std::min(lead, sums[slot]));
    if (sums[slot] > lead) standing.leader = slot;
  });
  std::size_t n_wrong = 0;
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    n_wrong +=
        static_cast<std::size_t>(predicted_class(row, output) != targets_->slot(row, output));
  }
  losses_[row] = static_cast<double>(n_wrong);
}

void OobTracker::add_values(std::size_t row, const model::Tree& tree, const model::Node& leaf) {
  const std::size_t n_outputs = targets_->outputs.count();
  double* sums = &sums_[row * n_outputs];
  tree.for_each_value(leaf, [sums](Slot slot, double value) { sums[slot] += value; });
  double loss = 0;
  for (std::size_t output = 0; output < n_outputs; ++output) {
    const double residual = (sums[output] / counts_[row]) - targets_->value(row, output);
    loss += residual * residual;
  }
  losses_[row] = loss;
}

// Summed afresh for each tree: a running total would keep the rounding of early, large losses.
OobTracker::Tally OobTracker::tally(std::size_t begin, std::size_t end) const {
  // Independent sums, which the compiler may vectorise without changing their order.
  constexpr std::size_t kLanes = 8;
  std::array<double, kLanes> lanes{};
  Tally total;
  std::size_t row = begin;
  for (; row + kLanes <= end; row += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += losses_[row + lane];
  }
  for (; row < end; ++row) total.loss += losses_[row];
  for (const double lane : lanes) total.loss += lane;
  total.n_rows = end - begin - std::count(counts_.data() + begin, counts_.data() + end, 0U);
  return total;
}

std::vector<double> OobTracker::add(const model::Forest& forest, const model::RowLeaves& leaves,
                                    const Execution& execution) {
  const Outputs& outputs = targets_->outputs;
  require(forest.outputs == outputs && leaves.n_rows == targets_->n_rows,
          "The trees were not trained on these targets.");
  const Blocks blocks{leaves.n_rows, kBlockRows};
  std::vector<Tally> tallies(blocks.count() * forest.size());
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    std::array<RowId, kBlockRows> listed{};
    while (const auto block = tasks.next()) {
      const std::size_t begin = blocks.begin(*block);
      const std::size_t end = blocks.end(*block);
      for (std::size_t t = 0; t < forest.size(); ++t) {
        const model::Tree& tree = forest[t];
        const model::RowLeaves::Cell* cells = leaves.of_tree(t);
        for (const RowId row : list_out_of_bag(tree, cells, begin, end, listed.data())) {
          if (counts_[row]++ == 0) trees_to_cover_[row] = n_trees_ + t + 1;
          const model::Node& leaf = tree.nodes[model::RowLeaves::leaf(cells[row])];
          outputs.is_classification ? add_votes(row, tree, leaf) : add_values(row, tree, leaf);
        }
        tallies[(*block * forest.size()) + t] = tally(begin, end);
        tasks.checkpoint((end - begin) * outputs.n_slots());
      }
    }
  });
  n_trees_ += forest.size();

  std::vector<double> errors;
  for (std::size_t t = 0; t < forest.size(); ++t) {
    Tally total;
    for (std::size_t i = t; i < tallies.size(); i += forest.size()) {
      total.loss += tallies[i].loss;
      total.n_rows += tallies[i].n_rows;
    }
    const auto n_cells = static_cast<double>(total.n_rows * outputs.count());
    errors.push_back(total.n_rows == 0 ? kNaN : total.loss / n_cells);
  }
  return errors;
}

std::vector<double> OobTracker::predictions() const {
  const std::size_t n_slots = targets_->outputs.n_slots();
  std::vector<double> means = sums_;
  for (std::size_t row = 0; row < counts_.size(); ++row) {
    const double count = counts_[row] == 0 ? kNaN : counts_[row];
    for (double& mean : Span<double>{&means[row * n_slots], n_slots}) mean /= count;
  }
  return means;
}

}  // namespace gapforest::oob
