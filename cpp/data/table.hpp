// The training features, encoded once a fit as order-preserving codes.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "data/code.hpp"

namespace gapforest {

// Codes less `base`, in the narrowest of 1, 2 or 4 bytes. Without NaN the base is kLeastCode, so
// that a byte holds 256 values.
struct PackedCodes {
  Buffer<std::uint8_t> bytes;
  int width = 0;
  Code base = 0;

  PackedCodes() = default;
  // Room for `count` codes within `range`.
  PackedCodes(std::size_t count, CodeRange range)
      : bytes(count * width_for(range)), width(width_for(range)), base(range.low) {}

  static int width_for(CodeRange range) {
    if (range.high - range.low < power_of_two(8)) return 1;
    return range.high - range.low < power_of_two(16) ? 2 : 4;
  }

  // Calls `use` with a pointer of the right type.
  template <class Use>
  void visit(Use use) const {
    void* data = bytes.data();
    if (width == 1) return use(static_cast<std::uint8_t*>(data));
    if (width == 2) return use(static_cast<std::uint16_t*>(data));
    return use(static_cast<Code*>(data));
  }
};

struct Entry {
  RowId row;
  Code code;
};

// How a column is stored affects speed and memory, never the forest.
struct Column {
  // A code for every row; the cells that are not zero, by rising row; or both.
  PackedCodes codes;
  std::vector<Entry> entries;
  bool has_entries = false;
  // The code of 0.0, if the column holds it.
  Code zero_code = kNoCode;
  // Whether each value equals its code less kLeastCode, which spares a look-up.
  bool counts_from_zero = false;
  // Values by code, NaN first. Only one of the two is filled, to suit the precision of the input.
  std::vector<float> narrow_values;
  std::vector<double> wide_values;

  [[nodiscard]] bool has_codes() const { return codes.width != 0; }

  [[nodiscard]] std::size_t n_codes() const { return narrow_values.size() + wide_values.size(); }

  [[nodiscard]] double value(Code code) const {
    if (counts_from_zero) return code - kLeastCode;
    return wide_values.empty() ? narrow_values[code] : wide_values[code];
  }
};

struct Table {
  std::size_t n_rows = 0;
  std::vector<Column> columns;
  bool has_entries = false;
  // A second copy, row after row, where that makes small nodes cheaper to read; else of width 0.
  PackedCodes by_row;
};

// Row i of the table is row rows[i] of `matrix`; other rows are never read.
Table encode(const Matrix& matrix, const std::vector<RowId>& rows, const Execution& execution);

}  // namespace gapforest
