#pragma once

#include <cstddef>
#include <vector>

namespace gapforest::explain {

// The integral of f over [0, 1] is the sum of weights[i] * f(points[i]).
struct Quadrature {
  std::vector<double> points;
  std::vector<double> weights;
};

// Exact for polynomials of degree below twice `n_points`.
Quadrature gauss_legendre(std::size_t n_points);

// How many points give the SHAP values of a leaf whose path tests this many distinct features.
std::size_t points_needed(std::size_t n_path_features);

}  // namespace gapforest::explain
