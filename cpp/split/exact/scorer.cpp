#include "split/exact/scorer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/code_path.hpp"

namespace gapforest::split {
namespace {

const CodePath kIndicatorsPath("split.exact.indicators");
const CodePath kFewMediansPath("split.exact.few_medians");
const CodePath kMedianSweepPath("split.exact.median_sweep");
const CodePath kTemperedPath("split.exact.tempered_weights");

}  // namespace

SweepScorer::SweepScorer(const Problem& problem)
    : options_(&problem.options),
      format_(&problem.format),
      local_class_(format_->outputs.n_slots()) {}

void SweepScorer::start_node(const Responses& node, const ChildLimits& limits) {
  rows_ = node.rows;
  const double weight_scale = choose_weights(node);
  outputs_.clear();
  // What is subtracted from the responses, and so from their bounds. Bounds imply one output.
  double origin = 0;
  switch (format_->traits().statistic) {
    case task::Statistic::class_weights:
      add_classes(node);
      break;
    case task::Statistic::raw_sum:
      add_numbers(node, false);
      break;
    case task::Statistic::centred_sum:
      add_numbers(node, true);
      origin = node.values[0].value;
      break;
    case task::Statistic::median:
      add_medians(node);
      origin = node.values[0].value;
      break;
  }
  const auto min_rows = static_cast<int>(std::min(options_->min_samples_leaf, kMaxRows));
  limits_ = {
      min_rows,
      limits.min_weight * weight_scale,
      (limits.lowest * node.magnification) - origin,
      (limits.highest * node.magnification) - origin,
  };
}

// Sets `weights_`, and returns the factor by which they were scaled.
//
// A score is about as large as the node's weight. If a few rows hold nearly all of that, whatever
// the others gain is lost in its rounding, all cuts tie, and the first takes off a single row. So
// no row counts for less than a fixed share. Tiny weights are also scaled, as Gini's score squares
// them.
double SweepScorer::choose_weights(const Responses& node) {
  constexpr double kLeastShare = 0x1p-40;
  constexpr double kTinyWeight = 0x1p-200;
  constexpr int kMaxExponent = 1000;
  const int count = rows_->count;
  weights_ = rows_->weights;
  if (format_->has_whole_weights) return 1;
  const double lightest = *std::min_element(weights_, weights_ + count);
  if (lightest >= std::max(kLeastShare * node.weight, kTinyWeight)) return 1;

  kTemperedPath.mark();
  const double scale = std::ldexp(1.0, std::min(-std::ilogb(node.weight), kMaxExponent));
  const double floor = std::ldexp(kLeastShare, std::ilogb(node.weight * scale));
  double* tempered = tempered_weights_.at_least(count);
  std::transform(weights_, weights_ + count, tempered,
                 [=](double weight) { return std::max(weight * scale, floor); });
  weights_ = tempered;
  return scale;
}

void SweepScorer::add_classes(const Responses& node) {
  const std::vector<Slot>& first_slot = format_->outputs.first_slot;
  const task::SlotValue* entry = node.values.begin();
  for (std::size_t output = 0; output < format_->outputs.count(); ++output) {
    int n_classes = 0;
    for (; entry != node.values.end() && entry->slot < first_slot[output + 1]; ++entry) {
      local_class_[entry->slot] = n_classes++;
    }
    if (n_classes > 1) add_labels(output, n_classes);
  }
}

// Adds one output in the cheapest form that suits it: as indicators, as a 0/1 number, or as
// classes.
void SweepScorer::add_labels(std::size_t output, int n_classes) {
  // Every indicator costs work in every row, so more classes than this are better looked up.
  constexpr int kFewClasses = 6;
  const NodeRows& rows = *rows_;
  const std::size_t count = rows.count;
  const std::size_t n_outputs = format_->outputs.count();
  const std::size_t first = outputs_.size() * count;
  const std::int32_t* local_class = &local_class_[format_->outputs.first_slot[output]];
  const double* labels = rows.targets(output);
  const auto class_of = [=](std::size_t i) { return local_class[static_cast<Slot>(labels[i])]; };

  const bool is_gini = format_->traits().kind == task::ImpurityKind::variance;
  const bool is_binary = n_classes == 2 && n_outputs == 1;
  if (is_gini && n_classes <= kFewClasses && !is_binary) {
    kIndicatorsPath.mark();
    // Successive outputs share a pass for as long as their indicators fit.
    if (outputs_.empty() || outputs_.back().indicators == nullptr ||
        outputs_.back().n_classes + n_classes > kMaxIndicators) {
      outputs_.emplace_back().indicators = indicators_.at_least(n_outputs * count) + first;
      std::fill_n(outputs_.back().indicators, count, 0);
    }
    std::uint64_t* indicators = outputs_.back().indicators;
    const int first_bit = outputs_.back().n_classes;
    for (std::size_t i = 0; i < count; ++i) {
      indicators[i] |= std::uint64_t{1} << static_cast<unsigned>(first_bit + class_of(i));
    }
    outputs_.back().n_classes += n_classes;
  } else if (n_classes == 2) {
    double* terms = terms_.at_least(n_outputs * count) + first;
    const double* weights = weights_;
    for (std::size_t i = 0; i < count; ++i) terms[i] = weights[i] * class_of(i);
    outputs_.push_back({n_classes, terms});
  } else {
    std::int32_t* classes = classes_.at_least(n_outputs * count) + first;
    for (std::size_t i = 0; i < count; ++i) classes[i] = class_of(i);
    outputs_.push_back({n_classes, nullptr, classes});
  }
}

void SweepScorer::add_numbers(const Responses& node, bool is_centred) {
  const std::size_t count = rows_->count;
  const double* weights = weights_;
  double* terms = terms_.at_least(node.values.size * count);
  for (const auto& [output, mean] : node.values) {
    const double* targets = rows_->targets(output);
    const double origin = is_centred ? mean : 0;
    for (std::size_t i = 0; i < count; ++i) terms[i] = weights[i] * (targets[i] - origin);
    outputs_.push_back({0, terms});
    terms += count;
  }
}

void SweepScorer::add_medians(const Responses& node) {
  // The pass for small nodes keeps no medians to constrain, and is wasted on a single cut.
  const bool is_small =
      rows_->count <= kFewMedians && options_->monotonic.empty() && !options_->has_random_cuts();
  (is_small ? kFewMediansPath : kMedianSweepPath).mark();
  medians_.resize(node.values.size);
  for (const task::SlotValue& median : node.values) {
    const double* targets = rows_->targets(median.slot);
    if (!is_small) {
      medians_[median.slot].start_node(targets, weights_, rows_->count, median.value);
      continue;
    }
    double* offsets =
        terms_.at_least(medians_.size() * kFewMedians) + (outputs_.size() * kFewMedians);
    std::transform(targets, targets + rows_->count, offsets,
                   [=](double y) { return y - median.value; });
    outputs_.push_back({0, offsets});
  }
}

void SweepScorer::score(const SweepPasses& passes, const SweepLanes& lanes, Span<const int> signs) {
  passes.start(lanes, weights_, limits_);
  if (!outputs_.empty()) {
    constrain(passes, lanes, signs);
    for (const Output& output : outputs_) score_output(passes, lanes, output);
    return;
  }
  for (MedianSweep& output : medians_) {
    for (int lane = 0; lane < static_cast<int>(signs.size); ++lane) {
      output.add(lanes, passes.width, lane, signs[lane], limits_);
    }
  }
}

// Constraints come only with one output, of numbers or of two classes, so it has terms.
void SweepScorer::constrain(const SweepPasses& passes, const SweepLanes& lanes,
                            Span<const int> signs) {
  if (std::all_of(signs.begin(), signs.end(), [](int sign) { return sign == 0; })) return;
  std::array<double, kMaxSweepWidth> by_lane{};
  std::copy(signs.begin(), signs.end(), by_lane.begin());
  double* scratch = scratch_.at_least(static_cast<std::size_t>(lanes.count) * passes.width);
  passes.constrain(lanes, outputs_[0].terms, by_lane.data(), limits_, scratch);
}

void SweepScorer::score_output(const SweepPasses& passes, const SweepLanes& lanes,
                               const Output& output) {
  if (output.indicators != nullptr) {
    passes.add_indicators(lanes, output.indicators, output.n_classes);
  } else if (output.classes != nullptr) {
    double* scratch = scratch_.at_least(static_cast<std::size_t>(output.n_classes) * passes.width);
    passes.add_classes(format_->criterion, lanes, output.classes, output.n_classes, scratch);
  } else if (format_->traits().statistic == task::Statistic::median) {
    passes.add_absolute_error(lanes, output.terms);
  } else {
    passes.add_sums(format_->criterion, lanes, output.terms);
  }
}

}  // namespace gapforest::split
