// The inner loops of the panel search (search.hpp). A vector lane is a feature: one load fetches a
// row's cells in all the features of a strip, and one comparison puts a cut to each of them.
//
//   for each row and cut:  sums[cut] += cells[row] > cuts[cut] ? term[row] : 0
//
// Terms, channels and gains are those of the screen (screen/kernels.hpp). Sums are integers, so
// every instruction set gives the same bits.
//
//   cell    a code, or for a best cut its top byte: see CellMap
//   strip   the cells of up to kStripWidth features, stored by row
//   panel   the strips of all the features that were drawn for one depth of a tree
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"
#include "split/screen/kernels.hpp"

namespace gapforest::split {

constexpr int kStripWidth = kMaxBatch;
// A strip is filled in blocks of this many rows, so it needs room for a whole number of them.
constexpr std::size_t kStripBlock = 64;
// The cuts that one pass over the rows tries in each feature.
constexpr int kPanelCuts = 8;
// The room for one channel's sums: those of the cuts, and of one more that sets NaN apart.
constexpr std::ptrdiff_t kPanelStride = std::ptrdiff_t{kPanelCuts + 1} * kStripWidth;

// The heaviest row whose responses may be rounded.
constexpr int kMaxPackedWeight = 15;

// Turns codes of two bytes into cells of one, keeping their order. It rounds up, so code 0 has a
// cell to itself: that code is NaN, or the zero of a column that has many.
struct CellMap {
  unsigned shift = 0;

  template <class Codes>
  [[nodiscard, gnu::always_inline]] Codes of(Codes codes) const {
    const auto top_code = static_cast<std::uint16_t>(255U << shift);
    const auto rounding = static_cast<std::uint16_t>((1U << shift) - 1);
    const Codes top = Codes{} + top_code;
    return ((codes < top ? codes : top) + rounding) >> shift;
  }
};

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
// By lane, the table's column. Idle lanes must have one too.
struct StripSource {
  const void* columns[kStripWidth];
  // Used only if the cells are narrower than the codes.
  CellMap maps[kStripWidth];
  // In bytes, 1 or 2.
  int code_width;
};
// NOLINTEND(modernize-avoid-c-arrays)

struct Strip {
  // kStripWidth cells for each row of the table.
  void* cells;
  // In bytes, 1 or 2.
  int cell_width;
  // By lane, its feature's place in the draw: the earliest wins a tie. Null if the lanes are in the
  // order of the draw.
  const std::int32_t* places;
};

struct PanelNode {
  const QuantizedNode* node;
  const RowTerms* rows;
  // As in NodeRows.
  const RowId* numbers;
  // Whether the terms of array 0 are small enough to be summed in bytes.
  bool has_small_weights;
  // Whether numeric outputs may be summed roughly (packed_terms.hpp), in all but try_given_cuts. No
  // row may then weigh more than kMaxPackedWeight. A gain like those of chance is then off by about
  // a hundredth, and a greater one by less.
  bool rounds_responses;
  // Whether spaced cuts are to set BestLane::dense.
  bool wants_dense;
  // Whether spaced cuts lie near the two ends of a lane's range, and not across it.
  bool looks_at_ends;
  // Scratch space, channels x kPanelStride.
  FixedPoint* sums;
};

struct BestLane {
  // kNoGain if no cut is allowed.
  float gain;
  int lane;
  // As in Cut, but in cells. They are of no use if the lane has NaN.
  Code cut;
  CodeInterval unsearched;
  // The lanes where the middle of the node's rows lies between two neighbouring cuts.
  ColumnSet dense;
};

// A Batch describes the lanes of a strip, and its lows, highs and cuts are cells. Each search looks
// at some `lanes`.
struct PanelKernels {
  // Transposes the first `n_rows` rows of the columns. It reads to the end of the last block.
  void (*fill)(const StripSource& source, std::size_t n_rows, Strip strip);

  // Sets the lows and the highs.
  void (*find_ranges)(Strip strip, const PanelNode& node, Batch& batch);
  // In the lanes of `missing`, raises the low to the least cell above 0.
  void (*skip_missing)(Strip strip, const PanelNode& node, ColumnSet missing, Batch& batch);

  // For cells of one byte. In the lanes of `missing`, cell 0 is NaN: it is tried on both sides of
  // each cut, and alone. The first spaces kPanelCuts cuts over each lane's range, and the second
  // cuts at the cells of every row, of which there are at most that many.
  BestLane (*try_spaced_cuts)(Strip strip, const PanelNode& node, const Batch& batch,
                              ColumnSet lanes, ColumnSet missing);
  BestLane (*try_every_cut)(Strip strip, const PanelNode& node, const Batch& batch, ColumnSet lanes,
                            ColumnSet missing);
  // Tries `batch.cuts`. In the lanes of `missing_right`, cell 0 goes right.
  BestLane (*try_given_cuts)(Strip strip, const PanelNode& node, const Batch& batch,
                             ColumnSet lanes, ColumnSet missing_right);

  static const PanelKernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
