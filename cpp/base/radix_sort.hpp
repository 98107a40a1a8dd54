// A least-significant-digit radix sort of (key, index) pairs.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/types.hpp"

namespace gapforest::base {

template <class Key>
struct Keyed {
  Key key;
  std::int32_t index;
};

// The counters of one digit stay in the first-level cache.
constexpr unsigned kMaxDigitBits = 11;

// Quick if each item is near its place. Gives up, and returns false, after `max_moves`.
template <class Key>
bool insertion_sort(Keyed<Key>* items, std::size_t count, std::size_t max_moves) {
  std::size_t n_moves = 0;
  for (std::size_t i = 1; i < count; ++i) {
    const Keyed<Key> item = items[i];
    if (items[i - 1].key <= item.key) continue;
    std::size_t hole = i;
    for (; hole > 0 && items[hole - 1].key > item.key; --hole) items[hole] = items[hole - 1];
    items[hole] = item;
    n_moves += i - hole;
    if (n_moves > max_moves) return false;
  }
  return true;
}

// Sorts by the bits first_bit .. end_bit - 1 of the keys, in digits of at most `widest_digit` bits.
// Each pass swaps the two pointers, so `items` points to the result.
template <class Key>
void sort_by_bits(Keyed<Key>*& items, Keyed<Key>*& spare, std::size_t count, unsigned first_bit,
                  unsigned end_bit, unsigned widest_digit) {
  const unsigned n_passes = divide_up(end_bit - first_bit, widest_digit);
  const unsigned digit_bits = divide_up(end_bit - first_bit, n_passes);
  const std::size_t n_digits = std::size_t{1} << digit_bits;
  std::array<std::uint32_t, std::size_t{1} << kMaxDigitBits> next;
  for (unsigned shift = first_bit; shift < end_bit; shift += digit_bits) {
    const auto digit = [&](Keyed<Key> item) { return (item.key >> shift) & (n_digits - 1); };
    const Span<const Keyed<Key>> source{items, count};
    Keyed<Key>* const target = spare;
    std::fill_n(next.begin(), n_digits, 0);
#pragma GCC unroll 4
    for (const Keyed<Key> item : source) ++next[digit(item)];
    std::uint32_t total = 0;
#pragma GCC unroll 4
    for (std::size_t d = 0; d < n_digits; ++d) next[d] = std::exchange(total, total + next[d]);
#pragma GCC unroll 4
    for (const Keyed<Key> item : source) target[next[digit(item)]++] = item;
    std::swap(items, spare);
  }
}

// A stable sort by unsigned key. `spare` has room for `count` items; the result lies in either
// array, and is returned.
template <class Key>
Keyed<Key>* radix_sort(Keyed<Key>* items, Keyed<Key>* spare, std::size_t count) {
  // Below this, clearing the counters costs more than sorting by insertion.
  constexpr std::size_t kFewItems = 32;
  // Sorting on this many leading bits more than log2(count) leaves few keys of floats tied.
  constexpr unsigned kExtraBits = 9;

  if (count <= kFewItems) {
    insertion_sort(items, count, count * count);
    return items;
  }

  // Only bits that vary need sorting: few, for small integers in any format.
  Key varying = 0;
  for (std::size_t i = 1; i < count; ++i) varying |= items[i].key ^ items[0].key;
  if (varying == 0) return items;
  const unsigned first_bit = __builtin_ctzll(varying);
  const unsigned end_bit = bit_width(varying);
  const unsigned digit = std::min<unsigned>(kMaxDigitBits, bit_width(count));
  const unsigned n_leading = divide_up(bit_width(count) + kExtraBits, digit) * digit;
  // Sort on the leading bits alone, and finish by insertion unless too many items are out of place.
  if (first_bit + n_leading < end_bit) {
    sort_by_bits(items, spare, count, end_bit - n_leading, end_bit, digit);
    if (insertion_sort(items, count, count / 2)) return items;
  }
  sort_by_bits(items, spare, count, first_bit, end_bit, digit);
  return items;
}

}  // namespace gapforest::base
