#include "simd/transpose.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("simd");

TEST_CASE_TEMPLATE("transpose moves every cell, and writes nothing else", T, std::uint8_t,
                   std::uint16_t, float, double) {
  Rng rng = seeded_rng(0);
  for (std::size_t n_rows = 0; n_rows <= kMaxLength; ++n_rows) {
    for (const std::size_t n_columns : {1, 2, 7, 16, 35}) {
      const auto source = random_integers<T>(rng, n_rows * n_columns, 1, 255);
      const std::size_t stride = n_rows + 3;
      std::vector<T> found(n_columns * stride);
      std::vector<T> expected = found;
      for (std::size_t cell = 0; cell < source.size(); ++cell) {
        expected[(cell % n_columns * stride) + (cell / n_columns)] = source[cell];
      }
      simd::transpose<T>(
          n_rows, n_columns, [&](std::size_t i) { return &source[i * n_columns]; },
          [&](std::size_t j) { return &found[j * stride]; });
      CHECK(found == expected);
    }
  }
}

TEST_SUITE_END();

}  // namespace gapforest::testing
