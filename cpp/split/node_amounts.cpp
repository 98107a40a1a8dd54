#include "split/node_amounts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/search.hpp"

namespace gapforest::split {
namespace {

// A power of two, so that scaling is exact, which brings `total` to just under 2^29. That leaves
// room for rounding every weight up to 1.
double scale_for(double total) {
  constexpr unsigned kMantissaBits = 52;
  constexpr std::uint64_t kBias = 1023;
  constexpr std::uint64_t kTotalBits = 29;
  const std::uint64_t exponent =
      (2 * kBias) + kTotalBits - 1 - (bit_cast<std::uint64_t>(total) >> kMantissaBits);
  return bit_cast<double>(std::min(exponent, 2 * kBias) << kMantissaBits);
}

// Each of four bytes takes every fourth cell.
int byte_run(double greatest_weight) {
  constexpr float kByteLimit = 255;
  const int by_byte = static_cast<int>(kByteLimit / static_cast<float>(greatest_weight));
  return std::min(4 * by_byte / kPadding * kPadding, kLongestRun);
}

}  // namespace

Cells& CellStore::reset(const Screen& node, int count) {
  const std::ptrdiff_t stride = count + kPadding;
  const int n_planes = node.n_groups + node.n_layers - 1;
  Amount* amounts =
      memory_.at_least(((1 + node.n_layers) * stride) + node.n_groups + n_planes) + stride;
  std::int32_t* group_ends = amounts + (node.n_layers * stride);
  return cells_ = {count, group_ends, amounts, stride, group_ends + node.n_groups};
}

NodeAmounts::NodeAmounts(const Problem& problem)
    : problem_(&problem),
      kernels_(&simd::chosen_kernels<ScreenKernels>()),
      totals_(problem.targets.outputs.n_slots() + 2),
      rates_(totals_.size()),
      zeros_(totals_.size()) {
  screen_.is_by_entropy = problem.options.criterion == Criterion::entropy;
  screen_.min_rows = static_cast<Amount>(std::min(problem.options.min_samples_leaf, kMaxRows));
  const std::size_t n_target_layers = problem.is_classification() ? 0 : problem.n_outputs();
  screen_.n_layers = static_cast<int>(n_target_layers) + (screen_.min_rows > 1 ? 2 : 1);
  screen_.totals = totals_.data();
  screen_.rates = rates_.data();
  cells_.carried = zeros_.data();
}

void NodeAmounts::start_node(const NodeStatistics& node, const ChildLimits& limits) {
  const NodeRows& rows = node.node();
  cells_.count = rows.count;
  cells_.layer_stride = static_cast<std::ptrdiff_t>(divide_up(rows.count, kPadding)) * kPadding;
  cells_.amounts = amounts_.at_least((screen_.n_layers * cells_.layer_stride) + kPadding);
  if (problem_->is_lean()) {
    screen_.weight = static_cast<Amount>(node.weight());
    if (screen_.n_layers == 1) {
      cells_.amounts = rows.whole_weights;
    } else {
      std::copy_n(rows.whole_weights, rows.count, cells_.amounts);
    }
  } else {
    weight_scale_ = problem_->has_whole_weights ? 1 : scale_for(node.weight());
    screen_.weight =
        kernels_->scale_weights(rows.weights, rows.count, weight_scale_, cells_.amounts);
  }
  screen_.min_weight =
      limits.min_weight > 1 ? static_cast<Amount>(std::ceil(limits.min_weight)) : 1;
  if (screen_.min_rows > 1) {
    std::fill_n(cells_.amounts + ((screen_.n_layers - 1) * cells_.layer_stride), rows.count, 1);
  }
  if (problem_->is_classification()) {
    add_classes(node);
  } else {
    add_targets(node);
  }
  totals_[screen_.n_scored] = rows.count;
  screen_.sums = sums_.at_least((screen_.n_scored + 1) * kPlaneStride);
}

void NodeAmounts::add_classes(const NodeStatistics& node) {
  const Span<const SlotValue> classes = node.values();
  const std::int32_t* ends = cells_.group_ends = node.group_ends();
  screen_.n_scored = screen_.n_groups = static_cast<int>(classes.size);
  screen_.byte_run = problem_->has_whole_weights ? byte_run(node.node().greatest_weight) : 0;
  const Amount* weights = cells_.amounts;
  int heaviest = 0;
  Amount most = 0;
  for (int group = 0, begin = 0; group < screen_.n_groups; begin = ends[group++]) {
    const Amount total = problem_->has_whole_weights
                             ? static_cast<Amount>(classes[group].value)
                             : std::reduce(weights + begin, weights + ends[group]);
    totals_[group] = total;
    rates_[group] = static_cast<float>(total) / static_cast<float>(screen_.weight);
    heaviest = total > most ? group : heaviest;
    most = std::max(most, total);
  }
  screen_.heaviest = heaviest;
}

void NodeAmounts::add_targets(const NodeStatistics& node) {
  const NodeRows& rows = node.node();
  cells_.group_ends = &cells_.count;
  screen_.n_groups = 1;
  screen_.n_scored = 1 + static_cast<int>(problem_->n_outputs());
  target_scale_ = scale_for(node.spread());
  for (const auto& [output, mean] : node.values()) {
    const int plane = 1 + output;
    totals_[plane] = kernels_->scale_targets(rows.weights, rows.targets(output), rows.count, mean,
                                             target_scale_, problem_->weights_are_repeats,
                                             cells_.amounts + (plane * cells_.layer_stride));
    rates_[plane] = static_cast<float>(totals_[plane]) / static_cast<float>(screen_.weight);
  }
}

double NodeAmounts::whole_gain(const NodeStatistics& node) const {
  if (screen_.is_by_entropy) return node.impurity() * std::log(2.0) * screen_.weight;
  if (problem_->is_classification()) return node.impurity();
  const double unit = target_scale_ / weight_scale_;
  return node.impurity() * unit * unit * static_cast<double>(problem_->n_outputs());
}

const Cells& NodeAmounts::listed_cells(const NodeColumn& column) {
  Cells& listed = listed_.reset(screen_, column.count);
  listed.carried = zeros_.data();
  const std::int32_t* places = column.places;
  for (int layer = 0; layer < screen_.n_layers; ++layer) {
    const Amount* source = cells_.amounts + (layer * cells_.layer_stride);
    Amount* target = listed.amounts + (layer * listed.layer_stride);
    for (int i = 0, count = column.count; i < count; ++i) target[i] = source[places[i]];
  }
  listed.group_ends[screen_.n_groups - 1] = column.count;
  for (int group = screen_.n_groups - 2; group >= 0; --group) {
    const auto is_within = [&, end = cells_.group_ends[group]](int i) { return places[i] < end; };
    listed.group_ends[group] = partition_point(listed.group_ends[group + 1], is_within);
  }
  return listed;
}

}  // namespace gapforest::split
