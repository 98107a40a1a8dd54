// The result of a split search.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/code.hpp"
#include "model/tree.hpp"

namespace gapforest::split {

// Where a split sends NaN. It is `unseen` if none of the node's rows had one.
enum class MissingSide : std::uint8_t { left, right, unseen };

// The rows, by number, with the greatest value that goes left and the least that goes right.
struct AdjacentRows {
  RowId left;
  RowId right;
};

// A split, in the terms of the tree format.
struct SplitRule {
  model::NodeKind kind = model::NodeKind::threshold;
  FeatureId feature = 0;
  MissingSide missing_side = MissingSide::unseen;
  // Infinite if the split separates NaN from all else. For a rank split, its Node::value.
  double threshold = 0;
  // If set, the threshold is yet to be computed: midway between the values of these rows. The table
  // holds only codes, and the grower looks up many values at once.
  std::optional<AdjacentRows> midway_between;
  // Only for oblique splits, and only for subsets.
  model::Projection projection;
  std::vector<model::Level> levels;
};

// How a split divides the node: row i goes right if codes[i] > cut.
struct Partition {
  const data::Code* codes;
  data::Code cut;
};

// A threshold `share` of the way from `low` to `high`. It sends `low` left and `high` right, even
// if they are huge or adjacent.
inline double between(double low, double high, double share) {
  const double threshold = (low * (1 - share)) + (high * share);
  return threshold >= low && threshold < high ? threshold : low;
}

}  // namespace gapforest::split
