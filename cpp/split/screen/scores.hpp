// Turns the sums that a vector of cuts sends right into their gains. Only kernels include it.
// Below, W is the node's weight, and L and R are those of the two sides.
#pragma once

#include "simd/lanes.hpp"
#include "split/screen/kernels.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// The decrease in variance is the sum over channels of excess^2 / (L R), where
//
//   excess = the channel's sum on the right - R * its mean in the node.
//
// The excesses of the classes add up to zero, so that of the heaviest, which would lose the most to
// rounding, is taken from the others. In regression the same skips the channel of the weights.
template <std::ptrdiff_t kStride>
inline Floats variance_gains(const QuantizedNode& node, const FixedPoint* sums, Floats left,
                             Floats right) {
  Floats squares{};
  Floats sum{};
  for (int other = 0; other < node.n_scored - 1; ++other) {
    const int channel = other + static_cast<int>(other >= node.heaviest);
    const Floats on_right = to_floats(load(sums + (channel * kStride)));
    const Floats excess = on_right - (right * node.means[channel]);
    squares += excess * excess;
    sum += excess;
  }
  if (node.n_classes > 1) squares += sum * sum;
  return squares / (left * right);
}

// The natural logarithm, to float precision; the library's differs between machines. It writes a
// value as m * 2^e with m near 1, and takes log m = 2 artanh((m - 1) / (m + 1)) from its series.
// Zero gives a finite result.
inline Floats logarithm(Floats values) {
  constexpr std::int32_t kBitsOfRootHalf = 0x3f3504f3;
  constexpr unsigned kMantissaBits = 23;
  constexpr float kLogOfTwo = 0.69314718F;
  const Ints bits = bit_cast<Ints>(values);
  const Ints exponent = (bits - kBitsOfRootHalf) >> kMantissaBits;
  const auto near_one = bit_cast<Floats>(bits - (exponent << kMantissaBits));
  const Floats ratio = (near_one - 1) / (near_one + 1);
  const Floats square = ratio * ratio;
  const Floats series = 2 + (square * ((2.F / 3) + (square * ((2.F / 5) + (square * (2.F / 7))))));
  return (to_floats(exponent) * kLogOfTwo) + (ratio * series);
}

// W times the decrease in entropy is the weighted Kullback-Leibler divergence of the sides from the
// node: the sum over sides and classes of w log(share in the side / share in the node). Unlike a
// difference of entropies, this has no large terms that cancel.
template <std::ptrdiff_t kStride>
inline Floats entropy_gains(const QuantizedNode& node, const FixedPoint* sums, Floats left,
                            Floats right) {
  const Floats per_left = 1 / left;
  const Floats per_right = 1 / right;
  Floats gain{};
  for (int channel = 0; channel < node.n_classes; ++channel) {
    const Ints on_right = load(sums + (channel * kStride));
    const float per_share = 1 / node.means[channel];
    const auto divergence = [&](Floats weight, Floats per_side) {
      return weight * logarithm(weight * per_side * per_share);
    };
    gain += divergence(to_floats(on_right), per_right) +
            divergence(to_floats(node.totals[channel] - on_right), per_left);
  }
  return max(gain, Floats{});
}

struct CutScores {
  Floats gains;
  // How much goes right: in rows if min_rows > 1, and otherwise in weight.
  Ints right_sizes;
};

// `sums` points to the cuts' sums in channel 0, and the channels lie kStride apart.
template <std::ptrdiff_t kStride = kChannelStride>
[[gnu::always_inline]] inline CutScores score_cuts(const QuantizedNode& node,
                                                   const FixedPoint* sums) {
  Ints right = load(sums);
  for (int channel = 1; channel < node.n_classes; ++channel) {
    right += load(sums + (channel * kStride));
  }
  const Ints left = node.weight - right;
  const Floats gains = node.uses_entropy
                           ? entropy_gains<kStride>(node, sums, to_floats(left), to_floats(right))
                           : variance_gains<kStride>(node, sums, to_floats(left), to_floats(right));
  // Negative where a side is too light or has too few rows.
  Ints slack = min(left, right) - node.min_weight;
  if (node.min_rows > 1) {
    right = load(sums + (node.n_scored * kStride));
    slack = min(slack, min(right, node.totals[node.n_scored] - right) - node.min_rows);
  }
  return {slack < 0 ? Floats{} + kNoGain : gains, right};
}

// Calls use(node). Most nodes have one numeric output or two classes. For those, the assignments
// below change nothing, but make the fields constants, so the compiler drops every loop and test.
template <class Use>
[[gnu::always_inline]] inline void specialize(QuantizedNode node, Use use) {
  if (node.n_scored != 2 || node.min_rows > 1 || node.uses_entropy) return use(node);
  node.n_scored = 2;
  node.min_rows = 1;
  node.uses_entropy = false;
  if (node.n_classes == 1) return use(node);
  node.n_classes = 2;
  use(node);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
