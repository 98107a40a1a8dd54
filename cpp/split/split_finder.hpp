// Chooses a node's split. Every kind of candidate becomes a column of ordered codes, so that one
// search serves numbers, missing values, categories and sums of features.
#pragma once

#include <memory>
#include <vector>

#include "base/parallel.hpp"
#include "split/cut_search.hpp"
#include "split/feature_draw.hpp"
#include "split/level_order.hpp"
#include "split/projector.hpp"

namespace gapforest {

// A split, in the terms of the tree format.
struct SplitRule {
  NodeKind kind = NodeKind::threshold;
  FeatureId feature = 0;
  // Infinite if the split sets NaN against all else; NaN if it is the `middle` of `gap`.
  double threshold = 0;
  CodeRange gap{};
  bool missing_goes_right = false;
  Projection projection;
  std::vector<Level> levels;
};

// The threshold between two codes. Their values are rarely in the cache, so a tree's are best
// looked up together.
double middle(const Column& column, CodeRange gap);

class SplitFinder {
 public:
  SplitFinder(const Problem& problem, Tasks& tasks);

  void start_tree(std::uint64_t seed);

  // Whether `node` has a split. `n_constant` is 0, or what `n_constant()` was after its parent in a
  // depth-first walk.
  bool find(const NodeStatistics& node, const ChildLimits& limits, std::size_t n_constant);

  [[nodiscard]] std::size_t n_constant() const { return draw_.n_constant(); }

  // Partitions the node's rows by the split just found. Returns the number that go left.
  int apply(Sample& sample, Range range, SplitRule& rule);

 private:
  // A column of codes, and what they stand for.
  struct Candidate {
    NodeKind kind;
    FeatureId feature;
    NodeColumn column;
    CodeRange range;
    // The code that NaN was given, at one end of `range`, or kNoCode.
    Code missing = kNoCode;
    // Only from the random splitter.
    double threshold = kNaN;
    // The share of its gain that competes.
    double share = 1;
  };

  bool try_features(Span<const FeatureId> features);
  bool try_levels(const Candidate& candidate);
  bool try_projection(FeatureId lead);
  void try_with_missing(const Candidate& candidate);
  void try_ordered(Candidate& candidate);
  Code draw_cut(Candidate& candidate);
  void secure_best();

  void move_lone_missing_right();
  [[nodiscard]] double threshold_of_best(CodeRange& gap);
  void collect_levels(SplitRule& rule);
  [[nodiscard]] NodeColumn dense(Buffer<Code>& codes) const;

  const Problem* problem_;
  Tasks* tasks_;
  bool is_random_;
  std::unique_ptr<CutSearch> search_;
  bool allow_lists_;
  ColumnReader reader_;
  LevelOrder level_order_;
  Projector projector_;
  FeatureDraw draw_;
  Rng rng_{0, Stream::splits};

  const NodeStatistics* node_ = nullptr;
  Cut best_cut_;
  // The share of its gain that competes.
  double best_merit_ = 0;
  Candidate best_{};
  Projection best_projection_;
  Buffer<Code> best_codes_;
  Buffer<Code> derived_codes_;
  Buffer<Code> recoded_;
};

}  // namespace gapforest
