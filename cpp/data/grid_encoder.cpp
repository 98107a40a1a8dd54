// Two passes over the matrix: one finds each column's extremes, which fix its grid, and one writes
// the codes.
#include "data/grid_encoder.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <mutex>

namespace gapforest::data {
namespace {

// A patch fits the cache, whether the source and the table are stored by row or by column.
constexpr std::size_t kPatchRows = 256;
constexpr std::size_t kPatchColumns = 32;

// A rectangle of the table: rows begin .. end - 1 of columns first .. last - 1.
struct Patch {
  std::size_t begin;
  std::size_t end;
  std::size_t first;
  std::size_t last;
};

template <class Use>
void for_each_patch(const Table& table, const Execution& execution, Use use) {
  const Blocks rows{table.n_rows(), kPatchRows};
  const Blocks columns{table.columns.size(), kPatchColumns};
  parallel_blocks(execution, {rows.count() * columns.count(), 1}, [&](std::size_t patch, auto) {
    const std::size_t down = patch / columns.count();
    const std::size_t across = patch % columns.count();
    use(Patch{rows.begin(down), rows.end(down), columns.begin(across), columns.end(across)});
  });
}

// NaN is ignored: std::min and std::max return their first argument unless the other beats it.
struct Extremes {
  double lowest = kInfinity;
  double highest = -kInfinity;

  void include(Extremes other) {
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
  }
};

template <class T>
std::vector<Extremes> find_extremes(const Table& table, const DenseMatrix<T>& matrix,
                                    const Execution& execution) {
  std::vector<Extremes> all(matrix.n_columns);
  std::mutex mutex;
  for_each_patch(table, execution, [&](const Patch patch) {
    std::array<Extremes, kPatchColumns> some{};
    for (std::size_t row = patch.begin; row < patch.end; ++row) {
      for (std::size_t column = patch.first; column < patch.last; ++column) {
        const double value = matrix.at(table.source_rows[row], column);
        some[column - patch.first].include({value, value});
      }
    }
    const std::scoped_lock lock(mutex);
    for (std::size_t j = patch.first; j < patch.last; ++j) all[j].include(some[j - patch.first]);
  });
  return all;
}

Code code_of_level(double value) {
  require_level(value);
  return std::isnan(value) ? kMissingCode : static_cast<Code>(value) + 1;
}

// Whether a value lies below the upper edge of its code, so that another might share the code.
bool any_is_rounded(const Grid& grid, Span<const double> values, const std::uint16_t* codes) {
  for (std::size_t i = 0; i < values.size; ++i) {
    if (values[i] < grid.upper_edge(codes[i])) return true;
  }
  return false;
}

template <class T>
void encode_dense(Table& table, const DenseMatrix<T>& matrix, const std::vector<bool>& categorical,
                  const Execution& execution) {
  const std::vector<Extremes> extremes = find_extremes(table, matrix, execution);
  for (std::size_t column = 0; column < matrix.n_columns; ++column) {
    const auto [lowest, highest] = extremes[column];
    if (lowest <= highest) table.grids[column] = Grid(lowest, highest);
    table.columns[column] = {lowest == 0 ? kOriginCode : kNoCode, Coding::grid, true, false, false};
  }

  table.allocate(sizeof(std::uint16_t));
  std::vector<std::atomic<bool>> merges_values(matrix.n_columns);
  for_each_patch(table, execution, [&](const Patch patch) {
    const std::size_t count = patch.end - patch.begin;
    std::array<double, kPatchRows> values{};
    std::array<std::uint16_t, kPatchColumns * kPatchRows> codes;
    for (std::size_t column = patch.first; column < patch.last; ++column) {
      for (std::size_t i = 0; i < count; ++i) {
        values[i] = matrix.at(table.source_rows[patch.begin + i], column);
      }
      std::uint16_t* target = &codes[(column - patch.first) * kPatchRows];
      const Span<const double> some{values.data(), count};
      if (!categorical.empty() && categorical[column]) {
        std::transform(some.begin(), some.end(), target, code_of_level);
        continue;
      }
      const Grid grid = table.grids[column];
      std::transform(some.begin(), some.end(), target, [&](double value) {
        return std::isnan(value) ? kMissingCode : grid.code_of(value);
      });
      if (!merges_values[column] && any_is_rounded(grid, some, target)) {
        merges_values[column] = true;
      }
    }
    table.store(codes.data(), kPatchRows, {patch.begin, count},
                {patch.first, patch.last - patch.first});
  });
  for (std::size_t column = 0; column < matrix.n_columns; ++column) {
    table.columns[column].merges_values = merges_values[column];
  }
}

}  // namespace

void encode_by_grids(Table& table, const std::vector<bool>& categorical,
                     const Execution& execution) {
  visit_dense(table.source,
              [&](const auto& matrix) { encode_dense(table, matrix, categorical, execution); });
}

}  // namespace gapforest::data
