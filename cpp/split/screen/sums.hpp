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
// So many are summed, in several passes, before they are scored.
constexpr int kVectorsPerGroup = 192 / kLanes;
static_assert(std::ptrdiff_t{kVectorsPerGroup} * kLanes <= kChannelStride);
static_assert(kVectorsPerGroup % kVectorsPerPass == 0 && kVectorsPerPass % kVectorsPerColumn == 0);

// Maps a column's codes to signed bytes, such that no code crosses any of its coarse cuts.
struct ByteMap {
  Code offset;
  unsigned shift;
  // The column's highest code gets one more, so that it can be cut off alone. That may be 128,
  // which is stored as 127: still above every cut.
  Code high;

  [[nodiscard]] Ints of(Ints codes) const { return ((codes + offset) >> shift) - (codes == high); }
};

// Some cut vectors, and for each the codes of its column.
struct Group {
  int count;
  const Code* const* codes;
  const Ints* cuts;
  // Null unless sums may be taken in bytes. Then the cuts as bytes, and a map for each column.
  const Ints* byte_cuts;
  const ByteMap* byte_maps;
};

// The array and some rows of one channel, and where their sums go.
struct ChannelRows {
  const FixedPoint* terms;
  std::ptrdiff_t begin;
  std::ptrdiff_t end;
  FixedPoint* sums;
};

// Calls use(first, width) until `count` vectors are done. Each width is a constant, so that its
// loop is compiled for just that many.
template <int kVectors = kVectorsPerPass, class Use>
[[gnu::always_inline]] inline void for_each_pass(int count, Use use, int first = 0) {
  for (; count - first >= kVectors; first += kVectors) {
    use(first, std::integral_constant<int, kVectors>{});
    if (kVectors < kVectorsPerPass) return;
  }
  if constexpr (kVectors > 1) {
    if (first < count) for_each_pass<kVectors - 1>(count, use, first);
  }
}

inline void add_to(FixedPoint* sums, std::ptrdiff_t vector, Ints amounts) {
  store(sums + (vector * kLanes), load(sums + (vector * kLanes)) + amounts);
}

// A copy of some cut vectors of a group. Stores of sums cannot alias it, so it stays in registers.
template <int kVectors>
class Pass {
 public:
  Pass(const Group& group, int first) {
    for (int v = 0; v < kVectors; ++v) {
      codes_[v] = group.codes[first + v];
      cuts_[v] = group.cuts[first + v];
    }
  }

  // Sums `count` rows from `begin` on, whose terms start at `terms`, and calls use(v, sums).
  template <class Use>
  [[gnu::always_inline]] void sum(const FixedPoint* terms, std::ptrdiff_t begin,
                                  std::ptrdiff_t count, Use use) const {
    Ints sums[kVectors] = {};
    for (std::ptrdiff_t i = 0; i < count; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        sums[v] =
            add_if_greater(sums[v], broadcast(terms[i]), broadcast(codes_[v][begin + i]), cuts_[v]);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) use(v, sums[v]);
  }

 private:
  const Code* codes_[kVectors];
  Ints cuts_[kVectors];
};

// The sums of the weights and of the first output, at the cost of one: a row's two terms share a
// word. After `run` rows, before either part can overflow, the two are taken apart.
[[gnu::always_inline]] inline void add_rows_in_words(const Group& group, ChannelRows rows,
                                                     std::ptrdiff_t array_stride, int run) {
  alignas(Ints) FixedPoint words[kMaxWordWeight + kLanes];
  for (std::ptrdiff_t begin = rows.begin; begin < rows.end; begin += run) {
    const auto count = min<std::ptrdiff_t>(rows.end - begin, run);
    const FixedPoint* weights = rows.terms + begin;
    for (std::ptrdiff_t i = 0; i < count; i += kLanes) {
      store(words + i, load(weights + i) + (load(weights + array_stride + i) << kWeightBits));
    }
    for_each_pass(group.count, [&](int first, auto width) __attribute__((always_inline)) {
      Pass<width>(group, first).sum(words, begin, count, [&](int v, Ints sums) {
        add_to(rows.sums, first + v, sums & kMaxWordWeight);
        add_to(rows.sums + kChannelStride, first + v, sums >> kWeightBits);
      });
    });
  }
}

// A pass over four rows at a time. Each of a lane's four bytes compares a different row with the
// lane's cut. The terms are in bytes already, and filled up to a vector with zeros.
template <int kVectors>
[[gnu::always_inline]] inline void add_pass_in_bytes(const Group& group, int first,
                                                     const std::int8_t* terms, ChannelRows rows) {
  constexpr int kColumns = (kVectors + kVectorsPerColumn - 1) / kVectorsPerColumn;
  const std::ptrdiff_t count = rows.end - rows.begin;
  // Local copies cannot alias the stores of bytes, so they stay in registers.
  ByteMap maps[kColumns];
  const Code* codes[kColumns];
  for (int j = 0; j < kColumns; ++j) {
    maps[j] = group.byte_maps[(first / kVectorsPerColumn) + j];
    codes[j] = group.codes[first + (j * kVectorsPerColumn)] + rows.begin;
  }
  alignas(Ints) std::int8_t bytes[kColumns][kMaxByteRun];
  for (std::ptrdiff_t i = 0; i < count; i += kLanes) {
#pragma GCC unroll 8
    for (int j = 0; j < kColumns; ++j)
      store_saturated(&bytes[j][i], maps[j].of(load(codes[j] + i)));
  }
  Bytes partial[kVectors] = {};
  for (std::ptrdiff_t i = 0; i < count; i += sizeof(Code)) {
    const auto four = [=](const std::int8_t* some) {
      return bit_cast<Bytes>(broadcast(load<Code>(some + i)));
    };
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      partial[v] = add_if_greater(partial[v], four(terms), four(bytes[v / kVectorsPerColumn]),
                                  bit_cast<Bytes>(group.byte_cuts[first + v]));
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) add_to(rows.sums, first + v, sum_bytes(partial[v]));
}

// The sums of one channel, in bytes. They are widened after `run` rows, before any can overflow.
[[gnu::always_inline]] inline void add_rows_in_bytes(const Group& group, ChannelRows rows,
                                                     int run) {
  alignas(Ints) std::int8_t terms[kMaxByteRun];
  for (std::ptrdiff_t begin = rows.begin; begin < rows.end; begin += run) {
    const int count = static_cast<int>(min<std::ptrdiff_t>(rows.end - begin, run));
    for (int i = 0; i < count; i += kLanes) {
      store_saturated(terms + i, iota() < count - i ? load(rows.terms + begin + i) : Ints{});
    }
    for_each_pass(group.count, [&](int first, auto width) __attribute__((always_inline)) {
      add_pass_in_bytes<width>(group, first, terms, {nullptr, begin, begin + count, rows.sums});
    });
  }
}

// Writes every channel's sums to `node.sums`.
[[gnu::always_inline]] inline void sum_channels(const QuantizedNode& node, const RowTerms& rows,
                                                const Group& group) {
  // Fewer rows do not repay their packing into bytes.
  constexpr int kMinByteRows = 24;
  const int n_classes = node.n_classes;
  const int n_channels = n_classes + node.n_arrays - 1;
  // Sums that are taken in runs start at what is carried.
  const auto start = [&](int channel) {
    FixedPoint* sums = node.sums + (channel * kChannelStride);
    const Ints carried = broadcast(rows.carried[channel]);
    for (std::ptrdiff_t v = 0, count = group.count; v < count; ++v) {
      store(sums + (v * kLanes), carried);
    }
  };
  const auto rows_of = [&](int channel) -> ChannelRows {
    FixedPoint* sums = node.sums + (channel * kChannelStride);
    if (channel >= n_classes) {
      return {rows.terms + ((channel - n_classes + 1) * rows.array_stride), 0, rows.count, sums};
    }
    return {
        rows.terms,
        channel > 0 ? rows.class_ends[channel - 1] : 0,
        rows.class_ends[channel],
        sums,
    };
  };
  const auto takes_bytes = [&](const ChannelRows& some) {
    return group.byte_cuts != nullptr && some.end - some.begin >= kMinByteRows;
  };

  int n_done = 0;
  if (n_classes == 1 && node.word_run > 0) {
    start(n_done++);
    start(n_done++);
    add_rows_in_words(group, rows_of(0), rows.array_stride, node.word_run);
    if (n_done == n_channels) return;
  }
  for (int channel = 0; group.byte_cuts != nullptr && channel < n_channels; ++channel) {
    if (!takes_bytes(rows_of(channel))) continue;
    start(channel);
    add_rows_in_bytes(group, rows_of(channel), node.byte_run);
  }
  // The channels are the inner loop, because among many classes each has only a few rows.
  for_each_pass(group.count, [&](int first, auto width) __attribute__((always_inline)) {
    const Pass<width> pass(group, first);
    for (int channel = n_done; channel < n_channels; ++channel) {
      const ChannelRows some = rows_of(channel);
      if (takes_bytes(some)) continue;
      const Ints carried = broadcast(rows.carried[channel]);
      pass.sum(some.terms + some.begin, some.begin, some.end - some.begin,
               [&](std::ptrdiff_t v, Ints sums) {
                 store(some.sums + ((first + v) * kLanes), sums + carried);
               });
    }
  });
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
