// Which rows and features a tree is given. Both are redrawn from the tree's seed whenever they are
// needed, so the draws made here are part of the file format. Only imported bags are stored.
#pragma once

#include <cstdint>
#include <vector>

#include "base/parallel.hpp"
#include "base/targets.hpp"
#include "base/types.hpp"
#include "model/forest.hpp"

namespace gapforest::model {

// `stored` is for imported forests, whose bags cannot be redrawn.
enum class Scheme : std::uint8_t { all_rows, with_replacement, without_replacement, stored };

// The distinct rows that a tree trains on, rising, with their positive weights.
struct Bag {
  std::vector<RowId> rows;
  std::vector<double> weights;
};

// Numbers some of the rows: number i is row rows[i]. number_of inverts that; the others have -1.
struct RowOrder {
  RowOrder(std::vector<RowId> ordered_rows, std::size_t n_all_rows);

  std::vector<RowId> rows;
  std::vector<RowId> number_of;
};

class Sampling {
 public:
  // Each vector may be empty.
  //   weights       If single rows are drawn at random, their chances. With groups, stored bags or
  //                 all rows, a factor on each row's count. A row of weight 0 that comes with its
  //                 group or stored bag trains nothing, but is not out of bag.
  //   balance       Whether the classes of each bag are reweighted to equal totals.
  //   groups        By row, its group, numbered from 0. `n_draws` whole groups are then drawn.
  //   stored_draws  Trees x n_draws, for Scheme::stored. A tree's seed is its index in this table.
  Sampling(Scheme scheme, std::size_t n_rows, std::size_t n_draws, std::vector<double> weights,
           bool balance, const std::vector<RowId>& groups = {},
           std::vector<RowId> stored_draws = {});

  [[nodiscard]] std::size_t n_rows() const { return n_rows_; }
  [[nodiscard]] Scheme scheme() const { return scheme_; }
  // Whether every bag has whole weights, with a total of at most `limit`.
  [[nodiscard]] bool has_whole_weights(double limit) const;
  // Whether `draws` can hold rows that `fill_bag` leaves out, because they weigh nothing.
  [[nodiscard]] bool draws_weightless_rows() const { return draws_weightless_rows_; }

  // The rows drawn for a tree, with repeats.
  [[nodiscard]] std::vector<RowId> draws(std::uint64_t tree_seed) const;

  // The rows whose weight is not zero, in rising order.
  [[nodiscard]] std::vector<RowId> positive_rows() const;

  // How many rows `draws` returns, on average.
  [[nodiscard]] std::size_t mean_rows_drawn() const;

  // Fills `bag`, in the numbering of `order`, which must cover the positive rows.
  void fill_bag(std::uint64_t tree_seed, const Targets& targets, const RowOrder& order,
                Bag& bag) const;

  // 0 unless whole groups are drawn.
  [[nodiscard]] std::size_t n_groups() const { return group_offsets_.size() - 1; }
  [[nodiscard]] Span<const RowId> rows_of_group(std::size_t group) const;

 private:
  // Walker's alias method: a uniformly drawn cell gives `row` with chance `share`, else `alias`.
  struct AliasCell {
    double share;
    RowId row;
    RowId alias;
  };

  [[nodiscard]] double weight_of(RowId row) const { return weights_.empty() ? 1 : weights_[row]; }
  [[nodiscard]] bool weights_multiply_counts() const;
  [[nodiscard]] Span<const RowId> stored_bag(std::uint64_t tree_seed) const;
  [[nodiscard]] double total_weight(Span<const RowId> rows) const;
  [[nodiscard]] double max_bag_weight() const;

  void index_groups(const std::vector<RowId>& groups);
  void check_stored_draws() const;
  void build_alias_table();
  [[nodiscard]] std::vector<RowId> distinct_draws(std::uint64_t tree_seed) const;
  template <class Use>
  void for_each_draw(std::uint64_t tree_seed, Use use) const;
  template <class Use>
  void draw_rows(std::uint64_t tree_seed, Use use) const;
  template <class Use>
  void draw_groups(std::uint64_t tree_seed, Use use) const;
  void count_by_sorting(std::uint64_t tree_seed, const RowOrder& order, Bag& bag) const;
  void count_in_place(std::uint64_t tree_seed, const RowOrder& order, Bag& bag) const;

  Scheme scheme_;
  std::size_t n_rows_;
  std::size_t n_draws_;
  std::vector<double> weights_;
  bool balance_;
  bool draws_weightless_rows_ = false;
  std::vector<AliasCell> alias_table_;
  // The rows of group g are group_rows_[group_offsets_[g] .. group_offsets_[g + 1]).
  std::vector<RowId> group_offsets_{0};
  std::vector<RowId> group_rows_;
  std::vector<RowId> stored_draws_;
};

// Marks every row that a tree drew as in its bag, whatever the row weighs. No cell may be
// kUnrouted.
void mark_drawn_rows(const Forest& forest, const Sampling& sampling, const Execution& execution,
                     const RowLeaves& leaves);

// The `count` features that a tree may use, rising.
std::vector<FeatureId> draw_subspace(std::uint64_t tree_seed, std::size_t n_features,
                                     std::size_t count);

}  // namespace gapforest::model
