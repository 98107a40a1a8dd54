// Reads a batch from the row-major table with shuffles: a row is loaded as whole vectors, one
// shuffle picks out the drawn features, and a transposition turns 16 such rows into columns. Only
// AVX-512 does this faster than scalar loads. Only kernels.cpp includes it.
#pragma once

#include "simd/lanes.hpp"
#include "split/fetch/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// Before the transposition, a vector holds this many columns of row r, and then of row r + kHalf.
constexpr int kHalf = kLanes / 2;

// Picks 32-bit `words` from two rows of at most kBytes: from `upper` for the first half of the
// lanes, and from `lower` for the second.
template <std::size_t kBytes>
Ints words_of(const std::uint8_t* upper, const std::uint8_t* lower, Ints words) {
  const Ints is_lower = iota() >= kHalf;
  const auto start = [](const std::uint8_t* row) {
    if constexpr (kBytes >= sizeof(Ints)) return load(row);
    return load_half_twice(row);
  };
  if constexpr (kBytes <= sizeof(Ints)) {
    return permute(start(upper), start(lower), words + (is_lower & kLanes));
  }
  return is_lower ? permute(load(lower), load(lower + sizeof(Ints)), words)
                  : permute(load(upper), load(upper + sizeof(Ints)), words);
}

// Reads up to kHalf columns from `first` on, for the rows from `begin` to `end`. A code is found by
// picking the word that holds it, and then shifting and masking.
template <std::size_t kBytes>
void read_columns(const RowCells& table, const RowId* rows, int begin, int end, int first,
                  Batch& batch) {
  // Short rows cause too few misses at once to keep the memory busy without prefetching.
  constexpr int kRowsAhead = 32;
  const int n_columns = min(batch.n_columns - first, kHalf);
  const Ints features = load_half_twice(batch.features + first);
  const Ints words = (features * table.width) >> 2;
  const Ints shifts = ((features * table.width) & 3) * 8;
  const auto mask = static_cast<Code>((std::uint64_t{1} << (8U * table.width)) - 1);
  const int prefetch_end = table.prefetches && first == 0 ? batch.n_rows - kRowsAhead - kLanes : 0;
  const std::uint8_t* cells = table.cells;
  const std::size_t length = table.length;
  Code* const* columns = batch.codes + first;

  Ints lows = broadcast(data::kNoCode);
  Ints highs{};
  RowId last_rows[kLanes];
  for (int i = begin; i < end; i += kLanes) {
    const RowId* some = rows + i;
    if (i < prefetch_end) {
      for (int r = 0; r < kLanes; ++r) {
        const std::uint8_t* row = cells + (some[r + kRowsAhead] * length);
        for (std::size_t line = 0; line < kBytes; line += kCacheLine) {
          __builtin_prefetch(row + line);
        }
      }
    } else if (end - i < kLanes) {
      store(last_rows, load_or_first(rows, i, end));
      some = last_rows;
    }
    Ints pairs[kHalf];
    for (int r = 0; r < kHalf; ++r) {
      const Ints picked =
          words_of<kBytes>(cells + (some[r] * length), cells + (some[r + kHalf] * length), words);
      pairs[r] = (picked >> shifts) & mask;
      lows = min(lows, pairs[r]);
      highs = max(highs, pairs[r]);
    }
    transpose_halves(pairs);
#pragma GCC unroll 8
    for (int j = 0; j < kHalf; ++j) {
      if (j < n_columns) store(columns[j] + i, pairs[j]);
    }
  }
  using Half = Vec<std::int32_t, kHalf>;
  lows = min(lows, shift_down<kHalf>(lows));
  highs = max(highs, shift_down<kHalf>(highs));
  const auto low = load<Half>(&lows);
  const auto high = load<Half>(&highs);
  store(batch.lows + first, begin == 0 ? low : min(low, load<Half>(batch.lows + first)));
  store(batch.highs + first, begin == 0 ? high : max(high, load<Half>(batch.highs + first)));
}

inline void read_short_rows(const RowCells& table, const RowId* rows, Batch& batch) {
  // This many rows stay in the L1 cache while all the columns are read from them.
  constexpr int kChunk = 128;
  auto* read = &read_columns<2 * kCacheLine>;
  if (table.length <= kCacheLine) read = read_columns<kCacheLine>;
  if (table.length <= kCacheLine / 2) read = read_columns<kCacheLine / 2>;
  for (int begin = 0; begin < batch.n_rows; begin += kChunk) {
    for (int first = 0; first < batch.n_columns; first += kHalf) {
      read(table, rows, begin, min(begin + kChunk, batch.n_rows), first, batch);
    }
  }
}

// Lane j of Shorts is for column j of a batch.
static_assert(sizeof(Shorts) / sizeof(std::uint16_t) == kMaxBatch);

// Picks a batch's codes, of one or two bytes, out of long rows. Each 64-byte piece of a row that
// holds a drawn feature costs one masked shuffle.
class RowPicker {
 public:
  RowPicker(const RowCells& table, const Batch& batch)
      : table_(table), mask_((1U << (8U * table.width)) - 1) {
    using Features = Vec<FeatureId, kMaxBatch>;
    Features features;
    std::memcpy(&features, batch.features, sizeof features);
    const Shorts offsets =
        __builtin_convertvector(features, Shorts) * static_cast<std::uint16_t>(table.width);
    words_ = offsets / 2;
    shifts_ = offsets % 2 * 8;
    const Shorts starts = offsets / sizeof(Ints) * sizeof(Ints);
    for (std::size_t start = 0; start < table.length; start += sizeof(Ints)) {
      const ColumnSet columns = masked_equal(first_columns(batch.n_columns), starts,
                                             broadcast<Shorts>(static_cast<std::uint16_t>(start)));
      pieces_[n_pieces_] = {static_cast<std::uint32_t>(start), columns};
      n_pieces_ += columns != 0 ? 1 : 0;
    }
  }

  // Writes the codes of kHalf rows, a vector each. Prefetches as many `coming` rows, unless null.
  [[gnu::always_inline]] void pick_rows(const RowId* rows, const RowId* coming,
                                        Shorts* codes) const {
    const std::uint8_t* starts[kHalf];
    Shorts picked[kHalf] = {};
    for (int r = 0; r < kHalf; ++r) starts[r] = table_.cells + (rows[r] * table_.length);
    for (int p = 0; p < n_pieces_; ++p) {
      const auto [start, columns] = pieces_[p];
      for (int r = 0; r < kHalf; ++r) {
        picked[r] = masked_permute(picked[r], columns, load<Shorts>(starts[r] + start), words_);
      }
      for (int r = 0; coming != nullptr && r < kHalf; ++r) {
        __builtin_prefetch(table_.cells + (coming[r] * table_.length) + start, 0, 2);
      }
    }
    for (int r = 0; r < kHalf; ++r) codes[r] = (picked[r] >> shifts_) & mask_;
  }

 private:
  // The byte of the row at which a piece starts, and the columns that lie in it.
  struct Piece {
    std::uint32_t start;
    ColumnSet columns;
  };

  Shorts words_;
  Shorts shifts_;
  RowCells table_;
  std::uint16_t mask_;
  int n_pieces_ = 0;
  Piece pieces_[kMaxBatch + 1];
};

// Transposes the codes of kLanes rows into the columns of the batch, from index `i` on.
inline void scatter_rows(const Shorts* codes, int i, const Batch& batch) {
  for (int first = 0; first < batch.n_columns; first += 2 * kHalf) {
    // Each 32-bit lane carries two columns through the transposition.
    const Ints sources = iota() + (first / 2) + ((iota() >= kHalf) & kHalf);
    Ints pairs[kHalf];
    for (int r = 0; r < kHalf; ++r) {
      pairs[r] = permute(bit_cast<Ints>(codes[r]), bit_cast<Ints>(codes[r + kHalf]), sources);
    }
    transpose_halves(pairs);
    Code* const* columns = batch.codes + first;
    const int n_columns = batch.n_columns - first;
#pragma GCC unroll 16
    for (int j = 0; j < 2 * kHalf; ++j) {
      if (j < n_columns) store(columns[j] + i, (pairs[j / 2] >> (j % 2 * 16)) & 0xffff);
    }
  }
}

inline void read_long_rows(const RowCells& table, const RowId* rows, Batch& batch) {
  const RowPicker picker(table, batch);
  const int count = batch.n_rows;
  const int prefetch_end = table.prefetches ? count - (2 * kLanes) : 0;
  Shorts lows = ~Shorts{};
  Shorts highs{};
  Shorts codes[kLanes] = {};
  RowId some[kLanes];
  for (int i = 0; i < count; i += kLanes) {
    store(some, load_or_first(rows, i, count));
    for (int first = 0; first < kLanes && i + first < count; first += kHalf) {
      picker.pick_rows(some + first, i < prefetch_end ? rows + i + first + kLanes : nullptr,
                       codes + first);
      for (int r = first; r < first + kHalf; ++r) {
        lows = min(lows, codes[r]);
        highs = max(highs, codes[r]);
      }
    }
    scatter_rows(codes, i, batch);
  }
  using Codes = Vec<Code, kMaxBatch>;
  const auto wide_lows = __builtin_convertvector(lows, Codes);
  const auto wide_highs = __builtin_convertvector(highs, Codes);
  std::memcpy(batch.lows, &wide_lows, sizeof wide_lows);
  std::memcpy(batch.highs, &wide_highs, sizeof wide_highs);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
