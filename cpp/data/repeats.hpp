#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace gapforest::data {

// The hashes that equal another, and some that do not. Most tables repeat few rows, so this sieve
// saves sorting all their hashes.
std::vector<std::uint64_t> possible_repeats(Span<const std::uint64_t> hashes);

}  // namespace gapforest::data
