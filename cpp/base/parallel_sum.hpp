// A sum of many arrays that is the same, to the bit, on any number of threads.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "base/parallel.hpp"

namespace gapforest::base {

// Adds one part, given by its number, to an array of sums.
using AddPart = std::function<void(std::size_t part, double* sums)>;

// Returns `size` sums over `n_parts` parts, each of which may have a thread of its own.
// `make_adder` is called once on each thread, so the function it returns may own scratch space.
std::vector<double> parallel_sum(const Execution& execution, std::size_t n_parts, std::size_t size,
                                 const std::function<AddPart(Tasks&)>& make_adder);

}  // namespace gapforest::base
