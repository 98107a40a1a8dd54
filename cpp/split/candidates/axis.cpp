// The candidates of ordinary random forests: each drawn feature by itself. Most features are
// searched just as they were read. Three kinds are recoded first: those with NaN (missing.hpp),
// categories (levels.hpp), and those whose merged bins hide their values (bin_refiner.hpp).
#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "split/candidates/bin_refiner.hpp"
#include "split/candidates/levels.hpp"
#include "split/candidates/missing.hpp"
#include "split/candidates/source.hpp"

namespace gapforest::split {
namespace {

// If a node's values share this many merged bins or fewer, they are ranked anew.
constexpr Code kFewBins = 4;

// Whether merged bins may hide most of what the column has to tell in the node.
bool needs_exact_ranks(const data::Column& feature, const NodeColumn& column) {
  const auto [low, high] = column.range;
  if (!feature.merges_values) return false;
  if (!holds_missing(feature, column)) return column.count > 0 && high - low < kFewBins;
  const auto is_near_top = [top = high](Code code) {
    return code == data::kMissingCode || top - code < kFewBins;
  };
  return std::all_of(column.codes, column.codes + column.count, is_near_top);
}

bool any_column(const data::Table& table, bool data::Column::* flag) {
  return std::any_of(table.columns.begin(), table.columns.end(), std::mem_fn(flag));
}

class AxisSource final : public CandidateSource {
 public:
  AxisSource(Contest& contest, Rng& rng)
      : queue_(contest),
        contest_(&contest),
        problem_(&contest.problem()),
        has_levels_(!problem_->options.categorical.empty()),
        has_missing_(any_column(problem_->table, &data::Column::has_missing)),
        has_merged_bins_(any_column(problem_->table, &data::Column::merges_values)),
        levels_(queue_, rng),
        refiner_(problem_->table) {}

  void start_node() override {
    levels_.start_node();
    partly_searched_.clear();
    is_first_batch_ = true;
  }

  BatchReport enter(Batch& batch) override {
    const ColumnSet partly_searched = contest_->search().partly_searched(batch);
    const bool is_plain = !needs_recoding(batch);
    sole_batch_ = std::exchange(is_first_batch_, false) && is_plain ? &batch : nullptr;
    if (!is_plain) {
      if (has_levels_ && levels_.is_small_node()) return enter_small_node(batch);
      return enter_one_by_one(batch, first_columns(batch.n_columns), partly_searched);
    }

    for_each_column(partly_searched, [&](int j) { partly_searched_.push_back(batch.features[j]); });
    const ColumnSet varying = contest_->kernels().wider_than(batch, 0);
    contest_->enter(batch, varying);
    return {first_columns(batch.n_columns) & ~varying, varying != 0};
  }

  void finish_node() override {
    CutSearch& search = contest_->search();
    if (partly_searched_.empty() || !search.start_second_look(contest_->leader().cut)) return;
    if (sole_batch_ != nullptr) {
      contest_->enter(*sole_batch_, search.partly_searched(*sole_batch_));
      return;
    }
    const std::size_t batch_size = contest_->reader().batch_size();
    for (std::size_t first = 0; first < partly_searched_.size(); first += batch_size) {
      const std::size_t count = std::min(batch_size, partly_searched_.size() - first);
      const Batch& batch = contest_->read({&partly_searched_[first], count});
      for (int j = 0; j < batch.n_columns; ++j) push_feature(queue_, batch.features[j], batch[j]);
      queue_.flush();
    }
  }

  void write_rule(Leader& winner, SplitRule& rule) override {
    if (problem_->options.is_categorical(rule.feature)) {
      levels_.write_rule(winner, rule);
      return;
    }
    const NodeRows& rows = contest_->rows();
    Neighbours beside = find_neighbours(contest_->kernels(), winner);
    // A better cut may lie inside one of the two bins next to this one.
    if (beside.are_tied && problem_->table.columns[rule.feature].merges_values) {
      refiner_.rank_near_cut(rows, beside, winner);
      winner.cut = contest_->search().refine(winner.column, winner.cut);
      beside = find_neighbours(contest_->kernels(), winner);
    }
    write_threshold(winner, beside, rows, rule);
  }

 private:
  [[nodiscard]] bool needs_recoding(const Batch& batch) const {
    return has_levels_ || numbers_to_recode(batch, first_columns(batch.n_columns)) != 0;
  }

  // Vector tests on the ranges clear most columns, without a look at each.
  [[nodiscard]] ColumnSet numbers_to_recode(const Batch& batch, ColumnSet numbers) const {
    const Kernels& kernels = contest_->kernels();
    ColumnSet suspects = has_missing_ ? kernels.starting_at_missing(batch) : 0;
    if (has_merged_bins_) suspects |= ~kernels.wider_than(batch, kFewBins - 1);
    ColumnSet needy = 0;
    for_each_column(suspects & numbers, [&](int j) {
      const data::Column& feature = problem_->table.columns[batch.features[j]];
      if (holds_missing(feature, batch[j]) || needs_exact_ranks(feature, batch[j]))
        needy |= only(j);
    });
    return needy;
  }

  // In a small node, handling each column would take longer than searching it. So all that can go
  // first, together. Their order then differs from the draw's, but a small node's batches are the
  // same however the table is stored.
  BatchReport enter_small_node(Batch& batch) {
    ColumnSet levels = 0;
    for (int j = 0; j < batch.n_columns; ++j) {
      levels |= problem_->options.is_categorical(batch.features[j]) ? only(j) : 0;
    }
    const ColumnSet all = first_columns(batch.n_columns);
    const ColumnSet varying = contest_->kernels().wider_than(batch, 0);
    const ColumnSet varying_levels = varying & levels;
    const ColumnSet apart = numbers_to_recode(batch, all & ~levels) |
                            (varying_levels & ~levels_.recode_as_numbers(batch, varying_levels));
    contest_->enter(batch, varying & ~apart);
    BatchReport report = apart == 0 ? BatchReport{} : enter_one_by_one(batch, apart, 0);
    report.constant |= all & ~varying & ~apart;
    report.has_usable |= (varying & ~apart) != 0;
    return report;
  }

  BatchReport enter_one_by_one(const Batch& batch, ColumnSet columns, ColumnSet partly_searched) {
    BatchReport report;
    for_each_column(columns, [&](int j) {
      const FeatureId feature = batch.features[j];
      const NodeColumn column = batch[j];
      const bool has_levels = problem_->options.is_categorical(feature);
      if (!has_levels && needs_exact_ranks(problem_->table.columns[feature], column)) {
        const bool varies = push_exact_ranks(feature, column);
        report.has_usable |= varies;
        report.constant |= varies ? 0 : only(j);
      } else if (column.is_constant()) {
        report.constant |= only(j);
      } else if (has_levels) {
        report.has_usable |= levels_.enter(feature, column);
      } else {
        if (contains(partly_searched, j)) partly_searched_.push_back(feature);
        push_feature(queue_, feature, column);
        report.has_usable = true;
      }
    });
    queue_.flush();
    return report;
  }

  // Returns false, and pushes nothing, if the values prove to be all the same.
  bool push_exact_ranks(FeatureId feature, const NodeColumn& column) {
    const NodeColumn ranks = refiner_.rank_all(feature, contest_->rows());
    if (ranks.is_constant()) return false;
    const Candidate candidate{model::NodeKind::threshold, feature};
    if (holds_missing(problem_->table.columns[feature], column)) {
      push_with_missing(queue_, candidate, ranks);
    } else {
      queue_.push_copy(candidate, ranks);
    }
    return true;
  }

  CandidateQueue queue_;
  Contest* contest_;
  const Problem* problem_;
  // Whether any column of the table does.
  bool has_levels_;
  bool has_missing_;
  bool has_merged_bins_;
  bool is_first_batch_ = true;
  LevelCandidates levels_;
  BinRefiner refiner_;
  // The features that a second look at this node would search again.
  std::vector<FeatureId> partly_searched_;
  // If the node had one batch, searched as it was read, the second look need not read it again.
  const Batch* sole_batch_ = nullptr;
};

}  // namespace

std::unique_ptr<CandidateSource> make_axis_source(Contest& contest, Rng& rng) {
  return std::make_unique<AxisSource>(contest, rng);
}

}  // namespace gapforest::split
