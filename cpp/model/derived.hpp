// A table's last columns may be derived from its features, as the time of the week is from a date.
// Trees test them like any other column. But a derived column is drawn with its feature, and what
// it earns is credited to that feature.
//
// `derived_from` lists the feature of each derived column, in rising order.
#pragma once

#include <algorithm>
#include <vector>

#include "base/types.hpp"

namespace gapforest::model {

// How many of the columns are not derived. Throws unless `derived_from` names only those.
inline std::size_t count_features(const std::vector<FeatureId>& derived_from,
                                  std::size_t n_columns) {
  if (derived_from.empty()) return n_columns;
  require(std::is_sorted(derived_from.begin(), derived_from.end()) && derived_from.front() >= 0 &&
              derived_from.back() + derived_from.size() < n_columns,
          "Derived columns must follow their features, in the same order.");
  return n_columns - derived_from.size();
}

}  // namespace gapforest::model
