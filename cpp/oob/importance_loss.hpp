// The loss of one tree's prediction for one row, under each scoring of permutation importance.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/targets.hpp"
#include "model/tree.hpp"

namespace gapforest::oob {

// As scikit-learn's scorers of these names.
enum class Scoring : std::uint8_t {
  accuracy,
  balanced_accuracy,
  neg_brier_score,
  neg_mean_squared_error,
  neg_mean_absolute_error,
};

inline bool is_for_classes(Scoring scoring) {
  switch (scoring) {
    case Scoring::accuracy:
    case Scoring::balanced_accuracy:
    case Scoring::neg_brier_score:
      return true;
    case Scoring::neg_mean_squared_error:
    case Scoring::neg_mean_absolute_error:
      return false;
  }
  __builtin_unreachable();
}

// A loss whose weighted mean over rows and outputs is minus the score, plus a constant. The
// constant cancels, since only differences between losses are used.
class RowLoss {
 public:
  // Residuals of regression are multiplied by `residual_scale` before they are penalised.
  RowLoss(Scoring scoring, const Targets& targets, double residual_scale)
      : scoring_(scoring),
        targets_(&targets),
        residual_scale_(residual_scale),
        class_weights_(targets.outputs.n_slots(), 1.0),
        prediction_(targets.outputs.count()) {}

  // Call before each tree, with the rows that its mean is over. `weights` is by training row.
  // Balanced accuracy then weighs the classes among those rows to equal totals.
  void set_rows(const std::vector<RowId>& rows, const std::vector<double>& weights) {
    if (scoring_ != Scoring::balanced_accuracy) return;
    const Outputs& outputs = targets_->outputs;
    std::fill(class_weights_.begin(), class_weights_.end(), 0.0);
    for (std::size_t output = 0; output < outputs.count(); ++output) {
      double n_classes = 0;
      double total = 0;
      for (const RowId row : rows) {
        double& class_total = class_weights_[targets_->slot(row, output)];
        n_classes += static_cast<double>(class_total == 0);
        class_total += weights[row];
        total += weights[row];
      }
      for (Slot slot = outputs.first_slot[output]; slot < outputs.first_slot[output + 1]; ++slot) {
        double& weight = class_weights_[slot];
        if (weight > 0) weight = total / (n_classes * weight);
      }
    }
  }

  // The loss of predicting `leaf` for `row`, summed over outputs.
  double operator()(const model::Tree& tree, const model::Node& leaf, RowId row) {
    switch (scoring_) {
      case Scoring::accuracy:
      case Scoring::balanced_accuracy:
        return -correct_weight(tree, leaf, row);
      case Scoring::neg_brier_score:
        return brier_score(tree, leaf, row);
      case Scoring::neg_mean_squared_error:
        return sum_over_residuals(tree, leaf, row, [](double r) { return r * r; });
      case Scoring::neg_mean_absolute_error:
        return sum_over_residuals(tree, leaf, row, [](double r) { return std::abs(r); });
    }
    __builtin_unreachable();
  }

 private:
  [[nodiscard]] double correct_weight(const model::Tree& tree, const model::Node& leaf,
                                      RowId row) const {
    double total = 0;
    std::size_t output = 0;
    tree.for_each_vote(leaf, targets_->outputs, [&](Slot slot, double /*vote*/) {
      total += class_weights_[slot] * static_cast<double>(slot == targets_->slot(row, output++));
    });
    return total;
  }

  // The sum of (share - truth)^2 over classes, minus the constant sum of truth^2. Classes that the
  // leaf lacks then add nothing, and need no visit.
  [[nodiscard]] double brier_score(const model::Tree& tree, const model::Node& leaf,
                                   RowId row) const {
    const std::vector<Slot>& first_slot = targets_->outputs.first_slot;
    double total = 0;
    std::size_t output = 0;
    tree.for_each_value(leaf, [&](Slot slot, double share) {
      while (slot >= first_slot[output + 1]) ++output;
      const auto truth = static_cast<double>(slot == targets_->slot(row, output));
      // With two classes the terms are equal, and scikit-learn counts only one.
      const double scale = first_slot[output + 1] - first_slot[output] == 2 ? 0.5 : 1;
      total += scale * share * (share - (2 * truth));
    });
    return total;
  }

  template <class Penalty>
  double sum_over_residuals(const model::Tree& tree, const model::Node& leaf, RowId row,
                            Penalty penalty) {
    if (leaf.kind() == model::NodeKind::scalar_leaf && prediction_.size() == 1) {
      return penalty((leaf.value - targets_->values[row]) * residual_scale_);
    }
    tree.for_each_value(leaf, [&](Slot slot, double value) { prediction_[slot] = value; });
    double total = 0;
    for (std::size_t output = 0; output < prediction_.size(); ++output) {
      const double residual = std::exchange(prediction_[output], 0) - targets_->value(row, output);
      total += penalty(residual * residual_scale_);
    }
    return total;
  }

  Scoring scoring_;
  const Targets* targets_;
  double residual_scale_;
  // By slot, what a row of that class counts for.
  std::vector<double> class_weights_;
  // Scratch space, by output. All zero between calls, since a leaf lists only nonzero values.
  std::vector<double> prediction_;
};

}  // namespace gapforest::oob
