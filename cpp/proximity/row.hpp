// One row of the proximity matrix: the sum of the query's leaves, each scaled.
//
// This is the sparse accumulator of Gustavson's matrix product. The leaves are added into a full
// array of doubles, by position, and the touched entries are then collected and set back to zero.
// Unlike the textbook's, it keeps no list of those entries while adding. It finds them afterwards,
// by scanning whole tiles where a leaf's members lie close together, and by revisiting the members
// of the other leaves.
//
// Matrices, top-k, outliers, quantiles and imputation all use it, in three steps:
//
//   1. find_leaves(query)
//   2. take_large_leaves(...), to remove those for which the caller has a shortcut
//   3. one of entries, weights, sum_squares or accumulate, for the leaves that remain
#pragma once

#include <cstdint>
#include <vector>

#include "proximity/queries.hpp"

namespace gapforest::proximity {

// A member adds its weight times `scale` to the row.
struct ScaledLeaf : Leaf {
  double scale = 0;
};

// The positive proximities of a row, unsorted. Their order depends only on the leaves added.
struct RowEntries {
  const RowId* positions;
  const double* values;
  std::size_t size;
};

// The same in the form that users get: training rows, and floats that are positive.
struct RowWeights {
  const RowId* rows;
  const float* weights;
  std::size_t size;
};

// One thread's accumulator. It adds a query's leaves in tree order.
class RowAccumulator {
 public:
  RowAccumulator(const Queries& queries, Tasks& tasks);

  // Starts on a query, and returns those of its leaves that have members.
  const std::vector<ScaledLeaf>& find_leaves(std::size_t query);
  // Names the next query, so that its cells can be prefetched during this one's work.
  void set_next(std::size_t query) { next_row_ = queries_->rows[query]; }
  // Whether the query has any tree, even one in which its leaf has no members.
  [[nodiscard]] bool has_trees() const { return n_reached_ > 0; }
  // The query's divisor, which each leaf's scale includes.
  [[nodiscard]] double divisor() const { return divisor_; }

  // Offers each large leaf to take(leaf), and removes from the row those for which it returns true.
  template <class Take>
  void take_large_leaves(Take take) {
    std::size_t n_kept = 0;
    for (const ScaledLeaf& leaf : leaves_) {
      if (leaf.large_id < 0 || !take(leaf)) leaves_[n_kept++] = leaf;
    }
    leaves_.resize(n_kept);
  }

  // These three compute the row. Only one may be called for a query, and its result stays valid
  // until the next.
  RowEntries entries();
  RowWeights weights();
  // The sum of the squares of the row's entries within `range`.
  double sum_squares(PositionRange range);

  // Instead leaves the row in sums() until `clear` is called, and raises maxima[tile] to the
  // largest sum of each tile. Returns a range that holds all entries.
  PositionRange accumulate(double* maxima);
  void clear();

  // By position, in whole tiles. A caller that adds to a tile must set it back to zero.
  [[nodiscard]] double* sums() const { return sums_.data(); }
  [[nodiscard]] const ProximityKernels& kernels() const { return *kernels_; }

  // Counts work, in items added or entries read, of a nanosecond or two each. It lets the loop be
  // cancelled, and require_feasible predict its time.
  void count_work(std::size_t work) {
    work_ += work;
    tasks_->checkpoint(work);
  }
  [[nodiscard]] std::size_t work() const { return work_; }

 private:
  struct Reached {
    std::uint32_t tree;
    NodeId node;
  };

  const PrefetchLine* list_lines(std::size_t n_items);
  void add_leaves();
  void choose_scans();
  template <class Use>
  void revisit_leaves(Use use);

  const Queries* queries_;
  Tasks* tasks_;
  const ProximityKernels* kernels_;
  std::size_t work_ = 0;
  std::size_t query_ = 0;
  double divisor_ = 0;
  RowId next_row_ = -1;
  std::vector<model::RowLeaves::Cell> cells_;
  std::vector<Reached> reached_;
  std::size_t n_reached_ = 0;
  std::vector<ScaledLeaf> leaves_;
  // The ranges of whole tiles to scan for entries.
  std::vector<PositionRange> scans_;
  Buffer<LeafItems> leaf_items_;
  Buffer<PrefetchLine> lines_;
  // For the OOB kind: the bit set of a new row, which is out of every bag.
  std::vector<std::uint64_t> all_trees_;
  Buffer<double> sums_;
  Buffer<RowId> positions_;
  Buffer<double> values_;
  Buffer<float> weights_;
};

}  // namespace gapforest::proximity
