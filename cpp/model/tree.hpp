// The one tree format: a flat array of nodes, and side tables for what does not fit in a node.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/targets.hpp"
#include "base/types.hpp"

namespace gapforest::model {

// What a node is, and with it the meaning of its `feature` and `value`. Saved in model files.
enum class NodeKind : std::uint8_t {
  // Rows go left if x[feature] <= value.
  threshold,
  // Levels in level set number `value` go one way. Other levels, and NaN, go the missing way.
  subset,
  // Rows go left if projection number `feature` is <= value.
  oblique,
  // A leaf that predicts `value`.
  scalar_leaf,
  // A leaf that gives all its weight to slot number `value`.
  pure_leaf,
  // A leaf that predicts leaf vector number `value`.
  vector_leaf,
  // Rows go left if the level of x[feature] has a rank of at most rank_cut() in order number
  // order(); `value` holds both. A level without a rank goes the way of NaN.
  rank,
};

// The number of one category of a categorical feature.
using Level = std::uint16_t;
// The place of a level in an order, from 1.
using Rank = std::uint16_t;
constexpr Rank kUnranked = 0;
constexpr std::size_t kMaxOrders = 1U << 16U;

// The right child is node left + 1, and children come after their parent. A leaf has left == 0 and
// feature == 0, so a walk can safely read a leaf's feature before it checks for a leaf.
struct Node {
  static constexpr std::uint32_t kFeatureMask = (1U << 28U) - 1;
  static constexpr std::uint32_t kRankCuts = 1U << 16U;

  double value;
  NodeId left;
  std::uint32_t feature : 28;
  std::uint32_t missing_goes_right : 1;
  std::uint32_t kind_bits : 3;

  static Node make(NodeKind kind, double value, NodeId left = 0, std::uint32_t feature = 0,
                   bool missing_goes_right = false) {
    return {
        value,
        left,
        feature & kFeatureMask,
        missing_goes_right ? 1U : 0U,
        static_cast<std::uint32_t>(kind) & 7U,
    };
  }

  [[nodiscard]] NodeKind kind() const { return static_cast<NodeKind>(kind_bits); }
  [[nodiscard]] bool is_leaf() const { return left == 0; }
  // `value` as the number of a level set or of a leaf vector.
  [[nodiscard]] std::uint32_t index() const { return static_cast<std::uint32_t>(value); }
  [[nodiscard]] bool reads_levels() const {
    return kind() == NodeKind::subset || kind() == NodeKind::rank;
  }

  // The `value` of a rank split, and its two parts.
  static double rank_value(std::uint32_t order, std::uint32_t cut) {
    return (order * kRankCuts) + cut;
  }
  [[nodiscard]] std::uint32_t order() const { return index() / kRankCuts; }
  [[nodiscard]] Rank rank_cut() const { return static_cast<Rank>(index() % kRankCuts); }
};
static_assert(sizeof(Node) == 16, "four nodes to a cache line");

// A weighted sum of up to three features. A spare term repeats the first feature, with weight 0.
struct Projection {
  static constexpr std::size_t kTerms = 3;

  std::array<FeatureId, kTerms> features{};
  std::array<double, kTerms> weights{};

  // The sum for one row, whose values row(feature) gives.
  template <class Row>
  [[nodiscard]] double of(Row row) const {
    double sum = 0;
    for (std::size_t term = 0; term < kTerms; ++term) sum += weights[term] * row(features[term]);
    return sum;
  }
};

struct Tree {
  // Every random stream of the tree derives from this alone.
  std::uint64_t seed = 0;
  std::vector<Node> nodes;

  // By node, what training saw there: distinct rows, their weight and their impurity.
  std::vector<std::uint32_t> row_counts;
  std::vector<double> weights;
  std::vector<double> impurities;

  // Leaf vector v has the entries vector_offsets[v] .. vector_offsets[v + 1] - 1, by rising slot.
  std::vector<std::uint64_t> vector_offsets{0};
  std::vector<Slot> vector_slots;
  std::vector<double> vector_values;

  // Level set s is levels[level_offsets[s] .. level_offsets[s + 1]), in rising order.
  std::vector<std::uint64_t> level_offsets{0};
  std::vector<Level> levels;

  // In order o, level l has the rank ranks[order_offsets[o] + l]. Levels past its end have none.
  std::vector<std::uint64_t> order_offsets{0};
  std::vector<Rank> ranks;

  std::vector<Projection> projections;

  // This and the next two return the index of the new entry.
  std::uint32_t add_level_set(Span<const Level> set) {
    levels.insert(levels.end(), set.begin(), set.end());
    level_offsets.push_back(levels.size());
    return static_cast<std::uint32_t>(level_offsets.size() - 2);
  }

  std::uint32_t add_order(Span<const Rank> by_level) {
    ranks.insert(ranks.end(), by_level.begin(), by_level.end());
    order_offsets.push_back(ranks.size());
    return static_cast<std::uint32_t>(order_offsets.size() - 2);
  }

  std::uint32_t add_projection(const Projection& projection) {
    require(projections.size() < Node::kFeatureMask, "A tree has too many oblique splits.");
    projections.push_back(projection);
    return static_cast<std::uint32_t>(projections.size() - 1);
  }

  [[nodiscard]] bool has_only_thresholds() const {
    return level_offsets.size() == 1 && order_offsets.size() == 1 && projections.empty();
  }

  // By level, its rank.
  [[nodiscard]] Span<const Rank> order(std::size_t number) const {
    const std::uint64_t first = order_offsets[number];
    return {ranks.data() + first, order_offsets[number + 1] - first};
  }

  // Whether the split `node` sends a row to its right child. row(feature) gives the row's values.
  template <class Row>
  [[nodiscard]] bool goes_right(const Node& node, Row row) const {
    const bool missing_goes_right = node.missing_goes_right != 0;
    const double value = node.kind() == NodeKind::oblique
                             ? projections[node.feature].of(row)
                             : row(static_cast<FeatureId>(node.feature));
    if (std::isnan(value)) return missing_goes_right;
    if (!node.reads_levels()) return value > node.value;
    if (node.kind() == NodeKind::rank) {
      const Span<const Rank> by_level = order(node.order());
      if (value < 0 || value >= static_cast<double>(by_level.size)) return missing_goes_right;
      const auto level = static_cast<Level>(value);
      const Rank rank = level == value ? by_level[level] : kUnranked;
      return rank == kUnranked ? missing_goes_right : rank > node.rank_cut();
    }
    const Level* first = levels.data() + level_offsets[node.index()];
    const Level* last = levels.data() + level_offsets[node.index() + 1];
    return std::binary_search(first, last, value) != missing_goes_right;
  }

  // Calls use(feature) for each feature that the split `node` reads.
  template <class Use>
  void for_each_feature(const Node& node, Use use) const {
    if (node.kind() != NodeKind::oblique) return use(static_cast<FeatureId>(node.feature));
    const Projection& projection = projections[node.feature];
    for (std::size_t term = 0; term < Projection::kTerms; ++term) {
      if (projection.weights[term] != 0) use(projection.features[term]);
    }
  }

  // Calls use(slot, value) for what `leaf` predicts; other slots are zero.
  template <class Use>
  void for_each_value(const Node& leaf, Use use) const {
    if (leaf.kind() == NodeKind::scalar_leaf) return use(Slot{0}, leaf.value);
    if (leaf.kind() == NodeKind::pure_leaf) return use(static_cast<Slot>(leaf.value), 1.0);
    for (auto i = vector_offsets[leaf.index()]; i < vector_offsets[leaf.index() + 1]; ++i) {
      use(vector_slots[i], vector_values[i]);
    }
  }

  // Calls use(slot, 1.0) for the likeliest class of each output; ties go to the lower class.
  template <class Use>
  void for_each_vote(const Node& leaf, const Outputs& outputs, Use use) const {
    std::size_t output = 0;
    Slot best_slot = -1;
    double best_value = 0;
    for_each_value(leaf, [&](Slot slot, double value) {
      for (; slot >= outputs.first_slot[output + 1]; ++output) {
        if (best_slot >= 0) use(best_slot, 1.0);
        best_slot = -1;
      }
      if (best_slot < 0 || value > best_value) {
        best_slot = slot;
        best_value = value;
      }
    });
    if (best_slot >= 0) use(best_slot, 1.0);
  }
};

// Throws unless every index and length in `tree` is safe to use.
void validate(const Tree& tree, std::size_t n_features, const Outputs& outputs);

// By node, its parent. The root is its own.
std::vector<NodeId> node_parents(const Tree& tree);

// By node, its distance from the root.
std::vector<std::uint32_t> node_depths(const Tree& tree);

// By node, how many leaves lie to its left. This numbers the leaves from left to right.
std::vector<std::uint32_t> leaf_ranks(const Tree& tree);

// Nodes x slots. A split gets the weighted mean of its children.
std::vector<double> node_values(const Tree& tree, std::size_t n_slots);

}  // namespace gapforest::model
