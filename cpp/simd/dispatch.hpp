#pragma once

#include <cstdint>

namespace gapforest::simd {

enum class Isa : std::uint8_t { baseline, avx2, avx512 };

// The widest instruction set that the processor has and GAPFOREST_ISA allows.
Isa chosen_isa();

const char* name_of(Isa isa);

// The one dispatch. A table of kernels is a struct of function pointers with the static members
// `baseline`, `avx2` and `avx512`. Its source is listed in `add_kernels`, which compiles it once
// for each set, and each of those builds defines the member that GAPFOREST_KERNEL_ISA names.
template <class Table>
const Table& chosen_kernels() {
  [[maybe_unused]] const Isa isa = chosen_isa();
#ifdef GAPFOREST_X86_KERNELS
  switch (isa) {
    case Isa::avx512:
      return Table::avx512;
    case Isa::avx2:
      return Table::avx2;
    case Isa::baseline:
      break;
  }
#endif
  return Table::baseline;
}

}  // namespace gapforest::simd
