// The log-rank statistic in the form of LeBlanc and Crowley (1992). With H the node's Nelson-Aalen
// hazard, a row's score is event - H(time), and a side of a cut gains
//
//   (sum of w * score)^2 / (sum of w * H(time)).
//
// That is the fall in squared error of the response score / H under the weight w * H, so the node
// is handed to the search as a regression.
#include "task/survival.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "base/buffer.hpp"
#include "base/radix_sort.hpp"
#include "simd/logarithm.hpp"
#include "task/regression.hpp"

namespace gapforest::task {
namespace {

// `is_event` as 1 or 0. Compilers turn a comparison into a branch, which could not be predicted.
double event_count(double stage) { return 1 - (2 * (stage - last_event_time(stage))); }

class Survival final : public Task {
 public:
  Survival(const ResponseFormat& format, SurvivalOptions options)
      : options_(options), regression_(make_regression(format)) {}

  // Each node has its own H, so the scores' errors cannot be compared between nodes. The impurity
  // is instead the negative log-likelihood of a constant hazard, with time counted in stages.
  NodeSummary measure(const NodeRows& rows) override {
    rows_ = rows.is_ascending ? &rows : &sorted(rows);
    const double* stages = rows_->targets(0);
    double total = 0;
    double events = 0;
    double exposure = 0;
    // Positive if some row outlived an event. Otherwise every score is 0.
    double outlived = 0;
    for (int i = 0; i < rows.count; ++i) {
      const double weight = rows_->weights[i];
      const double event = event_count(stages[i]);
      total += weight;
      events += event * weight;
      exposure += stages[i] * weight;
      outlived += event * (stages[0] - stages[i]);
    }
    weight_ = total;
    const double impurity = events / weight_ * (1 + simd::log_of_ratio(exposure, events));
    return {weight_, impurity, outlived == 0};
  }

  const Responses& responses() override { return derive_responses(options_.keeps_weights); }

  const Responses& responses_for_levels() override { return derive_responses(true); }

  [[nodiscard]] double constrained_value() const override {
    throw std::logic_error("A survival forest has no monotonic constraints.");
  }

  // A step of the hazard counts once for its own event time, and once for each later one.
  model::Node make_leaf(Bounds /*bounds*/, model::Tree& /*tree*/) override {
    const double* stages = rows_->targets(0);
    const double* steps = find_steps();
    const auto end = static_cast<double>(options_.n_event_times + 1);
    double risk = 0;
    for (int i = 0; i < rows_->count; ++i) risk += steps[i] * (end - stages[i]);
    return model::Node::make(model::NodeKind::scalar_leaf, risk);
  }

 private:
  // With the bag's own weights the responses are the plain scores, and a side gains its summed
  // score squared over its weight: the log-rank statistic with its permutation variance.
  const Responses& derive_responses(bool keeps_weights) {
    // Weights must be positive, but H is 0 for a row that was censored before every event.
    constexpr double kLeastHazard = 0x1p-40;
    constexpr double kLeastShare = 0x1p-100;
    const int count = rows_->count;
    const double* stages = rows_->targets(0);
    const double* steps = find_steps();
    double* responses = responses_.at_least(count + kPadding);
    double* hazards = weights_.at_least(count + kPadding);
    double hazard = 0;
    for (int i = count; i-- > 0;) {
      hazards[i] = hazard += steps[i];
      responses[i] = event_count(stages[i]) - hazard;
    }
    fitted_ = *rows_;
    fitted_.all_targets = responses;
    if (!keeps_weights) {
      const double* weights = rows_->weights;
      const double total = weight_;
      for (int i = 0; i < count; ++i) {
        const double expected = std::max(hazards[i], kLeastHazard);
        responses[i] /= expected;
        hazards[i] = expected * std::max(weights[i] / total, kLeastShare);
      }
      fitted_.weights = hazards;
      fitted_.has_equal_weights = false;
      fitted_.max_weight = std::max(hazard, kLeastHazard);
    }
    regression_->measure(fitted_);
    return regression_->responses();
  }

  const double* find_steps() {
    double* steps = steps_.at_least(rows_->count);
    hazard_steps(rows_->targets(0), rows_->weights, rows_->count, steps);
    return steps;
  }

  // Only the stages and weights of the result are in order, which is all that a leaf reads.
  const NodeRows& sorted(const NodeRows& rows) {
    std::vector<int> order(rows.count);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return rows.numbers[a] < rows.numbers[b]; });
    double* stages = responses_.at_least(rows.count);
    double* weights = weights_.at_least(rows.count);
    for (int i = 0; i < rows.count; ++i) {
      stages[i] = rows.targets(0)[order[i]];
      weights[i] = rows.weights[order[i]];
    }
    fitted_ = rows;
    fitted_.all_targets = stages;
    fitted_.weights = weights;
    return fitted_;
  }

  SurvivalOptions options_;
  std::unique_ptr<Task> regression_;
  const NodeRows* rows_ = nullptr;
  double weight_ = 0;
  Buffer<double> steps_;
  // The node as the search sees it, and the arrays that it points to.
  NodeRows fitted_{};
  Buffer<double> responses_;
  Buffer<double> weights_;
};

}  // namespace

void validate_stages(const Targets& targets, std::size_t n_event_times) {
  const auto is_stage = [end = static_cast<double>(n_event_times) + 1](double value) {
    return value > 0 && value < end && 2 * value == std::floor(2 * value);
  };
  require(!targets.outputs.is_classification && targets.outputs.count() == 1 &&
              n_event_times <= kMaxRows &&
              std::all_of(targets.values.begin(), targets.values.end(), is_stage),
          "The targets do not match the event times.");
}

std::vector<RowId> latest_first(std::vector<RowId> rows, const Targets& stages) {
  const std::size_t count = rows.size();
  const Buffer<Keyed<std::uint32_t>> items(2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    items[i] = {~static_cast<std::uint32_t>(2 * stages.values[rows[i]]), rows[i]};
  }
  const auto* sorted = radix_sort(items.data(), items.data() + count, count);
  for (std::size_t i = 0; i < count; ++i) rows[i] = sorted[i].index;
  return rows;
}

void hazard_steps(const double* stages, const double* weights, std::size_t count, double* steps) {
  double at_risk = 0;
  // The weight of the rows so far that share this one's stage.
  double tied = 0;
  for (std::size_t i = 0; i < count; ++i) {
    at_risk += weights[i];
    tied += weights[i];
    // 1 for the last row of its stage, and else 0. No stage is 0.
    const double next = i + 1 < count ? stages[i + 1] : 0;
    const double is_last = std::min(static_cast<std::int32_t>(2 * (stages[i] - next)), 1);
    steps[i] = is_last * event_count(stages[i]) * (tied / at_risk);
    tied *= 1 - is_last;
  }
}

std::unique_ptr<Task> make_survival(const ResponseFormat& format, SurvivalOptions options) {
  return std::make_unique<Survival>(format, options);
}

}  // namespace gapforest::task
