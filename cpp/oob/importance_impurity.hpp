#pragma once

#include <vector>

#include "model/forest.hpp"

namespace gapforest::oob {

// By feature, its share of each tree's fall in impurity, averaged over the trees that have one.
// An oblique split credits its features equally. All zero if no tree lowers the impurity.
std::vector<double> impurity_importances(const model::Forest& forest);

}  // namespace gapforest::oob
