// Sorts each lane's keys by a bitonic sorting network (Batcher 1968), so all lanes make the same
// compare-and-exchange steps, as vector minima and maxima. Only the kernels include this.
//
// Blocks of kSortBlock keys are sorted in registers. Sorted runs are then merged in pairs: the
// first step of a merge compares mirrored positions, and the later ones positions at half the
// distance each time. In this form every exchange puts the lesser key first, so the length need not
// be a power of two: exchanges with a position past the end are left out.
#pragma once

#include "split/exact/kernels.hpp"
#include "split/exact/vectors.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {

template <int kWidth>
class SweepSort : SweepVectors<kWidth> {
 public:
  static void sort(const SweepLanes& lanes, const NodeColumn* columns, int n_columns) {
    write_keys(lanes, columns, n_columns);
    std::int32_t* keys = lanes.keys;
    const int end = (lanes.count + kSortBlock - 1) / kSortBlock * kSortBlock;
    for (int p = lanes.count; p < end; ++p) store(at(keys, p), Keys{} + data::kNoCode);
    for (int p = 0; p < end; p += kSortBlock) {
      // The whole network for eight keys: masks 1 sort pairs; 3, 1 fours; and 7, 2, 1 all.
      exchange_in_block<1, 3, 1, 7, 2, 1>(at(keys, p), 1, kSortBlock);
    }
    for (int run = kSortBlock; run < end; run *= 2) {
      for (int middle = run; middle < end; middle += 2 * run) {
        const int length = min(run, end - middle);
        for (int p = 0; p < length; ++p) exchange_at(keys, middle - 1 - p, middle + p);
      }
      merge(keys, run / 2, end);
    }
  }

 private:
  using Vectors = SweepVectors<kWidth>;
  using Keys = typename Vectors::Keys;
  using Words = typename Vectors::Words;
  using Vectors::at;

  static void exchange(Keys& low, Keys& high) {
    const Keys lesser = min(low, high);
    high = max(low, high);
    low = lesser;
  }

  static void exchange_at(std::int32_t* keys, int first, int second) {
    auto low = load<Keys>(at(keys, first));
    auto high = load<Keys>(at(keys, second));
    exchange(low, high);
    store(at(keys, first), low);
    store(at(keys, second), high);
  }

  // For each of the masks in turn, puts items i and i ^ mask of a block in order, in registers.
  // The block's items lie `stride` apart, and only the first `count` exist.
  template <unsigned... kMasks>
  [[gnu::always_inline]] static void exchange_in_block(std::int32_t* keys, int stride, int count) {
    Keys block[kSortBlock];
#pragma GCC unroll 8
    for (int i = 0; i < kSortBlock; ++i) {
      block[i] =
          i < count ? load<Keys>(at(keys, std::ptrdiff_t{i} * stride)) : Keys{} + data::kNoCode;
    }
    const auto step = [&](unsigned mask) {
#pragma GCC unroll 8
      for (unsigned i = 0; i < kSortBlock; ++i) {
        if (i < (i ^ mask)) exchange(block[i], block[i ^ mask]);
      }
    };
    (step(kMasks), ...);
#pragma GCC unroll 8
    for (int i = 0; i < kSortBlock; ++i) {
      if (i < count) store(at(keys, std::ptrdiff_t{i} * stride), block[i]);
    }
  }

  // The exchanges over `distance` positions, then over half as many, and so on down to one. Where
  // it can, it takes three such steps for one trip through memory.
  static void merge(std::int32_t* keys, int distance, int end) {
    for (; distance >= 4 * kSortBlock; distance /= kSortBlock) {
      const int stride = distance / 4;
      const auto stride_bits = static_cast<unsigned>(__builtin_ctz(stride));
      for (int first = 0; first < end; first += 2 * distance) {
        for (int p = first; p < min(first + stride, end); ++p) {
          const int count = static_cast<int>(static_cast<unsigned>(end - p - 1) >> stride_bits) + 1;
          exchange_in_block<4, 2, 1>(at(keys, p), stride, count);
        }
      }
    }
    for (; distance >= kSortBlock; distance /= 2) {
      for (int middle = distance; middle < end; middle += 2 * distance) {
        const int last = min(middle + distance, end);
        for (int p = middle; p < last; ++p) exchange_at(keys, p - distance, p);
      }
    }
    for (int p = 0; p < end; p += kSortBlock) {
      exchange_in_block<4, 2, 1>(at(keys, p), 1, kSortBlock);
    }
  }

  // Unused lanes repeat the last column.
  static void write_keys(const SweepLanes lanes, const NodeColumn* columns, int n_columns) {
    const Code* codes[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) codes[lane] = columns[min(lane, n_columns - 1)].codes;
    const auto low =
        generate<Keys>([&](int lane) { return columns[min(lane, n_columns - 1)].range.low; });
    for (int row = 0; row < lanes.count; ++row) {
      const auto code = generate<Keys>([&](int lane) { return codes[lane][row]; });
      const auto above = bit_cast<Words>(code - low) << static_cast<unsigned>(lanes.row_bits);
      store(at(lanes.keys, row), above + static_cast<unsigned>(row));
    }
  }
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)
