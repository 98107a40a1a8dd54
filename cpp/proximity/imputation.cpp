// Means and modes come from sums over donors, so a large leaf is summed once for all its queries.
#include "proximity/imputation.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "proximity/row.hpp"

namespace gapforest::proximity {
namespace {

// The sums of all columns over one leaf, without their zeros. Column c has the terms
// starts[c] .. starts[c + 1] - 1.
struct LeafSums {
  struct Term {
    std::size_t slot;
    double sum;
  };

  std::vector<std::size_t> starts;
  std::vector<Term> terms;
};

// Weighted sums over donors, for some of the columns. Each column's first slot is the weight of the
// donors that have a value. Then comes the sum of their values, or the weight of each level.
class DonorSums {
 public:
  DonorSums(const LeafIndex& index, const GappyTable& donors,
            const std::vector<std::size_t>& n_levels)
      : index_(&index), donors_(&donors), n_levels_(&n_levels) {}

  // Starts again, with the columns where `cells` has a gap. Returns whether there are any.
  bool start(const double* cells) {
    gaps_.clear();
    std::size_t n_slots = 0;
    for (std::size_t column = 0; column < donors_->n_columns; ++column) {
      if (!std::isnan(cells[column])) continue;
      gaps_.push_back({column, (*n_levels_)[column], n_slots});
      n_slots += gaps_.back().n_slots();
    }
    sums_.assign(n_slots, 0);
    return !gaps_.empty();
  }

  // A donor is read once for all the gaps.
  void add_donor(RowId position, double proximity) {
    // The OOB and original proximities of a row add up to more than 1. Scaled by this, a weighted
    // sum of finite values cannot overflow.
    constexpr double kHeadroom = 0x1p-30;
    static_assert(kMaxRows * kHeadroom < 1);
    const std::size_t row = index_->row_at(position);
    if (row >= donors_->n_rows) return;
    const double* cells = donors_->row(row);
    const double weight = proximity * kHeadroom;
    for (const Gap& gap : gaps_) {
      const double value = cells[gap.column];
      if (std::isnan(value)) continue;
      double* sums = &sums_[gap.first_slot];
      sums[0] += weight;
      if (gap.n_levels == 0) {
        sums[1] += weight * value;
      } else {
        require(value >= 0 && value < static_cast<double>(gap.n_levels),
                "A level is out of range.");
        sums[1 + static_cast<std::size_t>(value)] += weight;
      }
    }
  }

  void add_leaf(const LeafSums& leaf, double share) {
    for (const Gap& gap : gaps_) {
      for (std::size_t i = leaf.starts[gap.column]; i < leaf.starts[gap.column + 1]; ++i) {
        sums_[gap.first_slot + leaf.terms[i].slot] += share * leaf.terms[i].sum;
      }
    }
  }

  [[nodiscard]] LeafSums without_zeros() const {
    LeafSums leaf;
    leaf.terms.reserve(sums_.size() - std::count(sums_.begin(), sums_.end(), 0.0));
    leaf.starts.reserve(donors_->n_columns + 1);
    for (const Gap& gap : gaps_) {
      leaf.starts.resize(gap.column + 1, leaf.terms.size());
      for (std::size_t slot = 0; slot < gap.n_slots(); ++slot) {
        const double sum = sums_[gap.first_slot + slot];
        if (sum != 0) leaf.terms.push_back({slot, sum});
      }
    }
    leaf.starts.resize(donors_->n_columns + 1, leaf.terms.size());
    return leaf;
  }

  void write_estimates(double* cells) const {
    for (const Gap& gap : gaps_) {
      const double weight = sums_[gap.first_slot];
      if (weight <= 0) continue;
      const double* sums = &sums_[gap.first_slot + 1];
      // Compared as float32, like all proximities, so that rounding does not break a tie.
      const auto lighter = [&](double first, double second) {
        return static_cast<float>(first / weight) < static_cast<float>(second / weight);
      };
      const auto mode = std::max_element(sums, sums + gap.n_levels, lighter) - sums;
      cells[gap.column] = gap.n_levels == 0 ? *sums / weight : static_cast<double>(mode);
    }
  }

 private:
  struct Gap {
    std::size_t column;
    std::size_t n_levels;
    std::size_t first_slot;

    [[nodiscard]] std::size_t n_slots() const { return 1 + std::max<std::size_t>(n_levels, 1); }
  };

  const LeafIndex* index_;
  const GappyTable* donors_;
  const std::vector<std::size_t>* n_levels_;
  std::vector<Gap> gaps_;
  std::vector<double> sums_;
};

// By large leaf; empty for those that are left to the rows. Which those are does not depend on the
// queries, so neither does the rounding of a row's result.
std::vector<LeafSums> sum_leaves(const Queries& queries, const GappyTable& table,
                                 const DonorSums& blank, const Execution& execution) {
  // A column's sums take the room of this many members, so all of them at most double the index.
  constexpr std::size_t kMembersPerColumn = 5;
  std::vector<LeafSums> by_leaf(queries.index->large_leaves().size());
  // The sums cannot know the divisor of a pair of rows.
  if (queries.index->kind() == ProximityKind::oob) return by_leaf;
  // NaN in each column that has any gap.
  std::vector<double> any_gaps(table.n_columns);
  for (std::size_t row = 0; row < table.n_rows; ++row) {
    for (std::size_t i = 0; i < table.n_columns; ++i) any_gaps[i] += 0 * table.row(row)[i];
  }
  const auto busy = busy_leaves(queries, kMembersPerColumn * table.n_columns, 1, execution);
  parallel_for(execution, busy.size(), [&](Tasks& tasks) {
    DonorSums sums = blank;
    while (const auto number = tasks.next()) {
      const Leaf& leaf = *busy[*number];
      const double scale = 1 / leaf.unit;
      sums.start(any_gaps.data());
      leaf.for_each_member([&](RowId position, float weight) {
        sums.add_donor(position, weight * scale);
        tasks.checkpoint(table.n_columns);
      });
      by_leaf[leaf.large] = sums.without_zeros();
    }
  });
  return by_leaf;
}

}  // namespace

std::vector<double> fill_gaps(const Queries& queries, const GappyTable& table,
                              const GappyTable& donors, const std::vector<std::size_t>& n_levels,
                              const Execution& execution) {
  require(table.n_rows == queries.size() && table.n_columns == donors.n_columns &&
              table.n_columns == n_levels.size(),
          "The table to fill must have a row a query, and the columns of the training data.");
  const DonorSums blank(*queries.index, donors, n_levels);
  const std::vector<LeafSums> by_leaf = sum_leaves(queries, table, blank, execution.quiet());

  std::vector<double> filled(table.cells, table.row(table.n_rows));
  for_each_query(queries, execution, [&] {
    return [&, sums = DonorSums(blank)](RowKernel& kernel, std::size_t query) mutable {
      if (!sums.start(table.row(query))) return;
      kernel.find_leaves(query);
      kernel.set_aside([&](const ScaledLeaf& leaf) {
        if (by_leaf[leaf.large].starts.empty()) return false;
        sums.add_leaf(by_leaf[leaf.large], 1 / kernel.divisor());
        return true;
      });
      const auto [positions, values, size] = kernel.entries();
      for (std::size_t i = 0; i < size; ++i) sums.add_donor(positions[i], values[i]);
      sums.write_estimates(filled.data() + (query * table.n_columns));
    };
  });
  return filled;
}

}  // namespace gapforest::proximity
