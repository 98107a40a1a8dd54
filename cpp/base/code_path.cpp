#include "base/code_path.hpp"

namespace gapforest::base {
namespace {

// The head of the list. Written only while the library is loaded.
const CodePath* newest_path = nullptr;

}  // namespace

CodePath::CodePath(const char* name) noexcept
    : name_(name), next_(std::exchange(newest_path, this)) {}

std::vector<std::pair<const char*, bool>> CodePath::take_all() {
  std::vector<std::pair<const char*, bool>> paths;
  for (const CodePath* path = newest_path; path != nullptr; path = path->next_) {
    paths.emplace_back(path->name_, path->has_run_.exchange(false));
  }
  return paths;
}

}  // namespace gapforest::base
