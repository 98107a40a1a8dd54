// To keep codes in two bytes, a feature with very many distinct values has merged bins: a few
// neighbouring values share a code. This tells them apart again within a node, by ranking the
// values of the user's matrix. That is slow, but few rows ever need it, and so no cut is lost for
// good.
#pragma once

#include <vector>

#include "data/ranker.hpp"
#include "split/contest.hpp"

namespace gapforest::split {

class BinRefiner {
 public:
  explicit BinRefiner(const data::Table& table) : table_(&table), ranker_({}) {}

  // The exact ranks of the node's values, from 0, with NaN the least. Lasts until the next call.
  NodeColumn rank_all(FeatureId feature, const NodeRows& rows);

  // Gives exact ranks to the rows in the two bins next to the winner's cut, moving higher codes up
  // to make room. The cut still divides the rows as before, and has those ranks as `unsearched`.
  void rank_near_cut(const NodeRows& rows, Neighbours beside, Leader& winner);

 private:
  // Gives the rows in `indices_` their ranks, counted from `first`. Returns the highest.
  Code rank_chosen_rows(FeatureId feature, const NodeRows& rows, Code first, Code* codes);

  const data::Table* table_;
  data::Ranker ranker_;
  std::vector<int> indices_;
  std::vector<data::TableCell> cells_;
  std::vector<double> values_;
  Buffer<Code> codes_;
};

}  // namespace gapforest::split
