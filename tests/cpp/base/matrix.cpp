#include "base/matrix.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("base");

TEST_CASE("a sparse matrix gives the cells of its dense form") {
  constexpr std::size_t kSide = 20;
  Rng rng = seeded_rng(0);
  std::vector<double> dense;
  std::vector<std::int64_t> offsets{0};
  std::vector<FeatureId> columns;
  std::vector<double> values;
  // The first row is full, and the last is empty.
  for (std::size_t row = 0; row < kSide; ++row) {
    for (std::size_t column = 0; column < kSide; ++column) {
      dense.push_back(rng.below(kSide - 1) >= row ? 1 + rng.uniform() : 0);
      if (dense.back() == 0) continue;
      columns.push_back(static_cast<FeatureId>(column));
      values.push_back(dense.back());
    }
    offsets.push_back(static_cast<std::int64_t>(values.size()));
  }
  const SparseMatrix matrix{{kSide, kSide}, offsets.data(), columns.data(), values.data()};
  for (std::size_t cell = 0; cell < dense.size(); ++cell) {
    CHECK(matrix.at(cell / kSide, cell % kSide) == dense[cell]);
  }
}

TEST_SUITE_END();

}  // namespace gapforest::testing
