// Chooses a node's split. Every kind of candidate becomes a column of ordered codes, so that one
// search serves numbers, missing values, categories and sums of features.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/parallel.hpp"
#include "split/column_reader.hpp"
#include "split/cut_search.hpp"
#include "split/feature_draw.hpp"
#include "split/level_order.hpp"
#include "split/projector.hpp"
#include "split/random_cuts.hpp"
#include "split/sharpener.hpp"

namespace gapforest::split {

// The rows whose values lie next to a threshold.
struct Gap {
  RowId left;
  RowId right;
};

// A split, in the terms of the tree format.
struct SplitRule {
  model::NodeKind kind = model::NodeKind::threshold;
  FeatureId feature = 0;
  // Infinite if the split sets NaN against all else; NaN if it lies midway in `gap`.
  double threshold = 0;
  Gap gap{};
  bool missing_goes_right = false;
  model::Projection projection;
  std::vector<model::Level> levels;
};

class SplitFinder {
 public:
  SplitFinder(const Problem& problem, Tasks& tasks);

  // Starts on a tree, or on a part of it whose random choices follow from a `seed` of its own.
  void start(std::uint64_t tree_seed, std::uint64_t seed);

  // Whether `node` has a split. `n_constant` is 0, or what `n_constant()` was after its parent in a
  // depth-first walk.
  bool find(const NodeStatistics& node, const ChildLimits& limits, std::size_t n_constant);

  [[nodiscard]] std::size_t n_constant() const { return draw_.n_constant(); }

  // Partitions the node's rows by the split just found. Returns the number that go left.
  int apply(Sample& sample, Range range, SplitRule& rule);

 private:
  // What a column of codes stands for.
  struct Candidate {
    model::NodeKind kind;
    FeatureId feature;
    // The code that NaN was given, at one end of the column's range, or kNoCode.
    Code missing = data::kNoCode;
    // Only from the random splitter.
    double threshold = kNaN;
  };

  struct Best {
    Cut cut;
    // The share of its gain that competes, and that part of the gain.
    double share = 1;
    double merit = -kInfinity;
    Candidate candidate{};
    NodeColumn column{};
  };

  bool try_features(Span<const FeatureId> features);
  [[nodiscard]] bool is_plain(const Batch& batch) const;
  bool try_plain(const Batch& batch);
  bool try_with_care(const Batch& batch);
  bool try_at_random(Batch& batch);
  bool offer_feature(const Batch& batch, int j);
  bool offer_exact_ranks(FeatureId feature, const NodeColumn& column);
  void offer_copy(const Candidate& candidate, const NodeColumn& column);
  void offer_numbers(FeatureId feature, const NodeColumn& column);
  bool offer_projection(FeatureId lead);
  void offer_with_missing(Candidate candidate, const NodeColumn& column);
  bool try_levels(FeatureId feature, const NodeColumn& column);
  void look_again();

  NodeColumn make_column();
  void offer(const Candidate& candidate, const NodeColumn& column, Code cut = 0);
  void search_offers(double share = 1);
  void search(const Batch& batch, ColumnSet columns, double share = 1);
  Batch& read(Span<const FeatureId> features);
  void secure_best();

  void move_lone_missing_right();
  [[nodiscard]] double threshold_of_best(Gap& gap);
  void collect_levels(SplitRule& rule);

  ColumnReader reader_;
  Projector projector_;
  // Columns that needed care. They are searched together.
  Batch offers_{};
  const Problem* problem_;
  Tasks* tasks_;
  std::unique_ptr<CutSearch> search_;
  Splitter splitter_;
  bool allow_lists_;
  // Whether any column has NaN, or merges values.
  bool has_missing_;
  bool merges_values_;
  bool best_is_secure_ = false;
  LevelOrder level_order_;
  RandomCuts random_cuts_;
  Sharpener sharpener_;
  FeatureDraw draw_;
  Rng rng_{0, Stream::splits};

  const NodeStatistics* node_ = nullptr;
  std::size_t n_offers_ = 0;
  std::array<Candidate, kMaxBatch> candidates_{};
  std::array<model::Projection, kMaxBatch> projections_{};
  model::Projection projection_;
  // The last search, which can be repeated if the node had just one read and one search.
  const Batch* last_batch_ = nullptr;
  std::size_t n_reads_and_searches_ = 0;
  ColumnSet last_columns_ = 0;
  // The columns of the batch just read that have proved constant.
  ColumnSet constant_ = 0;
  // The features of the node that have more cuts than a first look tries.
  Buffer<FeatureId> long_features_;
  std::size_t n_long_ = 0;

  Best best_;
  model::Projection best_projection_;
  Buffer<Code> best_codes_;
  Buffer<Code> made_codes_;
  Buffer<Code> scratch_codes_;
  Buffer<double> spare_;
};

}  // namespace gapforest::split
