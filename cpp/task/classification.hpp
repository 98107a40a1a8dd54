#pragma once

#include <memory>
#include <vector>

#include "base/search.hpp"
#include "task/task.hpp"

namespace gapforest::task {

// The labels of a table that is sorted by class.
struct ImplicitLabels {
  // With more classes than this, searching their ends is slower than a cache miss in `by_row`.
  static constexpr std::size_t kFewClasses = 16;

  // By class, the number just past its last row.
  std::vector<RowId> class_ends;
  // Empty if there are few classes.
  std::vector<Slot> by_row;

  [[nodiscard]] Slot of(RowId number) const {
    if (!by_row.empty()) return by_row[number];
    return partition_point(static_cast<int>(class_ends.size()) - 1,
                           [&](int label) { return class_ends[label] <= number; });
  }
};

// A leaf predicts the weighted share of each class. Monotonic constraints apply to the share of
// class 1. Both arguments must outlive the result.
std::unique_ptr<Task> make_classification(const ResponseFormat& format,
                                          const ImplicitLabels& labels);

}  // namespace gapforest::task
