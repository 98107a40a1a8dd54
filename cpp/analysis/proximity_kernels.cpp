#include "analysis/proximity_kernels.hpp"

#include "base/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would be shared between instruction sets.
namespace gapforest::GAPFOREST_KERNEL_ISA {
namespace {

constexpr std::ptrdiff_t kDoubleLanes = kLanes / 2;
constexpr std::ptrdiff_t kBlockVectors = kBlockLength / kDoubleLanes;

using Words = std::uint64_t __attribute__((vector_size(4 * kLanes)));
// As many lanes as Floats has.
using TwoDoubles = double __attribute__((vector_size(8 * kLanes)));

void add_block(double* sums, const std::uint8_t* counts, double scale) {
  // Put in the low bits of 2^52, a count is added to it. That converts on any instruction set.
  constexpr double kCarrier = 0x1p52;
  const Words word = Words{} + load<std::uint64_t>(counts);
  for (std::ptrdiff_t first = 0; first < kBlockLength; first += kDoubleLanes) {
    const Words bytes = (word >> ((lane_numbers<Words>() + first) * 8U)) & 255U;
    const Doubles weights =
        same_bits<Doubles>(bytes | same_bits<std::uint64_t>(kCarrier)) - kCarrier;
    store(sums + first, load<Doubles>(sums + first) + (weights * scale));
  }
}

void add_blocks(double* sums, const Block* blocks, std::size_t n_blocks, double scale) {
  // As in `read_ahead`.
  constexpr std::size_t kAhead = 4;
  std::size_t done = 0;
  for (; done + kAhead <= n_blocks; done += kAhead) {
    double* targets[kAhead];
    for (std::size_t i = 0; i < kAhead; ++i) targets[i] = sums + blocks[done + i].first;
    for (std::size_t i = 0; i < kAhead; ++i) add_block(targets[i], blocks[done + i].counts, scale);
  }
  for (; done < n_blocks; ++done) add_block(sums + blocks[done].first, blocks[done].counts, scale);
}

void add_tile(double* sums, const std::uint8_t* counts, double scale) {
  for (int first = 0; first < kTileLength; first += kBlockLength) {
    add_block(sums + first, counts + first, scale);
  }
}

std::size_t list_from(const double* sums, RowId begin, RowId end, float floor, RowId* positions) {
  // Floats that are not negative compare as their bits do.
  const Ints too_light = repeat(greatest(same_bits<std::int32_t>(floor) - 1, 0));
  std::size_t count = 0;
  for (RowId first = begin; first < end; first += kTileLength) {
    Mask wanted[kTileLength / kLanes];
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      TwoDoubles values;
      std::memcpy(&values, &sums[first + (part * kLanes)], sizeof values);
      wanted[part] = greater(same_bits<Ints>(__builtin_convertvector(values, Floats)), too_light);
    }
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      list_lanes(positions + count, first + (part * kLanes), wanted[part]);
      count += count_lanes(wanted[part]);
    }
  }
  return count;
}

std::size_t take_positive(float* by_row, RowId length, RowId* rows, float* weights) {
  std::size_t count = 0;
  for (RowId first = 0; first < length; first += kTileLength) {
    Ints bits[kTileLength / kLanes];
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      bits[part] = load(&by_row[first + (part * kLanes)]);
      store(&by_row[first + (part * kLanes)], Ints{});
    }
    for (int part = 0; part < kTileLength / kLanes; ++part) {
      const Mask positive = greater(bits[part], Ints{});
      std::int32_t packed[kLanes] = {};
      compress(packed, bits[part], positive);
      store(weights + count, load(packed));
      list_lanes(rows + count, first + (part * kLanes), positive);
      count += count_lanes(positive);
    }
  }
  return count;
}

double sum_squares(const double* sums, RowId begin, RowId end) {
  // One total for each place in a block, whatever the width of a vector.
  Doubles totals[kBlockVectors] = {};
  for (RowId first = begin; first < end; first += kBlockLength) {
    for (std::ptrdiff_t part = 0; part < kBlockVectors; ++part) {
      const auto values = load<Doubles>(sums + first + (part * kDoubleLanes));
      totals[part] += values * values;
    }
  }
  double total = 0;
  for (int i = 0; i < kBlockLength; ++i) total += totals[i / kDoubleLanes][i % kDoubleLanes];
  return total;
}

// This loop and the next are of kinds that compilers turn into vectors.
void add_bounds(std::uint16_t* __restrict bounds, const std::uint8_t* __restrict counts,
                std::size_t length, std::uint16_t factor) {
  for (std::size_t first = 0; first < length; first += kTileLength) {
    for (std::size_t i = 0; i < kTileLength; ++i) bounds[first + i] += factor * counts[first + i];
  }
}

void take_peaks(std::uint16_t* bounds, std::size_t n_tiles, std::uint16_t* peaks) {
  for (std::size_t tile = 0; tile < n_tiles; ++tile, bounds += kTileLength) {
    std::uint16_t peak = 0;
    for (int i = 0; i < kTileLength; ++i) peak = greatest(peak, bounds[i]);
    peaks[tile] = peak;
    std::memset(bounds, 0, kTileLength * sizeof *bounds);
  }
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
    add_blocks,  add_tile,   list_from,  take_positive,
    sum_squares, add_bounds, take_peaks, divide_by_shared_bits,
};

}  // namespace
}  // namespace gapforest::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::ProximityKernels gapforest::ProximityKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kProximityKernels;
