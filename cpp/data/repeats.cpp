// A hash that is alone in its slot of a bitmap has no equal.
#include "data/repeats.hpp"

#include <algorithm>
#include <array>

#include "base/buffer.hpp"
#include "base/prefetch.hpp"
#include "base/random.hpp"

namespace gapforest::data {

std::vector<std::uint64_t> possible_repeats(Span<const std::uint64_t> hashes) {
  // With 32 slots for these, about an eighth of distinct hashes share theirs.
  constexpr std::size_t kHashesPerWord = 4;
  // By slot, whether one hash has fallen there, and whether another has.
  struct Word {
    std::uint32_t once;
    std::uint32_t twice;
  };
  std::vector<Word> words(divide_up(hashes.size, kHashesPerWord));
  // Calls use(hash, word, bit). The words of a block are all prefetched before any is used.
  const auto for_each_slot = [&](auto use) {
    constexpr std::size_t kBlock = 64;
    std::array<std::uint64_t, kBlock> bits;
    const auto word_of = [first = words.data(), size = words.size()](std::uint64_t some) {
      return first + static_cast<std::size_t>((__uint128_t{some} * size) >> 64U);
    };
    for (std::size_t first = 0; first < hashes.size; first += kBlock) {
      const std::size_t count = std::min(kBlock, hashes.size - first);
      for (std::size_t i = 0; i < count; ++i)
        prefetch_line(word_of(bits[i] = scramble(hashes[first + i])));
      for (std::size_t i = 0; i < count; ++i)
        use(hashes[first + i], *word_of(bits[i]), 1U << (bits[i] % 32));
    }
  };
  for_each_slot([](std::uint64_t /*hash*/, Word& word, std::uint32_t bit) {
    word.twice |= word.once & bit;
    word.once |= bit;
  });
  // Each is written, and then kept or not, since a branch would be mispredicted.
  Buffer<std::uint64_t> kept(hashes.size);
  std::size_t count = 0;
  for_each_slot([&](std::uint64_t hash, const Word& word, std::uint32_t bit) {
    kept[count] = hash;
    count += static_cast<std::size_t>((word.twice & bit) != 0);
  });
  return {kept.data(), kept.data() + count};
}

}  // namespace gapforest::data
