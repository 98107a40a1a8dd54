// Scores one strip of cuts from the sums that they send right. Only screen_kernels.cpp includes it.
#pragma once

#include "simd/lanes.hpp"
#include "split/screen_kernels.hpp"

namespace gapforest::split::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

// The fall in variance is the squared excess of a side over its fair share, by the sides' weights.
inline Floats variance_gains(const Screen& node, const Amount* sums, Floats left, Floats right) {
  Floats squares{};
  Floats sum{};
  for (int other = 0; other < node.n_scored - 1; ++other) {
    const int plane = other + static_cast<int>(other >= node.heaviest);
    const Floats going = to_floats(load(sums + (plane * kPlaneStride)));
    const Floats excess = going - (right * node.rates[plane]);
    squares += excess * excess;
    sum += excess;
  }
  if (node.n_groups > 1) squares += sum * sum;
  return squares / (left * right);
}

// For positive values, to float precision. The library's logarithm differs between machines.
inline Floats logarithm(Floats values) {
  constexpr std::int32_t kBitsOfRootHalf = 0x3f3504f3;
  constexpr unsigned kMantissaBits = 23;
  constexpr float kLogOfTwo = 0.69314718F;
  const Ints bits = bit_cast<Ints>(values);
  const Ints exponent = (bits - kBitsOfRootHalf) >> kMantissaBits;
  const auto near_one = bit_cast<Floats>(bits - (exponent << kMantissaBits));
  // The series of 2 artanh.
  const Floats ratio = (near_one - 1) / (near_one + 1);
  const Floats square = ratio * ratio;
  const Floats series = 2 + (square * ((2.F / 3) + (square * ((2.F / 5) + (square * (2.F / 7))))));
  return (to_floats(exponent) * kLogOfTwo) + (ratio * series);
}

// The fall in entropy is the divergence of each side from the node; written so, nothing cancels.
inline Floats entropy_gains(const Screen& node, const Amount* sums, Floats left, Floats right) {
  const Floats per_left = 1 / left;
  const Floats per_right = 1 / right;
  Floats gain{};
  for (int plane = 0; plane < node.n_groups; ++plane) {
    const Ints going = load(sums + (plane * kPlaneStride));
    const float per_rate = 1 / node.rates[plane];
    const auto divergence = [&](Floats amount, Floats per_side) {
      return amount * logarithm(amount * per_side * per_rate);
    };
    gain += divergence(to_floats(going), per_right) +
            divergence(to_floats(node.totals[plane] - going), per_left);
  }
  return max(gain, Floats{});
}

struct StripScores {
  Floats gains;
  // What goes right: in rows if those are limited, else in weight.
  Ints right_sizes;
};

// `sums` is the strip's place in plane 0.
[[gnu::always_inline]] inline StripScores score_strip(const Screen& node, const Amount* sums) {
  Ints right = load(sums);
  for (int group = 1; group < node.n_groups; ++group) right += load(sums + (group * kPlaneStride));
  const Ints left = node.weight - right;
  const Floats gains = node.is_by_entropy
                           ? entropy_gains(node, sums, to_floats(left), to_floats(right))
                           : variance_gains(node, sums, to_floats(left), to_floats(right));
  // Negative where a side is too light or has too few rows.
  Ints slack = min(left, right) - node.min_weight;
  if (node.min_rows > 1) {
    right = load(sums + (node.n_scored * kPlaneStride));
    slack = min(slack, min(right, node.totals[node.n_scored] - right) - node.min_rows);
  }
  return {slack < 0 ? Floats{} + kNoGain : gains, right};
}

// Calls use(node). Most nodes have one target or two classes, and for those the compiler is shown
// the shape, so that it can drop every loop and test.
template <class Use>
[[gnu::always_inline]] inline void with_known_shape(Screen node, Use use) {
  if (node.n_scored != 2 || node.min_rows > 1 || node.is_by_entropy) return use(node);
  node.n_scored = 2;
  node.min_rows = 1;
  node.is_by_entropy = false;
  if (node.n_groups == 1) return use(node);
  node.n_groups = 2;
  use(node);
}

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
