#include <stdexcept>

#include "lane_checks.hpp"
#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("simd");

TEST_CASE("the cap chooses the build, and the choice is marked") {
  int n_lanes = 4;
  for_each_isa([&] {
    const std::string name = simd::name_of(simd::chosen_isa());
    CHECK(simd::isa_named(name) == simd::chosen_isa());
    CHECK(takes_path("isa." + name,
                     [&] { CHECK(simd::chosen_kernels<LaneChecks>().n_lanes == n_lanes); }));
    CHECK_FALSE(takes_path("isa." + name, [] {}));
    n_lanes *= 2;
  });
}

TEST_CASE("a cap above the processor's instruction set does not raise it") {
  simd::cap_isa(simd::Isa::avx512);
  CHECK(simd::chosen_isa() == simd::supported_isa());
  CHECK_THROWS_AS(simd::isa_named("sse9"), std::invalid_argument);
}

TEST_SUITE_END();

}  // namespace gapforest::testing
