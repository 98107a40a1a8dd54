// Sums the terms that each cut sends right: the hottest loops of a fit. One pass over the rows
// serves several cut vectors, whose sums stay in registers. Only kernels.cpp includes this.
#pragma once

#include "simd/lanes.hpp"
#include "split/screen/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// As many cut vectors as the registers hold, with their sums.
constexpr int kVectorsPerPass = kLanes > 4 ? 6 : 4;
// For the kScreenCuts spaced cuts of a column.
constexpr int kVectorsPerColumn = kScreenCuts / kLanes;
static_assert(std::ptrdiff_t{kVectorsPerPass} * kLanes <= kChannelStride);
static_assert(kVectorsPerPass % kVectorsPerColumn == 0);

// Maps a column's codes to signed bytes, such that no code crosses any of its coarse cuts.
struct ByteMap {
  Code offset;
  unsigned shift;
  // The column's highest code gets the highest byte to itself, so that it can be cut off alone.
  Code high;

  [[nodiscard]] Ints of(Ints codes) const {
    return codes == high ? broadcast(kMaxByte) : (codes + offset) >> shift;
  }
};

// The cut vectors of one pass, and for each the codes of its column.
struct Pass {
  const Code* const* codes;
  const Ints* cuts;
  // Null unless sums may be taken in bytes. Then the cuts as bytes, and a map for each column.
  const Ints* byte_cuts;
  const ByteMap* byte_maps;
};

// The array and the rows of one channel.
struct ChannelRows {
  const FixedPoint* terms;
  std::ptrdiff_t begin;
  std::ptrdiff_t end;
};

// Adds to kArrays channels at once, whose terms lie `array_stride` apart.
template <int kArrays, int kVectors>
[[gnu::always_inline]] inline void add_rows(const Code* const* codes, const Ints* cuts,
                                            ChannelRows rows, std::ptrdiff_t array_stride,
                                            Ints (&sums)[kArrays][kVectors]) {
  for (std::ptrdiff_t i = rows.begin; i < rows.end; ++i) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      for (int a = 0; a < kArrays; ++a) {
        const Ints term = broadcast(rows.terms[(a * array_stride) + i]);
        sums[a][v] = add_if_greater(sums[a][v], term, broadcast(codes[v][i]), cuts[v]);
      }
    }
  }
}

// The same sums for the weights and the first output, at the cost of one: a row's two terms share a
// word. After `run` rows, before either part can overflow, the two are taken apart.
template <int kVectors>
[[gnu::always_inline]] inline void add_rows_in_words(const Code* const* codes, const Ints* cuts,
                                                     const RowTerms& rows, int run,
                                                     Ints (&sums)[2][kVectors]) {
  alignas(Ints) FixedPoint words[kMaxWordWeight + kLanes];
  for (std::ptrdiff_t first = 0; first < rows.count; first += run) {
    const auto count = min<std::ptrdiff_t>(rows.count - first, run);
    const FixedPoint* weights = rows.terms + first;
    for (std::ptrdiff_t i = 0; i < count; i += kLanes) {
      store(words + i, load(weights + i) + (load(weights + rows.array_stride + i) << kWeightBits));
    }
    Ints partial[kVectors] = {};
    for (std::ptrdiff_t i = 0; i < count; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        partial[v] = add_if_greater(partial[v], broadcast(words[i]), broadcast(codes[v][first + i]),
                                    cuts[v]);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      sums[0][v] += partial[v] & kMaxWordWeight;
      sums[1][v] += partial[v] >> kWeightBits;
    }
  }
}

// The same sums for one channel, four rows at a time. Codes and terms are packed into bytes, and
// each of a lane's four bytes compares a different row with the lane's cut. After `run` rows,
// before any byte can overflow, the four are added to the lane's 32-bit sum.
template <int kVectors>
void add_rows_in_bytes(const Pass& pass, ChannelRows rows, int run, Ints* sums) {
  constexpr int kColumns = (kVectors + kVectorsPerColumn - 1) / kVectorsPerColumn;
  // The codes of each column, and then the terms.
  alignas(Ints) std::int8_t bytes[kColumns + 1][kMaxByteRun];
  for (std::ptrdiff_t first = rows.begin; first < rows.end; first += run) {
    const int count = static_cast<int>(min<std::ptrdiff_t>(rows.end - first, run));
    for (int i = 0; i < count; i += kLanes) {
      const Ints terms = load(rows.terms + first + i);
      store_saturated(&bytes[kColumns][i], iota() < count - i ? terms : Ints{});
#pragma GCC unroll 8
      for (std::ptrdiff_t j = 0; j < kColumns; ++j) {
        const Ints codes = load(pass.codes[j * kVectorsPerColumn] + first + i);
        store_saturated(&bytes[j][i], pass.byte_maps[j].of(codes));
      }
    }
    Bytes partial[kVectors] = {};
    for (std::ptrdiff_t i = 0; i < count; i += sizeof(Code)) {
      const auto four = [&](int j) { return bit_cast<Bytes>(broadcast(load<Code>(&bytes[j][i]))); };
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        partial[v] = add_if_greater(partial[v], four(kColumns), four(v / kVectorsPerColumn),
                                    bit_cast<Bytes>(pass.byte_cuts[v]));
      }
    }
    for (int v = 0; v < kVectors; ++v) sums[v] += sum_bytes(partial[v]);
  }
}

// Writes to `node.sums` every channel's sums for `n_vectors` cut vectors. The recursion picks the
// instance that is compiled for just that many.
template <int kVectors = kVectorsPerPass>
void sum_channels(const QuantizedNode& node, const RowTerms& shared_rows, const Pass& pass,
                  int n_vectors) {
  // Fewer rows do not repay their packing into bytes.
  constexpr int kMinByteRows = 24;
  if constexpr (kVectors > 1) {
    if (n_vectors < kVectors) return sum_channels<kVectors - 1>(node, shared_rows, pass, n_vectors);
  }
  // Local copies cannot alias the stores below, so they stay in registers.
  const RowTerms rows = shared_rows;
  FixedPoint* const out = node.sums;
  const int n_classes = node.n_classes;
  const Code* codes[kVectors];
  Ints cuts[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    codes[v] = pass.codes[v];
    cuts[v] = pass.cuts[v];
  }
  // Sums start at what is carried. GCC would clear them with `rep stos`, slow beside a small node.
  const auto start = [&](int channel, Ints* sums) {
    for (int v = 0; v < kVectors; ++v) sums[v] = broadcast(rows.carried[channel]);
  };
  const auto write = [&](int channel, const Ints* sums) {
    for (std::ptrdiff_t v = 0; v < kVectors; ++v) {
      store(out + (channel * kChannelStride) + (v * kLanes), sums[v]);
    }
  };
  int channel = 0;
  if (n_classes == 1) {
    // In regression, the weights and the first output share their comparisons.
    Ints sums[2][kVectors];
    start(0, sums[0]);
    start(1, sums[1]);
    if (node.word_run > 0) {
      add_rows_in_words(codes, cuts, rows, node.word_run, sums);
    } else {
      add_rows(codes, cuts, {rows.terms, 0, rows.count}, rows.array_stride, sums);
    }
    write(channel++, sums[0]);
    write(channel++, sums[1]);
  }
  for (int begin = 0; channel < n_classes + node.n_arrays - 1; ++channel) {
    ChannelRows some{rows.terms, 0, rows.count};
    if (channel < n_classes) {
      some.begin = begin;
      some.end = begin = rows.class_ends[channel];
    } else {
      some.terms += (channel - n_classes + 1) * rows.array_stride;
    }
    if (pass.byte_cuts != nullptr && some.end - some.begin >= kMinByteRows) {
      Ints sums[kVectors];
      start(channel, sums);
      add_rows_in_bytes<kVectors>(pass, some, node.byte_run, sums);
      write(channel, sums);
    } else {
      Ints sums[1][kVectors];
      start(channel, sums[0]);
      add_rows(codes, cuts, some, 0, sums);
      write(channel, sums[0]);
    }
  }
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
