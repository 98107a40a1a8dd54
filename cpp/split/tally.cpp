#include "split/tally.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace gapforest {
namespace {

// A power of two, so that scaling is exact, which brings `total` to just under 2^29. That leaves
// room for rounding every weight up to 1.
double scale_for(double total) {
  constexpr unsigned kMantissaBits = 52;
  constexpr std::uint64_t kBias = 1023;
  constexpr std::uint64_t kTotalBits = 29;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &total, sizeof bits);
  const std::uint64_t exponent = (2 * kBias) + kTotalBits - 1 - (bits >> kMantissaBits);
  bits = std::min(exponent, 2 * kBias) << kMantissaBits;
  double scale = 0;
  std::memcpy(&scale, &bits, sizeof scale);
  return scale;
}

}  // namespace

Cells& CellStore::reset(const Cells& like, int capacity) {
  const std::ptrdiff_t stride = capacity + kPadding;
  Code* codes = memory_.at_least(((3 + like.n_layers) * stride) + like.n_groups);
  Amount* amounts = codes + (3 * stride);
  std::int32_t* group_ends = amounts + (like.n_layers * stride);
  return cells_ = {
             0,       codes,  codes + stride, group_ends,           like.n_groups,
             amounts, stride, like.n_layers,  codes + (2 * stride),
  };
}

void CellStore::find_group_ends(const Cells& cells) {
  const Cells own = cells;
  std::fill_n(own.group_ends, own.n_groups, 0);
  for (int i = 0; i < own.count; ++i) own.group_ends[own.groups[i]] = i + 1;
  int end = 0;
  for (int group = 0; group < own.n_groups; ++group) {
    own.group_ends[group] = end = std::max(end, own.group_ends[group]);
  }
}

Tally::Tally(const Problem& problem)
    : problem_(&problem), totals_(problem.targets.outputs.n_slots() + 2), rates_(totals_.size()) {
  node_.totals = totals_.data();
  node_.rates = rates_.data();
  node_.min_rows = static_cast<Amount>(std::min(problem.options.min_samples_leaf, kMaxRows));
  const std::size_t n_target_layers = problem.is_classification() ? 0 : problem.n_outputs();
  cells_.n_layers = static_cast<int>(n_target_layers) + (node_.min_rows > 1 ? 2 : 1);
}

void Tally::start_node(const NodeStatistics& node, const ChildLimits& limits) {
  const NodeRows& rows = node.node();
  cells_.count = rows.count;
  cells_.layer_stride = rows.count + kPadding;
  cells_.amounts = amounts_.at_least(cells_.n_layers * cells_.layer_stride);
  const double scale = problem_->has_whole_weights ? 1 : scale_for(node.weight());
  node_.weight = problem_->kernels->scale_weights(rows.weights, rows.count, scale, cells_.amounts);
  node_.min_weight = limits.min_weight > 1 ? static_cast<Amount>(std::ceil(limits.min_weight)) : 1;
  if (node_.min_rows > 1) {
    std::fill_n(cells_.amounts + ((cells_.n_layers - 1) * cells_.layer_stride), rows.count, 1);
  }
  if (problem_->is_classification()) {
    add_classes(node);
  } else {
    add_targets(node);
  }
  node_.n_groups = cells_.n_groups;
  totals_[node_.n_scored] = rows.count;
  for (int plane = 0; plane < node_.n_scored; ++plane) {
    rates_[plane] = static_cast<float>(totals_[plane]) / static_cast<float>(node_.weight);
  }
}

void Tally::add_classes(const NodeStatistics& node) {
  const Span<const SlotValue> classes = node.values();
  cells_.groups = node.groups();
  cells_.group_ends = node.group_ends();
  node_.n_scored = cells_.n_groups = static_cast<int>(classes.size);
  if (problem_->has_whole_weights) {
    std::transform(classes.begin(), classes.end(), totals_.begin(),
                   [](SlotValue entry) { return static_cast<Amount>(entry.value); });
  } else {
    // Every group number lies above the cut -1.
    cells_.codes = cells_.groups;
    problem_->kernels->sum_at_cut(cells_, -1, totals_.data(), 1);
  }
  const Amount* totals = totals_.data();
  node_.heaviest = static_cast<int>(std::max_element(totals, totals + classes.size) - totals);
}

void Tally::add_targets(const NodeStatistics& node) {
  const NodeRows& rows = node.node();
  if (static_cast<int>(zeros_.size()) < rows.count + kPadding) zeros_.resize(rows.count + kPadding);
  only_group_end_ = rows.count;
  cells_.groups = zeros_.data();
  cells_.group_ends = &only_group_end_;
  cells_.n_groups = 1;
  node_.n_scored = 1 + static_cast<int>(problem_->n_outputs());
  totals_[0] = node_.weight;
  const double scale = scale_for(node.spread());
  for (const auto& [output, mean] : node.values()) {
    totals_[1 + output] = problem_->kernels->scale_targets(
        rows.weights, rows.targets(output), rows.count, mean, scale, problem_->weights_are_repeats,
        cells_.amounts + ((1 + output) * cells_.layer_stride));
  }
}

const Cells& Tally::listed_cells(const NodeColumn& column) {
  Cells& listed = listed_.reset(cells_, column.count);
  const auto pick = [&](const std::int32_t* source, std::int32_t* target) {
    for (int i = 0; i < column.count; ++i) target[i] = source[column.places[i]];
  };
  listed.count = column.count;
  listed.codes = column.codes;
  pick(cells_.groups, listed.groups);
  for (int layer = 0; layer < cells_.n_layers; ++layer) {
    pick(cells_.amounts + (layer * cells_.layer_stride),
         listed.amounts + (layer * listed.layer_stride));
  }
  CellStore::find_group_ends(listed);
  return listed;
}

}  // namespace gapforest
