// Lets threads share trees, for when there are fewer trees than threads.
#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "train/training_set.hpp"
#include "train/tree_builder.hpp"

namespace gapforest::train {

// Grows all that is pending in `trees`. Each comes out exactly as Grower::grow_pending makes it.
void grow_subtrees_in_parallel(const TrainingSet& set, std::vector<GrowingTree>& trees,
                               const Execution& execution);

}  // namespace gapforest::train
