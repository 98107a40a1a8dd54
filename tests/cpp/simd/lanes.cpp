#include "lane_checks.hpp"
#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("simd");

TEST_CASE("every lane operation agrees with a scalar loop") {
  const auto report = [](const char* operation, bool agrees) {
    REQUIRE_MESSAGE(agrees, std::string(operation));
  };
  for_each_build<LaneChecks>([&](const LaneChecks& checks) {
    Rng rng = seeded_rng(0);
    // Ties; both sides of a byte's limits; and all of the range, where sums wrap.
    for (const std::int64_t limit : {std::int64_t{3}, std::int64_t{200}, std::int64_t{1} << 31}) {
      for (int trial = 0; trial < 512; ++trial) {
        auto words =
            random_integers<std::int32_t>(rng, LaneChecks::kRandomWords, -limit, limit - 1);
        // This word is the mask. The first trials give it every value of up to eight lanes.
        words[4 * checks.n_lanes] = trial < 257 ? trial - 1 : static_cast<std::int32_t>(rng.bits());
        checks.run(words.data(), report);
      }
    }
  });
}

TEST_SUITE_END();

}  // namespace gapforest::testing
