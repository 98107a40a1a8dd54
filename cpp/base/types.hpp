// The types, limits and small helpers that every folder uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace gapforest::base {

using RowId = std::int32_t;
using FeatureId = std::int32_t;
using NodeId = std::uint32_t;
// A column of a forest's output: one class of one target, or one regression target.
using Slot = std::int32_t;

// A tree has fewer than twice as many nodes as rows, so node numbers leave the top bit free.
constexpr std::size_t kMaxRows = 1'000'000'000;
// Fits the 28 bits that a node has for its feature.
constexpr std::size_t kMaxFeatures = 250'000'000;
constexpr std::size_t kMaxClasses = 1'000'000;
// Levels are stored in 16 bits.
constexpr std::size_t kMaxLevels = 65'535;

constexpr std::size_t kCacheLine = 64;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A view of consecutive elements that someone else owns.
template <class T>
struct Span {
  T* data = nullptr;
  std::size_t size = 0;

  T& operator[](std::size_t index) const { return data[index]; }
  [[nodiscard]] T* begin() const { return data; }
  [[nodiscard]] T* end() const { return data + size; }
};

// Thrown before work starts whose result would not fit in memory. Python sees a MemoryError.
class TooLarge : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Checks input, in every build. Python sees a ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// C++20's std::bit_cast. Always inlined, so that kernels may call it.
template <class To, class From>
[[gnu::always_inline]] inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// The quotient, rounded up.
constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

// The number of bits needed to write `value`.
constexpr int bit_width(std::uint64_t value) {
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
}

constexpr int power_of_two(int exponent) {
  return static_cast<int>(1U << static_cast<unsigned>(exponent));
}

}  // namespace gapforest::base

// Every other folder uses this one's names without a prefix.
namespace gapforest {
using namespace base;
}  // namespace gapforest
