#pragma once

#include <memory>

#include "split/cut_search.hpp"

namespace gapforest::split {

// Sorts the rows and scores every cut in double precision. It serves all criteria and constraints.
std::unique_ptr<CutSearch> make_exact_search(const Problem& problem);

}  // namespace gapforest::split
