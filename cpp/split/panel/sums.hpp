// Sums the terms that each cut sends right, in all lanes of a strip: the hottest loops of a fit on
// a wide table. Cuts and sums are both laid out as cuts x kStripWidth. Only kernels.cpp includes
// it.
#pragma once

#include "base/prefetch.hpp"
#include "simd/lanes.hpp"
#include "split/panel/kernels.hpp"
#include "split/panel/packed_terms.hpp"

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

// Adds `partial` to `sums`, which the first run only sets.
[[gnu::always_inline]] inline void add_run(Ints partial, bool is_first, FixedPoint* sums) {
  store(sums, (is_first ? Ints{} : load(sums)) + partial);
}

// Sums in 32 bits. That takes several passes, each over as many lanes as the registers can sum.
template <int kCuts, class Cell>
void sum_in_ints(StripRows<Cell> rows, Channel channel, const Cell* cuts, FixedPoint* sums) {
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
      Ints wide_cuts[kCuts][kParts];
      Ints partial[kCuts][kParts];
#pragma GCC unroll 16
      for (int v = 0; v < kCuts * kParts; ++v) {
        wide_cuts[v / kParts][v % kParts] = load_widened(cuts + place(v / kParts, v % kParts));
        partial[v / kParts][v % kParts] = Ints{};
      }
      for (std::ptrdiff_t i = first; i < last; ++i) {
        const Ints term = broadcast(channel.terms[i]);
#pragma GCC unroll 8
        for (int part = 0; part < kParts; ++part) {
          const Ints cells = load_widened(rows[i] + place(0, part));
#pragma GCC unroll 8
          for (int cut = 0; cut < kCuts; ++cut) {
            Ints& sum = partial[cut][part];
            sum = add_if_greater(sum, term, cells, wide_cuts[cut][part]);
          }
        }
      }
#pragma GCC unroll 16
      for (int v = 0; v < kCuts * kParts; ++v) {
        add_run(partial[v / kParts][v % kParts], first == channel.begin,
                sums + place(v / kParts, v % kParts));
      }
    }
  }
}

// As add_run, for kCount bytes.
template <int kCount>
[[gnu::always_inline]] inline void widen_bytes(const std::uint8_t* bytes, bool is_first,
                                               FixedPoint* sums) {
  if (is_first) {
    for (int j = 0; j < kCount; j += kLanes) store(sums + j, load_widened(bytes + j));
  } else {
    for (int j = 0; j < kCount; j += kLanes) {
      store(sums + j, load(sums + j) + load_widened(bytes + j));
    }
  }
}

// Sums in bytes, four times as many to a vector. The rows are taken in runs whose terms total at
// most 255, and the bytes are widened after each. No term may exceed that.
template <int kCuts>
void sum_in_bytes(StripRows<std::uint8_t> rows, Channel channel, const std::uint8_t* cuts,
                  FixedPoint* sums) {
  // A vector that is longer than a row holds two cuts of every lane.
  constexpr std::ptrdiff_t kStep = kVectorBytes > kStripWidth ? kVectorBytes : kStripWidth;
  constexpr int kVectors = ((std::ptrdiff_t{kCuts} * kStripWidth) + kStep - 1) / kStep;
  // Processors compare bytes as signed numbers, so a cell c stands as c - 128.
  constexpr std::int8_t kOffset = -128;
  alignas(Bytes) std::uint8_t bytes[kVectors * kStep];
  for (std::ptrdiff_t first = channel.begin, i = first; first < channel.end; first = i) {
    for (std::ptrdiff_t lane = 0; lane < kStripWidth; lane += kVectorBytes) {
      Bytes signed_cuts[kVectors];
      Bytes partial[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const std::uint8_t* some = cuts + (v * kStep) + lane;
        signed_cuts[v] = (kCuts == 1 ? load_repeated(some) : load<Bytes>(some)) ^ kOffset;
        partial[v] = Bytes{};
      }
      i = first;
      for (int room = 255; i < channel.end && (room -= channel.terms[i]) >= 0; ++i) {
        const auto term = broadcast<Bytes>(static_cast<std::int8_t>(channel.terms[i]));
        const Bytes cells = load_repeated(rows[i] + lane) ^ kOffset;
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          partial[v] = add_if_greater(partial[v], term, cells, signed_cuts[v]);
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) store(bytes + (v * kStep) + lane, partial[v]);
    }
    widen_bytes<kCuts * kStripWidth>(bytes, first == channel.begin, sums);
  }
}

constexpr int kShorts = sizeof(SignedShorts) / sizeof(std::int16_t);

// The sums of one pass over a PackedTerms, by cut and lane.
template <int kCuts>
struct ShortSums {
  alignas(Ints) std::uint16_t weights[kCuts][kShorts];
  alignas(Ints) std::uint16_t outputs[kCuts][kShorts];
};

// Sums the first kShorts lanes of `rows`. Were it inlined, the compiler would try to hold `sums` in
// the registers, which the cuts need.
template <int kCuts>
[[gnu::noinline]] void sum_packed(StripRows<std::uint8_t> rows, const PackedTerms& packed,
                                  const std::uint8_t* cuts, ShortSums<kCuts>& sums) {
  SignedShorts wide_cuts[kCuts];
  for (std::ptrdiff_t cut = 0; cut < kCuts; ++cut) {
    wide_cuts[cut] = load_shorts(cuts + (cut * kStripWidth));
    store(sums.weights[cut], SignedShorts{});
    store(sums.outputs[cut], SignedShorts{});
  }
  for (std::ptrdiff_t i = 0, count = packed.count(); i < count;) {
    const std::ptrdiff_t end = min(i + PackedTerms::kRun, count);
    SignedShorts partial[kCuts];
    for (SignedShorts& sum : partial) sum = SignedShorts{};
    do {
      // A large node has left the L1 cache since its ranges were found.
      prefetch_line(rows[i + kPadding]);
      const SignedShorts word = packed.word(i);
      const SignedShorts cells = load_shorts(rows[i]);
      for (int cut = 0; cut < kCuts; ++cut) {
        partial[cut] = add_if_greater(partial[cut], word, cells, wide_cuts[cut]);
      }
    } while (++i < end);
    const PackedTerms::Fields fields = packed.fields();
    for (int cut = 0; cut < kCuts; ++cut) {
      store(sums.weights[cut],
            load<SignedShorts>(sums.weights[cut]) + fields.weights(partial[cut]));
      store(sums.outputs[cut],
            load<SignedShorts>(sums.outputs[cut]) + fields.outputs(partial[cut]));
    }
  }
}

// Sums the weights and one output together, in 16 bits: the weights exactly, and the output
// roughly (packed_terms.hpp).
template <int kCuts>
void sum_in_shorts(StripRows<std::uint8_t> rows, const FixedPoint* weights, Channel output,
                   const std::uint8_t* cuts, FixedPoint* weight_sums, FixedPoint* output_sums) {
  PackedTerms packed;
  ShortSums<kCuts> sums;
  for (std::ptrdiff_t first = 0; first < output.end; first += PackedTerms::kMaxRows) {
    packed.pack(weights + first, output.terms + first, output.end - first);
    const PackedTerms::Fields fields = packed.fields();
    for (std::ptrdiff_t lane = 0; lane < rows.n_lanes; lane += kShorts) {
      sum_packed({rows.cells + lane, rows.numbers + first, kShorts}, packed, cuts + lane, sums);
      const auto widen = [&](auto earlier) {
        for (std::ptrdiff_t cut = 0; cut < kCuts; ++cut) {
          for (std::ptrdiff_t j = 0; j < kShorts; j += kLanes) {
            const std::ptrdiff_t place = (cut * kStripWidth) + lane + j;
            store(weight_sums + place,
                  earlier(weight_sums + place) + load_widened(sums.weights[cut] + j));
            store(output_sums + place, earlier(output_sums + place) +
                                           fields.restored(load_widened(sums.outputs[cut] + j)));
          }
        }
      };
      if (first == 0) {
        widen([](const FixedPoint*) { return Ints{}; });
      } else {
        widen([](const FixedPoint* earlier) { return load(earlier); });
      }
    }
  }
}

// Writes the sums of every channel, kPanelStride apart.
template <int kCuts, class Cell>
void sum_channels(StripRows<Cell> rows, const PanelNode& panel_node, const Cell* cuts,
                  FixedPoint* sums) {
  const QuantizedNode& node = *panel_node.node;
  const RowTerms terms = *panel_node.rows;
  const auto array = [&](int number) {
    return Channel{terms.terms + (number * terms.array_stride), 0, terms.count};
  };
  const auto sum = [&](int number, Channel channel, bool has_small_terms) {
    FixedPoint* target = sums + (number * kPanelStride);
    if constexpr (sizeof(Cell) == 1) {
      if (has_small_terms) return sum_in_bytes<kCuts>(rows, channel, cuts, target);
    }
    sum_in_ints<kCuts>(rows, channel, cuts, target);
  };
  if (node.min_rows > 1) sum(node.n_scored, array(node.n_arrays - 1), true);
  if constexpr (sizeof(Cell) == 1) {
    if (panel_node.rounds_responses) {
      for (int output = 1; output < node.n_scored; ++output) {
        sum_in_shorts<kCuts>(rows, terms.terms, array(output), cuts, sums,
                             sums + (output * kPanelStride));
      }
      return;
    }
  }
  for (int label = 0, begin = 0; label < node.n_classes; begin = terms.class_ends[label++]) {
    sum(label, {terms.terms, begin, terms.class_ends[label]}, panel_node.has_small_weights);
  }
  for (int output = node.n_classes; output < node.n_scored; ++output)
    sum(output, array(output), false);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel
// NOLINTEND(modernize-avoid-c-arrays)
