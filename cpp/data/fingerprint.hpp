#pragma once

#include <cstdint>

#include "base/matrix.hpp"
#include "base/parallel.hpp"

namespace gapforest::data {

// A hash of the values, whatever their type, layout or sparsity, by which a model recognises its
// training data. It is saved with models, so it must never change. Throws on infinity.
// `row_hashes`, if given, receives a hash of each row that does not depend on the row's position.
std::uint64_t fingerprint(const Matrix& matrix, const Execution& execution,
                          std::uint64_t* row_hashes = nullptr);

}  // namespace gapforest::data
