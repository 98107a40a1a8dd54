#include "oob/row_sketch.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gapforest::oob {
namespace {

// Enough rows to share a tree's upper nodes, and few enough for their clues to stay in cache.
constexpr std::size_t kRowsPerBlock = 2048;
constexpr int kUnwanted = -1;

// What is known of one feature of one row.
struct Clues {
  double low = kInfinity;
  double high = -kInfinity;
  double level = kNaN;
  std::size_t n_candidates = std::numeric_limits<std::size_t>::max();

  void note(const model::Tree& tree, const model::Node& split, bool went_right) {
    if (split.kind() == model::NodeKind::subset) {
      const std::size_t first = tree.level_offsets[split.index()];
      const std::size_t size = tree.level_offsets[split.index() + 1] - first;
      if (went_right != (split.missing_goes_right != 0) && size > 0 && size < n_candidates) {
        level = tree.levels[first];
        n_candidates = size;
      }
    } else if (went_right) {
      low = std::max(low, split.value);
    } else {
      high = std::min(high, split.value);
    }
  }

  // The middle is not finite for a feature without thresholds, or past a split on "missing or not".
  [[nodiscard]] double guess() const {
    const double middle = (low / 2) + (high / 2);
    return std::isfinite(middle) ? middle : level;
  }
};

std::vector<NodeId> parents_of(const model::Tree& tree) {
  std::vector<NodeId> parents(tree.nodes.size());
  for (NodeId id = 0; id < parents.size(); ++id) {
    const model::Node& node = tree.nodes[id];
    if (!node.is_leaf()) parents[node.left] = parents[node.left + 1] = id;
  }
  return parents;
}

class Sketcher {
 public:
  Sketcher(const model::Forest& forest, const std::vector<FeatureId>& features,
           std::size_t n_witnesses)
      : forest_(&forest),
        n_witnesses_(n_witnesses),
        column_of_(forest.n_features, kUnwanted),
        blank_(features.size()) {
    for (std::size_t column = 0; column < features.size(); ++column) {
      require(static_cast<std::size_t>(features[column]) < forest.n_features, "No such feature.");
      column_of_[features[column]] = static_cast<int>(column);
    }
    for (std::size_t t = 0; t < forest.size(); ++t) {
      parents_.push_back(parents_of(forest[t]));
      if (t < n_witnesses) span_thresholds(forest[t]);
    }
  }

  void sketch(const model::RowLeaves& leaves, std::size_t begin, std::size_t end,
              double* out) const {
    const std::size_t width = blank_.size();
    std::vector<Clues> clues;
    clues.reserve((end - begin) * width);
    for (std::size_t row = begin; row < end; ++row) {
      clues.insert(clues.end(), blank_.begin(), blank_.end());
    }
    std::vector<std::size_t> n_heard(end - begin);
    for (std::size_t t = 0; t < forest_->size(); ++t) {
      for (std::size_t i = 0; i < end - begin; ++i) {
        const model::RowLeaves::Cell cell = leaves.of_tree(t)[begin + i];
        if (model::RowLeaves::in_bag(cell) || n_heard[i] == n_witnesses_) continue;
        ++n_heard[i];
        climb(t, model::RowLeaves::leaf(cell), clues.data() + (i * width));
      }
    }
    std::transform(clues.begin(), clues.end(), out + (begin * width),
                   [](const Clues& each) { return each.guess(); });
  }

 private:
  // A side that no split bounds ends at the feature's outermost threshold.
  void span_thresholds(const model::Tree& tree) {
    for (const model::Node& node : tree.nodes) {
      if (node.kind() != model::NodeKind::threshold || !std::isfinite(node.value)) continue;
      const int column = column_of_[node.feature];
      if (column == kUnwanted) continue;
      blank_[column].low = std::min(blank_[column].low, node.value);
      blank_[column].high = std::max(blank_[column].high, node.value);
    }
  }

  void climb(std::size_t t, NodeId leaf, Clues* clues) const {
    const model::Tree& tree = (*forest_)[t];
    for (NodeId id = leaf; id != 0; id = parents_[t][id]) {
      const model::Node& split = tree.nodes[parents_[t][id]];
      if (split.kind() == model::NodeKind::oblique || column_of_[split.feature] == kUnwanted)
        continue;
      clues[column_of_[split.feature]].note(tree, split, id != split.left);
    }
  }

  const model::Forest* forest_;
  std::size_t n_witnesses_;
  std::vector<int> column_of_;
  // By column, the clues of a row before any tree is heard.
  std::vector<Clues> blank_;
  std::vector<std::vector<NodeId>> parents_;
};

}  // namespace

void sketch_rows(const model::Forest& forest, const model::RowLeaves& leaves,
                 const std::vector<FeatureId>& features, std::size_t n_witnesses,
                 const Execution& execution, double* sketch) {
  model::validate(leaves, forest);
  const Sketcher sketcher(forest, features, n_witnesses);
  parallel_blocks(
      execution, {leaves.n_rows, kRowsPerBlock},
      [&](std::size_t begin, std::size_t end) { sketcher.sketch(leaves, begin, end, sketch); });
}

}  // namespace gapforest::oob
