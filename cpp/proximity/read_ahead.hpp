// Loops that scatter, such as sums[items[i].position] += x, run slowly if the processor holds each
// load back behind earlier stores whose addresses are not yet known. It does so where speculative
// store bypass is disabled, as in some sandboxes. Reading several items before using any takes
// those loads out of the stores' way.
#pragma once

#include <cstddef>
#include <type_traits>

#include "base/barrier.hpp"
#include "base/types.hpp"

namespace gapforest::proximity {

// Calls use(i, read(i)) for each i below `count`, reading kAhead at a time, and between() after
// each kAhead. Always inlined, so that kernels may call it.
template <std::size_t kAhead, class Read, class Use, class Between>
[[gnu::always_inline]] inline void read_ahead(std::size_t count, Read read, Use use,
                                              Between between) {
  using Item = decltype(read(0));
  std::size_t done = 0;
  for (; done + kAhead <= count; done += kAhead) {
    Item items[kAhead];  // NOLINT(modernize-avoid-c-arrays): kernels cannot use std::array.
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kAhead; ++i) {
      Item item = read(done + i);  // NOLINT(misc-const-correctness): the barrier writes to it.
      // Or the compiler would gather them into a vector, only to take it apart again.
      if constexpr (std::is_integral_v<Item>) optimization_barrier(item);
      items[i] = item;
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kAhead; ++i) use(done + i, items[i]);
    between();
  }
  for (; done < count; ++done) use(done, read(done));
}

// Calls use(item) for each item.
template <class T, class Use>
void read_ahead(Span<const T> items, Use use) {
  read_ahead<4>(
      items.size, [&](std::size_t i) { return items[i]; },
      [&](std::size_t /*i*/, T item) { use(item); }, [] {});
}

}  // namespace gapforest::proximity
