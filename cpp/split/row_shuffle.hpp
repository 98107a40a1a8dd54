// Reads a batch from rows of at most two cache lines, with the shuffles of AVX-512. Only
// kernels.cpp includes it. Narrower vectors do this no faster than plain loads.
#pragma once

#include "base/lanes.hpp"
#include "split/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::GAPFOREST_KERNEL_ISA {

// A vector holds this many columns of two rows.
constexpr int kHalf = kLanes / 2;

// Lane i gets lane sources[i] of `a` followed by `b`.
inline Ints pick(Ints a, Ints b, Ints sources) {
  return same_bits<Ints>(_mm512_permutex2var_epi32(raw(a), raw(sources), raw(b)));
}

// Half a vector, in both halves.
inline Ints twice(const void* source) {
  return same_bits<Ints>(_mm512_maskz_broadcast_i32x8(0xffff, load<__m256i>(source)));
}

// From pairs[r], which holds rows r and r + kHalf, to one vector a column.
inline void transpose(Ints (&pairs)[kHalf]) {
  for (int first = 0; first < kHalf; first += 4) {
    Ints* four = pairs + first;
    const Pair upper = interleaved(four[0], four[1]);
    const Pair lower = interleaved(four[2], four[3]);
    const Pair left = interleaved_in_twos(upper.first, lower.first);
    const Pair right = interleaved_in_twos(upper.second, lower.second);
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
  const Ints is_lower = lane_numbers() >= kHalf;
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
void read_columns(const ShortRows& table, const RowId* rows, int begin, int end, int first,
                  Batch& batch) {
  // Rows of a cache line or two are too few misses each to keep the memory busy.
  constexpr int kRowsAhead = 32;
  const int n_columns = least(batch.size - first, kHalf);
  const Ints features = twice(batch.features + first);
  const Ints words = (features * table.width) >> 2;
  const Ints shifts = ((features * table.width) & 3) * 8;
  const auto mask = static_cast<Code>((std::uint64_t{1} << (8U * table.width)) - 1);
  const int fetch_end = table.fetches_ahead && first == 0 ? batch.count - kRowsAhead - kLanes : 0;
  const std::uint8_t* cells = table.cells;
  const std::size_t length = table.length;
  Code* const* columns = batch.codes + first;

  Ints lows = repeat(kNoCode);
  Ints highs{};
  RowId last_rows[kLanes];
  for (int i = begin; i < end; i += kLanes) {
    const RowId* some = rows + i;
    if (i < fetch_end) {
      for (int r = 0; r < kLanes; ++r) {
        const std::uint8_t* row = cells + (some[r + kRowsAhead] * length);
        for (std::size_t line = 0; line < kBytes; line += kCacheLine)
          __builtin_prefetch(row + line);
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
      lows = least(lows, pairs[r]);
      highs = greatest(highs, pairs[r]);
    }
    transpose(pairs);
#pragma GCC unroll 8
    for (int j = 0; j < kHalf; ++j) {
      if (j < n_columns) store(columns[j] + i, pairs[j]);
    }
  }
  using Half = std::int32_t __attribute__((vector_size(4 * kHalf)));
  lows = least(lows, shifted<kHalf>(lows));
  highs = greatest(highs, shifted<kHalf>(highs));
  const auto low = load<Half>(&lows);
  const auto high = load<Half>(&highs);
  store(batch.lows + first, begin == 0 ? low : least(low, load<Half>(batch.lows + first)));
  store(batch.highs + first, begin == 0 ? high : greatest(high, load<Half>(batch.highs + first)));
}

inline void read_short_rows(const ShortRows& table, const RowId* rows, Batch& batch) {
  // So many rows stay in the first-level cache, for the next columns.
  constexpr int kChunk = 128;
  const auto read = table.length <= kCacheLine / 2 ? read_columns<kCacheLine / 2>
                    : table.length <= kCacheLine   ? read_columns<kCacheLine>
                                                   : read_columns<2 * kCacheLine>;
  for (int begin = 0; begin < batch.count; begin += kChunk) {
    for (int first = 0; first < batch.size; first += kHalf) {
      read(table, rows, begin, least(begin + kChunk, batch.count), first, batch);
    }
  }
}

}  // namespace gapforest::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
