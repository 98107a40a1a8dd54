// Turns a random sum of features into an ordered column, within one node.
#pragma once

#include <optional>
#include <vector>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "model/tree.hpp"
#include "split/column_reader.hpp"

namespace gapforest::split {

// By feature, one over its standard deviation; 0 if it is constant or categorical.
std::vector<double> standard_scales(const Problem& problem, const Execution& execution);

class Projector {
 public:
  explicit Projector(const Problem& problem) : reader_(problem), problem_(&problem) {}

  // Only `features` may join a sum.
  void start_tree(const std::vector<FeatureId>& features);

  // `lead` and up to two other features, standardised and with random signs.
  std::optional<model::Projection> draw(FeatureId lead, Rng& rng);

  // By row. The result lasts until the next call.
  const double* values(const model::Projection& projection, const NodeRows& node);

  // Codes that rise with the values, but may merge very close ones.
  void encode(const model::Projection& projection, const NodeRows& node, Code* codes);

 private:
  ColumnReader reader_;
  const Problem* problem_;
  std::vector<FeatureId> partners_;
  Buffer<double> values_;
};

}  // namespace gapforest::split
