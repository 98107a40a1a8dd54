#pragma once

#include <cstdint>

#include "base/matrix.hpp"
#include "base/parallel.hpp"

namespace gapforest::data {

// A hash of the values, whatever their type, layout or sparsity, by which a model recognises its
// training data. It is saved with models, so it must never change. Throws on infinity.
std::uint64_t fingerprint(const Matrix& matrix, const Execution& execution);

}  // namespace gapforest::data
