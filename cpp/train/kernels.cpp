// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
#include "train/kernels.hpp"

#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::train::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

using data::Code;

// Moves the items of `mask`, each of type T, to the front of the vector.
template <class T>
Ints compress_items(Ints items, Mask mask) {
  return sizeof(T) == sizeof(Code) ? compress_lanes(items, mask) : compress_longs(items, mask);
}

// Items that go left are packed in place. Those that go right are packed into the scratch space,
// and copied back after them. Whole vectors are stored, since masked stores are slow on AMD's AVX2
// processors and NEON has none. That overwrites the start of the next node, which is then put back.
template <class T>
int partition(const Code* codes, int count, Code cut, T* items, void* scratch) {
  // One vector of codes decides kParts vectors of kItems items.
  constexpr int kItems = sizeof(Ints) / sizeof(T);
  constexpr int kParts = kLanes / kItems;
  const auto part_of = [](Mask mask, int part) {
    return (mask >> static_cast<Mask>(part * kItems)) & first_n(kItems);
  };
  const int last = (count - 1) / kLanes * kLanes;
  const Ints beyond = load(items + count);
  T* const right = static_cast<T*>(scratch);
  std::ptrdiff_t n_right = 0;
  for (std::ptrdiff_t i = 0; i < last; i += kLanes) {
    const Mask goes_right = greater(load(codes + i), broadcast(cut));
    for (int part = 0; part < kParts; ++part) {
      T* source = items + i + (part * kItems);
      const Ints some = load(source);
      const Mask mask = part_of(goes_right, part);
      store(right + n_right, compress_items<T>(some, mask));
      store(source - n_right, compress_items<T>(some, mask ^ first_n(kItems)));
      n_right += count_true(mask);
    }
  }

  Ints rest[kParts];
  for (int part = 0; part < kParts; ++part) rest[part] = load(items + last + (part * kItems));
  T* next = items + last - n_right;
  const auto append = [&](Ints some, int n_items) {
    store(next, some);
    next += n_items;
  };
  const auto append_rest = [&](Mask mask) {
    for (int part = 0; part < kParts; ++part) {
      append(compress_items<T>(rest[part], part_of(mask, part)), count_true(part_of(mask, part)));
    }
  };
  const Mask exists = first_n(count - last);
  const Mask goes_right = greater(load(codes + last), broadcast(cut)) & exists;
  append_rest(exists ^ goes_right);
  const auto n_left = static_cast<int>(next - items);
  if (last > 0) {
    std::ptrdiff_t i = 0;
    for (; i + kItems < n_right; i += kItems, next += kItems) store(next, load(right + i));
    append(load(right + i), static_cast<int>(n_right - i));
  }
  append_rest(goes_right);
  store(items + count, beyond);
  return n_left;
}

}  // namespace

constexpr Kernels kKernels = {partition<std::int32_t>, partition<double>};

}  // namespace gapforest::train::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::train::Kernels gapforest::train::Kernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kKernels;
