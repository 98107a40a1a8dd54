// Picks a few cells out of short rows: a table look-up in which the row is the table, and the
// cells' places are the indices. Unlike a gather, it loads each row whole.
//
//   CellPicker<kRowBytes> picker(columns, width);
//   Shorts cells = picker.pick(row_of);
//
// `columns` holds kPickedCells column numbers, and a cell's `width` is 1 or 2 bytes.
// Each 16-byte block of the result serves one row: lane kPickedCells * b + j gets cell columns[j]
// of the row that starts at row_of(b). kRowBytes is 32, 64 or 128. That many bytes of each row are
// read, and all the columns must lie within them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): see dispatch.hpp.
namespace gapforest::simd {
inline namespace GAPFOREST_KERNEL_ISA {

constexpr int kPickedCells = 8;
constexpr int kPickedRows = sizeof(Shorts) / sizeof(std::uint16_t) / kPickedCells;

#ifdef __AVX512F__

// AVX-512 BW looks up 16-bit words, in one vector or two. A byte is then shifted out of its word.
template <std::size_t kRowBytes>
class CellPicker {
 public:
  CellPicker(const std::int32_t* columns, int width) : mask_(width == 1 ? 0xff : 0xffff) {
    const __m128i eight = _mm256_maskz_cvtepi32_epi16(0xff, load<__m256i>(columns));
    const Shorts offsets = bit_cast<Shorts>(_mm512_maskz_broadcast_i32x4(0xffff, eight))
                           << (width - 1);
    words_ = offsets / 2;
    shifts_ = offsets % 2 * 8;
  }

  template <class RowOf>
  [[nodiscard, gnu::always_inline]] Shorts pick(RowOf row_of) const {
    __m512i picked = look_up(row_of(0));
#pragma GCC unroll 4
    for (int b = 1; b < kPickedRows; ++b) {
      picked = _mm512_mask_mov_epi16(picked, 0xffU << static_cast<unsigned>(kPickedCells * b),
                                     look_up(row_of(b)));
    }
    return (bit_cast<Shorts>(picked) >> shifts_) & mask_;
  }

 private:
  __m512i look_up(const std::uint8_t* row) const {
    if constexpr (kRowBytes > sizeof(Ints)) {
      return _mm512_permutex2var_epi16(raw(load(row)), raw(words_), raw(load(row + sizeof(Ints))));
    } else if constexpr (kRowBytes == sizeof(Ints)) {
      return _mm512_permutexvar_epi16(raw(words_), raw(load(row)));
    } else {
      return _mm512_permutexvar_epi16(raw(words_), _mm512_castsi256_si512(load<__m256i>(row)));
    }
  }

  Shorts words_;
  Shorts shifts_;
  std::uint16_t mask_;
};

#elif defined(__AVX2__)

// AVX2 looks up bytes only within each 16-byte block, and gives zero for an index whose top bit is
// set. So every block of a row is asked for the bytes that it holds, and the answers are ORed.
template <std::size_t kRowBytes>
class CellPicker {
 public:
  CellPicker(const std::int32_t* columns, int width) {
    // The offsets of each cell's two bytes. A cell of one byte gets a zero for its second.
    const Ints first = load(columns) << (width - 1);
    const Ints both = first + ((width == 1 ? broadcast(0x80) : first + 1) << 8);
    const __m256i offsets = _mm256_permute4x64_epi64(_mm256_packus_epi32(raw(both), raw(both)),
                                                     _MM_SHUFFLE(2, 0, 2, 0));
    for (int v = 0; v < kVectors; ++v) {
      const Bytes starts = (iota<Bytes>() & 16) + static_cast<std::int8_t>(v * sizeof(Bytes));
      // The XOR is below 16 only in the block that holds the byte. Elsewhere, the sum is >= 0x80.
      indices_[v] = _mm256_adds_epu8(offsets ^ raw(starts), _mm256_set1_epi8(0x70));
    }
  }

  template <class RowOf>
  [[nodiscard, gnu::always_inline]] Shorts pick(RowOf row_of) const {
    const __m256i first = look_up(row_of(0));
    const __m256i second = look_up(row_of(1));
    // The lower block gets the OR of the two blocks of `first`, and the upper one that of `second`.
    return bit_cast<Shorts>(_mm256_blend_epi32(first, second, 0xf0) |
                            _mm256_permute2x128_si256(first, second, 0x21));
  }

 private:
  static constexpr int kVectors = kRowBytes / sizeof(Bytes);

  __m256i look_up(const std::uint8_t* row) const {
    __m256i found{};
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      found |= _mm256_shuffle_epi8(load<__m256i>(row + (v * sizeof(Bytes))), indices_[v]);
    }
    return found;
  }

  __m256i indices_[kVectors];
};

#elif defined(__aarch64__)

// NEON looks up bytes in up to four vectors at once, and gives zero for an index past their end.
template <std::size_t kRowBytes>
class CellPicker {
 public:
  CellPicker(const std::int32_t* columns, int width) {
    // The offsets of each cell's two bytes. A cell of one byte gets a zero for its second.
    const Shorts first =
        generate<Shorts>([&](int j) -> std::uint16_t { return columns[j] * width; });
    const Shorts second = width == 1 ? broadcast<Shorts>(0xff) : first + 1;
    indices_ = bit_cast<uint8x16_t>(first | (second << 8));
  }

  template <class RowOf>
  [[nodiscard, gnu::always_inline]] Shorts pick(RowOf row_of) const {
    constexpr std::size_t kTableBytes = sizeof(uint8x16x4_t);
    const std::uint8_t* row = row_of(0);
    if constexpr (kRowBytes < kTableBytes) {
      return bit_cast<Shorts>(vqtbl2q_u8(vld1q_u8_x2(row), indices_));
    }
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(row), indices_);
    if constexpr (kRowBytes > kTableBytes) {
      // The indices of the first table wrap around, and their lanes keep what was found there.
      const uint8x16_t later = vsubq_u8(indices_, vdupq_n_u8(kTableBytes));
      found = vqtbx4q_u8(found, vld1q_u8_x4(row + kTableBytes), later);
    }
    return bit_cast<Shorts>(found);
  }

 private:
  uint8x16_t indices_;
};

#else

template <std::size_t kRowBytes>
class CellPicker {
 public:
  CellPicker(const std::int32_t* columns, int width) : width_(width) {
    std::memcpy(columns_, columns, sizeof columns_);
  }

  template <class RowOf>
  [[nodiscard, gnu::always_inline]] Shorts pick(RowOf row_of) const {
    const std::uint8_t* row = row_of(0);
    if (width_ == 1)
      return generate<Shorts>([&](int j) -> std::uint16_t { return row[columns_[j]]; });
    return generate<Shorts>(
        [&](int j) { return load<std::uint16_t>(row + (columns_[j] * sizeof(std::uint16_t))); });
  }

 private:
  std::int32_t columns_[kPickedCells];
  int width_;
};

#endif

}  // namespace GAPFOREST_KERNEL_ISA
}  // namespace gapforest::simd
// NOLINTEND(modernize-avoid-c-arrays)
