// SHAP values are linear in the leaves' values, so a tree can be taken apart into sets of leaves
// whose SHAP values add up to its own.
//
// A band is such a set: the values that leaves of similar depth have in one slot. All other leaves
// count as zero, and a subtree of them as a single leaf. So a node costs work only for the classes
// that occur below it, and a few deep leaves do not make all the others use as many points.
#pragma once

#include <cstdint>
#include <vector>

#include "model/forest.hpp"

namespace gapforest::explain {

// The features that a forest splits on, renumbered consecutively as "columns".
struct UsedColumns {
  static constexpr std::uint32_t kUnused = ~std::uint32_t{0};

  // Throws if a split is oblique.
  explicit UsedColumns(const model::Forest& forest,
                       const std::vector<FeatureId>& derived_from = {});

  std::vector<std::uint32_t> of_feature;
  std::vector<FeatureId> features;
  // By feature, the column that plays for it in Shapley's game: its own, unless it is derived
  // (model/derived.hpp). The players are the first `n_players` columns.
  std::vector<std::uint32_t> player_of;
  std::size_t n_players = 0;
};

// The slots whose SHAP values are not computed. Where an output's slots are shares that sum to 1,
// its first follows from the others.
std::vector<bool> implied_slots(const Outputs& outputs);

// Ranks number a tree's leaves from left to right.
struct LeafValue {
  std::uint32_t rank;
  // The points that the leaf's path needs.
  std::uint32_t n_points;
  double value;
};

struct Band {
  Slot slot;
  // A constant that was subtracted from every leaf, so that large targets do not swamp their
  // differences. It only shifts the base value.
  double offset;
  // By rising rank; never empty.
  std::vector<LeafValue> leaves;
};

struct LeafBands {
  // By node, the rank of its leftmost leaf.
  std::vector<std::uint32_t> first_ranks;
  // By rising slot. An implied slot has none.
  std::vector<Band> bands;
};

// One thread's maker of bands.
class BandMaker {
 public:
  BandMaker(const Outputs& outputs, const UsedColumns& columns, bool hard_voting);

  LeafBands bands_of(const model::Tree& tree);

 private:
  // Calls visit(leaf, n) for the leaves from left to right, where n is the number of distinct
  // players on its path.
  template <class Visit>
  void for_each_leaf(const model::Tree& tree, Visit visit);

  const Outputs* outputs_;
  const UsedColumns* columns_;
  bool hard_voting_;
  // By slot.
  std::vector<bool> is_implied_;
  std::vector<std::vector<LeafValue>> leaves_;
  // By player, how often the current path tests it.
  std::vector<std::uint32_t> uses_;
};

}  // namespace gapforest::explain
