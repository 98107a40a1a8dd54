#pragma once

#include <vector>

#include "base/targets.hpp"
#include "data/table.hpp"
#include "split/kernels.hpp"
#include "split/options.hpp"

namespace gapforest::split {

// What all trees of a fit share.
struct Problem {
  data::Table table;
  // In the order of the table's rows. With a single class target, that order is by class.
  Targets targets;
  // Empty, unless the problem is lean: then its targets have no values, and this gives, by class,
  // one past its last row. Samples hold just rows and whole weights, a third of the usual bytes.
  std::vector<RowId> class_ends;
  GrowOptions options;
  // Every bag's weights are whole numbers, with a total that fits 31 bits.
  bool has_whole_weights = false;
  // Weights stand for repeated rows, and must give the very trees that repeating would.
  bool weights_are_repeats = false;
  // Only for oblique splits: by feature, what standardises it.
  std::vector<double> scales;
  const Kernels* kernels = nullptr;

  [[nodiscard]] std::size_t n_outputs() const { return targets.outputs.count(); }
  [[nodiscard]] bool is_classification() const { return targets.outputs.is_classification; }
  [[nodiscard]] bool is_lean() const { return !class_ends.empty(); }
  [[nodiscard]] bool is_grouped() const { return is_classification() && n_outputs() == 1; }
};

}  // namespace gapforest::split
