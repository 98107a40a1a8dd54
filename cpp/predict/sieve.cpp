#include "predict/sieve.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/isa.hpp"

namespace gapforest {
namespace {

// The greatest Real that is at most `threshold`. Finite Reals compare alike with both.
template <class Real>
Real rounded_down(double threshold) {
  using Limits = std::numeric_limits<Real>;
  const auto near = static_cast<Real>(std::clamp<double>(threshold, -Limits::max(), Limits::max()));
  return near > threshold ? std::nextafter(near, -Limits::infinity()) : near;
}

template <class T, std::size_t kBytes>
struct Vector {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

// A group has a row for each byte of a vector. Its values fill sizeof(Real) vectors, and are dealt
// out to them in turn. The result of comparing a row's value then covers that row's byte, and needs
// no shuffling.
template <class Real>
std::size_t dealt(std::size_t row, std::size_t group) {
  const std::size_t within = row % group;
  return row - within + (row % sizeof(Real) * (group / sizeof(Real))) + (within / sizeof(Real));
}

// Moves the rows in node `id` to its children.
template <std::size_t kGroup, bool kMissingGoesRight, class Real>
[[gnu::always_inline]] inline void descend(Span<std::uint8_t> places, const Real* values,
                                           const Node& node, std::uint8_t id) {
  using Bytes = typename Vector<std::uint8_t, kGroup>::Type;
  using Reals = typename Vector<Real, kGroup>::Type;
  const auto limit = rounded_down<Real>(node.value);
  // NaN fails either comparison.
  const std::uint8_t if_passed = node.left + (kMissingGoesRight ? 0 : 1);
  const std::uint8_t if_failed = node.left + (kMissingGoesRight ? 1 : 0);
  Bytes vector_of{};
  for (std::size_t row = 0; row < kGroup; ++row) vector_of[row] = row % sizeof(Real);
  for (std::size_t first = 0; first < places.size; first += kGroup) {
    Bytes passes{};
    for (std::uint8_t vector = 0; vector < std::uint8_t{sizeof(Real)}; ++vector) {
      Reals some;
      std::memcpy(&some, values + first + (vector * kGroup / sizeof(Real)), kGroup);
      passes |= reinterpret_cast<Bytes>(kMissingGoesRight ? some <= limit : some > limit) &
                reinterpret_cast<Bytes>(vector_of == vector);
    }
    Bytes at;
    std::memcpy(&at, &places[first], kGroup);
    const Bytes change = (passes & static_cast<std::uint8_t>(if_passed ^ if_failed)) ^
                         static_cast<std::uint8_t>(if_failed ^ id);
    at ^= reinterpret_cast<Bytes>(at == id) & change;
    std::memcpy(&places[first], &at, kGroup);
  }
}

// Children come after their parent, so one pass takes every row to its leaf.
template <std::size_t kGroup, class Real>
[[gnu::always_inline]] inline void sift_groups(const Tree& tree, const Real* columns,
                                               Span<std::uint8_t> places) {
  for (std::size_t id = 0; id < tree.nodes.size(); ++id) {
    const Node node = tree.nodes[id];
    if (node.is_leaf()) continue;
    const Real* values = columns + (node.feature * places.size);
    if (node.missing_goes_right != 0) {
      descend<kGroup, true>(places, values, node, id);
    } else {
      descend<kGroup, false>(places, values, node, id);
    }
  }
}

// The vectors that every instruction set has, and those of AVX2.
constexpr std::size_t kNarrow = 16;
constexpr std::size_t kWide = 32;

template <class Real>
#ifdef GAPFOREST_X86_KERNELS
[[gnu::target("avx2")]]
#endif
void sift_wide_groups(const Tree& tree, const Real* columns, Span<std::uint8_t> places) {
  sift_groups<kWide>(tree, columns, places);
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
  static const bool is_narrow = chosen_isa() == Isa::baseline;
  group_ = is_narrow ? kNarrow : kWide;
  const std::size_t length = divide_up(n_rows_, group_) * group_;
  places_.resize(length);
  const auto copy = [&](auto cells) {
    using Real = std::conditional_t<sizeof *cells.data == sizeof(double), double, float>;
    auto& columns = columns_.emplace<std::vector<Real>>(length * n_columns);
    for (std::size_t i = 0; i < n_rows_; ++i) {
      const auto row = cells.row(i);
      const std::size_t place = dealt<Real>(i, group_);
      for (std::size_t j = 0; j < n_columns; ++j) {
        columns[(j * length) + place] = static_cast<Real>(row(static_cast<FeatureId>(j)));
      }
    }
  };
  std::visit(copy, tile.cells);
}

void Sieve::sift(const Tree& tree, NodeId* leaves) {
  const Span<std::uint8_t> places{places_.data(), places_.size()};
  std::fill(places.begin(), places.end(), 0);
  const auto sift_columns = [&](const auto& columns) {
    if (group_ == kWide) {
      sift_wide_groups(tree, columns.data(), places);
    } else {
      sift_groups<kNarrow>(tree, columns.data(), places);
    }
  };
  std::visit(sift_columns, columns_);
  std::copy_n(places.begin(), n_rows_, leaves);
}

}  // namespace gapforest
