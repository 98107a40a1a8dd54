#pragma once

#include <vector>

#include "model/forest.hpp"

namespace gapforest::oob {

// Mean decrease in impurity. For each feature, its share of a tree's total fall in impurity,
// averaged over the trees whose impurity falls.
// An oblique split credits its features equally. All zero if no tree lowers the impurity.
std::vector<double> impurity_importances(const model::Forest& forest);

}  // namespace gapforest::oob
