#include "explain/leaf_bands.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "explain/quadrature.hpp"
#include "explain/walk.hpp"
#include "model/derived.hpp"
#include "predict/predict.hpp"

namespace gapforest::explain {
namespace {

// Divides one slot's leaves into bands by the walks that their points need: 1, 2, up to 4, up to 8,
// and so on. Each band repeats the top of the tree, so there should be few.
void add_bands(Slot slot, const std::vector<LeafValue>& leaves, bool has_every_leaf,
               std::vector<Band>& bands) {
  std::array<std::vector<LeafValue>, 32> by_walks;
  double offset = has_every_leaf ? leaves.front().value : 0;
  for (const LeafValue& leaf : leaves) {
    const int band = bit_width((std::max(leaf.n_points, 1U) - 1) / kWalkPoints);
    by_walks[band].push_back({leaf.rank, leaf.n_points, leaf.value - offset});
  }
  for (std::vector<LeafValue>& band : by_walks) {
    if (!band.empty()) bands.push_back({slot, std::exchange(offset, 0), std::move(band)});
  }
}

}  // namespace

UsedColumns::UsedColumns(const model::Forest& forest, const std::vector<FeatureId>& derived_from)
    : of_feature(forest.n_features, kUnused) {
  const std::size_t first_derived = model::count_features(derived_from, forest.n_features);
  for (const FeatureId source : derived_from) of_feature[source] = 0;
  for (const auto& tree : forest.trees) {
    require(tree->projections.empty(),
            "SHAP values are not defined for oblique splits, which test several features at once. "
            "Refit with another splitter to explain the forest.");
    for (const model::Node& node : tree->nodes) {
      if (!node.is_leaf()) of_feature[node.feature] = 0;
    }
  }
  for (std::size_t feature = 0; feature < of_feature.size(); ++feature) {
    if (of_feature[feature] == kUnused) continue;
    of_feature[feature] = static_cast<std::uint32_t>(features.size());
    features.push_back(static_cast<FeatureId>(feature));
    if (feature < first_derived) ++n_players;
  }
  player_of = of_feature;
  for (std::size_t i = 0; i < derived_from.size(); ++i) {
    player_of[first_derived + i] = of_feature[derived_from[i]];
  }
}

std::vector<bool> implied_slots(const Outputs& outputs) {
  std::vector<bool> is_implied(outputs.n_slots());
  for (std::size_t output = 0; output < outputs.count(); ++output) {
    is_implied[outputs.first_slot[output]] = outputs.is_classification;
  }
  return is_implied;
}

BandMaker::BandMaker(const Outputs& outputs, const UsedColumns& columns, bool hard_voting)
    : outputs_(&outputs),
      columns_(&columns),
      hard_voting_(hard_voting),
      is_implied_(implied_slots(outputs)),
      leaves_(outputs.n_slots()),
      uses_(columns.n_players) {}

template <class Visit>
void BandMaker::for_each_leaf(const model::Tree& tree, Visit visit) {
  struct PathSplit {
    std::uint32_t column;
    // The right child, or 0 once it has been visited.
    NodeId right;
  };
  std::vector<PathSplit> path;
  std::size_t n_path_features = 0;
  NodeId id = 0;
  while (true) {
    for (; !tree.nodes[id].is_leaf(); id = tree.nodes[id].left) {
      path.push_back({columns_->player_of[tree.nodes[id].feature], tree.nodes[id].left + 1});
      n_path_features += static_cast<std::size_t>(uses_[path.back().column]++ == 0);
    }
    visit(tree.nodes[id], n_path_features);
    for (; !path.empty() && path.back().right == 0; path.pop_back()) {
      n_path_features -= static_cast<std::size_t>(--uses_[path.back().column] == 0);
    }
    if (path.empty()) return;
    id = std::exchange(path.back().right, 0);
  }
}

LeafBands BandMaker::bands_of(const model::Tree& tree) {
  LeafBands result{model::leaf_ranks(tree), {}};
  std::vector<Slot> slots;
  std::uint32_t n_leaves = 0;
  for_each_leaf(tree, [&](const model::Node& leaf, std::size_t n_path_features) {
    const auto n_points = static_cast<std::uint32_t>(points_needed(n_path_features));
    predict::for_each_contribution(tree, leaf, *outputs_, hard_voting_,
                                   [&](Slot slot, double value) {
                                     if (is_implied_[slot]) return;
                                     if (leaves_[slot].empty()) slots.push_back(slot);
                                     leaves_[slot].push_back({n_leaves, n_points, value});
                                   });
    ++n_leaves;
  });
  std::sort(slots.begin(), slots.end());
  for (const Slot slot : slots) {
    add_bands(slot, leaves_[slot], leaves_[slot].size() == n_leaves, result.bands);
    leaves_[slot].clear();
  }
  return result;
}

}  // namespace gapforest::explain
