// Reads a batch from a table stored by row, with the shuffles of AVX-512. Only kernels.cpp includes
// it. Narrower vectors do this no faster than plain loads.
#pragma once

#include "simd/lanes.hpp"
#include "split/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// A vector holds this many columns of two rows.
constexpr int kHalf = kLanes / 2;

// Lane i gets lane sources[i] of `a` followed by `b`.
inline Ints pick(Ints a, Ints b, Ints sources) {
  return bit_cast<Ints>(_mm512_permutex2var_epi32(raw(a), raw(sources), raw(b)));
}

// Half a vector, in both halves.
inline Ints twice(const void* source) {
  return bit_cast<Ints>(_mm512_maskz_broadcast_i32x8(0xffff, load<__m256i>(source)));
}

// From pairs[r], which holds rows r and r + kHalf, to one vector a column.
inline void transpose(Ints (&pairs)[kHalf]) {
  for (int first = 0; first < kHalf; first += 4) {
    Ints* four = pairs + first;
    const Pair upper = interleave(four[0], four[1]);
    const Pair lower = interleave(four[2], four[3]);
    const Pair left = interleave_pairs(upper.first, lower.first);
    const Pair right = interleave_pairs(upper.second, lower.second);
    four[0] = left.first;
    four[1] = left.second;
    four[2] = right.first;
    four[3] = right.second;
  }
  const Ints sources{0, 1, 2, 3, 16, 17, 18, 19, 8, 9, 10, 11, 24, 25, 26, 27};
  for (int j = 0; j < 4; ++j) {
    const Ints upper = pairs[j];
    pairs[j] = pick(upper, pairs[j + 4], sources);
    pairs[j + 4] = pick(upper, pairs[j + 4], sources + 4);
  }
}

// The given words of two rows, each of at most kBytes.
template <std::size_t kBytes>
Ints words_of(const std::uint8_t* upper, const std::uint8_t* lower, Ints words) {
  const Ints is_lower = iota() >= kHalf;
  const auto start = [](const std::uint8_t* row) {
    if constexpr (kBytes >= sizeof(Ints)) return load(row);
    return twice(row);
  };
  if constexpr (kBytes <= sizeof(Ints)) {
    return pick(start(upper), start(lower), words + (is_lower & kLanes));
  }
  return is_lower ? pick(load(lower), load(lower + sizeof(Ints)), words)
                  : pick(load(upper), load(upper + sizeof(Ints)), words);
}

// Reads up to kHalf columns from `first` on, for the rows from `begin` to `end`.
template <std::size_t kBytes>
void read_columns(const RowCells& table, const RowId* rows, int begin, int end, int first,
                  Batch& batch) {
  // Rows of a cache line or two are too few misses each to keep the memory busy.
  constexpr int kRowsAhead = 32;
  const int n_columns = min(batch.size - first, kHalf);
  const Ints features = twice(batch.features + first);
  const Ints words = (features * table.width) >> 2;
  const Ints shifts = ((features * table.width) & 3) * 8;
  const auto mask = static_cast<Code>((std::uint64_t{1} << (8U * table.width)) - 1);
  const int fetch_end = table.fetches_ahead && first == 0 ? batch.count - kRowsAhead - kLanes : 0;
  const std::uint8_t* cells = table.cells;
  const std::size_t length = table.length;
  Code* const* columns = batch.codes + first;

  Ints lows = broadcast(data::kNoCode);
  Ints highs{};
  RowId last_rows[kLanes];
  for (int i = begin; i < end; i += kLanes) {
    const RowId* some = rows + i;
    if (i < fetch_end) {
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
    transpose(pairs);
#pragma GCC unroll 8
    for (int j = 0; j < kHalf; ++j) {
      if (j < n_columns) store(columns[j] + i, pairs[j]);
    }
  }
  using Half = std::int32_t __attribute__((vector_size(4 * kHalf)));
  lows = min(lows, shift_down<kHalf>(lows));
  highs = max(highs, shift_down<kHalf>(highs));
  const auto low = load<Half>(&lows);
  const auto high = load<Half>(&highs);
  store(batch.lows + first, begin == 0 ? low : min(low, load<Half>(batch.lows + first)));
  store(batch.highs + first, begin == 0 ? high : max(high, load<Half>(batch.highs + first)));
}

inline void read_short_rows(const RowCells& table, const RowId* rows, Batch& batch) {
  // So many rows stay in the first-level cache, for the next columns.
  constexpr int kChunk = 128;
  auto* read = &read_columns<2 * kCacheLine>;
  if (table.length <= kCacheLine) read = read_columns<kCacheLine>;
  if (table.length <= kCacheLine / 2) read = read_columns<kCacheLine / 2>;
  for (int begin = 0; begin < batch.count; begin += kChunk) {
    for (int first = 0; first < batch.size; first += kHalf) {
      read(table, rows, begin, min(begin + kChunk, batch.count), first, batch);
    }
  }
}

// Lane j of Shorts is for column j of a batch.
static_assert(sizeof(Shorts) / sizeof(std::uint16_t) == kMaxBatch);

// Picks a batch's codes, of one or two bytes, out of a long row, a vector's length at a time.
class Picker {
 public:
  Picker(const RowCells& table, const Batch& batch)
      : table_(table), mask_((1U << (8U * table.width)) - 1) {
    using Features = FeatureId __attribute__((vector_size(sizeof batch.features)));
    Features features;
    std::memcpy(&features, batch.features, sizeof features);
    const Shorts offsets =
        __builtin_convertvector(features, Shorts) * static_cast<std::uint16_t>(table.width);
    words_ = offsets / 2;
    shifts_ = offsets % 2 * 8;
    const auto starts = bit_cast<__m512i>(offsets / sizeof(Ints) * sizeof(Ints));
    for (std::size_t start = 0; start < table.length; start += sizeof(Ints)) {
      const ColumnSet columns = _mm512_mask_cmpeq_epi16_mask(
          first_columns(batch.size), starts, _mm512_set1_epi16(static_cast<std::int16_t>(start)));
      pieces_[n_pieces_] = {static_cast<std::uint32_t>(start), columns};
      n_pieces_ += columns != 0 ? 1 : 0;
    }
  }

  // Of kHalf rows. As many `coming` ones are fetched, unless that is null.
  [[gnu::always_inline]] void pick_rows(const RowId* rows, const RowId* coming,
                                        Shorts* codes) const {
    const std::uint8_t* starts[kHalf];
    __m512i picked[kHalf] = {};
    for (int r = 0; r < kHalf; ++r) starts[r] = table_.cells + (rows[r] * table_.length);
    for (int p = 0; p < n_pieces_; ++p) {
      const auto [start, columns] = pieces_[p];
      for (int r = 0; r < kHalf; ++r) {
        picked[r] = _mm512_mask_permutexvar_epi16(picked[r], columns, bit_cast<__m512i>(words_),
                                                  load<__m512i>(starts[r] + start));
      }
      for (int r = 0; coming != nullptr && r < kHalf; ++r) {
        __builtin_prefetch(table_.cells + (coming[r] * table_.length) + start, 0, 2);
      }
    }
    for (int r = 0; r < kHalf; ++r) codes[r] = (bit_cast<Shorts>(picked[r]) >> shifts_) & mask_;
  }

 private:
  // A vector's length of the row, and the columns that lie in it.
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

// Writes kLanes rows of codes to the columns of the batch, from place `i` on.
inline void deal_rows(const Shorts* codes, int i, const Batch& batch) {
  for (int first = 0; first < batch.size; first += 2 * kHalf) {
    // Two columns travel in each lane.
    const Ints sources = iota() + (first / 2) + ((iota() >= kHalf) & kHalf);
    Ints pairs[kHalf];
    for (int r = 0; r < kHalf; ++r) {
      pairs[r] = pick(bit_cast<Ints>(codes[r]), bit_cast<Ints>(codes[r + kHalf]), sources);
    }
    transpose(pairs);
    Code* const* columns = batch.codes + first;
    const int n_columns = batch.size - first;
#pragma GCC unroll 16
    for (int j = 0; j < 2 * kHalf; ++j) {
      if (j < n_columns) store(columns[j] + i, (pairs[j / 2] >> (j % 2 * 16)) & 0xffff);
    }
  }
}

inline void read_long_rows(const RowCells& table, const RowId* rows, Batch& batch) {
  const Picker picker(table, batch);
  const int count = batch.count;
  const int fetch_end = table.fetches_ahead ? count - (2 * kLanes) : 0;
  Shorts lows = ~Shorts{};
  Shorts highs{};
  Shorts codes[kLanes] = {};
  RowId some[kLanes];
  for (int i = 0; i < count; i += kLanes) {
    store(some, load_or_first(rows, i, count));
    for (int first = 0; first < kLanes && i + first < count; first += kHalf) {
      picker.pick_rows(some + first, i < fetch_end ? rows + i + first + kLanes : nullptr,
                       codes + first);
      for (int r = first; r < first + kHalf; ++r) {
        lows = min(lows, codes[r]);
        highs = max(highs, codes[r]);
      }
    }
    deal_rows(codes, i, batch);
  }
  using Codes = Code __attribute__((vector_size(sizeof batch.lows)));
  const auto wide_lows = __builtin_convertvector(lows, Codes);
  const auto wide_highs = __builtin_convertvector(highs, Codes);
  std::memcpy(batch.lows, &wide_lows, sizeof wide_lows);
  std::memcpy(batch.highs, &wide_highs, sizeof wide_highs);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
