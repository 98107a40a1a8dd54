#include "simd/logarithm.hpp"

#include <cmath>

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("simd");

TEST_CASE("the logarithm is the C library's but for rounding, in every lane") {
  Rng rng = seeded_rng(0);
  for (int trial = 0; trial < 2000; ++trial) {
    // Half of the numbers are near 1, where the logarithm is small.
    const double mantissa = 0.5 + rng.uniform();
    const double x = trial % 2 == 0 ? mantissa : std::ldexp(mantissa, trial - 1000);
    const double found = simd::log_of_ratio(x, 1.0);
    CHECK(std::abs(found - std::log(x)) <= 4 * DBL_EPSILON * std::abs(found));
    CHECK(simd::log_of_ratio(simd::Doubles{1, x}, simd::Doubles{1, 1})[1] == found);
  }
  CHECK(simd::log_of_ratio(3.0, 3.0) == 0);
  CHECK(simd::log_of_ratio(6.0, 3.0) == simd::kLogOfTwo);
  CHECK(std::isfinite(simd::log_of_ratio(0.0, 1.0)));
}

TEST_SUITE_END();

}  // namespace gapforest::testing
