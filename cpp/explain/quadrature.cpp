#include "explain/quadrature.hpp"

#include <algorithm>
#include <cmath>

#include "base/types.hpp"

namespace gapforest::explain {
namespace {

struct Tangent {
  double value;
  double slope;
};

// The Legendre polynomial of `degree`, at x inside (-1, 1), by Bonnet's recurrence.
Tangent legendre(std::size_t degree, double x) {
  double previous = 0;
  double value = 1;
  for (std::size_t step = 0; step < degree; ++step) {
    const auto k = static_cast<double>(step);
    const double next = ((((2 * k) + 1) * x * value) - (k * previous)) / (k + 1);
    previous = value;
    value = next;
  }
  return {value, static_cast<double>(degree) * (previous - (x * value)) / ((1 - x) * (1 + x))};
}

}  // namespace

Quadrature gauss_legendre(std::size_t n_points) {
  constexpr double kPi = 3.141592653589793;
  // The first guess has a digit or two, and each of Newton's steps doubles them.
  constexpr int kNewtonSteps = 6;
  Quadrature rule;
  for (std::size_t i = 0; i < n_points; ++i) {
    const double angle =
        kPi * (static_cast<double>(i) + 0.75) / (static_cast<double>(n_points) + 0.5);
    // Rounding drops the last bits of the cosine, in which C libraries differ.
    double root = static_cast<float>(std::cos(angle));
    Tangent tangent = legendre(n_points, root);
    for (int step = 0; step < kNewtonSteps; ++step) {
      root -= tangent.value / tangent.slope;
      tangent = legendre(n_points, root);
    }
    rule.points.push_back((1 - root) / 2);
    rule.weights.push_back(1 / ((1 - root) * (1 + root) * tangent.slope * tangent.slope));
  }
  return rule;
}

// With n features the integrand has degree n - 1, so n / 2 points are exact. Beyond 81 features,
// fewer are exact to the last bit: on the ellipse |t| + |1 - t| = cosh(a) the integrand is at most
// cosh(a)^n times the range of the leaves, so q points err by about cosh(a)^n exp(-2qa) times that
// range. With a = 2q / n and q = 4.5 sqrt(n), this is below exp(-40).
std::size_t points_needed(std::size_t n_path_features) {
  constexpr double kPointsPerRoot = 4.5;
  const double enough = std::ceil(kPointsPerRoot * std::sqrt(static_cast<double>(n_path_features)));
  return std::min(divide_up(n_path_features, 2), static_cast<std::size_t>(enough));
}

}  // namespace gapforest::explain
