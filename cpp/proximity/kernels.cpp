#include "proximity/kernels.hpp"

#include "base/barrier.hpp"
#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would be shared between instruction sets.
namespace gapforest::proximity::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

constexpr std::ptrdiff_t kDoubleLanes = kLanes / 2;
constexpr std::ptrdiff_t kBlockVectors = kBlockLength / kDoubleLanes;

using Words = std::uint64_t __attribute__((vector_size(4 * kLanes)));
// As many lanes as Floats has.
using TwoDoubles = double __attribute__((vector_size(8 * kLanes)));

// Calls use(i, read(i)) for each i below `count`, for the reason given at `read_ahead`; and
// between() once for each whole batch.
template <class Read, class Use, class Between>
void in_batches(std::size_t count, Read read, Use use, Between between) {
  std::size_t done = 0;
  for (; done + kItemsPerFetch <= count; done += kItemsPerFetch) {
    std::size_t places[kItemsPerFetch];
#pragma GCC unroll kItemsPerFetch
    for (std::size_t i = 0; i < kItemsPerFetch; ++i) {
      std::size_t place = read(done + i);
      optimization_barrier(place);
      places[i] = place;
    }
#pragma GCC unroll kItemsPerFetch
    for (std::size_t i = 0; i < kItemsPerFetch; ++i) use(done + i, places[i]);
    between();
  }
  for (; done < count; ++done) use(done, read(done));
}

template <class Read, class Use>
void in_batches(std::size_t count, Read read, Use use) {
  in_batches(count, read, use, [] {});
}

// Floats that are not negative compare as their bits do.
Ints bits_as_floats(const double* sums) {
  TwoDoubles values;
  std::memcpy(&values, sums, sizeof values);
  return bit_cast<Ints>(__builtin_convertvector(values, Floats));
}

// Each lane masks its count in place, in the mantissa of a power of two where that place is worth
// 1, and subtracts the power. That converts on any instruction set, and needs no shift.
void add_block(double* sums, const Block& block, double scale) {
  constexpr std::uint64_t kMantissaBits = 52;
  static_assert(offsetof(Block, counts) == 0 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  const auto word = load<std::uint64_t>(&block);
  for (std::ptrdiff_t first = 0; first < kBlockLength; first += kDoubleLanes) {
    const Words shifts = (iota<Words>() + first) * Block::kCountBits;
    const Words masks = (Words{} + Block::kMostCount) << shifts;
    const Words powers = bit_cast<std::uint64_t>(0x1p52) - (shifts << kMantissaBits);
    const Doubles counts = bit_cast<Doubles>((word & masks) | powers) - bit_cast<Doubles>(powers);
    store(sums + first, load<Doubles>(sums + first) + (counts * scale));
  }
}

void add_leaves(double* sums, const Addend* leaves, std::size_t n_leaves, const Line* lines) {
  constexpr int kToSecondLevel = 2;
  const auto fetch = [&] { __builtin_prefetch(lines++->address, 0, kToSecondLevel); };
  for (const Addend* leaf = leaves; leaf != leaves + n_leaves; ++leaf) {
    const auto* members = static_cast<const Member*>(leaf->items);
    const auto* blocks = static_cast<const Block*>(leaf->items);
    const double scale = leaf->scale;
    in_batches(
        leaf->n_members, [&](std::size_t i) { return members[i].position; },
        [&](std::size_t i, std::size_t position) { sums[position] += members[i].weight * scale; },
        fetch);
    in_batches(
        leaf->n_blocks, [&](std::size_t i) { return blocks[i].first; },
        [&](std::size_t i, std::size_t first) { add_block(sums + first, blocks[i], scale); },
        fetch);
  }
}

// Calls use(leaf, its counts in the tile from `first`) for the leaves that have any.
template <class Use>
[[gnu::always_inline]] inline void for_tile(RowId first, const CountedLeaf* leaves,
                                            std::size_t n_leaves, Use use) {
  for (const CountedLeaf* leaf = leaves; leaf != leaves + n_leaves; ++leaf) {
    if (leaf->begin <= first && first < leaf->end) use(*leaf, leaf->counts + (first - leaf->begin));
  }
}

void add_to_tile(double* sums, RowId first, const CountedLeaf* leaves, std::size_t n_leaves) {
  // Put in the low bits of 2^52, a count is added to it.
  constexpr double kCarrier = 0x1p52;
  for_tile(first, leaves, n_leaves, [=](CountedLeaf leaf, const std::uint8_t* counts) {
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

// Two counts are read as one number. Taking the upper one's total out of theirs leaves the lower's.
void bound_tiles(const RowId* tiles, std::size_t n_tiles, const CountedLeaf* leaves,
                 std::size_t n_leaves, std::uint16_t* bounds) {
  constexpr std::size_t kParts = kTileLength / sizeof(Shorts);
  for (std::size_t i = 0; i < n_tiles; ++i) {
    Shorts both[kParts] = {};
    Shorts upper[kParts] = {};
    for_tile(tiles[i] * kTileLength, leaves, n_leaves,
             [&](const CountedLeaf& leaf, const std::uint8_t* counts) {
               for (std::size_t part = 0; part < kParts; ++part) {
                 const auto pairs = load<Shorts>(counts + (part * sizeof(Shorts)));
                 both[part] += pairs * leaf.factor;
                 upper[part] += (pairs >> 8U) * leaf.factor;
               }
             });
    Shorts peaks{};
    for (std::size_t part = 0; part < kParts; ++part) {
      peaks = max(peaks, max(upper[part], both[part] - (upper[part] << 8U)));
    }
    const auto twos = bit_cast<Ints>(peaks);
    bounds[i] = reduce_max(max(twos & 0xffff, (twos >> 16) & 0xffff));
  }
}

void find_peaks(const double* sums, RowId begin, RowId end, double* peaks) {
  for (std::ptrdiff_t first = begin; first < end; first += kTileLength) {
    Doubles lanes{};
    for (std::ptrdiff_t i = 0; i < kTileLength; i += kDoubleLanes) {
      lanes = max(lanes, load<Doubles>(sums + first + i));
    }
    const auto greater_of = [](Ints a, Ints b) {
      return bit_cast<Ints>(max(bit_cast<Doubles>(a), bit_cast<Doubles>(b)));
    };
    peaks[first / kTileLength] = bit_cast<Doubles>(reduce<2>(bit_cast<Ints>(lanes), greater_of))[0];
  }
}

std::size_t list_from(const double* sums, RowId begin, RowId end, float floor, RowId* positions) {
  const Ints too_light = broadcast(max(bit_cast<std::int32_t>(floor) - 1, 0));
  std::size_t count = 0;
  for (RowId first = begin; first < end; first += kTileLength) {
    Mask wanted[kTileLength / kLanes];
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      wanted[part] = greater(bits_as_floats(&sums[first + (part * kLanes)]), too_light);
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

// One total for each place in a block, whatever the width of a vector.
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

double take_block_squares(double* sums, const Block* blocks, std::size_t n_blocks) {
  Squares squares;
  in_batches(
      n_blocks, [&](std::size_t i) { return blocks[i].first; },
      [&](std::size_t /*i*/, std::size_t first) { squares.take_block(sums + first); });
  return squares.total();
}

// An entry's place is the number of marks before its own.
void sort_by_row(const RowId* rows, const float* weights, std::size_t count, std::uint64_t* marks,
                 std::uint32_t* n_before, std::size_t n_words, RowId* sorted_rows,
                 float* sorted_weights) {
  constexpr std::size_t kWordBits = 64;
  const auto row_at = [&](std::size_t i) { return static_cast<std::uint32_t>(rows[i]); };
  const auto bit_of = [](std::size_t row) { return std::uint64_t{1} << (row % kWordBits); };
  in_batches(count, row_at,
             [&](std::size_t /*i*/, std::size_t row) { marks[row / kWordBits] |= bit_of(row); });
  std::uint32_t total = 0;
  for (std::size_t word = 0; word < n_words; ++word) {
    n_before[word] = total;
    total += __builtin_popcountll(marks[word]);
  }
  in_batches(
      count,
      [&](std::size_t i) {
        const std::size_t word = row_at(i) / kWordBits;
        // The shift drops the later rows; the entry's own mark is then counted too.
        return std::size_t{n_before[word]} +
               __builtin_popcountll(marks[word] << (~row_at(i) % kWordBits)) - 1;
      },
      [&](std::size_t i, std::size_t place) {
        sorted_rows[place] = rows[i];
        sorted_weights[place] = weights[i];
      });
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
    add_leaves,   add_to_tile,  bound_tiles,        find_peaks,  list_from,
    take_weights, take_squares, take_block_squares, sort_by_row, divide_by_shared_bits,
};

}  // namespace
}  // namespace gapforest::proximity::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::proximity::ProximityKernels
    gapforest::proximity::ProximityKernels::GAPFOREST_KERNEL_ISA =
        GAPFOREST_KERNEL_ISA::kProximityKernels;
