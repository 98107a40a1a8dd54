#include "simd/dispatch.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace gapforest::simd {
namespace {

Isa supported_isa() {
#ifdef GAPFOREST_X86_KERNELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return Isa::baseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return has_avx512 ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

}  // namespace

Isa chosen_isa() {
  const char* variable = std::getenv("GAPFOREST_ISA");
  const std::string cap = variable == nullptr ? "" : variable;
  if (cap.empty()) return supported_isa();
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (cap == name_of(isa)) return std::min(isa, supported_isa());
  }
  throw std::invalid_argument("GAPFOREST_ISA must be baseline, avx2 or avx512, not '" + cap + "'.");
}

const char* name_of(Isa isa) {
  switch (isa) {
    case Isa::baseline:
      return "baseline";
    case Isa::avx2:
      return "avx2";
    case Isa::avx512:
      return "avx512";
  }
  __builtin_unreachable();
}

}  // namespace gapforest::simd
