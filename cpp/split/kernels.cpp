// Compiled once for each instruction set. Nothing here may call an inline function from elsewhere,
// not even the standard library's: the linker would pick one build of it for the whole program.
#include "split/kernels.hpp"

#include "base/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is such a function.
namespace gapforest::GAPFOREST_KERNEL_ISA {
namespace {

void cover(NodeColumn* columns, std::size_t n_columns, int begin, int end) {
  const int count = end - begin;
  const int last = (count - 1) / kLanes * kLanes;
  for (NodeColumn* column = columns; column != columns + n_columns; ++column) {
    const Code* codes = column->codes + begin;
    Ints low = load_or_first(codes, last, count);
    Ints high = low;
    for (int i = 0; i < last; i += kLanes) {
      low = least(low, load(codes + i));
      high = greatest(high, load(codes + i));
    }
    column->range.low = least(column->range.low, least_of(low));
    column->range.high = greatest(column->range.high, greatest_of(high));
  }
}

Neighbours neighbours(const Code* codes, int count, Code cut) {
  Ints below = repeat(kMissingCode);
  Ints above = repeat(kNoCode);
  for (int i = 0; i < count; i += kLanes) {
    const Ints lanes = load_or_first(codes, i, count);
    below = lanes > cut ? below : greatest(below, lanes);
    above = lanes > cut ? least(above, lanes) : above;
  }
  below = repeat(greatest_of(below));
  above = repeat(least_of(above));
  Neighbours found{0, 0, false};
  int n_found = 0;
  const auto look_at = [&](int first, Mask lanes) {
    const Mask is_left = equal(load(codes + first), below) & lanes;
    const Mask is_right = equal(load(codes + first), above) & lanes;
    if ((is_left | is_right) == 0) return;
    // The extra bit keeps the count of zeros defined.
    const auto place = [=](Mask mask) { return first + __builtin_ctz(mask | Mask{1} << 31U); };
    found.left = is_left != 0 ? place(is_left) : found.left;
    found.right = is_right != 0 ? place(is_right) : found.right;
    n_found += count_lanes(is_left | is_right);
  };
  const int last = (count - 1) / kLanes * kLanes;
  look_at(last, first_lanes(count - last));
  for (int i = last - kLanes; i >= 0; i -= kLanes) look_at(i, first_lanes(kLanes));
  found.are_shared = n_found > 2;
  return found;
}

Moments moments(const double* weights, const double* targets, int count, double origin) {
  // Row i goes to sum i mod 8, whatever the width of the vectors.
  constexpr int kSums = 8;
  constexpr int kWidth = kLanes / 2;
  constexpr int kParts = kSums / kWidth;
  Doubles sums[3][kParts] = {};
  Longs differs{};
  const auto add = [&](int first, bool is_last) {
    for (int part = 0; part < kParts; ++part, first += kWidth) {
      auto weight = load<Doubles>(weights + first);
      auto offset = load<Doubles>(targets + first) - origin;
      if (is_last) {
        const Longs exists = lane_numbers<Doubles>() < count - first;
        weight = exists ? weight : Doubles{};
        offset = exists ? offset : Doubles{};
      }
      sums[0][part] += weight;
      sums[1][part] += weight * offset;
      sums[2][part] += weight * offset * offset;
      differs |= offset != 0;
    }
  };
  int first = 0;
  for (; first + kSums < count; first += kSums) add(first, false);
  add(first, true);
  const auto total = [](const Doubles* parts) {
    const auto of = [=](int sum) { return parts[sum / kWidth][sum % kWidth]; };
    return ((of(0) + of(4)) + (of(2) + of(6))) + ((of(1) + of(5)) + (of(3) + of(7)));
  };
  const bool is_constant = greater(Ints{}, same_bits<Ints>(differs)) == 0;
  return {total(sums[0]), total(sums[1]), total(sums[2]), is_constant};
}

// Writes the kLanes items at `source` to the ends of both sides. `source` may be `left`.
void deal(const RowId* source, Mask goes_right, RowId* left, RowId* right) {
  const Ints items = load(source);
  compress(right, items, goes_right);
  compress(left, items, goes_right ^ first_lanes(kLanes));
}

void deal(const double* source, Mask goes_right, double* left, double* right) {
#ifdef __AVX512F__
  for (int half = 0; half < 2; ++half, source += kLanes / 2, goes_right >>= Mask{kLanes / 2}) {
    const __m512d items = _mm512_loadu_pd(source);
    const auto mask = static_cast<__mmask8>(goes_right);
    store(right, _mm512_maskz_compress_pd(mask, items));
    store(left, _mm512_maskz_compress_pd(static_cast<__mmask8>(~mask), items));
    right += count_lanes(mask);
    left += (kLanes / 2) - count_lanes(mask);
  }
#elif defined(__AVX2__)
  // Each item is moved as two lanes. Byte i of the table is i with every bit doubled.
  static constexpr std::uint8_t kDoubled[] = {
      0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
      0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff,
  };
  for (int half = 0; half < 2; ++half, source += kLanes / 2, goes_right >>= Mask{kLanes / 2}) {
    const Ints items = load(source);
    const Mask mask = kDoubled[goes_right & first_lanes(kLanes / 2)];
    compress(right, items, mask);
    compress(left, items, mask ^ first_lanes(kLanes));
    right += count_lanes(mask) / 2;
    left += (kLanes - count_lanes(mask)) / 2;
  }
#else
  for (int lane = 0; lane < kLanes; ++lane, goes_right >>= 1U) {
    *left = *right = source[lane];
    right += goes_right & 1U;
    left += ~goes_right & 1U;
  }
#endif
}

// Copies `count` items and no more, since what follows belongs to another node, which another
// thread may be splitting.
template <class T>
void copy_exactly(const T* source, int count, T* target) {
  constexpr int kItems = sizeof(Ints) / sizeof(T);
  int i = 0;
  for (; i + kItems < count; i += kItems) store(target + i, load(source + i));
  store_first(target + i, load(source + i), (count - i) * (kLanes / kItems));
}

// Returns the number that go right.
template <class T>
int partition_items(const Code* codes, int count, Code cut, T* items, T* spare) {
  const int last = (count - 1) / kLanes * kLanes;
  int n_right = 0;
  for (int i = 0; i < last; i += kLanes) {
    const Mask goes_right = greater(load(codes + i), repeat(cut));
    deal(items + i, goes_right, items + i - n_right, spare + n_right);
    n_right += count_lanes(goes_right);
  }
  const Mask goes_right = greater(load(codes + last), repeat(cut)) & first_lanes(count - last);
  T left[2 * kLanes];
  T right[2 * kLanes];
  deal(items + last, goes_right, left, right);
  const int n_last_right = count_lanes(goes_right);
  copy_exactly(left, count - last - n_last_right, items + last - n_right);
  if (last > 0) copy_exactly(spare, n_right, items + count - n_last_right - n_right);
  copy_exactly(right, n_last_right, items + count - n_last_right);
  return n_right + n_last_right;
}

int partition(const Code* codes, Code cut, const RowArrays& arrays) {
  for (std::size_t array = 0; array < arrays.n_reals; ++array) {
    partition_items(codes, arrays.count, cut, arrays.reals + (array * arrays.stride), arrays.spare);
  }
  void* spare = arrays.spare;
  return arrays.count -
         partition_items(codes, arrays.count, cut, arrays.rows, static_cast<RowId*>(spare));
}

}  // namespace

constexpr Kernels kKernels = {cover, neighbours, moments, partition};

}  // namespace gapforest::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::Kernels gapforest::Kernels::GAPFOREST_KERNEL_ISA = GAPFOREST_KERNEL_ISA::kKernels;
