#include "split/candidates/levels.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace gapforest::split {

bool LevelCandidates::enter(FeatureId feature, const NodeColumn& column) {
  // A discount applies to a whole batch, so this candidate must be searched alone.
  queue_->flush();
  Contest& contest = queue_->contest();
  const GainDiscount discount = order_.fit(contest.node(), column.codes, column.range.high, *rng_);
  // A last resort is not even searched if a feature with a better claim has gained anything.
  const Leader& leader = contest.leader();
  if (!discount.is_credible && leader.score > 0 && leader.discount > discount.factor) return false;

  NodeColumn ranks = queue_->new_column();
  order_.write_ranks(ranks.codes);
  ranks.range = {0, order_.n_levels() - 1};
  const auto cut = contest.problem().options.has_random_cuts() ? rng_->below(ranks.range.high) : 0;
  queue_->push({model::NodeKind::subset, feature}, ranks, static_cast<Code>(cut));
  queue_->flush(discount.factor);
  return discount.is_credible;
}

// A tree lists the levels that go the opposite way to NaN, so that unseen levels go with NaN.
void LevelCandidates::write_rule(const Leader& winner, SplitRule& rule) const {
  const Problem& problem = queue_->contest().problem();
  const NodeRows& rows = queue_->contest().rows();
  const Code* ranks = winner.column.codes;
  const Code highest = winner.column.range.high;
  const auto goes_right = [&](Code rank) { return rank > winner.cut.code; };
  // The table holds only codes, so each level is read from a row that has it.
  std::vector<RowId> row_of(highest + 1);
  for (int i = 0; i < rows.count; ++i) row_of[ranks[i]] = rows.numbers[i];

  std::vector<double> levels(row_of.size());
  bool missing_goes_right = false;
  if (problem.options.unseen_levels_are_rare) {
    missing_goes_right = 2 * std::count_if(ranks, ranks + rows.count, goes_right) < rows.count;
  } else {
    double right = 0;
    for (int i = 0; i < rows.count; ++i) right += goes_right(ranks[i]) ? rows.weights[i] : 0;
    missing_goes_right = rng_->uniform() * queue_->contest().node().weight < right;
  }
  for (Code rank = 0; rank <= highest; ++rank) {
    levels[rank] = problem.table.value(row_of[rank], rule.feature);
    if (std::isnan(levels[rank])) missing_goes_right = goes_right(rank);
  }
  rule.missing_side = missing_goes_right ? MissingSide::right : MissingSide::left;
  rule.levels.clear();
  for (Code rank = 0; rank <= highest; ++rank) {
    if (goes_right(rank) == missing_goes_right) continue;
    rule.levels.push_back(static_cast<model::Level>(levels[rank]));
  }
  std::sort(rule.levels.begin(), rule.levels.end());
}

}  // namespace gapforest::split
