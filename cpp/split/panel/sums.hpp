// Sums the terms that each cut sends right, in all lanes of a strip: the hottest loops of a fit on
// a wide table. Cuts and sums are both laid out as cuts x kStripWidth. Only kernels.cpp includes
// it.
#pragma once

#include "simd/lanes.hpp"
#include "split/panel/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel {

using namespace simd::GAPFOREST_KERNEL_ISA;

constexpr int kVectorBytes = sizeof(Bytes);

// The rows of a node within a strip.
template <class Cell>
struct StripRows {
  const Cell* cells;
  const RowId* numbers;
  // The lanes from here on are idle, and their sums may be anything.
  int n_lanes;

  [[nodiscard]] const Cell* operator[](std::ptrdiff_t i) const {
    return cells + (std::ptrdiff_t{numbers[i]} * kStripWidth);
  }
};

// The terms and the rows of one channel, which has at least one row.
struct Channel {
  const FixedPoint* terms;
  std::ptrdiff_t begin;
  std::ptrdiff_t end;
};

// Sums in 32 bits. That takes several passes, each over as many lanes as the registers can sum.
template <int kCuts, class Cell>
void sum_in_ints(StripRows<Cell> rows, Channel channel, const Code* cuts, FixedPoint* sums) {
  // Rows that stay in the L1 cache from one pass to the next.
  constexpr std::ptrdiff_t kRun = 256;
  constexpr int kSumRegisters = kLanes == 16 ? 16 : 8;
  constexpr int kParts =
      kSumRegisters / kCuts < kStripWidth / kLanes ? kSumRegisters / kCuts : kStripWidth / kLanes;
  for (std::ptrdiff_t first = channel.begin; first < channel.end; first += kRun) {
    const std::ptrdiff_t last = min(first + kRun, channel.end);
    for (std::ptrdiff_t lane = 0; lane < rows.n_lanes; lane += std::ptrdiff_t{kParts} * kLanes) {
      const auto place = [=](std::ptrdiff_t cut, std::ptrdiff_t part) {
        return lane + (cut * kStripWidth) + (part * kLanes);
      };
      Ints partial[kCuts][kParts] = {};
      for (std::ptrdiff_t i = first; i < last; ++i) {
        const Ints term = broadcast(channel.terms[i]);
#pragma GCC unroll 8
        for (int part = 0; part < kParts; ++part) {
          const Ints cells = load_widened(rows[i] + place(0, part));
#pragma GCC unroll 8
          for (int cut = 0; cut < kCuts; ++cut) {
            Ints& sum = partial[cut][part];
            sum = add_if_greater(sum, term, cells, load(cuts + place(cut, part)));
          }
        }
      }
#pragma GCC unroll 16
      for (int v = 0; v < kCuts * kParts; ++v) {
        FixedPoint* target = sums + place(v / kParts, v % kParts);
        const Ints earlier = first == channel.begin ? Ints{} : load(target);
        store(target, earlier + partial[v / kParts][v % kParts]);
      }
    }
  }
}

// Cuts as signed bytes, which is how processors compare them: a cell c stands as c - 128.
template <int kCuts>
struct ByteCuts {
  // A vector that is longer than a row holds two cuts of every lane.
  static constexpr int kStep = kVectorBytes > kStripWidth ? kVectorBytes : kStripWidth;
  static constexpr int kVectors = ((kCuts * kStripWidth) + kStep - 1) / kStep;
  static constexpr std::int8_t kOffset = -128;

  explicit ByteCuts(const Code* cuts) {
    for (int i = 0; i < kVectors * kStep; i += kLanes) {
      store_saturated(bytes + i, load(cuts + (i % (kCuts * kStripWidth))) + kOffset);
    }
  }

  alignas(Bytes) std::int8_t bytes[kVectors * kStep];
};

// Sums in bytes, four times as many to a vector. The rows are taken in runs whose terms total at
// most 255, and the bytes are widened after each. No term may exceed that.
template <int kCuts>
void sum_in_bytes(StripRows<std::uint8_t> rows, Channel channel, const ByteCuts<kCuts>& cuts,
                  FixedPoint* sums) {
  constexpr int kVectors = ByteCuts<kCuts>::kVectors;
  constexpr std::ptrdiff_t kStep = ByteCuts<kCuts>::kStep;
  alignas(Bytes) std::uint8_t bytes[kVectors * kStep];
  for (std::ptrdiff_t first = channel.begin, i = first; first < channel.end; first = i) {
    for (std::ptrdiff_t lane = 0; lane < kStripWidth; lane += kVectorBytes) {
      Bytes partial[kVectors] = {};
      i = first;
      for (int room = 255; i < channel.end && (room -= channel.terms[i]) >= 0; ++i) {
        const auto term = broadcast<Bytes>(static_cast<std::int8_t>(channel.terms[i]));
        const Bytes cells = load_repeated(rows[i] + lane) ^ ByteCuts<kCuts>::kOffset;
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          const auto cut = load<Bytes>(cuts.bytes + (v * kStep) + lane);
          partial[v] = add_if_greater(partial[v], term, cells, cut);
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) store(bytes + (v * kStep) + lane, partial[v]);
    }
    if (first == channel.begin) {
      for (int j = 0; j < kCuts * kStripWidth; j += kLanes)
        store(sums + j, load_widened(bytes + j));
    } else {
      for (int j = 0; j < kCuts * kStripWidth; j += kLanes) {
        store(sums + j, load(sums + j) + load_widened(bytes + j));
      }
    }
  }
}

// How many low bits `count` terms and a carry must drop, for any sum of them to fit 16 bits.
inline unsigned bits_to_drop(const FixedPoint* terms, int count, FixedPoint carry) {
  // Their sizes then total under 2^14, which leaves room for the carries between them.
  constexpr int kSumBits = 14;
  Ints sizes{};
  for (int i = 0; i < count; i += kLanes) {
    sizes += iota() < count - i ? max(load(terms + i), -load(terms + i)) : Ints{};
  }
  const auto total = static_cast<unsigned>(reduce_sum(sizes) + carry);
  return max(32 - __builtin_clz(total | 1U) - kSumBits, 0);
}

constexpr int kShorts = sizeof(SignedShorts) / sizeof(std::int16_t);

// Writes partial * 2^shift to `sums`, or adds it to them.
[[gnu::always_inline]] inline void widen_shorts(SignedShorts partial, unsigned shift, bool adds,
                                                FixedPoint* sums) {
  alignas(Ints) std::uint16_t shorts[kShorts];
  store(shorts, partial);
  for (int j = 0; j < kShorts; j += kLanes) {
    // Shifting up and down again extends the sign.
    const Ints sum = ((load_widened(shorts + j) << 16) >> 16) << shift;
    store(sums + j, (adds ? load(sums + j) : Ints{}) + sum);
  }
}

// Sums in 16 bits, roughly. Each run of rows drops as many low bits of its terms as it must. What
// one row drops is carried to the next, so errors cancel, however few distinct terms there are.
template <int kCuts>
void sum_in_shorts(StripRows<std::uint8_t> rows, Channel channel, const ByteCuts<kCuts>& byte_cuts,
                   FixedPoint* sums) {
  // An average term keeps at least six bits.
  constexpr std::ptrdiff_t kRun = 128;
  const auto* cut_bytes = reinterpret_cast<const std::uint8_t*>(byte_cuts.bytes);
  FixedPoint carry = 0;
  for (std::ptrdiff_t first = channel.begin; first < channel.end; first += kRun) {
    const auto count = static_cast<int>(min(kRun, channel.end - first));
    const FixedPoint* terms = channel.terms + first;
    const unsigned shift = bits_to_drop(terms, count, carry);
    const FixedPoint carried_in = carry;
    for (std::ptrdiff_t lane = 0; lane < rows.n_lanes; lane += kShorts) {
      SignedShorts cuts[kCuts];
      SignedShorts partial[kCuts];
#pragma GCC unroll 8
      for (std::ptrdiff_t cut = 0; cut < kCuts; ++cut) {
        cuts[cut] = load_shorts(cut_bytes + (cut * kStripWidth) + lane) ^ 128;
        partial[cut] = SignedShorts{};
      }
      carry = carried_in;
      for (int i = 0; i < count; ++i) {
        carry += terms[i];
        // NOLINTNEXTLINE(bugprone-signed-bitwise): an arithmetic shift, which rounds down.
        const auto term = broadcast<SignedShorts>(static_cast<std::int16_t>(carry >> shift));
        carry = static_cast<FixedPoint>(static_cast<unsigned>(carry) & ((1U << shift) - 1));
        const SignedShorts cells = load_shorts(rows[first + i] + lane);
#pragma GCC unroll 8
        for (int cut = 0; cut < kCuts; ++cut) {
          partial[cut] = add_if_greater(partial[cut], term, cells, cuts[cut]);
        }
      }
#pragma GCC unroll 8
      for (std::ptrdiff_t cut = 0; cut < kCuts; ++cut) {
        widen_shorts(partial[cut], shift, first > channel.begin, sums + (cut * kStripWidth) + lane);
      }
    }
  }
}

// Writes the sums of every channel, kPanelStride apart.
template <int kCuts, class Cell>
void sum_channels(StripRows<Cell> rows, const PanelNode& panel_node, const Code* cuts,
                  FixedPoint* sums) {
  const QuantizedNode& node = *panel_node.node;
  const RowTerms terms = *panel_node.rows;
  const ByteCuts<kCuts> byte_cuts(cuts);
  const auto sum = [&](Channel channel, bool has_small_terms) {
    FixedPoint* target = sums;
    sums += kPanelStride;
    if constexpr (sizeof(Cell) == 1) {
      if (has_small_terms) return sum_in_bytes(rows, channel, byte_cuts, target);
      // Responses are rounded only if weights are small, so this is not a channel of weights.
      if (kCuts > 1 && panel_node.rounds_responses)
        return sum_in_shorts(rows, channel, byte_cuts, target);
    }
    sum_in_ints<kCuts>(rows, channel, cuts, target);
  };
  for (int label = 0, begin = 0; label < node.n_classes; begin = terms.class_ends[label++]) {
    sum({terms.terms, begin, terms.class_ends[label]}, panel_node.has_small_weights);
  }
  for (int array = 1; array < node.n_arrays; ++array) {
    const bool counts_rows = node.min_rows > 1 && array == node.n_arrays - 1;
    sum({terms.terms + (array * terms.array_stride), 0, terms.count}, counts_rows);
  }
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel
// NOLINTEND(modernize-avoid-c-arrays)
