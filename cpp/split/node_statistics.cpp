#include "split/node_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/search.hpp"

namespace gapforest::split {
namespace {

template <class Loss>
double weighted_sum(const NodeRows& node, const double* targets, Loss loss) {
  double sum = 0;
  for (int i = 0; i < node.count; ++i) sum += node.weights[i] * loss(targets[i]);
  return sum;
}

}  // namespace

NodeStatistics::NodeStatistics(const Problem& problem)
    : problem_(&problem),
      values_(problem.targets.outputs.n_slots() + 1),
      losses_(problem.n_outputs()),
      group_ends_(values_.size()),
      slot_weights_(values_.size()) {}

void NodeStatistics::measure(const Sample& sample, Range range) {
  if (!problem_->is_grouped()) {
    measure_unordered(sample, range);
    return;
  }
  node_ = sample[range];
  if (problem_->is_lean()) {
    count_lean_groups();
  } else {
    count_grouped_classes();
  }
  score_classes();
}

void NodeStatistics::measure_unordered(const Sample& sample, Range range) {
  node_ = sample[range];
  if (problem_->is_classification()) {
    count_classes();
    score_classes();
  } else {
    measure_numbers();
  }
}

double NodeStatistics::constrained_value() const {
  const SlotValue last = values_[n_values_ - 1];
  if (!problem_->is_classification()) return last.value;
  return last.slot == 1 ? last.value / weight_ : 0;
}

Slot NodeStatistics::lean_class_of(RowId row) const {
  const std::vector<RowId>& ends = problem_->class_ends;
  return partition_point(static_cast<int>(ends.size()) - 1, [&](int c) { return ends[c] <= row; });
}

void NodeStatistics::count_lean_groups() {
  const RowId* rows = node_.rows;
  const int count = node_.count;
  const Kernels& kernels = *problem_->kernels;
  const auto group_from = [&](int begin, RowId end) {
    if (!node_.has_equal_weights) {
      return kernels.leading_group(rows + begin, node_.whole_weights + begin, count - begin, end);
    }
    const int size = kernels.count_below(rows + begin, count - begin, end);
    return Group{size, size * *node_.whole_weights};
  };
  std::int32_t weight = 0;
  std::size_t n_groups = 0;
  for (int begin = 0; begin < count; ++n_groups) {
    const Slot slot = lean_class_of(rows[begin]);
    const Group group = group_from(begin, problem_->class_ends[slot]);
    group_ends_[n_groups] = begin += group.count;
    values_[n_groups] = {slot, static_cast<double>(group.weight)};
    weight += group.weight;
  }
  n_values_ = n_groups;
  weight_ = weight;
}

void NodeStatistics::count_grouped_classes() {
  const int count = node_.count;
  const double* classes = node_.targets(0);
  const double* weights = node_.weights;
  std::int32_t* ends = group_ends_.data();
  SlotValue* values = values_.data();
  // Free of branches, because where a class ends cannot be predicted.
  int last = 0;
  double running = 0;
  double previous = classes[0];
  for (int i = 0; i < count; ++i) {
    last += static_cast<int>(classes[i] > previous);
    previous = classes[i];
    ends[last] = i + 1;
    values[last].value = running += weights[i];
  }
  n_values_ = last + 1;
  weight_ = running;

  int begin = 0;
  double before = 0;
  for (int group = 0; group <= last; begin = ends[group++]) {
    // A difference of running sums could lose a light class, unless all sums are exact.
    const double total = problem_->has_whole_weights
                             ? values[group].value - before
                             : std::accumulate(weights + begin, weights + ends[group], 0.0);
    before = values[group].value;
    values[group] = {static_cast<Slot>(classes[begin]), total};
  }
}

void NodeStatistics::count_classes() {
  const auto total_of = [&](const auto* weights) {
    return std::accumulate(weights, weights + node_.count, 0.0);
  };
  weight_ = problem_->is_lean() ? total_of(node_.whole_weights) : total_of(node_.weights);
  n_values_ = 0;
  const auto for_each_label = [&](auto use) {
    if (problem_->is_lean()) {
      for (int i = 0; i < node_.count; ++i)
        use(lean_class_of(node_.rows[i]), node_.whole_weights[i]);
      return;
    }
    const double* weights = node_.weights;
    for (std::size_t output = 0; output < problem_->n_outputs(); ++output) {
      const Slot first = problem_->targets.outputs.first_slot[output];
      const double* classes = node_.targets(output);
      for (int i = 0; i < node_.count; ++i) use(first + static_cast<Slot>(classes[i]), weights[i]);
    }
  };
  const auto take = [&](Slot slot) {
    const double total = std::exchange(slot_weights_[slot], 0);
    values_[n_values_] = {slot, total};
    n_values_ += static_cast<std::size_t>(total > 0);
  };
  for_each_label(
      [totals = slot_weights_.data()](Slot slot, double weight) { totals[slot] += weight; });
  // With many more classes than labels, most slots are not worth a visit.
  constexpr std::size_t kSlotsByLabel = 4;
  const std::size_t n_slots = problem_->targets.outputs.n_slots();
  if (n_slots <= kSlotsByLabel * node_.count * problem_->n_outputs()) {
    for (Slot slot = 0; slot < static_cast<Slot>(n_slots); ++slot) take(slot);
    return;
  }
  for_each_label([&](Slot slot, double /*weight*/) { take(slot); });
  std::sort(values_.data(), values_.data() + n_values_,
            [](SlotValue a, SlotValue b) { return a.slot < b.slot; });
}

void NodeStatistics::score_classes() {
  is_pure_ = n_values_ == problem_->n_outputs();
  impurity_ = 0;
  if (is_pure_) return;
  const auto add_up = [&](auto loss_of) {
    for (const SlotValue& entry : values()) {
      const double share = entry.value / weight_;
      if (share > 0) impurity_ += share * loss_of(share);
    }
  };
  switch (problem_->options.criterion) {
    case Criterion::gini:
      add_up([](double share) { return 1 - share; });
      break;
    case Criterion::entropy:
      add_up([](double share) { return -std::log2(share); });
      break;
    // Not for classes.
    case Criterion::squared_error:
    case Criterion::absolute_error:
    case Criterion::poisson:
      break;
  }
  impurity_ /= static_cast<double>(problem_->n_outputs());
}

void NodeStatistics::measure_numbers() {
  // Covers what cancellation and underflow can take from a sum of squares.
  constexpr double kRelativeLoss = 0x1p-30;
  constexpr double kLossByRow = std::numeric_limits<double>::min();

  const Criterion criterion = problem_->options.criterion;
  n_values_ = problem_->n_outputs();
  is_pure_ = true;
  double most_squares = 0;
  for (std::size_t output = 0; output < n_values_; ++output) {
    const double* targets = node_.targets(output);
    // Offsets from one of the targets keep their precision under a huge common part.
    const Moments sums = node_.count == 1 ? Moments{*node_.weights, 0, 0, true}
                                          : problem_->kernels->moments(node_.weights, targets,
                                                                       node_.count, *targets);
    const double offset = sums.first / sums.weight;
    const double squares = std::max(sums.second - (sums.first * offset), 0.0);
    double centre = *targets + offset;
    weight_ = sums.weight;
    is_pure_ = is_pure_ && sums.is_constant;
    most_squares = std::max(most_squares, squares + (sums.second * kRelativeLoss));
    switch (sums.is_constant ? Criterion::squared_error : criterion) {
      case Criterion::squared_error:
        losses_[output] = squares;
        break;
      case Criterion::absolute_error:
        centre = median_of(targets);
        losses_[output] =
            weighted_sum(node_, targets, [=](double y) { return std::abs(y - centre); });
        break;
      case Criterion::poisson:
        // Counts have no common part to remove, and their mean must stay above zero.
        centre = weighted_sum(node_, targets, [](double y) { return y; }) / weight_;
        losses_[output] = weighted_sum(
            node_, targets, [=](double y) { return y > 0 ? y * std::log(y / centre) : 0; });
        break;
      // Not for numbers.
      case Criterion::gini:
      case Criterion::entropy:
        break;
    }
    values_[output] = {static_cast<Slot>(output), centre};
  }
  const double loss = std::accumulate(losses_.begin(), losses_.end(), 0.0);
  impurity_ = std::max(loss, 0.0) / (weight_ * static_cast<double>(n_values_));
  most_squares_ = most_squares + (node_.count * kLossByRow);
}

// Where exactly half the weight lies on each side of a gap, the middle of that gap.
double NodeStatistics::median_of(const double* targets) {
  sorted_.clear();
  for (int i = 0; i < node_.count; ++i) sorted_.emplace_back(targets[i], node_.weights[i]);
  std::sort(sorted_.begin(), sorted_.end());
  double below = 0;
  for (std::size_t i = 0; i + 1 < sorted_.size(); ++i) {
    below += sorted_[i].second;
    if (2 * below == weight_) return (sorted_[i].first + sorted_[i + 1].first) / 2;
    if (2 * below > weight_) return sorted_[i].first;
  }
  return sorted_.back().first;
}

}  // namespace gapforest::split
