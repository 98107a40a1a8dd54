#include "analysis/proximity_summaries.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/radix_sort.hpp"

namespace gapforest {
namespace {

// A whole row of proximities, for summaries that read it more than once.
class Neighbours {
 public:
  explicit Neighbours(const LeafIndex& index)
      : positions_(index.n_rows()), weights_(index.n_rows()) {}

  void find(RowKernel& kernel, std::size_t query) {
    std::size_t size = 0;
    kernel.for_each_entry(query, [&](RowId position, double proximity) {
      positions_[size] = position;
      weights_[size++] = proximity;
    });
    size_ = size;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] RowId position(std::size_t index) const { return positions_[index]; }
  [[nodiscard]] double weight(std::size_t index) const { return weights_[index]; }

 private:
  Buffer<RowId> positions_;
  Buffer<double> weights_;
  std::size_t size_ = 0;
};

// One output's targets as ranks, which sort faster than their values.
struct RankedTargets {
  RankedTargets(const LeafIndex& index, const Targets& targets, std::size_t output)
      : rank_at(index.n_rows()) {
    std::vector<std::pair<double, RowId>> items(index.n_rows());
    for (std::size_t row = 0; row < items.size(); ++row) {
      items[row] = {targets.value(row, output), index.position_of(row)};
    }
    std::sort(items.begin(), items.end());
    for (const auto& [value, position] : items) {
      if (values.empty() || value != values.back()) values.push_back(value);
      rank_at[position] = static_cast<std::uint32_t>(values.size() - 1);
    }
  }

  std::vector<std::uint32_t> rank_at;
  std::vector<double> values;
};

// Calls use(i, quantile) for each level i. There is at least one neighbour.
template <class Use>
void scan_quantiles(const Neighbours& neighbours, const RankedTargets& targets,
                    Span<const double> levels, Buffer<Keyed<std::uint32_t>>& scratch, Use use) {
  // A weight that equals the level, such as five tenths, must reach it despite rounding.
  constexpr double kRounding = 1e-12;
  const std::size_t size = neighbours.size();
  Keyed<std::uint32_t>* items = scratch.at_least(2 * size);
  for (std::size_t i = 0; i < size; ++i) {
    items[i] = {targets.rank_at[neighbours.position(i)], static_cast<std::int32_t>(i)};
  }
  const auto* sorted = radix_sort(items, items + size, size);

  std::size_t last = 0;
  double reached = neighbours.weight(sorted[0].index);
  for (std::size_t i = 0; i < levels.size; ++i) {
    const double wanted = levels[i] < 1 ? levels[i] * (1 - kRounding) : kInfinity;
    while (reached < wanted && last + 1 < size) reached += neighbours.weight(sorted[++last].index);
    use(i, targets.values[sorted[last].key]);
  }
}

// Fills the gaps of one row after another. Each donor is read once for all of a row's gaps.
class GapFiller {
 public:
  GapFiller(const LeafIndex& index, const GappyTable& donors,
            const std::vector<std::size_t>& n_levels)
      : index_(&index), donors_(&donors), n_levels_(&n_levels) {}

  void fill(RowKernel& kernel, std::size_t query, double* cells) {
    list_gaps(cells);
    if (gaps_.empty()) return;
    kernel.for_each_entry(query, [&](RowId position, double proximity) {
      const std::size_t row = index_->row_at(position);
      if (row < donors_->n_rows) add_donor(donors_->row(row), proximity);
    });
    for (const Gap& gap : gaps_) {
      if (gap.weight > 0) cells[gap.column] = estimate(gap);
    }
  }

 private:
  // A numeric gap has one sum, of weighted values. A categorical one has each level's weight.
  struct Gap {
    std::size_t column;
    std::size_t n_levels;
    std::size_t first_sum;
    double weight = 0;
  };

  void list_gaps(const double* cells) {
    gaps_.clear();
    std::size_t n_sums = 0;
    for (std::size_t column = 0; column < donors_->n_columns; ++column) {
      if (!std::isnan(cells[column])) continue;
      gaps_.push_back({column, (*n_levels_)[column], n_sums});
      n_sums += std::max<std::size_t>(gaps_.back().n_levels, 1);
    }
    sums_.assign(n_sums, 0);
  }

  void add_donor(const double* cells, double proximity) {
    // The OOB and original proximities of a row add up to more than 1. Scaled by this, a weighted
    // sum of finite values cannot overflow.
    constexpr double kHeadroom = 0x1p-30;
    static_assert(kMaxRows * kHeadroom < 1);
    const double weight = proximity * kHeadroom;
    for (Gap& gap : gaps_) {
      const double value = cells[gap.column];
      if (std::isnan(value)) continue;
      gap.weight += weight;
      if (gap.n_levels == 0) {
        sums_[gap.first_sum] += weight * value;
      } else {
        require(value >= 0 && value < static_cast<double>(gap.n_levels),
                "A level is out of range.");
        sums_[gap.first_sum + static_cast<std::size_t>(value)] += weight;
      }
    }
  }

  [[nodiscard]] double estimate(const Gap& gap) const {
    const double* sums = &sums_[gap.first_sum];
    if (gap.n_levels == 0) return *sums / gap.weight;
    // Compared as float32, like all proximities, so that rounding does not break a tie.
    const auto lighter = [&](double first, double second) {
      return static_cast<float>(first / gap.weight) < static_cast<float>(second / gap.weight);
    };
    return static_cast<double>(std::max_element(sums, sums + gap.n_levels, lighter) - sums);
  }

  const LeafIndex* index_;
  const GappyTable* donors_;
  const std::vector<std::size_t>* n_levels_;
  std::vector<Gap> gaps_;
  std::vector<double> sums_;
};

}  // namespace

std::vector<double> squared_proximity_to_class(const Queries& queries,
                                               Span<const std::int32_t> classes,
                                               const Execution& execution) {
  const LeafIndex& index = *queries.index;
  require(queries.are_training_rows && classes.size == index.n_rows(),
          "Outlier scores need training rows, and the class of each.");
  std::vector<std::int32_t> class_at(classes.size);
  for (std::size_t i = 0; i < classes.size; ++i) class_at[i] = classes[index.row_at(i)];

  std::vector<double> sums(queries.size());
  for_each_query(queries, execution, [&] {
    return [&](RowKernel& kernel, std::size_t query) {
      const RowId own = queries.position(query);
      const std::int32_t own_class = class_at[own];
      double sum = 0;
      const bool has_trees = kernel.for_each_entry(query, [&](RowId position, double proximity) {
        if (class_at[position] == own_class && position != own) sum += proximity * proximity;
      });
      sums[query] = has_trees ? sum : kNaN;
    };
  });
  return sums;
}

std::vector<double> weighted_quantiles(const Queries& queries, const Targets& targets,
                                       Span<const double> levels, const Execution& execution) {
  const LeafIndex& index = *queries.index;
  require(index.kind() == ProximityKind::gap && targets.n_rows == index.n_rows(),
          "Quantiles need RF-GAP weights and the training targets.");
  const std::size_t n_outputs = targets.outputs.count();
  std::vector<RankedTargets> ranked;
  ranked.reserve(n_outputs);
  for (std::size_t output = 0; output < n_outputs; ++output) {
    ranked.emplace_back(index, targets, output);
  }

  std::vector<double> quantiles(queries.size() * levels.size * n_outputs, kNaN);
  for_each_query(queries, execution, [&] {
    return [&, neighbours = Neighbours(index), scratch = Buffer<Keyed<std::uint32_t>>()](
               RowKernel& kernel, std::size_t query) mutable {
      neighbours.find(kernel, query);
      if (neighbours.size() == 0) return;
      for (std::size_t output = 0; output < n_outputs; ++output) {
        scan_quantiles(neighbours, ranked[output], levels, scratch, [&](auto level, double value) {
          quantiles[(((query * levels.size) + level) * n_outputs) + output] = value;
        });
      }
    };
  });
  return quantiles;
}

std::vector<double> fill_gaps(const Queries& queries, const GappyTable& table,
                              const GappyTable& donors, const std::vector<std::size_t>& n_levels,
                              const Execution& execution) {
  require(table.n_rows == queries.size() && table.n_columns == donors.n_columns &&
              table.n_columns == n_levels.size(),
          "The table to fill must have a row a query, and the columns of the training data.");
  std::vector<double> filled(table.cells, table.row(table.n_rows));
  for_each_query(queries, execution, [&] {
    return [&, filler = GapFiller(*queries.index, donors, n_levels)](RowKernel& kernel,
                                                                     std::size_t query) mutable {
      filler.fill(kernel, query, filled.data() + (query * table.n_columns));
    };
  });
  return filled;
}

}  // namespace gapforest
