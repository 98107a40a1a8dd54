// What the C++ tests share.
#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/code_path.hpp"
#include "base/random.hpp"
#include "simd/dispatch.hpp"

namespace gapforest::testing {

// Four of the widest vectors and a part of a fifth, so every kind of remainder occurs.
constexpr int kMaxLength = 70;

// Calls test() with the dispatch capped at each instruction set in turn. A set that the processor
// lacks is skipped with a message.
template <class Test>
void for_each_isa(Test test) {
  struct LiftCap {
    ~LiftCap() { simd::cap_isa(simd::supported_isa()); }
  } const lift_cap;
  for (const simd::Isa isa : {simd::Isa::baseline, simd::Isa::avx2, simd::Isa::avx512}) {
    const std::string name = simd::name_of(isa);
    if (isa > simd::supported_isa()) {
      MESSAGE("SKIPPED on ", name, ", which this processor lacks");
      continue;
    }
    INFO("instruction set: ", name);
    simd::cap_isa(isa);
    test();
  }
}

// Calls test(kernels) with each build of a kernel table.
template <class Table, class Test>
void for_each_build(Test test) {
  for_each_isa([&] { test(simd::chosen_kernels<Table>()); });
}

// Calls test(kernels, length) with each build of a kernel table, and each length to kMaxLength.
template <class Table, class Test>
void for_each_build_and_length(Test test) {
  for_each_build<Table>([&](const Table& kernels) {
    for (int length = 1; length <= kMaxLength; ++length) {
      CAPTURE(length);
      test(kernels, length);
    }
  });
}

inline Rng seeded_rng(std::uint64_t seed) { return {seed, Stream::splits}; }

// Whole numbers, uniform on low .. high.
template <class T>
std::vector<T> random_integers(Rng& rng, std::size_t count, std::int64_t low, std::int64_t high) {
  std::vector<T> values(count);
  for (T& value : values) {
    value = static_cast<T>(low + static_cast<std::int64_t>(rng.below(high - low + 1)));
  }
  return values;
}

// Whether the CodePath of this name is taken during run().
template <class Run>
bool takes_path(std::string_view name, Run run) {
  CodePath::take_all();
  run();
  for (const auto& [known, has_run] : CodePath::take_all()) {
    if (known == name) return has_run;
  }
  FAIL("There is no code path called ", std::string(name));
  return false;
}

}  // namespace gapforest::testing
