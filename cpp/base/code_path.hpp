// Fast paths give the same results as slow ones, so a test cannot tell from a result which of them
// ran. A CodePath tells it.
//
//   const CodePath kPackedPath("predict.packed");  // at namespace scope, and not in a kernel file
//   kPackedPath.mark();                            // where the path is chosen
#pragma once

#include <atomic>
#include <utility>
#include <vector>

#include "base/types.hpp"

namespace gapforest::base {

class CodePath {
 public:
  // Adds itself to a list, so it must have static storage.
  explicit CodePath(const char* name) noexcept;

  // Only the first call writes, so threads do not contend: it is cheap enough for once a node.
  void mark() const {
    if (!has_run_.load(std::memory_order_relaxed)) has_run_.store(true, std::memory_order_relaxed);
  }

  // The name of every path, and whether it has run, on any thread, since the last call.
  static std::vector<std::pair<const char*, bool>> take_all();

 private:
  const char* name_;
  const CodePath* next_;
  mutable std::atomic<bool> has_run_{false};
};

}  // namespace gapforest::base
