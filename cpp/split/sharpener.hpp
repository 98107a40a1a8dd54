// Where a column merges neighbouring ranks, this tells them apart again within a node, from the
// values in the source. Few cells ever need it, and no cut is lost for good.
#pragma once

#include <vector>

#include "data/ranker.hpp"
#include "split/cut_search.hpp"

namespace gapforest::split {

class Sharpener {
 public:
  explicit Sharpener(const Problem& problem) : table_(&problem.table), ranker_({}) {}

  // Sets the codes and the range of `column`: the ranks among the node's values, NaN being least.
  void rank_all(FeatureId feature, const NodeRows& node, NodeColumn& column);

  // Recodes `column` so that the cells that share a code with the neighbours of `cut` have exact
  // ranks, and puts `cut` in doubt among them. `missing` is the code of NaN, or kNoCode.
  void rank_near(FeatureId feature, const NodeRows& node, Neighbours beside, NodeColumn& column,
                 Cut& cut, Code& missing);

 private:
  // Gives the cells at `places_` the codes from `first` on, and returns the last.
  Code rank_places(FeatureId feature, const NodeRows& node, Code first, Code* codes);

  const data::Table* table_;
  data::Ranker ranker_;
  std::vector<int> places_;
  std::vector<data::TableCell> cells_;
  std::vector<double> values_;
};

}  // namespace gapforest::split
