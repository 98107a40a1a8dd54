#include "split/candidates/bin_refiner.hpp"

#include <algorithm>
#include <numeric>

#include "base/code_path.hpp"

namespace gapforest::split {
namespace {

const CodePath kRankAllPath("split.merged_bins.rank_all");
const CodePath kRankNearCutPath("split.merged_bins.rank_near_cut");

}  // namespace

NodeColumn BinRefiner::rank_all(FeatureId feature, const NodeRows& rows) {
  kRankAllPath.mark();
  indices_.resize(rows.count);
  std::iota(indices_.begin(), indices_.end(), 0);
  Code* codes = codes_.at_least(rows.count + kPadding);
  const Code highest = rank_chosen_rows(feature, rows, data::kMissingCode, codes);
  return {codes, rows.count, nullptr, {data::kMissingCode, highest}};
}

void BinRefiner::rank_near_cut(const NodeRows& rows, Neighbours beside, Leader& winner) {
  kRankNearCutPath.mark();
  NodeColumn& column = winner.column;
  Code& missing = winner.candidate.missing;
  Code* codes = column.codes;
  const int count = rows.count;
  const Code low = codes[beside.left];
  const Code high = codes[beside.right] == missing ? low : codes[beside.right];
  indices_.clear();
  for (int i = 0; i < count; ++i) {
    // low <= code <= high, as one comparison that is rarely true and so well predicted.
    if (static_cast<unsigned>(codes[i] - low) <= static_cast<unsigned>(high - low)) {
      indices_.push_back(i);
    }
  }
  const auto goes_left = [&](int i) { return codes[i] == low; };
  const auto n_left =
      std::partition(indices_.begin(), indices_.end(), goes_left) - indices_.begin();
  // There are at most as many new ranks as rows.
  const auto shift = static_cast<Code>(indices_.size());
  for (int i = 0; i < count; ++i) codes[i] += codes[i] > high ? shift : 0;
  if (missing != data::kNoCode && missing > high) missing += shift;
  const Code last = rank_chosen_rows(winner.candidate.feature, rows, low, codes);
  column.range.high = column.range.high > high ? column.range.high + shift : last;

  Cut& cut = winner.cut;
  cut.code = low;
  for (std::ptrdiff_t i = 0; i < n_left; ++i) cut.code = std::max(cut.code, codes[indices_[i]]);
  cut.unsearched = {low, last};
}

Code BinRefiner::rank_chosen_rows(FeatureId feature, const NodeRows& rows, Code first,
                                  Code* codes) {
  cells_.clear();
  for (const int i : indices_) cells_.push_back({rows.numbers[i], feature});
  table_->look_up(cells_, values_);
  // The ranker lists only the cells that are not zero.
  const Code zero = ranker_.rank<double>({values_.data(), values_.size()}, false).zero_code;
  if (zero != data::kNoCode) {
    for (const int i : indices_) codes[i] = first + zero;
  }
  for (const data::Ranker::Cell cell : ranker_.cells()) {
    codes[indices_[cell.index]] = first + static_cast<Code>(cell.key);
  }
  return first + ranker_.highest();
}

}  // namespace gapforest::split
