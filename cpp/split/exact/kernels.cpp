// Compiled once for each instruction set: see simd/dispatch.hpp for what it may call.
// kernels.hpp has the method and the terms.
//
// A pass goes once from each end, to sum the left sides and then the right. It does not subtract
// one from the node's total, in which a very light side could be lost. The exception is
// add_absolute_error.
#include "split/exact/kernels.hpp"

#include "split/exact/scores.hpp"
#include "split/exact/sort.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels may not call the functions of std::array.
namespace gapforest::split::GAPFOREST_KERNEL_ISA {
namespace {

template <int kWidth>
class Sweep : SweepVectors<kWidth> {
 public:
  static constexpr SweepPasses passes() {
    return {
        kWidth,      kMaxNetworkRows,   SweepSort<kWidth>::sort, start, constrain, add_sums,
        add_classes, add_indicators<2>, add_absolute_error,      pick,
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
  using Vectors::read;
  using Vectors::write;

  // The network's work for a row grows as the squared logarithm of the rows, and a radix sort's as
  // the lanes. This is near where they were measured to meet.
  static constexpr int kMaxNetworkRows = 32 * kWidth * kWidth * kWidth * kWidth;

  static std::uint32_t row_at(const SweepLanes& lanes, int position, int lane) {
    return row_of(lanes, at(lanes.keys, position)[lane]);
  }

  static Reals gather(const SweepLanes& lanes, const double* by_row, int position) {
    return generate<Reals>([&](int lane) { return by_row[row_at(lanes, position, lane)]; });
  }

  // With a single lane, a forbidden cut is not even scored.
  template <class Score>
  static void add_to_gain(const SweepLanes& lanes, int cut, Score score) {
    const Reals gain = read(lanes.gains, cut);
    if constexpr (kWidth == 1) {
      if (gain == kForbidden) return;
    }
    write(lanes.gains, cut, gain + score());
  }

  // One loop sums from both ends: `cut` rises, and `mirror` falls.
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

  // Here and below, the local copy of `shared` cannot alias the stores, so it stays in registers.
  static void start(const SweepLanes& shared, const double* weights, const SideLimits& limits) {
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
  static void for_each_side(const SweepLanes& lanes, const double* terms, Left left, Right right) {
    Reals sum{};
    Reals weight{};
    for (int p = 0; p < lanes.count; ++p) {
      const Reals term = gather(lanes, terms, p);
      write(lanes.terms, p, term);
      left(p, sum += term, weight += read(lanes.weights, p));
    }
    sum = weight = Reals{};
    for (int p = lanes.count - 1; p > 0; --p) {
      right(p - 1, sum += read(lanes.terms, p), weight += read(lanes.weights, p));
    }
  }

  static void constrain(const SweepLanes& shared, const double* terms, const double* signs,
                        const SideLimits& limits, double* left_means) {
    const SweepLanes lanes = shared;
    const Reals sign = read(signs, 0);
    const Reals lowest = sign == 0 ? all(-kInfinity) : all(limits.lowest);
    const Reals highest = sign == 0 ? all(kInfinity) : all(limits.highest);
    for_each_side(
        lanes, terms,
        [&](int cut, Reals sum, Reals weight) { write(left_means, cut, sum / weight); },
        [&](int cut, Reals sum, Reals weight) {
          const Reals left = read(left_means, cut);
          const Reals right = sum / weight;
          const Reals in_bounds = min(min(left, right) - lowest, highest - max(left, right));
          const Reals slack = min(in_bounds, sign * (right - left));
          write(lanes.gains, cut, slack < 0 ? all(kForbidden) : read(lanes.gains, cut));
        });
  }

  template <class Score>
  static void add_sums_by(Score score, const SweepLanes& shared, const double* terms) {
    const SweepLanes lanes = shared;
    const auto add = [&](int cut, Reals sum, Reals weight) {
      add_to_gain(lanes, cut, [&] { return score(sum, weight); });
    };
    for_each_side(lanes, terms, add, add);
  }

  static void add_sums(task::Criterion criterion, const SweepLanes& lanes, const double* terms) {
    Scores::with_sum_score(criterion, [&](auto score) { add_sums_by(score, lanes, terms); });
  }

  // A side's median is one of the node's responses, and minimises its loss. So this takes the least
  // of the losses around each of them: quadratic work, but without a branch.
  static void add_absolute_error(const SweepLanes& shared, const double* responses) {
    constexpr int kCentres = 4;
    constexpr std::uint64_t kAllButSign = ~std::uint64_t{0} >> 1U;
    const SweepLanes lanes = shared;
    Reals least_left[kFewMedians];
    Reals least_right[kFewMedians];
    for (int p = 0; p < lanes.count; ++p) {
      write(lanes.terms, p, gather(lanes, responses, p));
      least_left[p] = least_right[p] = all(kInfinity);
    }
    for (int first = 0; first < lanes.count; first += kCentres) {
      Reals centres[kCentres];
      // By cut, the loss of its left side around each centre. The right side has the rest.
      Reals losses[kFewMedians][kCentres];
      Reals sums[kCentres] = {};
      for (int c = 0; c < kCentres; ++c) {
        centres[c] = all(responses[min(first + c, lanes.count - 1)]);
      }
      for (int p = 0; p < lanes.count; ++p) {
        const Reals response = read(lanes.terms, p);
        const Reals weight = read(lanes.weights, p);
        Reals best = least_left[p];
        for (int c = 0; c < kCentres; ++c) {
          const auto distance =
              bit_cast<Reals>(bit_cast<Bits>(response - centres[c]) & kAllButSign);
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

  // A row changes the weight of one class, so a side's sum over classes is updated in one step.
  template <class Impurity>
  static void add_classes_by(const SweepLanes& shared, const std::int32_t* classes, int n_classes,
                             double* class_weights) {
    const SweepLanes lanes = shared;
    const auto pass = [&](int first, int end, int step) {
      for (int label = 0; label < n_classes; ++label) write(class_weights, label, Reals{});
      Reals sum{};
      Reals weight{};
      for (int p = first; p != end; p += step) {
        const auto before = generate<Reals>([&](int lane) {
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

  static void add_classes(task::Criterion criterion, const SweepLanes& lanes,
                          const std::int32_t* classes, int n_classes, double* scratch) {
    Scores::with_class_score(criterion, [&](auto impurity) {
      add_classes_by<decltype(impurity)>(lanes, classes, n_classes, scratch);
    });
  }

  // Adds `term` in the lanes where that bit of `bits` is set.
  static Reals add_if_set(Reals sum, Reals term, Bits bits, unsigned bit) {
    if constexpr (kWidth == 1) {
      // In a single lane, the selection below would become a branch that cannot be predicted.
      return sum + bit_cast<Reals>(-((bits >> bit) & 1U) & bit_cast<Bits>(term));
    } else {
      return (bits & (std::uint64_t{1} << bit)) != 0 ? sum + term : sum;
    }
  }

  // sums[bit] is a side's weight in one class of one output. The recursion rounds `n_bits` up to an
  // even constant, so that the sums stay in registers. `lanes.terms` is reused for the indicators.
  template <int kBits>
  static void add_indicators(const SweepLanes& shared, const std::uint64_t* indicators,
                             int n_bits) {
    if constexpr (kBits < kMaxIndicators) {
      if (n_bits > kBits) return add_indicators<kBits + 2>(shared, indicators, n_bits);
    }
    const SweepLanes lanes = shared;
    for (int p = 0; p < lanes.count; ++p) {
      store(at(lanes.terms, p),
            generate<Bits>([&](int lane) { return indicators[row_at(lanes, p, lane)]; }));
    }
    const auto pass = [&](int first, int end, int step) {
      Reals sums[kBits] = {};
      Reals weight{};
      for (int p = first; p != end; p += step) {
        const auto bits = load<Bits>(at(lanes.terms, p));
        const Reals added = read(lanes.weights, p);
        Reals squares{};
#pragma GCC unroll 12
        for (unsigned bit = 0; bit < kBits; ++bit) {
          sums[bit] = add_if_set(sums[bit], added, bits, bit);
          squares += sums[bit] * sums[bit];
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
    const Reals decrease = max(best - read(lanes.gains, lanes.count - 1), Reals{});
    double gains[kWidth];
    double positions[kWidth];
    store(gains, best > kForbidden ? decrease : best);
    store(positions, best_cut);
    int lane = 0;
    for (int other = 1; other < min(n_columns, kWidth); ++other) {
      lane = gains[other] > gains[lane] ? other : lane;
    }
    return {gains[lane], lane, static_cast<int>(positions[lane])};
  }
};

constexpr int kWide = kLanes / 2;
// Classifiers often draw no more than four features, which would leave wider vectors half empty.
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
