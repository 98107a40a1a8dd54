// Which rows and features a tree is given. Both are redrawn from the tree's seed whenever they are
// needed, never stored, so the draws made here are part of the file format.
#pragma once

#include <cstdint>
#include <vector>

#include "base/targets.hpp"
#include "base/types.hpp"

namespace gapforest {

enum class Scheme : std::uint8_t { all_rows, with_replacement, without_replacement };

// The distinct rows that a tree trains on, rising, with their positive weights.
struct Bag {
  std::vector<RowId> rows;
  std::vector<double> weights;
};

// A numbering of some of the rows: number i is row rows[i], and number_of inverts that.
struct RowOrder {
  RowOrder(std::vector<RowId> ordered_rows, std::size_t n_all_rows);

  std::vector<RowId> rows;
  std::vector<RowId> number_of;
};

class Sampling {
 public:
  // `weights` may be empty. Where rows are drawn they are draw probabilities; else row weights.
  // `balance` reweights the classes of each bag to equal totals.
  Sampling(Scheme scheme, std::size_t n_rows, std::size_t n_draws, std::vector<double> weights,
           bool balance);

  [[nodiscard]] std::size_t n_rows() const { return n_rows_; }
  [[nodiscard]] Scheme scheme() const { return scheme_; }
  // Whether every bag has whole weights, with a total of at most `limit`.
  [[nodiscard]] bool has_whole_weights(double limit) const;

  // The rows drawn for a tree, with repeats.
  [[nodiscard]] std::vector<RowId> draws(std::uint64_t tree_seed) const;

  // Rising: the rows whose weight is not zero.
  [[nodiscard]] std::vector<RowId> positive_rows() const;

  // Rising; includes every row that a tree with one of these seeds trains on.
  [[nodiscard]] std::vector<RowId> reachable_rows(const std::vector<std::uint64_t>& seeds) const;

  // Fills `bag`, in the numbering of `order`, which must cover the reachable rows.
  void fill_bag(std::uint64_t tree_seed, const Targets& targets, const RowOrder& order,
                Bag& bag) const;

 private:
  // Walker's alias method: a uniform draw of one cell yields `row` or, past `share`, `alias`.
  struct AliasCell {
    double share;
    RowId row;
    RowId alias;
  };

  void build_alias_table();
  [[nodiscard]] std::vector<RowId> distinct_draws(std::uint64_t tree_seed) const;
  template <class Use>
  void for_each_draw(std::uint64_t tree_seed, Use use) const;

  Scheme scheme_;
  std::size_t n_rows_;
  std::size_t n_draws_;
  std::vector<double> weights_;
  bool balance_;
  std::vector<AliasCell> alias_table_;
};

// The `count` features that a tree may use, rising.
std::vector<FeatureId> draw_subspace(std::uint64_t tree_seed, std::size_t n_features,
                                     std::size_t count);

}  // namespace gapforest
