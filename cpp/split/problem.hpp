#pragma once

#include <algorithm>
#include <vector>

#include "data/table.hpp"
#include "split/options.hpp"
#include "task/responses.hpp"

namespace gapforest::split {

using task::NodeRows;
using task::Responses;

// What the split searches of all threads share. None of them changes it.
struct Problem {
  data::Table table;
  task::ResponseFormat format;
  SplitOptions options;
  // Only for oblique splits: by feature, one over its standard deviation.
  std::vector<double> scales;
  // If bags draw whole groups and there are categories: by row of the table's source, its group.
  Span<const RowId> groups{};

  // Only if all features are drawn, by depth: their cells (panel/panel.hpp).
  Buffer<std::uint8_t> whole_panel{};  // NOLINT(readability-redundant-member-init): optional.

  // Whether all nodes at one depth of a tree share a draw of features. See panel/search.hpp.
  [[nodiscard]] bool draws_by_depth() const { return table.access == data::Access::by_depth; }

  // The columns that are drawn. Any further ones are derived from these.
  [[nodiscard]] std::size_t n_features() const {
    return table.columns.size() - options.derived_from.size();
  }

  // Appends the columns derived from `features`. A cut in one would break a monotonic constraint,
  // so a constrained feature offers none.
  void append_derived(Span<const FeatureId> features, std::vector<FeatureId>& columns) const {
    const std::vector<FeatureId>& sources = options.derived_from;
    for (const FeatureId feature : features) {
      auto source = std::lower_bound(sources.begin(), sources.end(), feature);
      for (; source != sources.end() && *source == feature; ++source) {
        if (options.sign_of(feature) != 0) break;
        columns.push_back(static_cast<FeatureId>(n_features() + (source - sources.begin())));
      }
    }
  }
};

}  // namespace gapforest::split
