// Packs a row's weight and its term of one output into 16 bits, so that one masked addition sums
// both:
//
//   word = (term / step) << weight_bits | weight
//
// Rows are summed in runs of kRun, and each field is just wide enough for any sum within a run. A
// typical term is then some 40 steps. What one row loses is carried to the next (error diffusion),
// so errors cancel, however few distinct terms there are. Only sums.hpp includes this.
#pragma once

#include "simd/lanes.hpp"
#include "split/panel/kernels.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel {

using namespace simd::GAPFOREST_KERNEL_ISA;

class PackedTerms {
 public:
  static constexpr int kRun = 16;
  // The fields of this many rows' runs add up within 16 bits.
  static constexpr int kMaxRows = 256;

  struct Fields {
    unsigned weight_bits;
    FixedPoint step;

    // These two take a run's sums apart.
    [[nodiscard]] SignedShorts weights(SignedShorts sums) const {
      const auto mask = static_cast<std::int16_t>((1U << weight_bits) - 1);
      return sums & mask;
    }
    [[nodiscard]] SignedShorts outputs(SignedShorts sums) const { return sums >> weight_bits; }

    // Brings sums of outputs, in the low 16 bits of each lane, back to the scale of the terms.
    [[nodiscard]] Ints restored(Ints sums) const { return ((sums << 16) >> 16) * step; }
  };

  // Takes as many of the node's `n_left` further rows as fit. None may weigh more than
  // kMaxPackedWeight. Both arrays must be padded with zeros to a whole vector.
  void pack(const FixedPoint* weights, const FixedPoint* terms, std::ptrdiff_t n_left) {
    count_ = min<std::ptrdiff_t>(n_left, kMaxRows);
    const auto [weight_bits, step] = fields_ = choose_fields(weights, terms, count_, carry_);
    const auto in_steps = [per_step = 1 / static_cast<float>(step)](Ints totals) {
      return to_ints(to_floats(totals) * per_step);
    };
    // A row's rounded term is the difference of two rounded running totals. The first row's term
    // includes what the last call left over, which is many steps if its step was much larger.
    Ints earlier{};
    Ints carried{carry_};
    for (std::ptrdiff_t i = 0; i < count_; i += kLanes) {
      const Ints own = load(terms + i) + carried;
      carried = Ints{};
      const Pair sums = prefix_sums(own);
      const Ints totals = earlier + sums.first;
      earlier += sums.second;
      const Ints rounded = in_steps(totals) - in_steps(totals - own);
      const Ints word = (rounded << weight_bits) + load(weights + i);
      store(words_ + i, (word & 0xffff) | (word << 16));
    }
    carry_ = earlier[0] - (in_steps(earlier)[0] * step);
  }

  [[nodiscard]] std::ptrdiff_t count() const { return count_; }
  [[nodiscard]] Fields fields() const { return fields_; }

  // The row's word in every lane.
  [[nodiscard]] SignedShorts word(std::ptrdiff_t row) const {
    return bit_cast<SignedShorts>(broadcast(words_[row]));
  }

 private:
  static Fields choose_fields(const FixedPoint* weights, const FixedPoint* terms,
                              std::ptrdiff_t count, FixedPoint carry) {
    // The greatest of any run: its weight, and the sizes of its positive and its negative terms.
    Quad most{};
    for (std::ptrdiff_t run = 0; run < count; run += kRun) {
      Ints sums[4] = {Ints{}, Ints{}, Ints{}, Ints{}};
      for (std::ptrdiff_t i = run; i < run + kRun && i < count; i += kLanes) {
        sums[0] += load(weights + i);
        sums[1] += max(load(terms + i), Ints{});
        sums[2] -= min(load(terms + i), Ints{});
      }
      most = max(most, reduce_four(sums, [](Ints a, Ints b) { return a + b; }));
    }
    const unsigned weight_bits = 32 - __builtin_clz(most[0]);
    // Rounding may add one step to each term, and the floats' own errors one more to their sum.
    static_assert(kRun * kMaxPackedWeight < 256 && kRun + 1 < INT8_MAX);
    const auto room = static_cast<FixedPoint>((unsigned{INT16_MAX} >> weight_bits) - kRun - 1);
    return {weight_bits, ((max(most[1], most[2]) + max(carry, -carry)) / room) + 1};
  }

  // By row, its word in both halves, so that a plain load broadcasts it.
  alignas(Ints) std::int32_t words_[kMaxRows];
  std::ptrdiff_t count_ = 0;
  Fields fields_{};
  FixedPoint carry_ = 0;
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA::panel
// NOLINTEND(modernize-avoid-c-arrays)
