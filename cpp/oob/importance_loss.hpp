// The loss of one tree on one row, by each of the scorings of permutation importance.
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

// Its mean over the rows and outputs is the negated score, up to a constant.
class RowLoss {
 public:
  RowLoss(Scoring scoring, const Targets& targets)
      : scoring_(scoring),
        targets_(&targets),
        class_weights_(targets.outputs.n_slots(), 1.0),
        prediction_(targets.outputs.count()) {}

  // Names the rows that the mean will be taken over.
  void prepare(const std::vector<RowId>& rows) {
    if (scoring_ != Scoring::balanced_accuracy) return;
    const Outputs& outputs = targets_->outputs;
    std::fill(class_weights_.begin(), class_weights_.end(), 0.0);
    for (std::size_t output = 0; output < outputs.count(); ++output) {
      double n_present = 0;
      for (const RowId row : rows) {
        n_present += static_cast<double>(++class_weights_[targets_->slot(row, output)] == 1);
      }
      for (Slot slot = outputs.first_slot[output]; slot < outputs.first_slot[output + 1]; ++slot) {
        double& weight = class_weights_[slot];
        if (weight > 0) weight = static_cast<double>(rows.size()) / (n_present * weight);
      }
    }
  }

  // Summed over outputs.
  double operator()(const model::Tree& tree, const model::Node& leaf, RowId row) {
    switch (scoring_) {
      case Scoring::accuracy:
      case Scoring::balanced_accuracy:
        return -weight_of_hits(tree, leaf, row);
      case Scoring::neg_brier_score:
        return brier_score(tree, leaf, row);
      case Scoring::neg_mean_squared_error:
        return sum_over_residuals(tree, leaf, row, [](double gap) { return gap * gap; });
      case Scoring::neg_mean_absolute_error:
        return sum_over_residuals(tree, leaf, row, [](double gap) { return std::abs(gap); });
    }
    __builtin_unreachable();
  }

 private:
  [[nodiscard]] double weight_of_hits(const model::Tree& tree, const model::Node& leaf,
                                      RowId row) const {
    double total = 0;
    std::size_t output = 0;
    tree.for_each_vote(leaf, targets_->outputs, [&](Slot slot, double /*vote*/) {
      total += class_weights_[slot] * static_cast<double>(slot == targets_->slot(row, output++));
    });
    return total;
  }

  // Less the constant square of the true class's 1, so that classes without a share add nothing.
  [[nodiscard]] double brier_score(const model::Tree& tree, const model::Node& leaf,
                                   RowId row) const {
    const std::vector<Slot>& first_slot = targets_->outputs.first_slot;
    double total = 0;
    std::size_t output = 0;
    tree.for_each_value(leaf, [&](Slot slot, double share) {
      while (slot >= first_slot[output + 1]) ++output;
      const auto truth = static_cast<double>(slot == targets_->slot(row, output));
      // With two classes, the score counts one of the two equal terms.
      const double scale = first_slot[output + 1] - first_slot[output] == 2 ? 0.5 : 1;
      total += scale * share * (share - (2 * truth));
    });
    return total;
  }

  template <class Penalty>
  double sum_over_residuals(const model::Tree& tree, const model::Node& leaf, RowId row,
                            Penalty penalty) {
    if (leaf.kind() == model::NodeKind::scalar_leaf && prediction_.size() == 1) {
      return penalty(leaf.value - targets_->values[row]);
    }
    tree.for_each_value(leaf, [&](Slot slot, double value) { prediction_[slot] = value; });
    double total = 0;
    for (std::size_t output = 0; output < prediction_.size(); ++output) {
      total += penalty(std::exchange(prediction_[output], 0) - targets_->value(row, output));
    }
    return total;
  }

  Scoring scoring_;
  const Targets* targets_;
  // By slot, what a row of that class counts for.
  std::vector<double> class_weights_;
  // By output; zero between uses.
  std::vector<double> prediction_;
};

}  // namespace gapforest::oob
