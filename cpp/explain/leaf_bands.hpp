// A tree, taken apart into sets of leaves whose SHAP values add up to its own.
//
// A band holds what leaves of like depth give to one slot. The other leaves count as zero, and a
// subtree of them as one leaf. So the work grows with the classes that each node has, not with all
// that there are, and the few deepest leaves do not make the many others pay for their points.
#pragma once

#include <cstdint>
#include <vector>

#include "model/forest.hpp"

namespace gapforest::explain {

// The features that a forest splits on, in their order, numbered without gaps.
struct UsedColumns {
  static constexpr std::uint32_t kUnused = ~std::uint32_t{0};

  // Throws if a split is oblique.
  explicit UsedColumns(const model::Forest& forest);

  std::vector<std::uint32_t> of_feature;
  std::vector<FeatureId> features;
};

// Ranks number a tree's leaves from left to right.
struct LeafValue {
  std::uint32_t rank;
  // The points that the leaf's path needs.
  std::uint32_t n_points;
  double value;
};

struct Band {
  Slot slot;
  // Has been taken off every leaf of the tree, so that large targets do not swamp their spread.
  double offset;
  // By rising rank; never empty.
  std::vector<LeafValue> leaves;
};

struct LeafBands {
  // By node, the rank of its leftmost leaf.
  std::vector<std::uint32_t> first_ranks;
  // By rising slot. The shares of an output's classes sum to 1, so its first class has none.
  std::vector<Band> bands;
};

// One thread's maker of bands.
class BandMaker {
 public:
  BandMaker(const Outputs& outputs, const UsedColumns& columns, bool hard_voting);

  LeafBands bands_of(const model::Tree& tree);

 private:
  // Calls visit(leaf, n_path_features) from left to right, and sets `first_ranks`.
  template <class Visit>
  void for_each_leaf(const model::Tree& tree, std::vector<std::uint32_t>& first_ranks, Visit visit);

  const Outputs* outputs_;
  const UsedColumns* columns_;
  bool hard_voting_;
  // By slot.
  std::vector<bool> is_implied_;
  std::vector<std::vector<LeafValue>> leaves_;
  // By column, how often the current path tests it.
  std::vector<std::uint32_t> uses_;
};

}  // namespace gapforest::explain
