#include "data/table.hpp"

#include <algorithm>

#include "base/code_path.hpp"
#include "simd/transpose.hpp"

namespace gapforest::data {
namespace {

const CodePath kByRowPath("data.by_row");
const CodePath kByColumnPath("data.by_column");
const CodePath kValuesByCodePath("data.values_by_code");

}  // namespace

void Table::allocate(std::size_t code_width) {
  // Beyond this many bytes a row, each drawn cell is a cache miss of its own in either layout, so
  // only the one by column is kept.
  constexpr std::size_t kLongRow = 4096;
  width = code_width;
  const std::size_t row_bytes = columns.size() * width;
  by_row = {};
  by_column = {};
  // A row should not straddle more cache lines than it must, where there is room to pad it.
  row_stride = columns.size();
  if (row_bytes <= kShortRow && width < 4) {
    row_stride = power_of_two(bit_width(row_stride - 1));
  } else if (width == 1) {
    row_stride = divide_up(row_stride, kCacheLine) * kCacheLine;
  }
  const bool has_rows = row_bytes <= kLongRow && access != Access::by_depth;
  if (has_rows) {
    kByRowPath.mark();
    by_row = Buffer<std::uint8_t>((row_stride * width * n_rows()) + kCacheLine);
  }
  if (!has_rows || (row_bytes > kShortRow && width < 4)) {
    kByColumnPath.mark();
    by_column = Buffer<std::uint8_t>((row_bytes * column_stride()) + kColumnPadding);
  }
}

template <class Packed>
void Table::store(const Packed* codes, std::size_t stride, Extent rows, Extent some_columns) {
  const auto cells_of = [](const Buffer<std::uint8_t>& cells) {
    void* data = cells.data();
    return static_cast<Packed*>(data);
  };
  if (by_row.size() > 0) {
    Packed* corner = cells_of(by_row) + (rows.first * row_stride) + some_columns.first;
    simd::transpose<Packed>(
        some_columns.count, rows.count, [=](std::size_t j) { return codes + (j * stride); },
        [=, length = row_stride](std::size_t i) { return corner + (i * length); });
  }
  for (std::size_t j = 0; by_column.size() > 0 && j < some_columns.count; ++j, codes += stride) {
    Packed* target =
        cells_of(by_column) + ((some_columns.first + j) * column_stride()) + rows.first;
    if (target != codes) std::copy_n(codes, rows.count, target);
  }
}

template void Table::store(const std::uint8_t*, std::size_t, Extent, Extent);
template void Table::store(const std::uint16_t*, std::size_t, Extent, Extent);
template void Table::store(const Code*, std::size_t, Extent, Extent);

double Table::value(RowId row, std::size_t column) const {
  return std::visit(
      [&](const auto& matrix) -> double { return matrix.at(source_rows[row], column); }, source);
}

void Table::look_up(std::vector<TableCell>& cells, std::vector<double>& found) const {
  found.resize(cells.size());
  if (keeps_byte_values() && width == 1) {
    // These columns have just been read, whereas `source` is far out of the cache.
    kValuesByCodePath.mark();
    std::transform(
        cells.begin(), cells.end(), found.begin(), [&, stride = column_stride()](TableCell cell) {
          const Code code = by_column[(cell.column * stride) + cell.row];
          return columns[cell.column].coding == Coding::counts ? code : values[cell.column][code];
        });
    return;
  }
  // In two short loops, so that the processor waits for many cache misses at once.
  for (TableCell& cell : cells) cell.row = source_rows[cell.row];
  const auto read = [&](const auto& matrix) {
    std::transform(cells.begin(), cells.end(), found.begin(),
                   [=](TableCell cell) { return matrix.at(cell.row, cell.column); });
  };
  std::visit(read, source);
}

}  // namespace gapforest::data
