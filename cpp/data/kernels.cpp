// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "data/kernels.hpp"

#include <cfloat>

#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::data::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

using Keys = Vec<std::uint32_t>;

// The bits of kLanes values as floats. Sets some lane of `rounded` if that changes one.
Ints float_bits(const float* values, Longs& /*rounded*/) { return load(values); }

Ints float_bits(const double* values, Longs& rounded) {
  constexpr int kHalf = kLanes / 2;
  using Half = Vec<float, kHalf>;
  Half halves[2];
  for (std::ptrdiff_t half = 0; half < 2; ++half) {
    const auto value = load<Doubles>(values + (half * kHalf));
    Doubles size = value < 0 ? -value : value;
    size = size > FLT_MAX ? broadcast<Doubles>(FLT_MAX) : size;
    size = ((size > 0) & (size < FLT_MIN)) ? broadcast<Doubles>(FLT_MIN) : size;
    halves[half] = __builtin_convertvector(value < 0 ? -size : size, Half);
    const auto back = __builtin_convertvector(halves[half], Doubles);
    rounded |= (back < value) | (back > value);
  }
  return bit_cast<Ints>(
      generate<Floats>([&](int lane) { return halves[lane / kHalf][lane % kHalf]; }));
}

// Keys and positions are compressed apart, a chunk at a time, and then paired.
template <class Real>
ListedKeys list(const Real* values, std::size_t count, Keyed<std::uint32_t>* cells) {
  constexpr std::size_t kChunk = 512;
  constexpr std::int32_t kInfinityBits = 0x7f800000;
  ListedKeys listed{0, true, UINT32_MAX, 0, 0};
  Longs rounded{};
  for (std::size_t first = 0; first < count; first += kChunk) {
    std::uint32_t keys[kChunk];
    std::int32_t positions[kChunk];
    std::size_t n_kept = 0;
    const auto keep = [&](const Real* some, std::size_t position) {
      const Ints bits = float_bits(some, rounded);
      const Ints size = bits & INT32_MAX;
      // Negating, unlike inverting, keeps the trailing zeros of round numbers, which ranking skips.
      const Keys key = bit_cast<Keys>(bits < 0 ? -size : size) + kZeroKey;
      const Mask is_kept = greater(size, Ints{});
      compress_store(keys + n_kept,
                     size > kInfinityBits ? broadcast(kMissingKey) : bit_cast<Ints>(key), is_kept);
      store_true_indices(positions + n_kept, static_cast<int>(position), is_kept);
      n_kept += count_true(is_kept);
    };
    const std::size_t end = min(first + kChunk, count);
    std::size_t i = first;
    for (; i + kLanes <= end; i += kLanes) keep(values + i, i);
    if (i < end) {
      Real rest[kLanes] = {};
      std::memcpy(rest, values + i, (end - i) * sizeof(Real));
      keep(rest, i);
    }

    // Subtracting 1 turns kMissingKey from the least key into the greatest.
    std::uint32_t below_lowest = listed.lowest - 1;
    for (std::size_t j = 0; j < n_kept; ++j) {
      cells[listed.count + j] = {keys[j], positions[j]};
      below_lowest = min(below_lowest, keys[j] - 1);
      listed.highest = max(listed.highest, keys[j]);
      listed.set_bits |= keys[j];
    }
    listed.lowest = below_lowest + 1;
    listed.count += n_kept;
  }
  listed.are_exact = greater(Ints{}, bit_cast<Ints>(rounded)) == 0;
  return listed;
}

}  // namespace

constexpr Kernels kKernels = {list<float>, list<double>};

}  // namespace gapforest::data::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::data::Kernels gapforest::data::Kernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kKernels;
