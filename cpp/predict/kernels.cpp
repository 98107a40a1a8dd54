// Compiled once for each instruction set. It calls no inline function from outside, whose one
// copy the linker could take from a set that the processor lacks.
// NOLINTBEGIN(modernize-avoid-c-arrays)
#include "predict/kernels.hpp"

#include <utility>

#include "model/tree.hpp"
#include "simd/lanes.hpp"

namespace gapforest::predict::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

template <class T, std::size_t kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

// Wider vectors would lower the clock of many Intel processors by a quarter, and most of the time
// goes to walks, which use none. CMakeLists.txt keeps the compiler's own vectors as narrow.
constexpr std::size_t kVectorBytes = sizeof(Ints) < 32 ? sizeof(Ints) : 32;

template <class Key>
using Keys = typename VectorOf<Key, kVectorBytes>::Type;

template <class Key>
constexpr std::size_t kKeyLanes = kVectorBytes / sizeof(Key);

template <class Key>
using RealOf = std::conditional_t<sizeof(Key) == sizeof(double), double, float>;

// Flips the sign bit, and all the others of a negative number. Both zeros get one key.
template <class Real>
auto key_of(Real value) {
  using Key = std::conditional_t<sizeof(Real) == sizeof(double), std::uint64_t, std::uint32_t>;
  constexpr Key kSignBit = (8 * sizeof(Key)) - 1;
  const auto bits = bit_cast<Key>(value + 0);
  return bits ^ ((Key{0} - (bits >> kSignBit)) | (Key{1} << kSignBit));
}

template <class Key>
struct Keyed {
  Key key;
  unsigned is_inexact;
  unsigned is_missing;
};

// Free of branches, so that the compiler vectorises the loop around it.
template <class Key, class T>
Keyed<Key> keyed(T value) {
  if constexpr (sizeof(Key) == 1 && sizeof(T) == 1) {
    return {value, 0, 0};
  } else if constexpr (sizeof(Key) == 1) {
    // Adding this leaves a small whole number in the lowest bits, and is defined for any value.
    constexpr T kShifter = sizeof(T) == 4 ? 0x1p23 : 0x1p52;
    using Bits = decltype(key_of(value));
    const auto byte = static_cast<std::int32_t>(bit_cast<Bits>(value + kShifter) & 255U);
    return {static_cast<Key>(byte), static_cast<unsigned>(static_cast<T>(byte) != value), 0};
  } else {
    const auto real = static_cast<RealOf<Key>>(value);
    const auto is_missing = static_cast<unsigned>(__builtin_isnan(real) != 0);
    // The difference is NaN for an infinity.
    const unsigned is_inexact = static_cast<unsigned>(real - value != 0) ^ is_missing;
    return {key_of(real) & (Key{is_missing} - 1), is_inexact, is_missing};
  }
}

template <class Key, class T>
KeyReport to_keys(const T* __restrict values, std::size_t count, Key* __restrict keys) {
  unsigned inexact = 0;
  unsigned missing = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Keyed<Key> one = keyed<Key>(values[i]);
    keys[i] = one.key;
    inexact |= one.is_inexact;
    missing |= one.is_missing;
  }
  return {inexact == 0, missing != 0};
}

// The sign, the exponent and the leading digits. Both zeros give 0.
std::int32_t high_word(double value) {
  return static_cast<std::int32_t>(bit_cast<std::uint64_t>(value + 0) >> 32U);
}

// Rounds down into 0 .. 255. In narrow lanes, since the high word has all the digits that matter.
std::uint32_t floor_byte(double value) {
  // A float's exponent has three bits fewer, and a bias that is lower by this much.
  constexpr std::uint32_t kBias = (1023U - 127U) << 20U;
  const std::uint32_t word = min(max(high_word(value), high_word(0.5)), high_word(255));
  return static_cast<std::int32_t>(bit_cast<float>((word - kBias) << 3U));
}

// The least key whose value is above `threshold`.
template <class Key>
auto least_key_above(double threshold) {
  if constexpr (sizeof(Key) == sizeof(double)) {
    return key_of(threshold) + 1;
  } else if constexpr (sizeof(Key) == sizeof(float)) {
    const auto near = static_cast<float>(threshold);  // infinite, if it is out of range
    // Rounding keeps the order, so a float can lie between the two only if it is `near`.
    return key_of(near) + static_cast<std::uint32_t>(near <= threshold);
  } else {
    return high_word(threshold) < 0 ? 0U : floor_byte(threshold) + 1;
  }
}

// A Node in whole words, which the compiler can vectorise.
struct [[gnu::may_alias]] NodeWords {
  double value;
  std::uint64_t links;  // from the lowest bit: left, feature, missing_goes_right, kind
};
static_assert(sizeof(NodeWords) == sizeof(model::Node) &&
              __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

// In words, since arithmetic on whole links would halve the lanes.
template <class Key, class Bound>
void set_link(PackedNode<Key>& node, Place right, Bound bound) {
  if constexpr (sizeof(Key) == 1) {
    node.link[0] = (right << kKeyBits<Key>)-bound;
  } else {
    node.link[0] = static_cast<std::uint32_t>(0 - bound);
    node.link[sizeof(Key) / 4] = right - (bound != 0 ? 1 : 0);
    if constexpr (sizeof(Key) == 8) {
      node.link[1] = static_cast<std::uint32_t>((0 - bound) >> 32U);
      node.link[3] = 0;
    }
  }
}

template <class Key>
void pack(const model::Node* nodes, std::size_t n_nodes, Place root, std::uint32_t mirror,
          PackedNode<Key>* __restrict packed, std::uint8_t* __restrict slots) {
  constexpr std::size_t kBatch = 64;
  constexpr auto kPureKind = static_cast<std::uint32_t>(model::NodeKind::pure_leaf);
  // The processor's own prefetching stops at the end of each page.
  constexpr std::size_t kAhead = 4096 / sizeof(model::Node);
  for (std::size_t first = 0; first < n_nodes; first += kBatch, packed += kBatch) {
    const std::size_t horizon = min(first + kAhead + kBatch, n_nodes);
    for (std::size_t id = first + kAhead; id < horizon; id += kCacheLine / sizeof(model::Node)) {
      __builtin_prefetch(nodes + id);
    }
    const auto* __restrict batch = reinterpret_cast<const NodeWords*>(nodes + first);
    const std::size_t count = min(kBatch, n_nodes - first);
    Place own = root + static_cast<Place>(first);
    // Narrowed apart, or the loop would take more nodes at a time than there are registers for.
    std::uint32_t wide_slots[kBatch];
    for (std::size_t i = 0; i < count; ++i, ++own) {
      const auto left = static_cast<std::uint32_t>(batch[i].links);
      const auto fields = static_cast<std::uint32_t>(batch[i].links >> 32U);
      const bool missing_goes_right = (fields & (model::Node::kFeatureMask + 1)) != 0;
      const auto bound = least_key_above<Key>(batch[i].value);
      const auto is_split = decltype(bound){0} - (left != 0 ? 1 : 0);
      set_link(packed[i], own + ((root + left + 1 - own) & static_cast<Place>(is_split)),
               bound & is_split);
      packed[i].column = ((fields & model::Node::kFeatureMask) * std::uint32_t{kStripRows}) +
                         (missing_goes_right ? mirror : 0);
      const bool is_pure = fields / (2 * (model::Node::kFeatureMask + 1)) == kPureKind;
      wide_slots[i] = floor_byte(batch[i].value) | (is_pure ? 0U : kMixedLeaf);
    }
    for (std::size_t i = 0; i < count; ++i) slots[first + i] = wide_slots[i];
  }
}

// Some rows of a strip, a bit for each. The keys of a column fill kKeyBits vectors for each part,
// and bit b of a lane stands for that lane of vector b, so a comparison never leaves its lane.
template <class Key>
struct RowSet {
  static constexpr std::size_t kParts = kStripRows / 8 / kVectorBytes;
  Keys<Key> parts[kParts];

  static constexpr std::size_t first_row(std::size_t part, unsigned bit) {
    return ((part * kKeyBits<Key>)+bit) * kKeyLanes<Key>;
  }
};

// Sets `bit` in the lanes where a >= b.
template <class Key>
Keys<Key> mark_at_least(Keys<Key> marks, Key bit, Keys<Key> a, Keys<Key> b) {
#ifdef __AVX512F__
  return a >= b ? marks + bit : marks;  // one masked instruction
#else
  return marks | (bit_cast<Keys<Key>>(a >= b) & bit);
#endif
}

// From the rows of each group to the group of each row, one binary digit at a time: the odd groups
// have the lowest digit set, and merging each with the even one before it drops that digit.
template <class Key>
void number_rows(RowSet<Key>* members, std::size_t n_groups, Key* groups) {
  constexpr std::size_t kParts = RowSet<Key>::kParts;
  RowSet<Key> digits[8];
  std::size_t n_digits = 0;
  for (; n_groups > 1; n_groups = (n_groups + 1) / 2) {
    RowSet<Key> odd{};
    members[n_groups] = {};
    for (std::size_t group = 0; group < n_groups; group += 2) {
      for (std::size_t part = 0; part < kParts; ++part) {
        odd.parts[part] |= members[group + 1].parts[part];
        members[group / 2].parts[part] =
            members[group].parts[part] | members[group + 1].parts[part];
      }
    }
    digits[n_digits++] = odd;
  }
  // As many vectors of numbers at a time as stay in registers.
  constexpr unsigned kHeld = 8;
  for (std::size_t part = 0; part < kParts; ++part) {
    for (unsigned first = 0; first < kKeyBits<Key>; first += kHeld) {
      Keys<Key> numbers[kHeld] = {};
      for (std::size_t digit = n_digits; digit-- > 0;) {
        const Keys<Key> bits = digits[digit].parts[part] >> first;
        for (unsigned i = 0; i < kHeld; ++i) numbers[i] += numbers[i] + ((bits >> i) & 1);
      }
      for (unsigned i = 0; i < kHeld; ++i) {
        store(groups + RowSet<Key>::first_row(part, first + i), numbers[i]);
      }
    }
  }
}

template <class Key>
void sift(const Key* strip, const CrownSplit* splits, std::size_t n_splits, Key* groups) {
  // One more than there are groups, for number_rows to pair the last with.
  RowSet<Key> members[kMaxCrownSplits + 2];
  for (Keys<Key>& all : members[0].parts) all = ~Keys<Key>{};
  for (std::size_t s = 0; s < n_splits; ++s) {
    const Key* column = strip + splits[s].column;
    const Keys<Key> bounds = Keys<Key>{} + static_cast<Key>(splits[s].bound);
    RowSet<Key>& parent = members[splits[s].group];
    for (std::size_t part = 0; part < RowSet<Key>::kParts; ++part) {
      Keys<Key> right{};
#pragma GCC unroll 32
      for (unsigned bit = 0; bit < kKeyBits<Key>; ++bit) {
        const auto keys = load<Keys<Key>>(column + RowSet<Key>::first_row(part, bit));
        right = mark_at_least<Key>(right, Key{1} << bit, keys, bounds);
      }
      right &= parent.parts[part];
      members[s + 1].parts[part] = right;
      parent.parts[part] ^= right;
    }
  }
  number_rows(members, n_splits + 1, groups);
}

// Interleaves two vectors from lane kFirst on.
template <std::size_t kFirst, class Line, std::size_t... kLane>
Line interleave(Line a, Line b, std::index_sequence<kLane...> /*lanes*/) {
  return Line{(kLane % 2 == 0 ? a[kFirst + (kLane / 2)] : b[kFirst + (kLane / 2)])...};
}

// A perfect shuffle of a square's cells, repeated log2(side) times, transposes it.
template <class Key>
void transpose(const Key* rows, std::size_t n_columns, Key* strip) {
  constexpr std::size_t kSide = KeyKernels<Key>::kBlockRows;
  using Line = typename VectorOf<Key, kSide * sizeof(Key)>::Type;
  constexpr std::make_index_sequence<kSide> kLaneNumbers;
  for (std::size_t first = 0; first < n_columns; first += kSide) {
    Line square[kSide];
    for (std::size_t i = 0; i < kSide; ++i) square[i] = load<Line>(rows + (i * n_columns) + first);
    for (std::size_t done = 1; done < kSide; done *= 2) {
      Line shuffled[kSide];
      for (std::size_t i = 0; i < kSide / 2; ++i) {
        shuffled[2 * i] = interleave<0>(square[i], square[i + (kSide / 2)], kLaneNumbers);
        shuffled[(2 * i) + 1] =
            interleave<kSide / 2>(square[i], square[i + (kSide / 2)], kLaneNumbers);
      }
      for (std::size_t i = 0; i < kSide; ++i) square[i] = shuffled[i];
    }
    for (std::size_t i = 0; i < kSide; ++i) store(strip + ((first + i) * kStripRows), square[i]);
  }
}

template <class Key>
constexpr KeyKernels<Key> kKernels{
    to_keys<Key, std::uint8_t>,
    to_keys<Key, float>,
    to_keys<Key, double>,
    pack<Key>,
    sift<Key>,
    transpose<Key>,
    kKeyLanes<Key>,
};

}  // namespace
}  // namespace gapforest::predict::GAPFOREST_KERNEL_ISA

namespace gapforest::predict {

const PredictKernels PredictKernels::GAPFOREST_KERNEL_ISA{
    GAPFOREST_KERNEL_ISA::kKernels<std::uint8_t>,
    GAPFOREST_KERNEL_ISA::kKernels<std::uint32_t>,
    GAPFOREST_KERNEL_ISA::kKernels<std::uint64_t>,
};

}  // namespace gapforest::predict
// NOLINTEND(modernize-avoid-c-arrays)
