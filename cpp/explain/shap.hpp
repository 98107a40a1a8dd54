// Exact path-dependent SHAP values (Lundberg and others 2020).
//
// Let each feature be present with probability t. A row then reaches each node with some
// probability, and the tree has an expected value. A feature's Shapley value is the integral over
// t in [0, 1] of how much its presence adds to that expectation (Owen 1972). The integrand is a
// polynomial, so a few Gauss-Legendre points give it exactly, and one walk of the tree gives it
// for every feature at once.
//
//   quadrature   the points, and how many a path needs
//   leaf_bands   a tree, taken apart by slot and depth
//   plan         one band, as a list of steps that does not depend on the rows
//   walk         the kernel, which takes a block of rows through a plan
#pragma once

#include <vector>

#include "base/matrix.hpp"
#include "base/parallel.hpp"
#include "model/forest.hpp"

namespace gapforest::explain {

// Fills `values`, rows x features x slots, and returns the base value of each slot. Together they
// sum to what `predict` gives. A feature and the columns derived from it (model/derived.hpp) are
// one player, with one value. Throws if the forest has oblique splits.
std::vector<double> shap_values(const model::Forest& forest, const Matrix& features,
                                const std::vector<FeatureId>& derived_from, bool hard_voting,
                                const Execution& execution, double* values);

}  // namespace gapforest::explain
