// Sparse random projections, after Breiman's Forest-RC and Tomita and others (2020): the sum of up
// to three standardised features, with random signs.
#pragma once

#include <optional>
#include <vector>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "model/tree.hpp"
#include "split/fetch/column_reader.hpp"

namespace gapforest::split {

// By feature, one over its standard deviation; 0 if it is constant or categorical.
std::vector<double> standard_scales(const Problem& problem, const Execution& execution);

class Projector {
 public:
  explicit Projector(const Problem& problem) : reader_(problem, false), problem_(&problem) {}

  // Only `features` may join a sum.
  void set_partners(const std::vector<FeatureId>& features);

  // `lead` and up to two other features, standardised and with random signs.
  std::optional<model::Projection> draw(FeatureId lead, Rng& rng);

  // The sum in each row, or NaN if a feature is missing. The result lasts until the next call.
  const double* values(const model::Projection& projection, const NodeRows& rows);

  // Codes that rise with the sums, in equal steps, so very close ones may share a code. NaN gets
  // kMissingCode.
  void encode(const model::Projection& projection, const NodeRows& rows, Code* codes);

 private:
  ColumnReader reader_;
  const Problem* problem_;
  std::vector<FeatureId> partners_;
  Buffer<double> values_;
};

}  // namespace gapforest::split
