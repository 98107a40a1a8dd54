#pragma once

#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace gapforest::data {

// The hashes that equal another, and some that do not. Every fit looks for repeated rows and most
// find few, so this sieve saves sorting them all.
std::vector<std::uint64_t> possible_repeats(Span<const std::uint64_t> hashes);

}  // namespace gapforest::data
