#include "oob/row_sketch.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gapforest::oob {
namespace {

// Enough rows to share a tree's upper nodes, and few enough for their bounds to stay in cache.
constexpr std::size_t kRowsPerBlock = 2048;
constexpr int kNotSketched = -1;

// An order of Tree::ranks inverted: the level of rank r is at r - 1.
using RankedLevels = std::vector<model::Level>;

std::vector<RankedLevels> ranked_levels(const model::Tree& tree) {
  std::vector<RankedLevels> orders(tree.order_offsets.size() - 1);
  for (std::size_t number = 0; number < orders.size(); ++number) {
    const Span<const model::Rank> ranks = tree.order(number);
    RankedLevels& levels = orders[number];
    for (std::size_t level = 0; level < ranks.size; ++level) {
      if (ranks[level] == model::kUnranked) continue;
      levels.resize(std::max<std::size_t>(levels.size(), ranks[level]));
      levels[ranks[level] - 1] = static_cast<model::Level>(level);
    }
  }
  return orders;
}

// What the splits on a row's paths say of one of its features: low < value <= high for a number;
// for a level, one member and the size of the smallest set of levels that holds it. `low` and
// `high` start reversed, as an empty range that widen_to_thresholds opens.
struct Bounds {
  double low = kInfinity;
  double high = -kInfinity;
  double level = kNaN;
  std::size_t level_set_size = std::numeric_limits<std::size_t>::max();
  // The path that is being followed has left the row the levels (*order)[begin .. end).
  const RankedLevels* order = nullptr;
  std::size_t begin = 0;
  std::size_t end = 0;

  void tighten(const model::Tree& tree, const model::Node& split, bool went_right) {
    if (split.kind() == model::NodeKind::subset) {
      const std::size_t first = tree.level_offsets[split.index()];
      const std::size_t size = tree.level_offsets[split.index() + 1] - first;
      const bool is_in_set = went_right != (split.missing_goes_right != 0);
      if (is_in_set && size > 0 && size < level_set_size) {
        level = tree.levels[first];
        level_set_size = size;
      }
    } else if (went_right) {
      low = std::max(low, split.value);
    } else {
      high = std::min(high, split.value);
    }
  }

  // Cuts lie midway between a node's levels, so the middle of the range is the likeliest. A range
  // without levels holds only NaN.
  void tighten_by_rank(const RankedLevels& levels, std::size_t cut, bool went_right) {
    if (order != &levels) {
      order = &levels;
      begin = 0;
      end = levels.size();
    }
    (went_right ? begin : end) = std::clamp(cut, begin, end);
    if (end - begin >= level_set_size) return;
    level = begin < end ? levels[(begin + end) / 2] : kNaN;
    level_set_size = end - begin;
  }

  // The middle is not finite if no threshold cuts the feature, or after a split on "missing or
  // not", whose threshold is infinite. The result is then the level, which is NaN for a number.
  [[nodiscard]] double estimate() const {
    const double middle = (low / 2) + (high / 2);
    return std::isfinite(middle) ? middle : level;
  }
};

class Sketcher {
 public:
  Sketcher(const model::Forest& forest, const std::vector<FeatureId>& features,
           std::size_t trees_per_row)
      : forest_(&forest),
        trees_per_row_(trees_per_row),
        column_of_(forest.n_features, kNotSketched),
        outermost_(features.size()) {
    for (std::size_t column = 0; column < features.size(); ++column) {
      require(static_cast<std::size_t>(features[column]) < forest.n_features, "No such feature.");
      column_of_[features[column]] = static_cast<int>(column);
    }
    for (std::size_t t = 0; t < forest.size(); ++t) {
      parents_.push_back(model::node_parents(forest[t]));
      ranked_levels_.push_back(ranked_levels(forest[t]));
      if (t < trees_per_row) widen_to_thresholds(forest[t]);
    }
  }

  void sketch(const model::RowLeaves& leaves, std::size_t begin, std::size_t end,
              double* out) const {
    const std::size_t width = outermost_.size();
    std::vector<Bounds> bounds;
    bounds.reserve((end - begin) * width);
    for (std::size_t row = begin; row < end; ++row) {
      bounds.insert(bounds.end(), outermost_.begin(), outermost_.end());
    }
    std::vector<std::size_t> n_trees_used(end - begin);
    for (std::size_t t = 0; t < forest_->size(); ++t) {
      for (std::size_t i = 0; i < end - begin; ++i) {
        const model::RowLeaves::Cell cell = leaves.of_tree(t)[begin + i];
        if (model::RowLeaves::in_bag(cell) || n_trees_used[i] == trees_per_row_) continue;
        ++n_trees_used[i];
        tighten_along_path(t, model::RowLeaves::leaf(cell), bounds.data() + (i * width));
      }
    }
    std::transform(bounds.begin(), bounds.end(), out + (begin * width),
                   [](const Bounds& each) { return each.estimate(); });
  }

 private:
  // Widens `outermost_` to the tree's thresholds, so that a side which no split bounds is finite.
  void widen_to_thresholds(const model::Tree& tree) {
    for (const model::Node& node : tree.nodes) {
      if (node.kind() != model::NodeKind::threshold || !std::isfinite(node.value)) continue;
      const int column = column_of_[node.feature];
      if (column == kNotSketched) continue;
      outermost_[column].low = std::min(outermost_[column].low, node.value);
      outermost_[column].high = std::max(outermost_[column].high, node.value);
    }
  }

  void tighten_along_path(std::size_t t, NodeId leaf, Bounds* bounds) const {
    const model::Tree& tree = (*forest_)[t];
    for (NodeId id = leaf; id != 0; id = parents_[t][id]) {
      const model::Node& split = tree.nodes[parents_[t][id]];
      if (split.kind() == model::NodeKind::oblique) continue;
      const int column = column_of_[split.feature];
      if (column == kNotSketched) continue;
      if (split.kind() == model::NodeKind::rank) {
        bounds[column].tighten_by_rank(ranked_levels_[t][split.order()], split.rank_cut(),
                                       id != split.left);
      } else {
        bounds[column].tighten(tree, split, id != split.left);
      }
    }
  }

  const model::Forest* forest_;
  std::size_t trees_per_row_;
  // By feature, its column in the sketch, or kNotSketched.
  std::vector<int> column_of_;
  // By column, the bounds that every row starts from.
  std::vector<Bounds> outermost_;
  std::vector<std::vector<NodeId>> parents_;
  std::vector<std::vector<RankedLevels>> ranked_levels_;
};

}  // namespace

void sketch_rows(const model::Forest& forest, const model::RowLeaves& leaves,
                 const std::vector<FeatureId>& features, std::size_t trees_per_row,
                 const Execution& execution, double* sketch) {
  model::validate(leaves, forest);
  const Sketcher sketcher(forest, features, trees_per_row);
  parallel_blocks(
      execution, {leaves.n_rows, kRowsPerBlock},
      [&](std::size_t begin, std::size_t end) { sketcher.sketch(leaves, begin, end, sketch); });
}

}  // namespace gapforest::oob
