// Binary search without branches, which is quicker than the standard library's where the outcome of
// each comparison cannot be predicted. Always inlined, so kernels may call it.
#pragma once

#include "base/types.hpp"

namespace gapforest::base {

template <class Index>
struct SearchWindow {
  Index first;
  Index count;
};

// Halves 0 .. count - 1 until at most kWidth indices are left, for the caller to test all at once.
// `holds` is true for the indices before the window, and false for those after it.
template <int kWidth, class Index, class Predicate>
[[gnu::always_inline]] inline SearchWindow<Index> narrow_search(Index count, Predicate holds) {
  Index first = 0;
  for (; count > kWidth; count -= count / 2) first += holds(first + (count / 2)) ? count / 2 : 0;
  return {first, count};
}

// The first index in 0 .. count - 1 for which `holds` is false, or `count` if there is none. As for
// std::partition_point, the indices for which it is true must come first.
template <class Index, class Predicate>
[[gnu::always_inline]] inline Index partition_point(Index count, Predicate holds) {
  if (count == 0) return 0;
  const Index first = narrow_search<1>(count, holds).first;
  return first + static_cast<Index>(holds(first));
}

}  // namespace gapforest::base
