// Codes that need no sorting: the leading 31 bits of a double. They keep every exponent and about
// six digits, so they merge values that agree in those. None equals kMissingCode.
#pragma once

#include <cstdint>
#include <cstring>

#include "data/code.hpp"

namespace gapforest {

// The doubles that share one code.
constexpr std::uint64_t kDoublesByCode = std::uint64_t{1} << 33U;
constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63U;

// The place of a value among all doubles. Both zeros have the same.
inline std::uint64_t ordinal_of(double value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  // Arithmetic, since a branch on the sign could not be predicted.
  const std::uint64_t flip = 0 - (bits >> 63U);
  return ((bits ^ flip) - flip) | (kSignBit & ~flip);
}

inline double value_at(std::uint64_t ordinal) {
  const std::uint64_t flip = (ordinal >> 63U) - 1;
  const std::uint64_t bits = ((ordinal ^ flip) - flip) ^ (kSignBit & ~flip);
  double value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline Code rough_code(double value) {
  return static_cast<Code>(ordinal_of(value) / kDoublesByCode);
}

// The ends of a code. The lowest code of all starts at minus infinity.
inline double least_value(Code code) { return value_at(code * kDoublesByCode); }
inline double greatest_value(Code code) { return value_at(((code + 1) * kDoublesByCode) - 1); }

}  // namespace gapforest
