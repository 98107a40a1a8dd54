#include "split/sharpener.hpp"

#include <algorithm>
#include <numeric>

namespace gapforest::split {

void Sharpener::rank_all(FeatureId feature, const NodeRows& node, NodeColumn& column) {
  places_.resize(node.count);
  std::iota(places_.begin(), places_.end(), 0);
  column.range = {data::kMissingCode, rank_places(feature, node, data::kMissingCode, column.codes)};
}

void Sharpener::rank_near(FeatureId feature, const NodeRows& node, Neighbours beside,
                          NodeColumn& column, Cut& cut, Code& missing) {
  Code* codes = column.codes;
  const int count = node.count;
  const Code low = codes[beside.left];
  const Code high = codes[beside.right] == missing ? low : codes[beside.right];
  places_.clear();
  for (int i = 0; i < count; ++i) {
    // One comparison, which is rarely true.
    if (static_cast<unsigned>(codes[i] - low) <= static_cast<unsigned>(high - low)) {
      places_.push_back(i);
    }
  }
  const auto goes_left = [&](int place) { return codes[place] == low; };
  const auto n_left = std::partition(places_.begin(), places_.end(), goes_left) - places_.begin();
  // Room for as many ranks as there can be.
  const auto shift = static_cast<Code>(places_.size());
  for (int i = 0; i < count; ++i) codes[i] += codes[i] > high ? shift : 0;
  if (missing != data::kNoCode && missing > high) missing += shift;
  const Code last = rank_places(feature, node, low, codes);
  column.range.high = column.range.high > high ? column.range.high + shift : last;

  cut.code = low;
  for (std::ptrdiff_t i = 0; i < n_left; ++i) cut.code = std::max(cut.code, codes[places_[i]]);
  cut.doubt = {low, last};
}

Code Sharpener::rank_places(FeatureId feature, const NodeRows& node, Code first, Code* codes) {
  cells_.clear();
  for (const int place : places_) cells_.push_back({node.rows[place], feature});
  table_->look_up(cells_, values_);
  const Code zero = ranker_.rank<double>({values_.data(), values_.size()}, false).zero_code;
  if (zero != data::kNoCode) {
    for (const int place : places_) codes[place] = first + zero;
  }
  for (const data::Ranker::Cell cell : ranker_.cells()) {
    codes[places_[cell.index]] = first + static_cast<Code>(cell.key);
  }
  return first + ranker_.highest();
}

}  // namespace gapforest::split
