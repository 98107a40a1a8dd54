// Compiled once for each instruction set; kernels.hpp says what each kernel does.
//
// Two facts about IEEE numbers recur. Floats that are not negative compare as their bits do. And a
// small integer OR-ed into the mantissa of a power of two is converted to a double by subtracting
// that power, which needs no conversion instruction, since only AVX-512 has one for 64 bits.
#include "proximity/kernels.hpp"

#include "base/prefetch.hpp"
#include "proximity/read_ahead.hpp"
#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd/dispatch.hpp.
namespace gapforest::proximity::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

constexpr std::ptrdiff_t kDoubleLanes = kLanes / 2;
constexpr std::ptrdiff_t kBlockVectors = kBlockLength / kDoubleLanes;

using Words = Vec<std::uint64_t>;
// As many lanes as Floats has.
using TwoDoubles = Vec<double, kLanes>;

// kLanes sums, rounded to floats, as their bits.
Ints bits_as_floats(const double* sums) {
  TwoDoubles values;
  std::memcpy(&values, sums, sizeof values);
  return bit_cast<Ints>(__builtin_convertvector(values, Floats));
}

// Each lane masks its own count where it lies in the word. Its power of two is the one in whose
// mantissa that count's lowest bit is worth 1, so no lane has to shift.
void add_block(double* sums, const CountBlock& block, double scale) {
  constexpr std::uint64_t kMantissaBits = 52;
  static_assert(offsetof(CountBlock, counts) == 0 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  const auto word = load<std::uint64_t>(&block);
  for (std::ptrdiff_t first = 0; first < kBlockLength; first += kDoubleLanes) {
    const Words shifts = (iota<Words>() + first) * CountBlock::kCountBits;
    const Words masks = (Words{} + CountBlock::kMaxCount) << shifts;
    const Words powers = bit_cast<std::uint64_t>(0x1p52) - (shifts << kMantissaBits);
    const Doubles counts = bit_cast<Doubles>((word & masks) | powers) - bit_cast<Doubles>(powers);
    store(sums + first, load<Doubles>(sums + first) + (counts * scale));
  }
}

void add_leaves(double* sums, const LeafItems* leaves, std::size_t n_leaves,
                const PrefetchLine* lines) {
  constexpr int kToSecondLevel = 2;
  const auto fetch = [&] { prefetch_line<kToSecondLevel>(lines++->address); };
  for (const LeafItems* leaf = leaves; leaf != leaves + n_leaves; ++leaf) {
    const auto* members = static_cast<const Member*>(leaf->items);
    const auto* blocks = static_cast<const CountBlock*>(leaf->items);
    const double scale = leaf->scale;
    read_ahead<kItemsPerFetch>(
        leaf->n_members, [&](std::size_t i) -> std::size_t { return members[i].position; },
        [&](std::size_t i, std::size_t position) { sums[position] += members[i].weight * scale; },
        fetch);
    read_ahead<kItemsPerFetch>(
        leaf->n_blocks, [&](std::size_t i) -> std::size_t { return blocks[i].first; },
        [&](std::size_t i, std::size_t first) { add_block(sums + first, blocks[i], scale); },
        fetch);
  }
}

// Calls use(leaf, counts) for each leaf that covers the tile at position `first`, with its counts
// for that tile.
template <class Use>
[[gnu::always_inline]] inline void for_tile(RowId first, const DenseLeaf* leaves,
                                            std::size_t n_leaves, Use use) {
  for (const DenseLeaf* leaf = leaves; leaf != leaves + n_leaves; ++leaf) {
    if (leaf->begin <= first && first < leaf->end) use(*leaf, leaf->counts + (first - leaf->begin));
  }
}

void add_to_tile(double* sums, RowId first, const DenseLeaf* leaves, std::size_t n_leaves) {
  // The lowest bit of its mantissa is worth 1.
  constexpr double kCarrier = 0x1p52;
  for_tile(first, leaves, n_leaves, [=](DenseLeaf leaf, const std::uint8_t* counts) {
    for (std::ptrdiff_t block = 0; block < kTileLength; block += kBlockLength) {
      const Words word = Words{} + load<std::uint64_t>(counts + block);
      for (std::ptrdiff_t lane = 0; lane < kBlockLength; lane += kDoubleLanes) {
        const Words bytes = (word >> ((iota<Words>() + lane) * 8U)) & 255U;
        const Doubles weights =
            bit_cast<Doubles>(bytes | bit_cast<std::uint64_t>(kCarrier)) - kCarrier;
        double* target = sums + first + block + lane;
        store(target, load<Doubles>(target) + (weights * leaf.scale));
      }
    }
  });
}

// Two adjacent byte counts are read as one 16-bit lane, lower + 256 x upper, which saves widening
// them. With the totals of the whole lanes and of the upper bytes, those of the lower bytes follow
// by a subtraction, exact modulo 2^16.
void bound_tiles(const RowId* tiles, std::size_t n_tiles, const DenseLeaf* leaves,
                 std::size_t n_leaves, std::uint16_t* bounds) {
  constexpr std::size_t kParts = kTileLength / sizeof(Shorts);
  for (std::size_t i = 0; i < n_tiles; ++i) {
    Shorts both[kParts] = {};
    Shorts upper[kParts] = {};
    for_tile(tiles[i] * kTileLength, leaves, n_leaves,
             [&](const DenseLeaf& leaf, const std::uint8_t* counts) {
               for (std::size_t part = 0; part < kParts; ++part) {
                 const auto pairs = load<Shorts>(counts + (part * sizeof(Shorts)));
                 both[part] += pairs * leaf.factor;
                 upper[part] += (pairs >> 8U) * leaf.factor;
               }
             });
    Shorts maxima{};
    for (std::size_t part = 0; part < kParts; ++part) {
      maxima = max(maxima, max(upper[part], both[part] - (upper[part] << 8U)));
    }
    const auto twos = bit_cast<Ints>(maxima);
    bounds[i] = reduce_max(max(twos & 0xffff, (twos >> 16) & 0xffff));
  }
}

void find_tile_maxima(const double* sums, RowId begin, RowId end, double* maxima) {
  for (std::ptrdiff_t first = begin; first < end; first += kTileLength) {
    Doubles lanes{};
    for (std::ptrdiff_t i = 0; i < kTileLength; i += kDoubleLanes) {
      lanes = max(lanes, load<Doubles>(sums + first + i));
    }
    maxima[first / kTileLength] = reduce_max(lanes);
  }
}

std::size_t list_at_least(const double* sums, RowId begin, RowId end, float floor,
                          RowId* positions) {
  const Ints below_floor = broadcast(max(bit_cast<std::int32_t>(floor) - 1, 0));
  std::size_t count = 0;
  for (RowId first = begin; first < end; first += kTileLength) {
    Mask wanted[kTileLength / kLanes];
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      wanted[part] = greater(bits_as_floats(&sums[first + (part * kLanes)]), below_floor);
    }
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      store_true_indices(positions + count, first + (part * kLanes), wanted[part]);
      count += count_true(wanted[part]);
    }
  }
  return count;
}

std::size_t take_weights(double* sums, RowId begin, RowId end, const RowId* row_at, RowId* rows,
                         float* weights) {
  std::size_t count = 0;
  for (RowId first = begin; first < end; first += kTileLength) {
    Ints bits[kTileLength / kLanes];
    Ints own_rows[kTileLength / kLanes];
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      bits[part] = bits_as_floats(&sums[first + (part * kLanes)]);
      own_rows[part] = load(&row_at[first + (part * kLanes)]);
    }
    for (int i = 0; i < kTileLength; i += kDoubleLanes) store(&sums[first + i], Doubles{});
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      const Mask positive = greater(bits[part], Ints{});
      std::int32_t packed[kLanes] = {};
      compress_store(packed, bits[part], positive);
      store(weights + count, load(packed));
      compress_store(rows + count, own_rows[part], positive);
      count += count_true(positive);
    }
  }
  return count;
}

// A sum of squares with one partial total for each position of a count block. That order of
// additions does not depend on the width of a vector.
class Squares {
 public:
  void take_block(double* sums) {
    for (std::ptrdiff_t part = 0; part < kBlockVectors; ++part) {
      const auto values = load<Doubles>(sums + (part * kDoubleLanes));
      store(sums + (part * kDoubleLanes), Doubles{});
      totals_[part] += values * values;
    }
  }

  [[nodiscard]] double total() const {
    double total = 0;
    for (int i = 0; i < kBlockLength; ++i) total += totals_[i / kDoubleLanes][i % kDoubleLanes];
    return total;
  }

 private:
  Doubles totals_[kBlockVectors] = {};
};

double take_squares(double* sums, RowId begin, RowId end) {
  Squares squares;
  for (RowId first = begin; first < end; first += kBlockLength) squares.take_block(sums + first);
  return squares.total();
}

double take_block_squares(double* sums, const CountBlock* blocks, std::size_t n_blocks) {
  Squares squares;
  read_ahead<kItemsPerFetch>(
      n_blocks, [&](std::size_t i) -> std::size_t { return blocks[i].first; },
      [&](std::size_t /*i*/, std::size_t first) { squares.take_block(sums + first); }, [] {});
  return squares.total();
}

// Sorts by rank in a bit set: each row sets its bit, and an entry's place in the output is the
// number of bits before its own.
void sort_by_row(const RowId* rows, const float* weights, std::size_t count, std::uint64_t* marks,
                 std::uint32_t* n_before, std::size_t n_words, RowId* sorted_rows,
                 float* sorted_weights) {
  constexpr std::size_t kWordBits = 64;
  const auto row_at = [&](std::size_t i) -> std::size_t {
    return static_cast<std::uint32_t>(rows[i]);
  };
  const auto bit_of = [](std::size_t row) { return std::uint64_t{1} << (row % kWordBits); };
  read_ahead<kItemsPerFetch>(
      count, row_at,
      [&](std::size_t /*i*/, std::size_t row) { marks[row / kWordBits] |= bit_of(row); }, [] {});
  std::uint32_t total = 0;
  for (std::size_t word = 0; word < n_words; ++word) {
    n_before[word] = total;
    total += __builtin_popcountll(marks[word]);
  }
  read_ahead<kItemsPerFetch>(
      count,
      [&](std::size_t i) {
        const std::size_t word = row_at(i) / kWordBits;
        // The shift drops the bits of later rows, but not the entry's own.
        return std::size_t{n_before[word]} +
               __builtin_popcountll(marks[word] << (~row_at(i) % kWordBits)) - 1;
      },
      [&](std::size_t i, std::size_t place) {
        sorted_rows[place] = rows[i];
        sorted_weights[place] = weights[i];
      },
      [] {});
  std::memset(marks, 0, n_words * sizeof *marks);
}

void divide_by_shared_bits(double* values, const RowId* positions, std::size_t count,
                           const std::uint64_t* words, std::size_t n_words,
                           const std::uint64_t* own) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t* theirs = words + (positions[i] * n_words);
    int shared = 0;
    for (std::size_t word = 0; word < n_words; ++word) {
      shared += __builtin_popcountll(own[word] & theirs[word]);
    }
    values[i] /= shared;
  }
}

constexpr ProximityKernels kProximityKernels = {
    add_leaves,   add_to_tile,  bound_tiles,        find_tile_maxima, list_at_least,
    take_weights, take_squares, take_block_squares, sort_by_row,      divide_by_shared_bits,
};

}  // namespace
}  // namespace gapforest::proximity::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::proximity::ProximityKernels
    gapforest::proximity::ProximityKernels::GAPFOREST_KERNEL_ISA =
        GAPFOREST_KERNEL_ISA::kProximityKernels;
