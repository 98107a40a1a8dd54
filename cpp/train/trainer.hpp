#pragma once

#include "model/forest.hpp"
#include "model/sampling.hpp"
#include "split/problem.hpp"

namespace gapforest {

// Tree numbers first .. last - 1.
struct TreeRange {
  std::size_t first;
  std::size_t last;

  [[nodiscard]] std::size_t size() const { return last - first; }
};

// Encodes the features once, then grows trees. A tree depends on the seed and its own number alone,
// so a forest is the same however its trees are shared among threads, calls and machines.
class Trainer {
 public:
  Trainer(const Matrix& features, Targets targets, Sampling sampling, GrowOptions options,
          std::uint64_t seed, TreeRange trees, const Execution& execution);

  // Any of the trees named above. Unless `leaves` is empty, fills in its in-bag cells and marks the
  // others unrouted. Threads may call this at once.
  [[nodiscard]] Forest grow(TreeRange trees, const RowLeaves& leaves,
                            const Execution& execution) const;

 private:
  [[nodiscard]] std::vector<RowId> table_rows(const GrowOptions& options) const;

  Targets targets_;
  Sampling sampling_;
  std::uint64_t seed_;
  TreeRange trees_;
  RowOrder order_;
  Problem problem_;
};

}  // namespace gapforest
