#include "simd/dispatch.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <stdexcept>
#include <string>

#include "base/code_path.hpp"

namespace gapforest::simd {
namespace {

// Both are in the order of Isa.
constexpr std::array kNames{"baseline", "avx2", "avx512"};
const std::array kPaths{CodePath("isa.baseline"), CodePath("isa.avx2"), CodePath("isa.avx512")};

std::atomic<Isa> widest_allowed{Isa::avx512};

}  // namespace

const char* name_of(Isa isa) { return kNames[static_cast<std::size_t>(isa)]; }

Isa isa_named(std::string_view name) {
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<Isa>(i);
  }
  throw std::invalid_argument("GAPFOREST_ISA must be baseline, avx2 or avx512, not '" +
                              std::string(name) + "'.");
}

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

void cap_isa(Isa widest) { widest_allowed = widest; }

Isa chosen_isa() { return std::min(widest_allowed.load(), supported_isa()); }

void mark_used(Isa isa) { kPaths[static_cast<std::size_t>(isa)].mark(); }

}  // namespace gapforest::simd
