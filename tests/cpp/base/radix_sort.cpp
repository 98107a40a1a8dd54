#include "base/radix_sort.hpp"

#include <numeric>

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("base");

TEST_CASE_TEMPLATE("radix_sort is a stable sort", Key, std::uint32_t, std::uint64_t) {
  constexpr Key kTopBit = Key{1} << ((8 * sizeof(Key)) - 1);
  std::vector<std::size_t> counts(kMaxLength + 1);
  std::iota(counts.begin(), counts.end(), 0);
  counts.insert(counts.end(), {1000, 5000});
  Rng rng = seeded_rng(0);
  // The bits that vary: none; low ones; middle ones; all; and a pattern that ties the leading bits,
  // so that the insertion sort gives up.
  for (const Key varying : {Key{0}, Key{7}, Key{0xff000}, ~Key{0}, kTopBit | 63}) {
    for (const std::size_t count : counts) {
      CAPTURE(varying);
      CAPTURE(count);
      std::vector<Key> keys(count);
      std::vector<Keyed<Key>> items(count);
      for (std::size_t i = 0; i < count; ++i) {
        keys[i] = (static_cast<Key>(rng.bits()) & varying) | 256;
        items[i] = {keys[i], static_cast<std::int32_t>(i)};
      }
      std::vector<std::int32_t> expected(count);
      std::iota(expected.begin(), expected.end(), 0);
      std::stable_sort(expected.begin(), expected.end(),
                       [&](std::int32_t a, std::int32_t b) { return keys[a] < keys[b]; });
      std::vector<Keyed<Key>> spare(count);
      const Keyed<Key>* sorted = radix_sort(items.data(), spare.data(), count);
      CHECK(std::equal(expected.begin(), expected.end(), sorted, [&](int index, Keyed<Key> item) {
        return item.index == index && item.key == keys[index];
      }));
    }
  }
}

TEST_SUITE_END();

}  // namespace gapforest::testing
