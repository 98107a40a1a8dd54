// The main kernels, in the terms of kernels.hpp:
//
//   to_keys     values to keys, by the usual order-preserving map of a float's bits
//   pack        stored nodes to packed nodes
//   find_exits  a strip through the top splits, with sets of rows as bit masks
//
// The first two are scalar loops without branches, written so that the compiler vectorises them.
// NOLINTBEGIN(modernize-avoid-c-arrays): see simd/dispatch.hpp.
#include "predict/packed/kernels.hpp"

#include "base/prefetch.hpp"
#include "model/tree.hpp"
#include "simd/lanes.hpp"
#include "simd/transpose.hpp"

namespace gapforest::predict::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

// At most 256 bits: 512-bit vectors lower the clock of many Intel processors by a quarter, and most
// of the time goes to the scalar walks. CMakeLists.txt limits auto-vectorisation likewise.
constexpr std::size_t kKeyVectorBytes = sizeof(Ints) < 32 ? sizeof(Ints) : 32;

template <class Key>
using Keys = Vec<Key, kKeyVectorBytes / sizeof(Key)>;

template <class Key>
constexpr std::size_t kKeyLanes = kKeyVectorBytes / sizeof(Key);

template <class Key>
using RealOf = std::conditional_t<sizeof(Key) == sizeof(double), double, float>;

// Flips the sign bit of a positive number, and all bits of a negative one. Adding 0 first turns -0
// into +0, so that both get one key.
template <class Real>
auto key_of(Real value) {
  using Key = std::conditional_t<sizeof(Real) == sizeof(double), std::uint64_t, std::uint32_t>;
  constexpr Key kSignPlace = (8 * sizeof(Key)) - 1;
  const auto bits = bit_cast<Key>(value + 0);
  return bits ^ ((Key{0} - (bits >> kSignPlace)) | (Key{1} << kSignPlace));
}

// The flags are integers so that a vectorised loop can OR them.
template <class Key>
struct Converted {
  Key key;
  unsigned is_inexact;
  unsigned is_missing;
};

template <class Key, class T>
Converted<Key> convert(T value) {
  if constexpr (sizeof(Key) == 1 && sizeof(T) == 1) {
    return {value, 0, 0};
  } else if constexpr (sizeof(Key) == 1) {
    // Adding 2^(mantissa bits) leaves a small whole number in the lowest bits. Unlike a cast, this
    // is defined for any value.
    constexpr T kShifter = sizeof(T) == 4 ? 0x1p23 : 0x1p52;
    using Bits = decltype(key_of(value));
    const auto byte = static_cast<std::int32_t>(bit_cast<Bits>(value + kShifter) & 255U);
    return {static_cast<Key>(byte), static_cast<unsigned>(static_cast<T>(byte) != value), 0};
  } else {
    const auto real = static_cast<RealOf<Key>>(value);
    const auto is_missing = static_cast<unsigned>(__builtin_isnan(real) != 0);
    // The difference is NaN, and so not 0, for an infinity too.
    const unsigned is_inexact = static_cast<unsigned>(real - value != 0) ^ is_missing;
    return {key_of(real) & (Key{is_missing} - 1), is_inexact, is_missing};
  }
}

template <class Key, class T>
KeyReport to_keys(const T* __restrict values, std::size_t count, Key* __restrict keys) {
  unsigned inexact = 0;
  unsigned missing = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Converted<Key> one = convert<Key>(values[i]);
    keys[i] = one.key;
    inexact |= one.is_inexact;
    missing |= one.is_missing;
  }
  return {inexact == 0, missing != 0};
}

// A double's sign, exponent and first 20 mantissa bits. Both zeros give 0.
std::int32_t high_word(double value) {
  return static_cast<std::int32_t>(bit_cast<std::uint64_t>(value + 0) >> 32U);
}

// floor(value), clamped to 0 .. 255. The high word has all the bits that matter, so the loop around
// this can use 32-bit lanes: the word is rebuilt as a float and truncated.
std::uint32_t floor_byte(double value) {
  // A float's exponent has three bits fewer, and a bias that is lower by this much.
  constexpr std::uint32_t kBias = (1023U - 127U) << 20U;
  const std::uint32_t word = min(max(high_word(value), high_word(0.5)), high_word(255));
  return static_cast<std::int32_t>(bit_cast<float>((word - kBias) << 3U));
}

// The cut of a threshold. For bytes it is 256 if no key goes right.
template <class Key>
auto least_key_above(double threshold) {
  if constexpr (sizeof(Key) == sizeof(double)) {
    return key_of(threshold) + 1;
  } else if constexpr (sizeof(Key) == sizeof(float)) {
    const auto near = static_cast<float>(threshold);  // Infinite if out of range.
    // `near` is one of the two floats around the threshold. If it is not above, the next one is.
    return key_of(near) + static_cast<std::uint32_t>(near <= threshold);
  } else {
    return high_word(threshold) < 0 ? 0U : floor_byte(threshold) + 1;
  }
}

// A Node without its bit fields, which the compiler cannot vectorise.
struct [[gnu::may_alias]] NodeWords {
  double value;
  std::uint64_t links;  // From the lowest bit: left, feature, missing_goes_right, kind.
};
static_assert(sizeof(NodeWords) == sizeof(model::Node) &&
              __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

// Sets link = (right << kKeyBits) - cut, word by word: wider arithmetic would halve the lanes.
template <class Key, class Cut>
void set_link(PackedNode<Key>& node, PackedId right, Cut cut) {
  if constexpr (sizeof(Key) == 1) {
    node.link[0] = (right << kKeyBits<Key>)-cut;
  } else {
    node.link[0] = static_cast<std::uint32_t>(0 - cut);
    node.link[sizeof(Key) / 4] = right - (cut != 0 ? 1 : 0);
    if constexpr (sizeof(Key) == 8) {
      node.link[1] = static_cast<std::uint32_t>((0 - cut) >> 32U);
      node.link[3] = 0;
    }
  }
}

template <class Key>
void pack(const model::Node* nodes, std::size_t n_nodes, PackedId root,
          std::uint32_t missing_right_offset, PackedNode<Key>* __restrict packed,
          std::uint8_t* __restrict pure_slots) {
  constexpr std::size_t kNodesAtOnce = 64;
  constexpr auto kPureKind = static_cast<std::uint32_t>(model::NodeKind::pure_leaf);
  // The hardware prefetcher stops at the end of each page, so fetch a page ahead.
  constexpr std::size_t kAhead = 4096 / sizeof(model::Node);
  for (std::size_t first = 0; first < n_nodes; first += kNodesAtOnce, packed += kNodesAtOnce) {
    const std::size_t horizon = min(first + kAhead + kNodesAtOnce, n_nodes);
    for (std::size_t id = first + kAhead; id < horizon; id += kCacheLine / sizeof(model::Node)) {
      prefetch_line(nodes + id);
    }
    const auto* __restrict source = reinterpret_cast<const NodeWords*>(nodes + first);
    const std::size_t count = min(kNodesAtOnce, n_nodes - first);
    PackedId own = root + static_cast<PackedId>(first);
    // Narrowed to bytes in a second loop. Byte stores in the first would make the compiler take
    // more nodes at a time than it has registers for.
    std::uint32_t wide_slots[kNodesAtOnce];
    for (std::size_t i = 0; i < count; ++i, ++own) {
      const auto left = static_cast<std::uint32_t>(source[i].links);
      const auto fields = static_cast<std::uint32_t>(source[i].links >> 32U);
      const bool missing_goes_right = (fields & (model::Node::kFeatureMask + 1)) != 0;
      const auto cut = least_key_above<Key>(source[i].value);
      // All ones for a split. A leaf gets itself as its right child, and a cut of 0.
      const auto is_split = decltype(cut){0} - (left != 0 ? 1 : 0);
      set_link(packed[i], own + ((root + left + 1 - own) & static_cast<PackedId>(is_split)),
               cut & is_split);
      packed[i].column = ((fields & model::Node::kFeatureMask) * std::uint32_t{kStripRows}) +
                         (missing_goes_right ? missing_right_offset : 0);
      const std::uint32_t kind = fields / (2 * (model::Node::kFeatureMask + 1));
      wide_slots[i] = floor_byte(source[i].value) | (kind == kPureKind ? 0U : kNotPure);
    }
    for (std::size_t i = 0; i < count; ++i) pure_slots[first + i] = wide_slots[i];
  }
}

// A set of a strip's rows, one bit each. A column of keys is kParts x kKeyBits vectors, and bit b
// of lane l of a part stands for lane l of that part's vector b. In this layout the result of a
// comparison stays in its lane, and needs no movemask.
template <class Key>
struct RowMask {
  static constexpr std::size_t kParts = kStripRows / 8 / kKeyVectorBytes;
  Keys<Key> parts[kParts];

  static constexpr std::size_t first_row(std::size_t part, unsigned bit) {
    return ((part * kKeyBits<Key>)+bit) * kKeyLanes<Key>;
  }
};

// Sets `bit` in the lanes where a >= b.
template <class Key>
Keys<Key> mark_at_least(Keys<Key> marks, Key bit, Keys<Key> a, Keys<Key> b) {
  if constexpr (kHasMaskRegisters) {
    return a >= b ? marks + bit : marks;
  } else {
    return marks | (bit_cast<Keys<Key>>(a >= b) & bit);
  }
}

// Turns the set of rows of each exit into the exit number of each row, one binary digit at a time.
// The rows of the odd exits are those whose lowest digit is 1. Merging exits 2i and 2i + 1 into
// exit i then drops that digit. Overwrites `members`.
template <class Key>
void number_rows(RowMask<Key>* members, std::size_t n_exits, Key* exits) {
  constexpr std::size_t kParts = RowMask<Key>::kParts;
  RowMask<Key> digits[8];
  std::size_t n_digits = 0;
  for (; n_exits > 1; n_exits = (n_exits + 1) / 2) {
    RowMask<Key> odd{};
    members[n_exits] = {};
    for (std::size_t exit_number = 0; exit_number < n_exits; exit_number += 2) {
      for (std::size_t part = 0; part < kParts; ++part) {
        odd.parts[part] |= members[exit_number + 1].parts[part];
        members[exit_number / 2].parts[part] =
            members[exit_number].parts[part] | members[exit_number + 1].parts[part];
      }
    }
    digits[n_digits++] = odd;
  }
  // Assemble the digits into numbers, as many vectors at a time as stay in registers.
  constexpr unsigned kHeld = 8;
  for (std::size_t part = 0; part < kParts; ++part) {
    for (unsigned first = 0; first < kKeyBits<Key>; first += kHeld) {
      Keys<Key> numbers[kHeld] = {};
      for (std::size_t digit = n_digits; digit-- > 0;) {
        const Keys<Key> bits = digits[digit].parts[part] >> first;
        for (unsigned i = 0; i < kHeld; ++i) numbers[i] += numbers[i] + ((bits >> i) & 1);
      }
      for (unsigned i = 0; i < kHeld; ++i) {
        store(exits + RowMask<Key>::first_row(part, first + i), numbers[i]);
      }
    }
  }
}

template <class Key>
void find_exits(const Key* strip, const TopSplit* splits, std::size_t n_splits, Key* exits) {
  // By exit, its rows. number_rows needs an empty set after the last.
  RowMask<Key> members[kMaxTopSplits + 2];
  for (Keys<Key>& all : members[0].parts) all = ~Keys<Key>{};
  for (std::size_t s = 0; s < n_splits; ++s) {
    const Key* column = strip + splits[s].column;
    const Keys<Key> cuts = Keys<Key>{} + static_cast<Key>(splits[s].cut);
    RowMask<Key>& parent = members[splits[s].exit_number];
    for (std::size_t part = 0; part < RowMask<Key>::kParts; ++part) {
      Keys<Key> right{};
      // A byte of each lane at a time, since the constants for more bits would not fit the
      // registers.
#pragma GCC unroll 8
      for (unsigned first = 0; first < kKeyBits<Key>; first += 8) {
        Keys<Key> marks{};
#pragma GCC unroll 8
        for (unsigned bit = 0; bit < 8; ++bit) {
          const auto keys = load<Keys<Key>>(column + RowMask<Key>::first_row(part, first + bit));
          marks = mark_at_least<Key>(marks, Key{1} << bit, keys, cuts);
        }
        right |= marks << first;
      }
      right &= parent.parts[part];
      members[s + 1].parts[part] = right;
      parent.parts[part] ^= right;
    }
  }
  number_rows(members, n_splits + 1, exits);
}

template <class Key>
void copy_to_strip(const Key* rows, std::size_t n_columns, Key* strip) {
  static_assert(KeyKernels<Key>::kSquareRows == kSquareSide<Key>);
  for (std::size_t first = 0; first < n_columns; first += kSquareSide<Key>) {
    transpose_square<Key>([&](std::size_t i) { return rows + (i * n_columns) + first; },
                          [&](std::size_t i) { return strip + ((first + i) * kStripRows); });
  }
}

template <class Key>
constexpr KeyKernels<Key> kKernels{
    to_keys<Key, std::uint8_t>,
    to_keys<Key, float>,
    to_keys<Key, double>,
    pack<Key>,
    find_exits<Key>,
    copy_to_strip<Key>,
    kKeyLanes<Key>,
};

}  // namespace
}  // namespace gapforest::predict::GAPFOREST_KERNEL_ISA

namespace gapforest::predict {

const PackedKernels PackedKernels::GAPFOREST_KERNEL_ISA{
    GAPFOREST_KERNEL_ISA::kKernels<std::uint8_t>,
    GAPFOREST_KERNEL_ISA::kKernels<std::uint32_t>,
    GAPFOREST_KERNEL_ISA::kKernels<std::uint64_t>,
};

}  // namespace gapforest::predict
// NOLINTEND(modernize-avoid-c-arrays)
