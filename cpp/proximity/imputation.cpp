// Over the donors j that have a value x_j in a column,
//
//   mean = sum P(q, j) x_j / sum P(q, j),    mode = the level with the largest sum of P(q, j).
//
// All these sums are linear in P, so a large leaf's part of them is computed once for all queries.
// The rest of a query's row is added donor by donor.
#include "proximity/imputation.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/code_path.hpp"
#include "proximity/query_loop.hpp"

namespace gapforest::proximity {
namespace {

const CodePath kLeafSumsPath("proximity.imputation.leaf_sums");

// The DonorSums of one leaf, as a sparse vector. Column c has the terms starts[c] .. starts[c + 1]
// - 1.
struct LeafSums {
  struct Term {
    std::size_t offset;
    double sum;
  };

  std::vector<std::size_t> starts;
  std::vector<Term> terms;
};

// Weighted sums over donors, for the columns that one row lacks. A column's first sum is the weight
// of the donors that have a value. Then comes the weighted sum of their values, or the weight of
// each level.
class DonorSums {
 public:
  DonorSums(const LeafIndex& index, const IncompleteTable& donors,
            const std::vector<std::size_t>& n_levels)
      : index_(&index), donors_(&donors), n_levels_(&n_levels) {}

  // Resets the sums, for the columns in which `cells` is NaN. Returns whether there are any.
  bool start(const double* cells) {
    missing_columns_.clear();
    std::size_t n_sums = 0;
    for (std::size_t column = 0; column < donors_->n_columns; ++column) {
      if (!std::isnan(cells[column])) continue;
      missing_columns_.push_back({column, (*n_levels_)[column], n_sums});
      n_sums += missing_columns_.back().n_sums();
    }
    sums_.assign(n_sums, 0);
    return !missing_columns_.empty();
  }

  void add_donor(RowId position, double proximity) {
    // The OOB and original proximities of a row add up to more than 1. Scaled by this, a weighted
    // sum of finite values cannot overflow.
    constexpr double kHeadroom = 0x1p-30;
    static_assert(kMaxRows * kHeadroom < 1);
    const std::size_t row = index_->row_at(position);
    if (row >= donors_->n_rows) return;
    const double* cells = donors_->row(row);
    const double weight = proximity * kHeadroom;
    for (const MissingColumn& missing : missing_columns_) {
      const double value = cells[missing.column];
      if (std::isnan(value)) continue;
      double* sums = &sums_[missing.first_sum];
      sums[0] += weight;
      if (missing.n_levels == 0) {
        sums[1] += weight * value;
      } else {
        require(value >= 0 && value < static_cast<double>(missing.n_levels),
                "A level is out of range.");
        sums[1 + static_cast<std::size_t>(value)] += weight;
      }
    }
  }

  void add_leaf(const LeafSums& leaf, double share) {
    for (const MissingColumn& missing : missing_columns_) {
      for (std::size_t i = leaf.starts[missing.column]; i < leaf.starts[missing.column + 1]; ++i) {
        sums_[missing.first_sum + leaf.terms[i].offset] += share * leaf.terms[i].sum;
      }
    }
  }

  [[nodiscard]] LeafSums without_zeros() const {
    LeafSums leaf;
    leaf.terms.reserve(sums_.size() - std::count(sums_.begin(), sums_.end(), 0.0));
    leaf.starts.reserve(donors_->n_columns + 1);
    for (const MissingColumn& missing : missing_columns_) {
      leaf.starts.resize(missing.column + 1, leaf.terms.size());
      for (std::size_t offset = 0; offset < missing.n_sums(); ++offset) {
        const double sum = sums_[missing.first_sum + offset];
        if (sum != 0) leaf.terms.push_back({offset, sum});
      }
    }
    leaf.starts.resize(donors_->n_columns + 1, leaf.terms.size());
    return leaf;
  }

  void write_estimates(double* cells) const {
    for (const MissingColumn& missing : missing_columns_) {
      const double weight = sums_[missing.first_sum];
      if (weight <= 0) continue;
      const double* sums = &sums_[missing.first_sum + 1];
      // Compared as float32, like all proximities, so that rounding does not break a tie.
      const auto is_less = [&](double first, double second) {
        return static_cast<float>(first / weight) < static_cast<float>(second / weight);
      };
      const auto mode = std::max_element(sums, sums + missing.n_levels, is_less) - sums;
      cells[missing.column] = missing.n_levels == 0 ? *sums / weight : static_cast<double>(mode);
    }
  }

 private:
  struct MissingColumn {
    std::size_t column;
    std::size_t n_levels;
    std::size_t first_sum;

    [[nodiscard]] std::size_t n_sums() const { return 1 + std::max<std::size_t>(n_levels, 1); }
  };

  const LeafIndex* index_;
  const IncompleteTable* donors_;
  const std::vector<std::size_t>* n_levels_;
  std::vector<MissingColumn> missing_columns_;
  std::vector<double> sums_;
};

// By large leaf, its sums; empty for a leaf that is added donor by donor. Whether a query's leaf is
// summed does not depend on the other queries, so neither does the rounding of its result.
std::vector<LeafSums> sum_leaves(const Queries& queries, const IncompleteTable& table,
                                 const DonorSums& blank, const Execution& execution) {
  // A column's sums take the memory of this many members, so all of them at most double the index.
  constexpr std::size_t kMembersPerColumn = 5;
  std::vector<LeafSums> by_leaf(queries.index->large_leaves().size());
  // The OOB kind has a divisor for each pair of rows, which a leaf's sums cannot know.
  if (queries.index->kind() == ProximityKind::oob) return by_leaf;
  // NaN in each column where any query has NaN, since 0 x NaN is NaN.
  std::vector<double> any_missing(table.n_columns);
  for (std::size_t row = 0; row < table.n_rows; ++row) {
    for (std::size_t i = 0; i < table.n_columns; ++i) any_missing[i] += 0 * table.row(row)[i];
  }
  const auto frequent = frequent_leaves(queries, kMembersPerColumn * table.n_columns, 1, execution);
  parallel_for(execution, frequent.size(), [&](Tasks& tasks) {
    DonorSums sums = blank;
    while (const auto number = tasks.next()) {
      const Leaf& leaf = *frequent[*number];
      const double scale = 1 / leaf.normalizer;
      sums.start(any_missing.data());
      leaf.for_each_member([&](RowId position, float weight) {
        sums.add_donor(position, weight * scale);
        tasks.checkpoint(table.n_columns);
      });
      by_leaf[leaf.large_id] = sums.without_zeros();
    }
  });
  return by_leaf;
}

}  // namespace

std::vector<double> impute(const Queries& queries, const IncompleteTable& table,
                           const IncompleteTable& donors, const std::vector<std::size_t>& n_levels,
                           const Execution& execution) {
  require(table.n_rows == queries.size() && table.n_columns == donors.n_columns &&
              table.n_columns == n_levels.size(),
          "The table to fill must have a row a query, and the columns of the training data.");
  const DonorSums blank(*queries.index, donors, n_levels);
  const std::vector<LeafSums> by_leaf = sum_leaves(queries, table, blank, execution.quiet());

  std::vector<double> filled(table.cells, table.row(table.n_rows));
  for_each_query(queries, execution, [&] {
    return [&, sums = DonorSums(blank)](RowAccumulator& accumulator, std::size_t query) mutable {
      if (!sums.start(table.row(query))) return;
      accumulator.find_leaves(query);
      accumulator.take_large_leaves([&](const ScaledLeaf& leaf) {
        if (by_leaf[leaf.large_id].starts.empty()) return false;
        kLeafSumsPath.mark();
        sums.add_leaf(by_leaf[leaf.large_id], 1 / accumulator.divisor());
        return true;
      });
      const auto [positions, values, size] = accumulator.entries();
      for (std::size_t i = 0; i < size; ++i) sums.add_donor(positions[i], values[i]);
      sums.write_estimates(filled.data() + (query * table.n_columns));
    };
  });
  return filled;
}

}  // namespace gapforest::proximity
