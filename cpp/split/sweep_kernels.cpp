// Compiled once for each instruction set. Nothing here may call an inline function from elsewhere,
// not even the standard library's: the linker would pick one build of it for the whole program.
#include "split/sweep_kernels.hpp"

#include "split/sweep_scores.hpp"
#include "split/sweep_sort.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is such a function.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {
namespace {

template <int kWidth>
class Sweep : SweepVectors<kWidth> {
 public:
  static constexpr SweepPasses passes() {
    return {
        kWidth,
        kMostSorted,
        SweepSort<kWidth>::sort,
        open,
        constrain,
        add_sums<Scores::squared_error>,
        add_sums<Scores::poisson>,
        add_absolute_error,
        add_sums<Scores::gini_of_two>,
        add_sums<Scores::entropy_of_two>,
        add_classes<typename Scores::Gini>,
        add_classes<typename Scores::Entropy>,
        add_flags<2>,
        pick,
    };
  }

 private:
  using Vectors = SweepVectors<kWidth>;
  using Scores = SweepScores<kWidth>;
  using Keys = typename Vectors::Keys;
  using Words = typename Vectors::Words;
  using Reals = typename Vectors::Reals;
  using Bits = typename Vectors::Bits;
  using Vectors::all;
  using Vectors::at;
  using Vectors::by_lane;
  using Vectors::read;
  using Vectors::write;

  // The network's work for a row grows as the squared logarithm of the rows, and a radix sort's as
  // the lanes. This is near where they were measured to meet.
  static constexpr int kMostSorted = 32 * kWidth * kWidth * kWidth * kWidth;

  static std::uint32_t row_at(const SweepLanes& lanes, int position, int lane) {
    return row_of(lanes, at(lanes.keys, position)[lane]);
  }

  static Reals gather(const SweepLanes& lanes, const double* by_row, int position) {
    return by_lane([&](int lane) { return by_row[row_at(lanes, position, lane)]; });
  }

  // One pass from each end sums the two sides, so that neither is found by subtracting from
  // the node, which could lose a light one.

  template <class Score>
  static void add_to_gain(const SweepLanes& lanes, int cut, Score score) {
    const Reals gain = read(lanes.gains, cut);
    if constexpr (kWidth == 1) {
      if (gain == kForbidden) return;
    }
    write(lanes.gains, cut, gain + score());
  }

  static void forbid_light_sides(const SweepLanes& lanes, double min_weight) {
    Reals left{};
    Reals right{};
    for (int cut = 0, mirror = lanes.count - 2; mirror >= 0; ++cut, --mirror) {
      left += read(lanes.weights, cut);
      right += read(lanes.weights, mirror + 1);
      write(lanes.gains, cut, left < min_weight ? all(kForbidden) : read(lanes.gains, cut));
      write(lanes.gains, mirror, right < min_weight ? all(kForbidden) : read(lanes.gains, mirror));
    }
  }

  static void open(const SweepLanes& shared, const double* weights, const SideLimits& limits) {
    const SweepLanes lanes = shared;
    const auto row_bits = static_cast<unsigned>(lanes.row_bits);
    const auto code_at = [&](int position) -> Reals {
      const auto codes = bit_cast<Keys>(load<Words>(at(lanes.keys, position)) >> row_bits);
      if constexpr (kWidth == 1) {
        return codes;
      } else {
        return __builtin_convertvector(codes, Reals);
      }
    };
    Reals code = code_at(0);
    write(lanes.weights, 0, gather(lanes, weights, 0));
    for (int p = 1; p < lanes.count; ++p) {
      const Reals next = code_at(p);
      write(lanes.weights, p, gather(lanes, weights, p));
      write(lanes.gains, p - 1, code == next ? all(kForbidden) : Reals{});
      code = next;
    }
    for (int cut = 0; cut < min(limits.min_rows, lanes.count) - 1; ++cut) {
      write(lanes.gains, cut, all(kForbidden));
      write(lanes.gains, lanes.count - 2 - cut, all(kForbidden));
    }
    if (limits.min_weight > 0) forbid_light_sides(lanes, limits.min_weight);
    write(lanes.gains, lanes.count - 1, Reals{});
  }

  // Calls left(cut, sum, weight) for rising cuts, the last of which has the whole node on its left,
  // and then right(cut, sum, weight) for falling ones.
  template <class Left, class Right>
  static void for_each_side(const SweepLanes& lanes, const double* amounts, Left left,
                            Right right) {
    Reals sum{};
    Reals weight{};
    for (int p = 0; p < lanes.count; ++p) {
      const Reals amount = gather(lanes, amounts, p);
      write(lanes.amounts, p, amount);
      left(p, sum += amount, weight += read(lanes.weights, p));
    }
    sum = weight = Reals{};
    for (int p = lanes.count - 1; p > 0; --p) {
      right(p - 1, sum += read(lanes.amounts, p), weight += read(lanes.weights, p));
    }
  }

  static void constrain(const SweepLanes& shared, const double* amounts, const double* signs,
                        const SideLimits& limits, double* left_means) {
    const SweepLanes lanes = shared;
    const Reals sign = read(signs, 0);
    const Reals lowest = sign == 0 ? all(-kInfinity) : all(limits.lowest);
    const Reals highest = sign == 0 ? all(kInfinity) : all(limits.highest);
    for_each_side(
        lanes, amounts,
        [&](int cut, Reals sum, Reals weight) { write(left_means, cut, sum / weight); },
        [&](int cut, Reals sum, Reals weight) {
          const Reals left = read(left_means, cut);
          const Reals right = sum / weight;
          const Reals in_bounds = min(min(left, right) - lowest, highest - max(left, right));
          const Reals slack = min(in_bounds, sign * (right - left));
          write(lanes.gains, cut, slack < 0 ? all(kForbidden) : read(lanes.gains, cut));
        });
  }

  template <Reals (*kScore)(Reals, Reals)>
  static void add_sums(const SweepLanes& shared, const double* amounts) {
    const SweepLanes lanes = shared;
    const auto add = [&](int cut, Reals sum, Reals weight) {
      add_to_gain(lanes, cut, [&] { return kScore(sum, weight); });
    };
    for_each_side(lanes, amounts, add, add);
  }

  // A side's loss is the least of its losses around each of the node's targets.
  static void add_absolute_error(const SweepLanes& shared, const double* targets) {
    constexpr int kCentres = 4;
    constexpr std::uint64_t kAllButSign = ~std::uint64_t{0} >> 1U;
    const SweepLanes lanes = shared;
    Reals least_left[kFewMedians];
    Reals least_right[kFewMedians];
    for (int p = 0; p < lanes.count; ++p) {
      write(lanes.amounts, p, gather(lanes, targets, p));
      least_left[p] = least_right[p] = all(kInfinity);
    }
    for (int first = 0; first < lanes.count; first += kCentres) {
      Reals centres[kCentres];
      Reals losses[kFewMedians][kCentres];
      Reals sums[kCentres] = {};
      for (int c = 0; c < kCentres; ++c) centres[c] = all(targets[min(first + c, lanes.count - 1)]);
      for (int p = 0; p < lanes.count; ++p) {
        const Reals target = read(lanes.amounts, p);
        const Reals weight = read(lanes.weights, p);
        Reals best = least_left[p];
        for (int c = 0; c < kCentres; ++c) {
          const auto distance = bit_cast<Reals>(bit_cast<Bits>(target - centres[c]) & kAllButSign);
          best = min(best, losses[p][c] = sums[c] += weight * distance);
        }
        least_left[p] = best;
      }
      for (int p = 0; p < lanes.count; ++p) {
        Reals best = least_right[p];
        for (int c = 0; c < kCentres; ++c) best = min(best, sums[c] - losses[p][c]);
        least_right[p] = best;
      }
    }
    for (int p = 0; p < lanes.count; ++p) {
      write(lanes.gains, p, read(lanes.gains, p) - (least_left[p] + least_right[p]));
    }
  }

  template <class Impurity>
  static void add_classes(const SweepLanes& shared, const std::int32_t* classes, int n_classes,
                          double* class_weights) {
    const SweepLanes lanes = shared;
    const auto pass = [&](int first, int end, int step) {
      for (int label = 0; label < n_classes; ++label) write(class_weights, label, Reals{});
      Reals sum{};
      Reals weight{};
      for (int p = first; p != end; p += step) {
        const Reals before = by_lane([&](int lane) {
          double& total = at(class_weights, classes[row_at(lanes, p, lane)])[lane];
          const double old = total;
          total = old + at(lanes.weights, p)[lane];
          return old;
        });
        sum += Impurity::change(before, before + read(lanes.weights, p));
        weight += read(lanes.weights, p);
        add_to_gain(lanes, step > 0 ? p : p - 1, [&] { return Impurity::score(sum, weight); });
      }
    };
    pass(0, lanes.count, 1);
    pass(lanes.count - 1, 0, -1);
  }

  // Compiled for each even number of flags.
  template <int kFlags>
  static void add_flags(const SweepLanes& shared, const std::uint64_t* flags, int n_flags) {
    if constexpr (kFlags < kMaxFlags) {
      if (n_flags > kFlags) return add_flags<kFlags + 2>(shared, flags, n_flags);
    }
    const SweepLanes lanes = shared;
    for (int p = 0; p < lanes.count; ++p) {
      store(at(lanes.amounts, p), Vectors::template by_lane<Bits>(
                                      [&](int lane) { return flags[row_at(lanes, p, lane)]; }));
    }
    const auto pass = [&](int first, int end, int step) {
      Reals sums[kFlags] = {};
      Reals weight{};
      for (int p = first; p != end; p += step) {
        const auto bits = load<Bits>(at(lanes.amounts, p));
        const Reals added = read(lanes.weights, p);
        Reals squares{};
#pragma GCC unroll 12
        for (unsigned flag = 0; flag < kFlags; ++flag) {
          sums[flag] = (bits & (std::uint64_t{1} << flag)) != 0 ? sums[flag] + added : sums[flag];
          squares += sums[flag] * sums[flag];
        }
        weight += added;
        add_to_gain(lanes, step > 0 ? p : p - 1,
                    [&] { return Scores::Gini::score(squares, weight); });
      }
    };
    pass(0, lanes.count, 1);
    pass(lanes.count - 1, 0, -1);
  }

  static LaneCut pick(const SweepLanes& lanes, int n_columns) {
    Reals best = all(kForbidden);
    Reals best_cut{};
    Reals number{};
    for (int cut = 0; cut < lanes.count - 1; ++cut, number += 1) {
      const Reals gain = read(lanes.gains, cut);
      best_cut = gain > best ? number : best_cut;
      best = max(gain, best);
    }
    const Reals fall = max(best - read(lanes.gains, lanes.count - 1), Reals{});
    double gains[kWidth];
    double positions[kWidth];
    store(gains, best > kForbidden ? fall : best);
    store(positions, best_cut);
    int lane = 0;
    for (int other = 1; other < min(n_columns, kWidth); ++other)
      lane = gains[other] > gains[lane] ? other : lane;
    return {gains[lane], lane, static_cast<int>(positions[lane])};
  }
};

constexpr int kWide = kLanes / 2;
// Classifiers often draw no more features than this.
constexpr int kNarrow = kWide < 4 ? kWide : 4;
static_assert(kWide <= kMaxSweepWidth);

}  // namespace

constexpr SweepKernels kSweepKernels = {
    Sweep<1>::passes(),
    Sweep<kNarrow>::passes(),
    Sweep<kWide>::passes(),
};

}  // namespace gapforest::split::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::split::SweepKernels gapforest::split::SweepKernels::GAPFOREST_KERNEL_ISA =
    GAPFOREST_KERNEL_ISA::kSweepKernels;
