#include "split/candidates/missing.hpp"

#include <algorithm>

namespace gapforest::split {

void push_with_missing(CandidateQueue& queue, Candidate candidate, const NodeColumn& column) {
  const Code* codes = column.codes;
  const Code low = lowest_present(queue.contest().kernels(), column);
  const Code high = column.range.high;
  const auto push_as = [&](Code missing) {
    NodeColumn recoded = queue.new_column();
    recoded.range = {std::min(low, missing), std::max(high, missing)};
    std::transform(codes, codes + column.count, recoded.codes,
                   [=](Code code) { return code == data::kMissingCode ? missing : code; });
    candidate.missing = missing;
    // Cuts start at `low`, so that only the first candidate splits off NaN alone. Otherwise the two
    // would tie there.
    queue.push(candidate, recoded, low);
  };
  push_as(high + 1);
  if (low < high) push_as(low - 1);
}

void push_feature(CandidateQueue& queue, FeatureId feature, const NodeColumn& column) {
  const Candidate candidate{model::NodeKind::threshold, feature};
  if (holds_missing(queue.contest().problem().table.columns[feature], column)) {
    push_with_missing(queue, candidate, column);
  } else {
    queue.push(candidate, column);
  }
}

Neighbours find_neighbours(const Kernels& kernels, Leader& winner) {
  const NodeColumn& column = winner.column;
  Code& missing = winner.candidate.missing;
  if (missing == winner.cut.code) {
    const Code high = column.range.high;
    std::replace(column.codes, column.codes + column.count, missing, high + 1);
    missing = high + 1;
    winner.cut.code = high;
  }
  return kernels.neighbours(column.codes, column.count, winner.cut.code);
}

}  // namespace gapforest::split
