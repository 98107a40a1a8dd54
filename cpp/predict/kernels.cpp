// Compiled once for each instruction set. It calls no inline function from outside, whose one
// copy the linker could take from a set that the processor lacks.
// NOLINTBEGIN(modernize-avoid-c-arrays)
#include "predict/kernels.hpp"

#include <utility>

#include "base/lanes.hpp"
#include "model/tree.hpp"

namespace gapforest::GAPFOREST_KERNEL_ISA {
namespace {

template <class T, std::size_t kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

// A bit for each row of a strip.
constexpr std::size_t kRowSetBytes = kStripRows / 8;
using Words =
    VectorOf<std::uint64_t, (sizeof(Ints) < kRowSetBytes ? sizeof(Ints) : kRowSetBytes)>::Type;
constexpr std::size_t kVectorsPerRowSet = kRowSetBytes / sizeof(Words);

template <class Key>
constexpr std::size_t kKeyLanes = sizeof(Ints) / sizeof(Key);

template <class Key>
using RealOf = std::conditional_t<sizeof(Key) == sizeof(double), double, float>;

// Flips the sign bit, and all the others of a negative number. Both zeros get one key.
template <class Real>
auto key_of(Real value) {
  using Key = std::conditional_t<sizeof(Real) == sizeof(double), std::uint64_t, std::uint32_t>;
  constexpr Key kSignBit = (8 * sizeof(Key)) - 1;
  const auto bits = same_bits<Key>(value + 0);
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
    const auto byte = static_cast<std::int32_t>(same_bits<Bits>(value + kShifter) & 255U);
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

// The least key whose value is above `threshold`.
template <class Key>
WordFor<Key> least_key_above(double threshold) {
  if constexpr (sizeof(Key) == sizeof(double)) {
    return key_of(threshold) + 1;
  } else {
    const auto near = static_cast<float>(threshold);  // infinite, if it is out of range
    // Rounding keeps the order, so a float can lie between the two only if it is `near`.
    const std::uint32_t bound = key_of(near) + static_cast<std::uint32_t>(near <= threshold);
    if constexpr (sizeof(Key) == sizeof(float)) return bound;
    // The same float, brought into the range of bytes and rounded up.
    const auto value =
        same_bits<float>(least(greatest(bound, key_of(0.0F)), key_of(256.0F)) - key_of(0.0F));
    const auto whole = static_cast<std::int32_t>(value);
    return whole + static_cast<std::int32_t>(static_cast<float>(whole) != value);
  }
}

// A Node in whole words, which the compiler can vectorise.
struct [[gnu::may_alias]] NodeWords {
  double value;
  std::uint64_t links;  // from the lowest bit: left, feature, missing_goes_right
};
static_assert(sizeof(NodeWords) == sizeof(Node) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <class Key>
void pack(const Node* nodes, std::size_t n_nodes, std::uint32_t mirror, WordFor<Key>* words) {
  using Word = WordFor<Key>;
  // Fields are computed for this many nodes in vectors, and then dealt out to their pairs.
  constexpr std::size_t kBatch = 128;
  Word bounds[kBatch] = {};
  Word columns[kBatch] = {};
  Word rights[kBatch] = {};
  const auto compute = [&](std::size_t first, std::size_t count) {
    const auto* batch = reinterpret_cast<const NodeWords*>(nodes + first);
    for (std::uint32_t i = 0; i < count; ++i) {
      const auto left = static_cast<std::uint32_t>(batch[i].links);
      const auto fields = static_cast<std::uint32_t>(batch[i].links >> 32U);
      const bool missing_goes_right = (fields & (Node::kFeatureMask + 1)) != 0;
      const Word is_split = Word{0} - static_cast<Word>(left != 0);
      bounds[i] = least_key_above<Key>(batch[i].value) & is_split;
      columns[i] = ((fields & Node::kFeatureMask) * std::uint32_t{kStripRows}) +
                   (missing_goes_right ? mirror : 0);
      rights[i] = place_of(left != 0 ? left + 1 : static_cast<std::uint32_t>(first) + i);
    }
  };
  compute(0, 1);
  words[1 + kBound] = bounds[0];
  words[1 + kColumn] = columns[0];
  words[1 + kRight] = rights[0];
  for (std::size_t first = 1; first < n_nodes; first += kBatch) {
    const std::size_t count = least(kBatch, n_nodes - first);
    compute(first, count);
    for (std::size_t i = 0; i < count; i += 2) {
      words += kPairWords;
      std::memcpy(words + kBound, bounds + i, 2 * sizeof(Word));
      std::memcpy(words + kColumn, columns + i, 2 * sizeof(Word));
      std::memcpy(words + kRight, rights + i, 2 * sizeof(Word));
    }
  }
}

void to_nodes(std::uint32_t* places) {
  // place_of is three times node + 1, less two if that is odd. Multiplying by this divides by
  // three.
  constexpr std::uint32_t kThird = 0xAAAAAAAB;
  static_assert(kPairWords == 2 * 3 && kThird * 3 == 1);
  for (std::size_t row = 0; row < kStripRows; ++row) {
    places[row] = ((places[row] + (2 * (places[row] % 2))) * kThird) - 1;
  }
}

// GCC would assemble small writes into a vector, piece by piece, in twice the time.
[[maybe_unused]] void keep_writes_apart() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

// Sets the bit of each row whose key is at least `bound`.
template <class Key>
void mark_at_least(const Key* keys, Key bound, std::uint8_t* bits) {
#ifdef __AVX512F__
  using Keys = typename VectorOf<Key, sizeof(Ints)>::Type;
  const auto bounds = same_bits<__m512i>(Keys{} + bound);
#pragma GCC unroll 32
  for (std::size_t row = 0; row < kStripRows; row += kKeyLanes<Key>) {
    const auto some = load<__m512i>(keys + row);
    if constexpr (sizeof(Key) == 1) store(bits + (row / 8), _mm512_cmple_epu8_mask(bounds, some));
    if constexpr (sizeof(Key) == 4) store(bits + (row / 8), _mm512_cmple_epu32_mask(bounds, some));
    if constexpr (sizeof(Key) == 8) store(bits + (row / 8), _mm512_cmple_epu64_mask(bounds, some));
    keep_writes_apart();
  }
#elif defined(__AVX2__)
  using Keys = typename VectorOf<Key, sizeof(Ints)>::Type;
  const auto truths = [&](std::size_t row) { return load<Keys>(keys + row) >= bound; };
#pragma GCC unroll 32
  for (std::size_t row = 0; row < kStripRows; row += sizeof(Key) == 1 ? kKeyLanes<Key> : 8) {
    if constexpr (sizeof(Key) == 1) {
      store(bits + (row / 8), _mm256_movemask_epi8(same_bits<__m256i>(truths(row))));
    } else if constexpr (sizeof(Key) == 4) {
      bits[row / 8] = _mm256_movemask_ps(same_bits<__m256>(truths(row)));
    } else {
      bits[row / 8] = _mm256_movemask_pd(same_bits<__m256d>(truths(row))) +
                      (16 * _mm256_movemask_pd(same_bits<__m256d>(truths(row + 4))));
    }
    keep_writes_apart();
  }
#else
  // Multiplying by this brings the lowest bits of eight bytes together in the highest byte.
  constexpr std::uint64_t kCollector = 0x0102040810204080;
  std::uint8_t truths[kStripRows];
  for (std::size_t row = 0; row < kStripRows; ++row) truths[row] = keys[row] >= bound ? 1 : 0;
  for (std::size_t row = 0; row < kStripRows; row += 8) {
    bits[row / 8] = (load<std::uint64_t>(truths + row) * kCollector) >> 56U;
  }
#endif
}

// By byte, its bits, one to a byte.
struct SpreadBits {
  std::uint64_t of[256] = {};

  constexpr SpreadBits() {
    for (std::uint64_t byte = 0; byte < 256; ++byte) {
      for (unsigned bit = 0; bit < 8; ++bit) of[byte] |= ((byte >> bit) & 1U) << (8 * bit);
    }
  }
};
constexpr SpreadBits kSpreadBits;

// From the rows of each group to the group of each row, one binary digit at a time: the odd groups
// have the lowest digit set, and merging each with the even one before it drops that digit.
void number_rows(Words (*members)[kVectorsPerRowSet], std::size_t n_groups, std::uint8_t* groups) {
  std::uint64_t numbers[kRowSetBytes] = {};
  for (unsigned digit = 0; n_groups > 1; ++digit, n_groups = (n_groups + 1) / 2) {
    Words odd[kVectorsPerRowSet] = {};
    for (Words& none : members[n_groups]) none = Words{};
    for (std::size_t group = 0; group < n_groups; group += 2) {
      for (std::size_t i = 0; i < kVectorsPerRowSet; ++i) {
        odd[i] |= members[group + 1][i];
        members[group / 2][i] = members[group][i] | members[group + 1][i];
      }
    }
    const auto* bits = reinterpret_cast<const std::uint8_t*>(odd);
    for (std::size_t i = 0; i < kRowSetBytes; ++i) numbers[i] |= kSpreadBits.of[bits[i]] << digit;
  }
  std::memcpy(groups, numbers, kStripRows);
}

template <class Key>
void sift(const Key* strip, const CrownSplit* splits, std::size_t n_splits, std::uint8_t* groups) {
  // One more than there are groups, for number_rows to pair the last with.
  Words members[kMaxCrownSplits + 2][kVectorsPerRowSet];
  // All comparisons come first: a vector cannot be read back at once from several small writes.
  for (std::size_t s = 0; s < n_splits; ++s) {
    mark_at_least(strip + splits[s].column, static_cast<Key>(splits[s].bound),
                  reinterpret_cast<std::uint8_t*>(members[s + 1]));
  }
  for (Words& all : members[0]) all = ~Words{};
  for (std::size_t s = 0; s < n_splits; ++s) {
    for (std::size_t i = 0; i < kVectorsPerRowSet; ++i) {
      members[s + 1][i] &= members[splits[s].group][i];
      members[splits[s].group][i] ^= members[s + 1][i];
    }
  }
  number_rows(members, n_splits + 1, groups);
}

// Interleaves two vectors from lane kFirst on.
template <std::size_t kFirst, class Keys, std::size_t... kLane>
Keys interleaved(Keys a, Keys b, std::index_sequence<kLane...> /*lanes*/) {
  return Keys{(kLane % 2 == 0 ? a[kFirst + (kLane / 2)] : b[kFirst + (kLane / 2)])...};
}

// A perfect shuffle of a square's cells, repeated log2(side) times, transposes it.
template <class Key>
void transpose(const Key* rows, std::size_t n_columns, Key* strip) {
  constexpr std::size_t kSide = KeyKernels<Key>::kBlockRows;
  using Keys = typename VectorOf<Key, kSide * sizeof(Key)>::Type;
  constexpr std::make_index_sequence<kSide> kLaneNumbers;
  for (std::size_t first = 0; first < n_columns; first += kSide) {
    Keys square[kSide];
    for (std::size_t i = 0; i < kSide; ++i) square[i] = load<Keys>(rows + (i * n_columns) + first);
    for (std::size_t done = 1; done < kSide; done *= 2) {
      Keys shuffled[kSide];
      for (std::size_t i = 0; i < kSide / 2; ++i) {
        shuffled[2 * i] = interleaved<0>(square[i], square[i + (kSide / 2)], kLaneNumbers);
        shuffled[(2 * i) + 1] =
            interleaved<kSide / 2>(square[i], square[i + (kSide / 2)], kLaneNumbers);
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
    to_nodes,
    transpose<Key>,
    kKeyLanes<Key>,
};

}  // namespace
}  // namespace gapforest::GAPFOREST_KERNEL_ISA

namespace gapforest {

const PredictKernels PredictKernels::GAPFOREST_KERNEL_ISA{
    GAPFOREST_KERNEL_ISA::kKernels<std::uint8_t>,
    GAPFOREST_KERNEL_ISA::kKernels<std::uint32_t>,
    GAPFOREST_KERNEL_ISA::kKernels<std::uint64_t>,
};

}  // namespace gapforest
// NOLINTEND(modernize-avoid-c-arrays)
