// Chooses at run time among the builds of a kernel.
//
// A kernel table is a struct of function pointers, with the static members `baseline`, `avx2` and
// `avx512`. Its source file is listed in CMake's `add_kernels`, which compiles it once for each
// instruction set; each build defines the member that GAPFOREST_KERNEL_ISA names.
//
// Such a file may call only what is in a namespace named after its set, is always inlined, or is
// compiled elsewhere. Any other inline function, even std::min or std::array's operator[], would be
// emitted with wide instructions, and the linker might use that copy for the whole program.
// .ci/check_symbols.py checks this.
#pragma once

#include <cstdint>
#include <string_view>

namespace gapforest::simd {

// Each includes those before it.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

const char* name_of(Isa isa);

// The inverse of name_of. Throws for any other name.
Isa isa_named(std::string_view name);

// The widest instruction set that both the processor and this build have.
Isa supported_isa();

// From now on, nothing wider than `widest` is chosen. Not to be called while the core is at work.
void cap_isa(Isa widest);

// The supported instruction set, or the cap if that is narrower.
Isa chosen_isa();

// Marks the code path "isa." followed by the set's name.
void mark_used(Isa isa);

template <class Table>
const Table& chosen_kernels() {
  const Isa isa = chosen_isa();
  mark_used(isa);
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
