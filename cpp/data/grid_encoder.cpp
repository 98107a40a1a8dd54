#include "data/grid_encoder.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <mutex>
#include <type_traits>

namespace gapforest::data {
namespace {

// A tile fits the cache, whether the source and the table are stored by row or by column.
constexpr std::size_t kTileRows = 256;
constexpr std::size_t kTileColumns = 32;

// Some rows of the table, in the columns `first` to `last - 1`.
struct Tile {
  std::size_t begin;
  std::size_t end;
  std::size_t first;
  std::size_t last;
};

template <class Use>
void for_each_tile(const Table& table, const Execution& execution, Use use) {
  const Blocks rows{table.n_rows(), kTileRows};
  const Blocks columns{table.columns.size(), kTileColumns};
  parallel_blocks(execution, {rows.count() * columns.count(), 1}, [&](std::size_t tile, auto) {
    const std::size_t down = tile / columns.count();
    const std::size_t across = tile % columns.count();
    use(Tile{rows.begin(down), rows.end(down), columns.begin(across), columns.end(across)});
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
  for_each_tile(table, execution, [&](const Tile tile) {
    std::array<Extremes, kTileColumns> some{};
    for (std::size_t row = tile.begin; row < tile.end; ++row) {
      for (std::size_t column = tile.first; column < tile.last; ++column) {
        const double value = matrix.at(table.source_rows[row], column);
        some[column - tile.first].include({value, value});
      }
    }
    const std::scoped_lock lock(mutex);
    for (std::size_t j = tile.first; j < tile.last; ++j) all[j].include(some[j - tile.first]);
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
  for_each_tile(table, execution, [&](const Tile tile) {
    const std::size_t count = tile.end - tile.begin;
    std::array<double, kTileRows> values{};
    std::array<std::uint16_t, kTileColumns * kTileRows> codes;
    for (std::size_t column = tile.first; column < tile.last; ++column) {
      for (std::size_t i = 0; i < count; ++i) {
        values[i] = matrix.at(table.source_rows[tile.begin + i], column);
      }
      std::uint16_t* target = &codes[(column - tile.first) * kTileRows];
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
    table.store(codes.data(), kTileRows, {tile.begin, count}, {tile.first, tile.last - tile.first});
  });
  for (std::size_t column = 0; column < matrix.n_columns; ++column) {
    table.columns[column].merges_values = merges_values[column];
  }
}

}  // namespace

void encode_by_grids(Table& table, const std::vector<bool>& categorical,
                     const Execution& execution) {
  std::visit(
      [&](const auto& matrix) {
        if constexpr (!std::is_same_v<decltype(matrix), const SparseMatrix&>) {
          encode_dense(table, matrix, categorical, execution);
        }
      },
      table.source);
}

}  // namespace gapforest::data
