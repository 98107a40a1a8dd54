// The competition for one node's split. Candidates enter as columns of codes, a batch at a time.
// The contest has each batch searched, and keeps the best candidate so far, the leader.
#pragma once

#include <array>
#include <memory>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "model/tree.hpp"
#include "split/cut_search.hpp"
#include "split/fetch/column_reader.hpp"
#include "split/kernels.hpp"

namespace gapforest::split {

class TreeOrders;

// What a column of codes stands for: enough for its source to turn a cut of it into a rule.
struct Candidate {
  model::NodeKind kind;
  FeatureId feature;
  // The code that NaN was given, at one end of the column's range; kNoCode if the node has no NaN.
  Code missing = data::kNoCode;
  // For a source that makes several kinds of column from one feature: which this is.
  int variant = 0;
};

struct Leader {
  Cut cut;
  // Candidates are compared by score = cut.gain * discount. See GainDiscount.
  double discount = 1;
  double score = -kInfinity;
  Candidate candidate{};
  NodeColumn column{};
};

class Contest {
 public:
  Contest(const Problem& problem, std::unique_ptr<CutSearch> search, Tasks& tasks);

  // `orders` may be null, and must last until the next call.
  void start_subtree(const TreeOrders* orders) { tree_orders_ = orders; }

  void start_node(const Responses& node, const ChildLimits& limits);

  // Fetches at most reader().batch_size() features. The result lasts until the next call.
  Batch& read(Span<const FeatureId> features);

  // For work on this many columns of the node that is done elsewhere. See Tasks::checkpoint.
  void checkpoint(std::size_t n_columns) { tasks_->checkpoint(n_columns * rows().count); }

  // Searches `columns`, which may be none. Returns whether one of them took the lead. Its candidate
  // is then a plain threshold on its feature, until the caller says otherwise.
  bool enter(const Batch& batch, ColumnSet columns, double discount = 1);

  // Makes a threshold on `feature` the leader, at a cut that was found elsewhere. There must be no
  // leader yet, and nothing may enter afterwards.
  void award(FeatureId feature, const NodeColumn& column, const Cut& cut) {
    leader_ = {cut, 1, cut.gain, {model::NodeKind::threshold, feature}, column};
  }

  // The leader's codes stay where they were entered. Call this before overwriting such memory.
  void preserve_leader();

  // Ends the contest, which must have a leader: refines its cut, and makes its column dense.
  Leader& finish();

  [[nodiscard]] Leader& leader() { return leader_; }
  [[nodiscard]] const Problem& problem() const { return *problem_; }
  [[nodiscard]] const Kernels& kernels() const { return *kernels_; }
  [[nodiscard]] const ColumnReader& reader() const { return reader_; }
  [[nodiscard]] CutSearch& search() { return *search_; }
  [[nodiscard]] const TreeOrders* tree_orders() const { return tree_orders_; }
  [[nodiscard]] const Responses& node() const { return *node_; }
  [[nodiscard]] const NodeRows& rows() const { return *node_->rows; }

 private:
  ColumnReader reader_;
  const Problem* problem_;
  const Kernels* kernels_;
  Tasks* tasks_;
  std::unique_ptr<CutSearch> search_;
  const TreeOrders* tree_orders_ = nullptr;
  const Responses* node_ = nullptr;
  Leader leader_;
  // Whether the leader's codes lie in memory that is not the contest's own.
  bool leader_is_borrowed_ = false;
  Buffer<Code> preserved_codes_;
  Buffer<Code> dense_codes_;
};

// Collects candidates that are prepared one by one, so that they are still searched in batches.
class CandidateQueue {
 public:
  explicit CandidateQueue(Contest& contest) : contest_(&contest) {}

  // Room for a dense column, which must be the next to be pushed.
  NodeColumn new_column();

  // The codes must last until the queue is flushed. `cut` is as in Batch::cuts.
  void push(const Candidate& candidate, const NodeColumn& column, Code cut = 0);
  // The same for a dense column whose codes do not last.
  void push_copy(const Candidate& candidate, const NodeColumn& column);

  // Enters all that is waiting. A full queue does so by itself, without a discount.
  void flush(double discount = 1);

  [[nodiscard]] Contest& contest() const { return *contest_; }

 private:
  void flush_if_full();

  Batch batch_{};
  std::array<Candidate, kMaxBatch> candidates_{};
  Contest* contest_;
  Buffer<Code> codes_;
};

}  // namespace gapforest::split
