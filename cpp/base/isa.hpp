#pragma once

#include <cstdint>

namespace gapforest {

enum class Isa : std::uint8_t { baseline, avx2, avx512 };

// The widest instruction set that the processor has and GAPFOREST_ISA allows.
Isa chosen_isa();

const char* name_of(Isa isa);

}  // namespace gapforest
