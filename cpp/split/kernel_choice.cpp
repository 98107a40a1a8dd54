#include "split/kernels.hpp"

namespace gapforest {

const Kernels& kernels_for([[maybe_unused]] Isa isa) {
#ifdef GAPFOREST_X86_KERNELS
  if (isa == Isa::avx512) return avx512::kKernels;
  if (isa == Isa::avx2) return avx2::kKernels;
#endif
  return baseline::kKernels;
}

}  // namespace gapforest
