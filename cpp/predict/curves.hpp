// Survival and hazard curves, from the leaf samples. task/survival.hpp defines a stage.
#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.hpp"
#include "model/forest.hpp"
#include "model/sampling.hpp"

namespace gapforest::predict {

// Both start at 0 and never fall. `incidence` is one minus the Kaplan-Meier estimate, and `hazard`
// is the Nelson-Aalen estimate.
enum class Curve : std::uint8_t { incidence, hazard };

// The curve of each leaf's in-bag rows, held only where it steps. Immutable.
class LeafCurves {
 public:
  // `leaves` must be valid for `forest`. Keeps no reference to its arguments.
  LeafCurves(Curve curve, const model::Forest& forest, const model::RowLeaves& leaves,
             const model::Sampling& sampling, const Targets& stages, std::size_t n_event_times,
             const Execution& execution);

  // Queries x times: the mean curve over the trees for which a query is out of bag; NaN if there is
  // none. A time is given as the number of event times up to it, and those must not fall.
  [[nodiscard]] std::vector<double> average(const model::RowLeaves& queries,
                                            Span<const std::int32_t> times,
                                            const Execution& execution) const;

 private:
  // As in a CSR matrix: by node, its event times, rising, and the curve's value from each on.
  struct Steps {
    std::vector<std::uint32_t> offsets;
    std::vector<std::int32_t> times;
    std::vector<double> values;
  };
  class Builder;
  class Grid;

  std::size_t n_event_times_;
  std::vector<Steps> trees_;
};

}  // namespace gapforest::predict
