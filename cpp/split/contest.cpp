#include "split/contest.hpp"

#include <algorithm>
#include <utility>

namespace gapforest::split {

// Ordering levels needs a code for every row, so a table with categories is read dense.
Contest::Contest(const Problem& problem, std::unique_ptr<CutSearch> search, Tasks& tasks)
    : reader_(problem, search->takes_sparse_columns() && problem.options.categorical.empty()),
      problem_(&problem),
      kernels_(&simd::chosen_kernels<Kernels>()),
      tasks_(&tasks),
      search_(std::move(search)) {}

void Contest::start_node(const Responses& node, const ChildLimits& limits) {
  node_ = &node;
  leader_.cut = {};
  leader_.score = -kInfinity;
  leader_is_borrowed_ = false;
  reader_.start_node(*node.rows);
  search_->start_node(node, limits);
}

Batch& Contest::read(Span<const FeatureId> features) {
  preserve_leader();
  tasks_->checkpoint(features.size * rows().count);
  return reader_.read(features);
}

bool Contest::enter(const Batch& batch, ColumnSet columns, double discount) {
  if (columns == 0) return false;
  const Cut cut = problem_->options.has_random_cuts() ? search_->best_given_cut(batch, columns)
                                                      : search_->best_cut(batch, columns);
  const double score = cut.gain * discount;
  if (score <= leader_.score) return false;
  const int j = cut.column;
  leader_ = {cut, discount, score, {model::NodeKind::threshold, batch.features[j]}, batch[j]};
  leader_is_borrowed_ = true;
  return true;
}

void Contest::preserve_leader() {
  if (!std::exchange(leader_is_borrowed_, false)) return;
  NodeColumn& column = leader_.column;
  const std::size_t n_arrays = column.is_sparse() ? 2 : 1;
  Code* codes = preserved_codes_.at_least((n_arrays * column.count) + kPadding);
  std::int32_t* indices = std::copy_n(column.codes, column.count, codes);
  column.codes = codes;
  if (!column.is_sparse()) return;
  std::copy_n(column.indices, column.count, indices);
  column.indices = indices;
}

Leader& Contest::finish() {
  NodeColumn& column = leader_.column;
  leader_.cut = search_->refine(column, leader_.cut);
  if (column.is_sparse()) {
    const int n_rows = rows().count;
    Code* codes = dense_codes_.at_least(n_rows + kPadding);
    densify(column, n_rows, codes);
    column = {codes, n_rows, nullptr, column.range};
  }
  return leader_;
}

NodeColumn CandidateQueue::new_column() {
  flush_if_full();
  contest_->preserve_leader();
  const std::size_t stride = contest_->reader().stride();
  Code* codes = codes_.at_least((contest_->reader().batch_size() * stride) + kPadding);
  return {codes + (batch_.n_columns * stride), contest_->rows().count, nullptr, {}};
}

void CandidateQueue::push(const Candidate& candidate, const NodeColumn& column, Code cut) {
  flush_if_full();
  const int j = batch_.n_columns++;
  candidates_[j] = candidate;
  batch_.set(j, column);
  batch_.features[j] = candidate.feature;
  batch_.cuts[j] = cut;
}

void CandidateQueue::push_copy(const Candidate& candidate, const NodeColumn& column) {
  NodeColumn copy = new_column();
  std::copy_n(column.codes, column.count, copy.codes);
  copy.range = column.range;
  push(candidate, copy);
}

void CandidateQueue::flush(double discount) {
  batch_.n_rows = contest_->rows().count;
  if (contest_->enter(batch_, first_columns(batch_.n_columns), discount)) {
    Leader& leader = contest_->leader();
    leader.candidate = candidates_[leader.cut.column];
  }
  batch_.n_columns = 0;
}

void CandidateQueue::flush_if_full() {
  if (static_cast<std::size_t>(batch_.n_columns) == contest_->reader().batch_size()) flush();
}

}  // namespace gapforest::split
