// The reader on small tables, which takes in every fetch kernel that the instruction set has.
#include <algorithm>
#include <numeric>

#include "split/fetch/column_reader.hpp"
#include "support.hpp"

namespace gapforest::split {
namespace {

using namespace testing;

constexpr std::size_t kTableRows = 600;

Code code_at(std::size_t row, std::size_t column, std::size_t width) {
  const std::uint64_t limit = std::uint64_t{1} << std::min<std::size_t>(8 * width, 30);
  return static_cast<Code>(derive_seed(row, column) % limit);
}

Problem problem_with(std::size_t n_columns, std::size_t width, bool is_by_row) {
  Problem problem;
  data::Table& table = problem.table;
  table.source_rows.size = kTableRows;
  table.columns.resize(n_columns);
  table.width = width;
  table.row_stride = n_columns;
  Buffer<std::uint8_t>& cells = is_by_row ? table.by_row : table.by_column;
  cells = Buffer<std::uint8_t>(is_by_row ? (kTableRows * n_columns * width) + kCacheLine
                                         : (table.column_stride() * n_columns * width) +
                                               data::kColumnPadding);
  table.visit(cells, [&](auto* codes) {
    for (std::size_t row = 0; row < kTableRows; ++row) {
      for (std::size_t column = 0; column < n_columns; ++column) {
        codes[is_by_row ? (row * n_columns) + column : (column * table.column_stride()) + row] =
            code_at(row, column, width);
      }
    }
  });
  return problem;
}

void check_node(const Problem& problem, int length, Rng& rng) {
  // From adjacent rows to rows that are far apart.
  const int step = 1 + static_cast<int>(rng.below(kTableRows / length));
  std::vector<RowId> numbers(length + kPadding);
  for (int i = 0; i < length; ++i) numbers[i] = i * step;
  NodeRows rows{};
  rows.count = length;
  rows.numbers = numbers.data();
  const auto last_feature = static_cast<int>(problem.table.columns.size()) - 1;
  const auto features = random_integers<FeatureId>(rng, 1 + rng.below(kMaxBatch), 0, last_feature);

  ColumnReader reader(problem, false);
  reader.start_node(rows);
  const Batch& batch = reader.read({features.data(), features.size()});
  for (int j = 0; j < static_cast<int>(features.size()); ++j) {
    std::vector<Code> expected(length);
    for (int i = 0; i < length; ++i) {
      expected[i] = code_at(numbers[i], features[j], problem.table.width);
    }
    CHECK(std::equal(expected.begin(), expected.end(), batch.codes[j]));
    CHECK(batch.lows[j] == *std::min_element(expected.begin(), expected.end()));
    CHECK(batch.highs[j] == *std::max_element(expected.begin(), expected.end()));
  }
}

TEST_SUITE_BEGIN("split");

TEST_CASE("a batch has the codes and ranges of its rows, in every layout") {
  Rng rng = seeded_rng(1);
  for (const bool is_by_row : {true, false}) {
    for (const std::size_t width : {1, 2, 4}) {
      for (const std::size_t n_columns : {7, 30, 64, 128, 150}) {
        CAPTURE(is_by_row);
        CAPTURE(width);
        CAPTURE(n_columns);
        const Problem problem = problem_with(n_columns, width, is_by_row);
        const char* path = is_by_row ? "split.fetch.by_row" : "split.fetch.by_column";
        const bool is_short = width <= 2 && n_columns * width <= data::kShortRow;
        CHECK(takes_path(is_by_row && is_short ? "split.fetch.short_rows" : path, [&] {
          for_each_isa([&] {
            for (int length = 1; length <= kMaxLength; ++length) check_node(problem, length, rng);
            // More than one chunk.
            check_node(problem, 300, rng);
          });
        }));
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::split
