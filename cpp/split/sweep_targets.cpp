#include "split/sweep_targets.hpp"

#include <algorithm>
#include <array>

namespace gapforest::split {

SweepTargets::SweepTargets(const Problem& problem)
    : problem_(&problem), number_of_(problem.targets.outputs.n_slots()) {}

void SweepTargets::start_node(const NodeStatistics& node, const ChildLimits& limits) {
  rows_ = node.node();
  outputs_.clear();
  // Offsets from the node's prediction keep their precision under a huge common part.
  double origin = 0;
  switch (problem_->options.criterion) {
    case Criterion::gini:
    case Criterion::entropy:
      add_classes(node);
      break;
    case Criterion::poisson:
      add_numbers(node, false);
      break;
    case Criterion::squared_error:
      add_numbers(node, true);
      origin = node.constrained_value();
      break;
    case Criterion::absolute_error:
      add_medians(node);
      origin = node.constrained_value();
      break;
  }
  const auto min_rows = static_cast<int>(std::min(problem_->options.min_samples_leaf, kMaxRows));
  limits_ = {min_rows, limits.min_weight, limits.lowest - origin, limits.highest - origin};
}

void SweepTargets::add_classes(const NodeStatistics& node) {
  const std::vector<Slot>& first_slot = problem_->targets.outputs.first_slot;
  const SlotValue* entry = node.values().begin();
  for (std::size_t output = 0; output < problem_->n_outputs(); ++output) {
    int n_classes = 0;
    for (; entry != node.values().end() && entry->slot < first_slot[output + 1]; ++entry) {
      number_of_[entry->slot] = n_classes++;
    }
    if (n_classes > 1) add_labels(output, n_classes);
  }
}

// In the cheapest form that suits the criterion.
void SweepTargets::add_labels(std::size_t output, int n_classes) {
  // Every flag costs every row, so more classes than this are better looked up.
  constexpr int kFewClasses = 6;
  const std::size_t count = rows_.count;
  const std::size_t n_cells = problem_->n_outputs() * count;
  const std::size_t first = outputs_.size() * count;
  const std::int32_t* numbers = &number_of_[problem_->targets.outputs.first_slot[output]];
  const double* labels = rows_.targets(output);
  const auto number = [=](std::size_t row) { return numbers[static_cast<Slot>(labels[row])]; };

  const bool is_binary = n_classes == 2 && problem_->n_outputs() == 1;
  if (problem_->options.criterion == Criterion::gini && n_classes <= kFewClasses && !is_binary) {
    if (outputs_.empty() || outputs_.back().flags == nullptr ||
        outputs_.back().n_classes + n_classes > kMaxFlags) {
      outputs_.emplace_back().flags = flags_.at_least(n_cells) + first;
      std::fill_n(outputs_.back().flags, count, 0);
    }
    std::uint64_t* flags = outputs_.back().flags;
    const int first_flag = outputs_.back().n_classes;
    for (std::size_t row = 0; row < count; ++row) {
      flags[row] |= std::uint64_t{1} << static_cast<unsigned>(first_flag + number(row));
    }
    outputs_.back().n_classes += n_classes;
  } else if (n_classes == 2) {
    double* amounts = amounts_.at_least(n_cells) + first;
    for (std::size_t row = 0; row < count; ++row) amounts[row] = rows_.weights[row] * number(row);
    outputs_.push_back({n_classes, amounts});
  } else {
    std::int32_t* classes = classes_.at_least(n_cells) + first;
    for (std::size_t row = 0; row < count; ++row) classes[row] = number(row);
    outputs_.push_back({n_classes, nullptr, classes});
  }
}

void SweepTargets::add_numbers(const NodeStatistics& node, bool is_centred) {
  const std::size_t count = rows_.count;
  double* amounts = amounts_.at_least(problem_->n_outputs() * count);
  for (const auto& [output, mean] : node.values()) {
    const double* targets = rows_.targets(output);
    const double origin = is_centred ? mean : 0;
    for (std::size_t row = 0; row < count; ++row) {
      amounts[row] = rows_.weights[row] * (targets[row] - origin);
    }
    outputs_.push_back({0, amounts});
    amounts += count;
  }
}

void SweepTargets::add_medians(const NodeStatistics& node) {
  const GrowOptions& options = problem_->options;
  // The pass for small nodes keeps no medians to constrain, and is wasted on a single cut.
  const bool is_small = rows_.count <= kFewMedians && options.monotonic.empty() &&
                        options.splitter != Splitter::random;
  medians_.resize(problem_->n_outputs());
  for (const SlotValue& median : node.values()) {
    const double* targets = rows_.targets(median.slot);
    if (!is_small) {
      medians_[median.slot].start_node(targets, rows_.weights, rows_.count, median.value);
      continue;
    }
    double* offsets =
        amounts_.at_least(medians_.size() * kFewMedians) + (outputs_.size() * kFewMedians);
    std::transform(targets, targets + rows_.count, offsets,
                   [=](double y) { return y - median.value; });
    outputs_.push_back({0, offsets});
  }
}

void SweepTargets::score(const SweepPasses& passes, const SweepLanes& lanes,
                         Span<const int> signs) {
  passes.open(lanes, rows_.weights, limits_);
  if (!outputs_.empty()) {
    constrain(passes, lanes, signs);
    for (const Output& output : outputs_) add_output(passes, lanes, output);
    return;
  }
  for (MedianSweep& output : medians_) {
    for (int lane = 0; lane < static_cast<int>(signs.size); ++lane) {
      output.add(lanes, passes.width, lane, signs[lane], limits_);
    }
  }
}

// Constraints come only with one output, of numbers or of two classes.
void SweepTargets::constrain(const SweepPasses& passes, const SweepLanes& lanes,
                             Span<const int> signs) {
  if (std::all_of(signs.begin(), signs.end(), [](int sign) { return sign == 0; })) return;
  std::array<double, kMaxSweepWidth> by_lane{};
  std::copy(signs.begin(), signs.end(), by_lane.begin());
  double* room = room_.at_least(static_cast<std::size_t>(lanes.count) * passes.width);
  passes.constrain(lanes, outputs_[0].amounts, by_lane.data(), limits_, room);
}

void SweepTargets::add_output(const SweepPasses& passes, const SweepLanes& lanes,
                              const Output& output) {
  const auto by_classes = [&](SweepPasses::AddSums add_two, SweepPasses::AddClasses add_more) {
    if (output.amounts != nullptr) {
      add_two(lanes, output.amounts);
      return;
    }
    double* room = room_.at_least(static_cast<std::size_t>(output.n_classes) * passes.width);
    add_more(lanes, output.classes, output.n_classes, room);
  };
  switch (problem_->options.criterion) {
    case Criterion::gini:
      if (output.flags != nullptr) {
        passes.add_gini_of_flags(lanes, output.flags, output.n_classes);
      } else {
        by_classes(passes.add_gini_of_two, passes.add_gini);
      }
      break;
    case Criterion::entropy:
      by_classes(passes.add_entropy_of_two, passes.add_entropy);
      break;
    case Criterion::squared_error:
      passes.add_squared_error(lanes, output.amounts);
      break;
    case Criterion::poisson:
      passes.add_poisson(lanes, output.amounts);
      break;
    case Criterion::absolute_error:
      passes.add_absolute_error(lanes, output.amounts);
      break;
  }
}

}  // namespace gapforest::split
