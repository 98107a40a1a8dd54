#pragma once

#include <vector>

#include "base/parallel.hpp"
#include "data/table.hpp"

namespace gapforest::data {

// Fills a table that has a dense source with the codes of its columns' grids. Nothing is sorted.
void encode_by_grids(Table& table, const std::vector<bool>& categorical,
                     const Execution& execution);

}  // namespace gapforest::data
