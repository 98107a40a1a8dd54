// The inner loop of the packed router: scalar, branch-free walks down packed trees.
//
// One walk is a chain of dependent loads, so kInterleaved walks take turns and hide each other's
// latency. A round moves each walk kStepsPerRound steps, which is harmless once it is in a leaf,
// and then compacts the list to those that have not arrived.
//
// Vector gathers are not used: they are slower than plain loads on AMD processors, and on Intel
// ones with the microcode against Downfall. The barriers and pragmas below change no result. They
// keep the compiler from vectorising the loop or spilling its registers.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "base/barrier.hpp"
#include "base/prefetch.hpp"
#include "base/types.hpp"
#include "predict/packed/kernels.hpp"

namespace gapforest::predict {

// Walk number t * kStripRows + r takes row r of a strip through packed tree number t.
using Walk = std::uint16_t;
// Few enough that the list of a strip's walks fits on the stack.
constexpr std::size_t kMaxPackedTrees = 8;

template <class Key>
LinkFor<Key> link_of(const PackedNode<Key>& node) {
  LinkFor<Key> link = 0;
  std::memcpy(&link, &node.link, sizeof link);
  return link;
}

// One step; PackedNode explains the arithmetic.
template <class Key>
std::size_t next_node(const PackedNode<Key>& node, Key key) {
  return static_cast<std::size_t>((link_of(node) + key) >> kKeyBits<Key>);
}

// More would not fit the registers.
constexpr std::size_t kInterleaved = 8;
// More would waste steps in the leaves; fewer would compact the list too often.
constexpr int kStepsPerRound = 4;

using WalkList = std::array<Walk, kMaxPackedTrees * kStripRows>;
static_assert(kStripRows % kInterleaved == 0, "padding must not overrun a full list");

// Prefetches the next strip a few lines at a time, while this one is walked. Walks read a strip in
// no order, so the processor would otherwise wait for each of its lines.
class ReadAhead {
 public:
  // `n_walks` are to be taken through the current strip.
  ReadAhead(const void* next_strip, std::size_t bytes, std::size_t n_walks)
      : next_(static_cast<const char*>(next_strip)),
        end_(next_ + bytes),
        part_(static_cast<std::ptrdiff_t>(bytes * kInterleaved / ((kRounds * n_walks) + 1))) {}

  // For each round of kInterleaved walks.
  void fetch_part() {
    const char* next = next_;
    for (const char* end = next + std::min(part_, end_ - next); next < end; next += kCacheLine) {
      prefetch_line(next);
    }
    next_ = next;
  }

 private:
  // The strip is complete after this many rounds of each walk. Shorter walks need less of it.
  static constexpr std::size_t kRounds = 2;

  const char* next_;
  const char* end_;
  std::ptrdiff_t part_;
};

// Moves walks down from node_ids[walk], which it updates. extra_step(node, key) is added to the
// node that the link gives; it is how subset splits go right. The loops copy *this into a local,
// and are not inlined, so that their state stays in registers.
template <class Key, class ExtraStep>
struct Walker {
  const PackedNode<Key>* nodes;
  const Key* strip;
  PackedId* node_ids;
  ReadAhead* read_ahead;
  ExtraStep extra_step;

  // The first round for rows 0 .. n_rows - 1 of one tree. Appends those that have not arrived at
  // `kept`, and returns the new end. It is quicker than `advance` because consecutive rows share
  // one pointer.
  [[gnu::noinline]] Walk* start(std::size_t tree, std::size_t n_rows, Walk* kept) const {
    const Walker own = *this;
    for (std::size_t row = 0; row < n_rows; row += kInterleaved) {
      own.read_ahead->fetch_part();
      const std::size_t first = (tree * kStripRows) + row;
      const Key* keys = own.strip + row;
      const auto key_of = [&](std::size_t i, std::size_t column) {
        optimization_barrier(keys);
        return (keys + i)[column];
      };
      kept = own.run_round([=](std::size_t i) { return first + i; }, key_of, kept);
    }
    return kept;
  }

  // One round for the listed walks. Drops those that arrive, and returns the list's new end.
  [[gnu::noinline]] Walk* advance(Walk* begin, Walk* end) const {
    const Walker own = *this;
    // Pad the list with copies of its last walk, which only repeat its result.
    for (; (end - begin) % kInterleaved != 0; ++end) *end = end[-1];
    Walk* kept = begin;
    for (const Walk* walks = begin; walks < end; walks += kInterleaved) {
      own.read_ahead->fetch_part();
      std::array<const Key*, kInterleaved> rows;
#pragma GCC unroll kInterleaved
      for (std::size_t i = 0; i < kInterleaved; ++i) {
        rows[i] = own.strip + (walks[i] % kStripRows);
        optimization_barrier(rows[i]);
      }
      kept =
          own.run_round([=](std::size_t i) { return walks[i]; },
                        [&](std::size_t i, std::size_t column) { return rows[i][column]; }, kept);
    }
    return kept;
  }

  void finish(Walk* begin, Walk* end) const {
    while (begin != end) end = advance(begin, end);
  }

  // One round for kInterleaved walks: walk_of(i) is the number of the i-th, and key_of(i, column)
  // reads its row.
  template <class WalkOf, class KeyOf>
  [[gnu::always_inline]] Walk* run_round(WalkOf walk_of, KeyOf key_of, Walk* kept) const {
    std::array<std::size_t, kInterleaved> at;
#pragma GCC unroll kInterleaved
    for (std::size_t i = 0; i < kInterleaved; ++i) at[i] = node_ids[walk_of(i)];
#pragma GCC unroll kStepsPerRound
    for (int step = 0; step < kStepsPerRound; ++step) {
#pragma GCC unroll kInterleaved
      for (std::size_t i = 0; i < kInterleaved; ++i) {
        const Key key = key_of(i, nodes[at[i]].column);
        // x86 scales an index by 8 for free. Stop the compiler from spending an instruction on an
        // address for both of the node's loads to share.
        if constexpr (sizeof(PackedNode<Key>) == 8) optimization_barrier(at[i]);
        at[i] = extra_step(at[i], key) + next_node(nodes[at[i]], key);
      }
    }
    // Makes the compiler load the walks' numbers again, rather than hold them in registers.
    std::atomic_signal_fence(std::memory_order_seq_cst);
#pragma GCC unroll kInterleaved
    for (std::size_t i = 0; i < kInterleaved; ++i) {
      optimization_barrier(at[i]);
      node_ids[walk_of(i)] = at[i];
    }
    // Children come after their parent, so only a leaf fails to lead onward.
    std::size_t n_kept = 0;
#pragma GCC unroll kInterleaved
    for (std::size_t i = 0; i < kInterleaved; ++i) {
      kept[n_kept] = walk_of(i);
      n_kept += static_cast<std::size_t>(at[i] < next_node<Key>(nodes[at[i]], 0));
    }
    return kept + n_kept;
  }
};

}  // namespace gapforest::predict
