// The inner loops of the screen. They use neither a histogram nor a sort. A vector lane is one cut
// of one column, and every row is compared with all the cuts at once:
//
//   for each row:  sums += code[row] > cuts ? term[row] : 0
//
// That gives, for each cut, the totals of its right side; the left side has the rest. Terms are
// integers, so the order of addition does not matter, and every instruction set gives the same
// bits.
//
//   term        what a row adds to a sum, in fixed point: its weight, its weighted response, or 1
//   array       one term for each row. Array 0 holds the weights, then comes one for each numeric
//               output, and last, if min_samples_leaf > 1, an array of ones that counts rows.
//   channel     one of the sums that a cut needs. Array 0 gives a channel for each class, since the
//               rows are sorted by class. Every further array is one channel.
//   cut vector  one vector of cuts, all of the same column
//
// Regression counts as having one class. So three classes give the channels (w0, w1, w2), and one
// numeric output gives (w, w * y).
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

using FixedPoint = std::int32_t;

// The cuts that are screened in each column: one vector of the widest kind.
constexpr int kScreenCuts = 16;
// Up to this many rows, trying every cut costs no more than screening and refining.
constexpr int kFewRows = 32;
// The most rows that are summed in bytes, before the sums are widened.
constexpr int kMaxByteRun = 256;
// In regression, a row's weight and its term of the first output are summed in one word, of which
// the weight has this many low bits.
constexpr unsigned kWeightBits = 8;
constexpr FixedPoint kMaxWordWeight = (1U << kWeightBits) - 1;
// The room for one channel's sums in QuantizedNode::sums. It is an odd number of cache lines, so
// that the channels use different cache sets.
constexpr std::ptrdiff_t kChannelStride = 208;

// The terms of a node's rows, or of some of them.
struct RowTerms {
  int count;
  // By class, the index just past its last row.
  std::int32_t* class_ends;
  // Arrays x rows.
  FixedPoint* terms;
  std::ptrdiff_t array_stride;
  // By channel, the sum over the rows that were left out, but go right at every cut to be tried.
  FixedPoint* carried;
};

// What the kernels know about the whole node.
struct QuantizedNode {
  int n_classes;
  int n_arrays;
  // The channels that enter the gain. If min_rows > 1, the one after them counts rows.
  int n_scored;
  // The channel of the heaviest class, which variance_gains does not read.
  int heaviest;
  // Otherwise the impurity is the variance, which for classes is the Gini impurity.
  bool uses_entropy;
  FixedPoint weight;
  // What each side must have.
  FixedPoint min_weight;
  FixedPoint min_rows;
  // The weights of this many rows, dealt into four bytes, cannot overflow one. It is a multiple of
  // kPadding, and zero if sums in bytes are not possible.
  int byte_run;
  // The same for sums in one word: so many rows weigh at most kMaxWordWeight, and their terms fit
  // the other bits.
  int word_run;
  // By channel: the node's total, and that total over the node's weight.
  const FixedPoint* totals;
  const float* means;
  // Scratch space, channels x kChannelStride.
  FixedPoint* sums;
};

// The gain of a cut that leaves too little on one side. All others gain zero or more.
constexpr float kNoGain = -1;

// The best cut of some columns. The fields are as in Cut.
struct BestCut {
  float gain;
  int column;
  Code cut;
  CodeInterval unsearched;
};

// Two neighbouring cuts of a column, between which lies the middle of the node's rows.
struct DenseInterval {
  int column;
  CodeInterval codes;
};

struct DenseIntervals {
  int count;
  DenseInterval* items;
};

struct CutSpacing {
  // kScreenCuts fractions of a column's range, ascending from 0 to 1.
  const float* fractions;
  // Whether cuts are rounded to 255 steps of the range, so that codes can be compared as bytes.
  bool is_coarse;
};

// Each search takes some `columns` of a batch, all of which have a code for each of `rows`.
struct ScreenKernels {
  // Tries the cut just below each row's code. There are at most kFewRows rows.
  BestCut (*try_every_cut)(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                           ColumnSet columns);
  // Tries kScreenCuts cuts of each column; in a narrow column, that is every cut. Overwrites
  // `dense`, which needs room for an interval in each column.
  BestCut (*try_spaced_cuts)(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                             ColumnSet columns, CutSpacing spacing, DenseIntervals& dense);
  // Tries cuts[j] in column j.
  BestCut (*try_given_cuts)(const QuantizedNode& node, const RowTerms& rows, const Batch& batch,
                            ColumnSet columns, const Code* cuts);

  // Copies the rows whose codes lie in `interval`, and adds those above it to `kept.carried`.
  void (*keep_interval)(const QuantizedNode& node, const RowTerms& rows, const Code* codes,
                        CodeInterval interval, RowTerms& kept, Code* kept_codes);

  // Both write terms, rounded toward zero, fill up the last vector with zeros, and return the
  // total. weight * scale, but at least 1.
  FixedPoint (*quantize_weights)(const double* weights, int count, double scale, FixedPoint* terms);
  // weight * (target - origin) * scale. With `rounds_first`, the rest is rounded before the weight
  // is applied, so that a weight of k gives exactly the sum of k rows.
  FixedPoint (*quantize_targets)(const double* weights, const double* targets, int count,
                                 double origin, double scale, bool rounds_first, FixedPoint* terms);

  static const ScreenKernels baseline, avx2, avx512;
};

}  // namespace gapforest::split
