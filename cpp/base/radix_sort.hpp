#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/types.hpp"

namespace gapforest {

template <class Key>
struct Keyed {
  Key key;
  std::int32_t index;
};

// A stable sort by unsigned key. `spare` has room for `count` items; the result lies in either
// array, and is returned.
template <class Key>
Keyed<Key>* radix_sort(Keyed<Key>* items, Keyed<Key>* spare, std::size_t count) {
  // Below this, clearing the counters costs more than sorting by insertion.
  constexpr std::size_t kFewItems = 32;
  // The counters of one digit stay in the first-level cache.
  constexpr unsigned kMaxDigitBits = 11;

  if (count <= kFewItems) {
    for (std::size_t i = 1; i < count; ++i) {
      const Keyed<Key> item = items[i];
      std::size_t hole = i;
      for (; hole > 0 && items[hole - 1].key > item.key; --hole) items[hole] = items[hole - 1];
      items[hole] = item;
    }
    return items;
  }

  // Only bits that vary need sorting: few, for small integers in any format.
  Key varying = 0;
  for (std::size_t i = 1; i < count; ++i) varying |= items[i].key ^ items[0].key;
  if (varying == 0) return items;
  const unsigned first_bit = __builtin_ctzll(varying);
  const unsigned n_bits = bit_width(varying) - first_bit;
  const unsigned widest_digit = std::min<unsigned>(kMaxDigitBits, bit_width(count));
  const unsigned n_passes = (n_bits + widest_digit - 1) / widest_digit;
  const unsigned digit_bits = (n_bits + n_passes - 1) / n_passes;
  const std::size_t n_digits = std::size_t{1} << digit_bits;

  std::array<std::uint32_t, std::size_t{1} << kMaxDigitBits> next;
  for (unsigned shift = first_bit; shift < first_bit + n_bits; shift += digit_bits) {
    const auto digit = [&](const Keyed<Key>& item) { return (item.key >> shift) & (n_digits - 1); };
    std::fill_n(next.begin(), n_digits, 0);
    for (std::size_t i = 0; i < count; ++i) ++next[digit(items[i])];
    std::uint32_t total = 0;
    for (std::size_t d = 0; d < n_digits; ++d) next[d] = std::exchange(total, total + next[d]);
    for (std::size_t i = 0; i < count; ++i) spare[next[digit(items[i])]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

}  // namespace gapforest
