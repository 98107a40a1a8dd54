#include "predict/sieve.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

namespace gapforest {
namespace {

// The greatest Real that is at most `threshold`. Finite Reals compare alike with both.
template <class Real>
Real rounded_down(double threshold) {
  using Limits = std::numeric_limits<Real>;
  const auto near = static_cast<Real>(std::clamp<double>(threshold, -Limits::max(), Limits::max()));
  return near > threshold ? std::nextafter(near, -Limits::infinity()) : near;
}

// One vector of the width that every instruction set has: a byte for each row of a group.
constexpr std::size_t kGroup = 16;
using Bytes = std::uint8_t __attribute__((vector_size(kGroup)));
using Floats = float __attribute__((vector_size(kGroup)));
using Doubles = double __attribute__((vector_size(kGroup)));

// A group's values fill sizeof(Real) vectors, and are dealt out to them in turn. The result of
// comparing a row's value then covers that row's byte, and needs no shuffling.
template <class Real>
std::size_t dealt(std::size_t row) {
  constexpr std::size_t kLanes = kGroup / sizeof(Real);
  return (row / kGroup * kGroup) + (row % sizeof(Real) * kLanes) + (row % kGroup / sizeof(Real));
}

// The rows in node `id` go to `chosen` if their value passes `test`, and else to `other`.
template <class Real, class Test>
void descend(Span<std::uint8_t> places, const Real* values, Test test, std::uint8_t id,
             std::uint8_t chosen, std::uint8_t other) {
  using Reals = std::conditional_t<std::is_same_v<Real, float>, Floats, Doubles>;
  Bytes vector_of{};
  for (std::size_t row = 0; row < kGroup; ++row) vector_of[row] = row % sizeof(Real);
  for (std::size_t first = 0; first < places.size; first += kGroup) {
    Bytes passes{};
    for (std::uint8_t vector = 0; vector < std::uint8_t{sizeof(Real)}; ++vector) {
      Reals some;
      std::memcpy(&some, values + first + (vector * kGroup / sizeof(Real)), kGroup);
      passes |= reinterpret_cast<Bytes>(test(some)) & reinterpret_cast<Bytes>(vector_of == vector);
    }
    Bytes at;
    std::memcpy(&at, &places[first], kGroup);
    const Bytes change = (passes & static_cast<std::uint8_t>(chosen ^ other)) ^
                         static_cast<std::uint8_t>(other ^ id);
    at ^= reinterpret_cast<Bytes>(at == id) & change;
    std::memcpy(&places[first], &at, kGroup);
  }
}

}  // namespace

bool Sieve::suits(const Tree& tree, std::size_t n_rows, std::size_t n_walks) {
  // A node's number must fit a byte.
  constexpr std::size_t kMaxNodes = 256;
  // A walk through a small tree takes about as long as sifting one row through this many nodes.
  constexpr std::size_t kNodesPerWalk = 400;
  return tree.has_only_thresholds() && tree.nodes.size() <= kMaxNodes &&
         tree.nodes.size() * n_rows < kNodesPerWalk * n_walks;
}

void Sieve::fill(const Tile& tile, std::size_t n_columns) {
  n_rows_ = tile.n_rows;
  const std::size_t length = divide_up(n_rows_, kGroup) * kGroup;
  places_.resize(length);
  const auto copy = [&](auto cells) {
    using Real = std::conditional_t<sizeof *cells.data == sizeof(double), double, float>;
    auto& columns = columns_.emplace<std::vector<Real>>(length * n_columns);
    for (std::size_t i = 0; i < n_rows_; ++i) {
      const auto row = cells.row(i);
      for (std::size_t j = 0; j < n_columns; ++j) {
        columns[(j * length) + dealt<Real>(i)] = static_cast<Real>(row(static_cast<FeatureId>(j)));
      }
    }
  };
  std::visit(copy, tile.cells);
}

void Sieve::sift(const Tree& tree, NodeId* leaves) {
  const Span<std::uint8_t> places{places_.data(), places_.size()};
  std::fill(places.begin(), places.end(), 0);
  const auto sift_columns = [&](const auto& columns) {
    using Real = typename std::decay_t<decltype(columns)>::value_type;
    // Children come after their parent, so one pass takes every row to its leaf.
    for (std::size_t id = 0; id < tree.nodes.size(); ++id) {
      const Node node = tree.nodes[id];
      if (node.is_leaf()) continue;
      const Real* values = &columns[node.feature * places.size];
      const auto limit = rounded_down<Real>(node.value);
      const NodeId right = node.left + 1;
      // NaN fails either test.
      if (node.missing_goes_right != 0) {
        descend(places, values, [=](auto some) { return some <= limit; }, id, node.left, right);
      } else {
        descend(places, values, [=](auto some) { return some > limit; }, id, right, node.left);
      }
    }
  };
  std::visit(sift_columns, columns_);
  std::copy_n(places.begin(), n_rows_, leaves);
}

}  // namespace gapforest
