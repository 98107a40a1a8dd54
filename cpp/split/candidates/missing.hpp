// Missing values in a numeric column. NaN has no place in the order of the values, so a column that
// holds some becomes two candidates: one with NaN coded above all values, and one with it below.
// Between them, their cuts send NaN to either side of every threshold, or split it off alone.
#pragma once

#include "split/contest.hpp"
#include "split/rule.hpp"

namespace gapforest::split {

// Whether `column`, as it was read from the table's `feature`, has NaN in the node.
inline bool holds_missing(const data::Column& feature, const NodeColumn& column) {
  return feature.has_missing && column.range.low == data::kMissingCode;
}

// The least code other than kMissingCode. The column must have both.
inline Code lowest_present(const Kernels& kernels, const NodeColumn& column) {
  return column.codes[kernels.neighbours(column.codes, column.count, data::kMissingCode).right];
}

// Pushes recoded copies of a dense column that has both NaN, as kMissingCode, and values.
void push_with_missing(CandidateQueue& queue, Candidate candidate, const NodeColumn& column);

// Pushes a numeric feature as it was read, with or without NaN. It must not be constant.
void push_feature(CandidateQueue& queue, FeatureId feature, const NodeColumn& column);

// The rows next to the winning cut. If the cut splits off NaN alone, this first recodes the column
// so that NaN is on the right: a rule has just one form for that split, an infinite threshold.
Neighbours find_neighbours(const Kernels& kernels, Leader& winner);

inline MissingSide missing_side(const Leader& winner) {
  if (winner.candidate.missing == data::kNoCode) return MissingSide::unseen;
  return winner.candidate.missing > winner.cut.code ? MissingSide::right : MissingSide::left;
}

// Sets the side of NaN, and either an infinite threshold or the rows that it lies between.
inline void write_threshold(const Leader& winner, Neighbours beside, const NodeRows& rows,
                            SplitRule& rule) {
  rule.missing_side = missing_side(winner);
  if (winner.column.codes[beside.right] == winner.candidate.missing) {
    rule.threshold = kInfinity;
  } else {
    rule.midway_between = AdjacentRows{rows.numbers[beside.left], rows.numbers[beside.right]};
  }
}

}  // namespace gapforest::split
