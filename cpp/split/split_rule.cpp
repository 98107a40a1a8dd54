// The part of SplitFinder that turns the winning cut into a rule, and applies it.
#include <algorithm>
#include <cmath>

#include "split/split_finder.hpp"

namespace gapforest::split {

int SplitFinder::apply(Sample& sample, Range range, SplitRule& rule) {
  const Candidate& candidate = best_.candidate;
  NodeColumn& column = best_.column;
  if (column.places != nullptr) {
    Code* codes = scratch_codes_.at_least(range.count + kPadding);
    expand(column, range.count, codes);
    column = {codes, range.count, nullptr, column.range};
  }
  rule.kind = candidate.kind;
  rule.feature = candidate.feature;
  if (candidate.kind == model::NodeKind::subset) {
    collect_levels(rule);
    return sample.partition(range, column.codes, best_.cut.code, spare_);
  }
  if (candidate.kind == model::NodeKind::oblique) rule.projection = best_projection_;
  rule.threshold = candidate.threshold;
  if (std::isnan(rule.threshold)) {
    rule.threshold = threshold_of_best(rule.gap);
  }
  const int n_left = sample.partition(range, column.codes, best_.cut.code, spare_);
  // NaN that the node never saw follows the majority.
  rule.missing_goes_right = candidate.missing == data::kNoCode ? 2 * n_left <= range.count
                                                               : candidate.missing > best_.cut.code;
  return n_left;
}

// One form for the split of NaN from all else: an infinite threshold, with NaN going right.
void SplitFinder::move_lone_missing_right() {
  Code& missing = best_.candidate.missing;
  if (missing != best_.cut.code) return;
  const NodeColumn& column = best_.column;
  const Code high = column.range.high;
  std::replace(column.codes, column.codes + column.count, missing, high + 1);
  missing = high + 1;
  best_.cut.code = high;
}

double SplitFinder::threshold_of_best(Gap& gap) {
  const Code* codes = best_.column.codes;
  const NodeRows& node = node_->node();
  const auto find_neighbours = [&] {
    move_lone_missing_right();
    return problem_->kernels->neighbours(codes, node.count, best_.cut.code);
  };
  Neighbours beside = find_neighbours();
  Candidate& candidate = best_.candidate;
  if (beside.are_shared && problem_->table.columns[candidate.feature].merges_values) {
    sharpener_.rank_near(candidate.feature, node, beside, best_.column, best_.cut,
                         candidate.missing);
    best_.cut = search_->refine(best_.column, best_.cut);
    beside = find_neighbours();
  }
  const int left = beside.left;
  const int right = beside.right;
  if (codes[right] == best_.candidate.missing) return kInfinity;
  gap = {node.rows[left], node.rows[right]};
  if (best_.candidate.kind == model::NodeKind::threshold) return kNaN;
  const double* sums = projector_.values(best_projection_, node);
  double low = -kInfinity;
  double high = kInfinity;
  for (int i = 0; i < node.count; ++i) {
    if (codes[i] == codes[left]) low = std::max(low, sums[i]);
    if (codes[i] == codes[right]) high = std::min(high, sums[i]);
  }
  return between(low, high, 0.5);
}

void SplitFinder::collect_levels(SplitRule& rule) {
  const NodeRows& node = node_->node();
  const Code* ranks = best_.column.codes;
  const auto goes_right = [&](Code rank) { return rank > best_.cut.code; };
  std::vector<RowId> row_of(best_.column.range.high + 1);
  for (int i = 0; i < node.count; ++i) row_of[ranks[i]] = node.rows[i];

  std::vector<double> levels(row_of.size());
  const bool most_go_right = 2 * std::count_if(ranks, ranks + node.count, goes_right) >= node.count;
  rule.missing_goes_right = most_go_right != problem_->options.unseen_levels_are_rare;
  for (Code rank = 0; rank <= best_.column.range.high; ++rank) {
    levels[rank] = problem_->table.value(row_of[rank], rule.feature);
    if (std::isnan(levels[rank])) rule.missing_goes_right = goes_right(rank);
  }
  rule.levels.clear();
  for (Code rank = 0; rank <= best_.column.range.high; ++rank) {
    if (goes_right(rank) == rule.missing_goes_right) continue;
    rule.levels.push_back(static_cast<model::Level>(levels[rank]));
  }
  std::sort(rule.levels.begin(), rule.levels.end());
}

}  // namespace gapforest::split
