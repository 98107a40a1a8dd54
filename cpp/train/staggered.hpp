// Grows trees whose features are drawn once a depth, several at a time, so that they share panels.
//
// Tree t at depth d uses draw number kDrawsPerTree * t + d. Within one tree the draws are still
// independent, so each tree has the law that it would have alone. But tree t + 1 begins with the
// draw that tree t has at depth kDrawsPerTree, and if one thread grows both in step, it reads those
// columns once. Sharing saves time and changes no tree.
#pragma once

#include <cstdint>
#include <functional>

#include "train/forest_sink.hpp"
#include "train/training_set.hpp"

namespace gapforest::train {

// The first depths matter most, and no two trees share a draw among these. With fewer, a forest
// would see too few distinct draws.
constexpr std::uint64_t kDrawsPerTree = 8;

// Grows `n_trees` trees into `sink`. start(index, growing) begins one of them, on any thread.
void grow_staggered_trees(const TrainingSet& set, std::size_t n_trees,
                          const std::function<void(std::size_t, GrowingTree&)>& start,
                          ForestSink& sink, const Execution& execution);

}  // namespace gapforest::train
