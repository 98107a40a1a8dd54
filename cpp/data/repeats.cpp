// A hash that is alone in its slot of a bitmap has no equal.
#include "data/repeats.hpp"

#include <utility>

#include "base/buffer.hpp"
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
  const auto slot_of = [&](std::uint64_t hash) {
    const std::uint64_t bits = scramble(hash);
    const auto word = static_cast<std::size_t>((__uint128_t{bits} * words.size()) >> 64U);
    return std::pair{&words[word], std::uint32_t{1} << (bits % 32)};
  };
  for (const std::uint64_t hash : hashes) {
    const auto [word, bit] = slot_of(hash);
    word->twice |= word->once & bit;
    word->once |= bit;
  }
  // Each is written, and then kept or not, since a branch would be mispredicted.
  Buffer<std::uint64_t> kept(hashes.size);
  std::size_t count = 0;
  for (const std::uint64_t hash : hashes) {
    const auto [word, bit] = slot_of(hash);
    kept[count] = hash;
    count += static_cast<std::size_t>((word->twice & bit) != 0);
  }
  return {kept.data(), kept.data() + count};
}

}  // namespace gapforest::data
