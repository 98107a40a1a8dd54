#pragma once

#include <memory>

#include "split/cut_search.hpp"

namespace gapforest::split {

// Whether the screen can serve a fit. It has the common criteria, and no monotonic constraints.
bool can_screen(const SplitOptions& options, const task::ResponseFormat& format);

std::unique_ptr<CutSearch> make_screen_search(const Problem& problem);

}  // namespace gapforest::split
