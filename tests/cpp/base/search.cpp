#include "base/search.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("base");

TEST_CASE("partition_point finds every boundary, and asks only about valid indices") {
  for (int count = 0; count <= kMaxLength; ++count) {
    for (int boundary = 0; boundary <= count; ++boundary) {
      const auto holds = [&](int i) {
        REQUIRE((0 <= i && i < count));
        return i < boundary;
      };
      CHECK(partition_point(count, holds) == boundary);
    }
  }
}

TEST_CASE("narrow_search leaves a short window around the boundary") {
  for (unsigned count = 0; count <= kMaxLength; ++count) {
    for (unsigned boundary = 0; boundary <= count; ++boundary) {
      const auto window = narrow_search<8>(count, [&](unsigned i) { return i < boundary; });
      CHECK(window.count <= 8);
      CHECK(window.first <= boundary);
      CHECK(boundary <= window.first + window.count);
      CHECK(window.first + window.count <= count);
    }
  }
}

TEST_SUITE_END();

}  // namespace gapforest::testing
