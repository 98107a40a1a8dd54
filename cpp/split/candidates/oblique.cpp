// The candidates of oblique forests: each drawn numeric feature leads a sparse random projection
// (projector.hpp). A feature with no projection that varies in the node competes by itself.
#include <algorithm>
#include <optional>
#include <vector>

#include "split/candidates/levels.hpp"
#include "split/candidates/missing.hpp"
#include "split/candidates/projector.hpp"
#include "split/candidates/source.hpp"

namespace gapforest::split {
namespace {

class ObliqueSource final : public CandidateSource {
 public:
  ObliqueSource(Contest& contest, Rng& rng)
      : queue_(contest),
        projector_(contest.problem()),
        contest_(&contest),
        rng_(&rng),
        levels_(queue_, rng) {}

  void start_subtree(const std::vector<FeatureId>& features) override {
    projector_.set_partners(features);
  }

  void start_node() override {
    levels_.start_node();
    projections_.clear();
  }

  BatchReport enter(Batch& batch) override {
    BatchReport report;
    for (int j = 0; j < batch.n_columns; ++j) {
      const FeatureId feature = batch.features[j];
      const NodeColumn column = batch[j];
      if (column.is_constant()) {
        report.constant |= only(j);
      } else if (contest_->problem().options.is_categorical(feature)) {
        report.has_usable |= levels_.enter(feature, column);
      } else {
        if (!push_projection(feature)) push_feature(queue_, feature, column);
        report.has_usable = true;
      }
    }
    queue_.flush();
    return report;
  }

  void write_rule(Leader& winner, SplitRule& rule) override {
    if (rule.kind == model::NodeKind::subset) {
      levels_.write_rule(winner, rule);
      return;
    }
    const Neighbours beside = find_neighbours(contest_->kernels(), winner);
    write_threshold(winner, beside, contest_->rows(), rule);
    if (rule.kind != model::NodeKind::oblique) return;
    rule.projection = projections_[winner.candidate.variant];
    if (!rule.midway_between) return;
    rule.midway_between.reset();
    rule.threshold = midpoint(rule.projection, winner.column.codes, beside);
  }

 private:
  // Returns false, and pushes nothing, if `lead` gets no projection that varies.
  bool push_projection(FeatureId lead) {
    const std::optional<model::Projection> projection = projector_.draw(lead, *rng_);
    if (!projection) return false;
    const int count = contest_->rows().count;
    NodeColumn sums{codes_.at_least(count + kPadding), count, nullptr, {}};
    projector_.encode(*projection, contest_->rows(), sums.codes);
    sums.range = contest_->kernels().range_of(sums.codes, count);
    if (sums.is_constant()) return false;

    Candidate candidate{model::NodeKind::oblique, lead};
    candidate.variant = static_cast<int>(projections_.size());
    projections_.push_back(*projection);
    if (sums.range.low == data::kMissingCode) {
      push_with_missing(queue_, candidate, sums);
    } else {
      queue_.push_copy(candidate, sums);
    }
    return true;
  }

  // Close sums may share a code, so this looks at all rows with the codes of the two neighbours.
  double midpoint(const model::Projection& projection, const Code* codes, Neighbours beside) {
    const NodeRows& rows = contest_->rows();
    const double* sums = projector_.values(projection, rows);
    double low = -kInfinity;
    double high = kInfinity;
    for (int i = 0; i < rows.count; ++i) {
      if (codes[i] == codes[beside.left]) low = std::max(low, sums[i]);
      if (codes[i] == codes[beside.right]) high = std::min(high, sums[i]);
    }
    return between(low, high, 0.5);
  }

  CandidateQueue queue_;
  Projector projector_;
  Contest* contest_;
  Rng* rng_;
  LevelCandidates levels_;
  // Those of this node, by Candidate::variant.
  std::vector<model::Projection> projections_;
  Buffer<Code> codes_;
};

}  // namespace

std::unique_ptr<CandidateSource> make_oblique_source(Contest& contest, Rng& rng) {
  return std::make_unique<ObliqueSource>(contest, rng);
}

}  // namespace gapforest::split
