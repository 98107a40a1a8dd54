// The candidates of extra trees (Geurts, Ernst and Wehenkel 2006): each drawn feature comes with
// one random cut (random_cuts.hpp), and the search only scores it.
#include <cmath>
#include <utility>

#include "split/candidates/levels.hpp"
#include "split/candidates/missing.hpp"
#include "split/candidates/random_cuts.hpp"
#include "split/candidates/source.hpp"

namespace gapforest::split {
namespace {

class RandomSource final : public CandidateSource {
 public:
  RandomSource(Contest& contest, Rng& rng)
      : queue_(contest),
        contest_(&contest),
        rng_(&rng),
        levels_(queue_, rng),
        cuts_(contest.problem().table) {}

  [[nodiscard]] RandomCuts* random_cuts() override { return &cuts_; }

  void start_node() override {
    levels_.start_node();
    cuts_.start_node(contest_->rows(), *rng_);
    threshold_ = kNaN;
  }

  // Each run of numeric features is entered at once, so that all features keep their order.
  BatchReport enter(Batch& batch) override {
    const SplitOptions& options = contest_->problem().options;
    BatchReport report;
    int begin = 0;
    for (int j = 0; !options.categorical.empty() && j < batch.n_columns; ++j) {
      if (!options.is_categorical(batch.features[j])) continue;
      enter_numbers(batch, std::exchange(begin, j + 1), j, report);
      if (batch[j].is_constant()) {
        report.constant |= only(j);
      } else {
        report.has_usable |= levels_.enter(batch.features[j], batch[j]);
      }
    }
    enter_numbers(batch, begin, batch.n_columns, report);
    if (begin > 0) queue_.flush();
    return report;
  }

  void write_rule(Leader& winner, SplitRule& rule) override {
    if (rule.kind == model::NodeKind::subset) {
      levels_.write_rule(winner, rule);
      return;
    }
    // A winner that was never entered here comes from a panel.
    rule.threshold = std::isnan(threshold_) ? cuts_.threshold_for(rule.feature, winner.column.range)
                                            : threshold_;
    rule.missing_side = missing_side(winner);
  }

 private:
  void enter_numbers(Batch& batch, int begin, int end, BatchReport& report) {
    if (begin == end) return;
    if (begin > 0) queue_.flush();
    const ColumnSet columns = first_columns(end) & ~first_columns(begin);
    const ColumnSet varying = cuts_.draw(batch, columns);
    report.constant |= columns & ~varying;
    report.has_usable |= varying != 0;
    if (!contest_->enter(batch, varying)) return;
    Leader& leader = contest_->leader();
    const RandomCut drawn = cuts_.describe(batch, leader.cut.column);
    leader.candidate.missing = drawn.missing;
    threshold_ = drawn.threshold;
  }

  CandidateQueue queue_;
  Contest* contest_;
  Rng* rng_;
  LevelCandidates levels_;
  RandomCuts cuts_;
  // That of the last numeric feature to take the lead in this node, or NaN.
  double threshold_ = kNaN;
};

}  // namespace

std::unique_ptr<CandidateSource> make_random_source(Contest& contest, Rng& rng) {
  return std::make_unique<RandomSource>(contest, rng);
}

}  // namespace gapforest::split
