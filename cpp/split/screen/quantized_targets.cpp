#include "split/screen/quantized_targets.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/search.hpp"

namespace gapforest::split {
namespace {

// The power of two that brings `total` to between 2^28 and 2^29. That leaves room for rounding
// every weight up to 1. It is built from the bits of the exponent, since frexp and ldexp are calls.
double scale_for(double total) {
  constexpr unsigned kMantissaBits = 52;
  constexpr std::uint64_t kBias = 1023;
  constexpr std::uint64_t kTotalBits = 29;
  const std::uint64_t exponent =
      (2 * kBias) + kTotalBits - 1 - (bit_cast<std::uint64_t>(total) >> kMantissaBits);
  return bit_cast<double>(std::min(exponent, 2 * kBias) << kMantissaBits);
}

// See QuantizedNode::byte_run.
int byte_run(double max_weight) {
  constexpr float kByteLimit = 255;
  const int rows_per_byte = static_cast<int>(kByteLimit / static_cast<float>(max_weight));
  return std::min(4 * rows_per_byte / kPadding * kPadding, kMaxByteRun);
}

// See QuantizedNode::word_run.
int word_run(const Responses& responses) {
  // Shorter runs do not repay taking their sums apart.
  constexpr int kMinRun = 8;
  if (responses.weight <= kMaxWordWeight) return kMaxWordWeight;
  const auto run = static_cast<int>(kMaxWordWeight / responses.rows->max_weight);
  return run < kMinRun ? 0 : run;
}

// The scale of the responses. With whole weights it leaves room for sums in one word, even where
// none are taken: a weight of k must round as k rows do.
double response_scale(const Responses& responses, bool has_whole_weights) {
  // By Cauchy-Schwarz, rows with a share s of the weight have at most sqrt(s) of the bound. Scaled,
  // that must be below 2^(31 - kWeightBits), where scale_for aims below 2^29.
  constexpr double kRoom = 1U << (kWeightBits - 2);
  if (!has_whole_weights) return scale_for(responses.deviation_bound);
  const double share = std::min(kMaxWordWeight / responses.weight, 1.0);
  return scale_for(responses.deviation_bound * std::max(kRoom * std::sqrt(share), 1.0));
}

}  // namespace

// The memory holds the codes, the arrays of terms, the ends of the classes and the carried sums.
RowTerms& TermBuffer::reset(const QuantizedNode& node, int count) {
  const std::ptrdiff_t stride = count + kPadding;
  const int n_channels = node.n_classes + node.n_arrays - 1;
  FixedPoint* terms =
      memory_.at_least(((1 + node.n_arrays) * stride) + node.n_classes + n_channels) + stride;
  std::int32_t* class_ends = terms + (node.n_arrays * stride);
  return rows_ = {count, class_ends, terms, stride, class_ends + node.n_classes};
}

QuantizedTargets::QuantizedTargets(const Problem& problem)
    : format_(&problem.format),
      kernels_(&simd::chosen_kernels<ScreenKernels>()),
      has_labels_(format_->has_labels()),
      totals_(format_->outputs.n_slots() + 2),
      means_(totals_.size()),
      zeros_(totals_.size()) {
  node_.uses_entropy = format_->traits().kind == task::ImpurityKind::entropy;
  node_.min_rows = static_cast<FixedPoint>(std::min(problem.options.min_samples_leaf, kMaxRows));
  const std::size_t n_numeric_outputs = has_labels_ ? 0 : format_->outputs.count();
  node_.n_arrays = static_cast<int>(n_numeric_outputs) + (node_.min_rows > 1 ? 2 : 1);
  node_.totals = totals_.data();
  node_.means = means_.data();
  rows_.carried = zeros_.data();
}

void QuantizedTargets::start_node(const Responses& responses, const ChildLimits& limits) {
  const NodeRows& rows = *responses.rows;
  rows_.count = rows.count;
  rows_.array_stride = static_cast<std::ptrdiff_t>(divide_up(rows.count, kPadding)) * kPadding;
  rows_.terms = terms_.at_least((node_.n_arrays * rows_.array_stride) + kPadding);
  if (format_->labels_are_implicit) {
    node_.weight = static_cast<FixedPoint>(responses.weight);
    if (node_.n_arrays == 1) {
      rows_.terms = rows.whole_weights;
    } else {
      std::copy_n(rows.whole_weights, rows.count, rows_.terms);
    }
  } else {
    weight_scale_ = format_->has_whole_weights ? 1 : scale_for(responses.weight);
    node_.weight = kernels_->quantize_weights(rows.weights, rows.count, weight_scale_, rows_.terms);
  }
  // Only whole weights come with a limit (see can_screen), so it needs no scaling.
  node_.min_weight =
      limits.min_weight > 1 ? static_cast<FixedPoint>(std::ceil(limits.min_weight)) : 1;
  if (node_.min_rows > 1) {
    std::fill_n(rows_.terms + ((node_.n_arrays - 1) * rows_.array_stride), rows.count, 1);
  }
  if (has_labels_) {
    add_classes(responses);
  } else {
    add_numbers(responses);
  }
  totals_[node_.n_scored] = rows.count;
  node_.sums = sums_.at_least((node_.n_scored + 1) * kChannelStride);
}

void QuantizedTargets::add_classes(const Responses& responses) {
  const Span<const task::SlotValue> classes = responses.values;
  const std::int32_t* ends = rows_.class_ends = responses.class_ends;
  node_.n_scored = node_.n_classes = static_cast<int>(classes.size);
  node_.byte_run = format_->has_whole_weights ? byte_run(responses.rows->max_weight) : 0;
  const FixedPoint* weights = rows_.terms;
  int heaviest = 0;
  FixedPoint most = 0;
  for (int channel = 0, begin = 0; channel < node_.n_classes; begin = ends[channel++]) {
    const FixedPoint total = format_->has_whole_weights
                                 ? static_cast<FixedPoint>(classes[channel].value)
                                 : std::reduce(weights + begin, weights + ends[channel]);
    totals_[channel] = total;
    means_[channel] = static_cast<float>(total) / static_cast<float>(node_.weight);
    heaviest = total > most ? channel : heaviest;
    most = std::max(most, total);
  }
  node_.heaviest = heaviest;
}

void QuantizedTargets::add_numbers(const Responses& responses) {
  const NodeRows& rows = *responses.rows;
  rows_.class_ends = &rows_.count;
  node_.n_classes = 1;
  node_.n_scored = 1 + static_cast<int>(responses.values.size);
  node_.word_run = format_->has_whole_weights ? word_run(responses) : 0;
  response_scale_ = response_scale(responses, format_->has_whole_weights);
  for (const auto& [output, mean] : responses.values) {
    const int channel = 1 + output;
    totals_[channel] = kernels_->quantize_targets(
        rows.weights, rows.targets(output), rows.count, mean, response_scale_,
        format_->weights_are_repeats, rows_.terms + (channel * rows_.array_stride));
    // Not quite zero, after rounding.
    means_[channel] = static_cast<float>(totals_[channel]) / static_cast<float>(node_.weight);
  }
}

double QuantizedTargets::perfect_gain(const Responses& responses) const {
  if (node_.uses_entropy) return responses.impurity * std::log(2.0) * node_.weight;
  if (has_labels_) return responses.impurity;
  const double unit = response_scale_ / weight_scale_;
  return responses.impurity * unit * unit * static_cast<double>(responses.values.size);
}

const RowTerms& QuantizedTargets::gather(const NodeColumn& column) {
  RowTerms& some = gathered_.reset(node_, column.count);
  some.carried = zeros_.data();
  const std::int32_t* indices = column.indices;
  for (int array = 0; array < node_.n_arrays; ++array) {
    const FixedPoint* source = rows_.terms + (array * rows_.array_stride);
    FixedPoint* target = some.terms + (array * some.array_stride);
    for (int i = 0, count = column.count; i < count; ++i) target[i] = source[indices[i]];
  }
  some.class_ends[node_.n_classes - 1] = column.count;
  for (int c = node_.n_classes - 2; c >= 0; --c) {
    const auto is_within = [&, end = rows_.class_ends[c]](int i) { return indices[i] < end; };
    some.class_ends[c] = partition_point(some.class_ends[c + 1], is_within);
  }
  return some;
}

}  // namespace gapforest::split
