#include "base/buffer.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("base");

TEST_CASE("a buffer is aligned, and keeps its memory and contents while it has room") {
  Buffer<int> buffer;
  int* first = buffer.at_least(100);
  CHECK(reinterpret_cast<std::uintptr_t>(first) % kCacheLine == 0);
  first[3] = 7;
  CHECK(buffer.at_least(10) == first);
  CHECK(buffer.size() == 10);
  CHECK(buffer.at_least(110) == first);
  CHECK(buffer[3] == 7);
}

#ifdef GAPFOREST_ADDRESS_SANITIZER
TEST_CASE("AddressSanitizer sees exactly the size that was last asked for") {
  Buffer<char> buffer;
  for (const std::size_t size : {100, 3, 101, 99, 98, 1, 1000}) {
    char* data = buffer.at_least(size);
    CHECK(__asan_region_is_poisoned(data, size) == nullptr);
    for (std::size_t i = 0; i < 16; ++i) CHECK(__asan_address_is_poisoned(data + size + i) != 0);
  }
}
#endif

TEST_SUITE_END();

}  // namespace gapforest::testing
