#include "lane_checks.hpp"

#include "simd/lanes.hpp"
#include "simd/pick.hpp"

namespace gapforest::testing::GAPFOREST_KERNEL_ISA {
namespace {

using namespace simd::GAPFOREST_KERNEL_ISA;

constexpr int kHalf = kLanes / 2;
constexpr std::int32_t kUntouched = 0x5a5a5a5a;

bool has(Mask mask, int lane) { return ((mask >> lane) & 1U) != 0; }

template <class Holds>
Mask mask_where(int count, Holds holds) {
  Mask mask = 0;
  for (int i = 0; i < count; ++i) mask |= static_cast<Mask>(holds(i)) << i;
  return mask;
}

// Whether lane i has the bits of expected(i), for each i below `count`.
template <class Vector, class Expected>
bool matches(Vector found, Expected expected, int count = sizeof(Vector) / sizeof(Lane<Vector>)) {
  for (int i = 0; i < count; ++i) {
    const Lane<Vector> ours = found[i];
    const auto theirs = static_cast<Lane<Vector>>(expected(i));
    if (std::memcmp(&ours, &theirs, sizeof ours) != 0) return false;
  }
  return true;
}

// The number of the mask's n-th lane, from 0.
int nth_lane(Mask mask, int n) {
  for (int lane = 0;; ++lane) {
    if (has(mask, lane) && n-- == 0) return lane;
  }
}

// Halves of whole numbers, with NaN, -0.0 and infinity among them.
Doubles doubles_from(const std::int32_t* words) {
  Doubles lanes{};
  for (int i = 0; i < kHalf; ++i) {
    lanes[i] = words[i] / 2.0;
    if (words[i] % 11 == 1) lanes[i] = kNaN;
    if (words[i] % 11 == 2) lanes[i] = -0.0;
    if (words[i] % 11 == 3) lanes[i] = kInfinity;
  }
  return lanes;
}

class Checker {
 public:
  Checker(const std::int32_t* random, LaneChecks::Report report)
      : words(random),
        a(load(random)),
        b(load(random + kLanes)),
        c(load(random + (2 * kLanes))),
        d(load(random + (3 * kLanes))),
        bits(random[4 * kLanes]),
        mask(bits & ((1U << kLanes) - 1)),
        check(report) {}

  void construction() const {
    check("load", matches(load(words + 1), [&](int i) { return words[i + 1]; }));
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(words) + 1;
    check("load_widened", matches(load_widened(bytes), [&](int i) { return bytes[i]; }));
    check("load_shorts", matches(load_shorts(bytes), [&](int i) { return bytes[i]; }));
    check("load_repeated", matches(load_repeated(bytes), [&](int i) { return bytes[i % 32]; }));
    const auto shorts = bit_cast<Shorts>(a);
    check("load_widened of shorts",
          matches(load_widened(reinterpret_cast<const std::uint16_t*>(words)),
                  [&](int i) { return shorts[i]; }));
    check("broadcast", matches(broadcast(a[0]), [&](int) { return a[0]; }));
    check("broadcast -0.0", matches(broadcast<Doubles>(-0.0), [](int) { return -0.0; }));
    check("broadcast to one lane", broadcast<Vec<double, 1>>(2.5) == 2.5);
    check("iota", matches(iota(), [](int i) { return i; }));
    check("iota of bytes", matches(iota<Bytes>(), [](int i) { return i; }));
    const auto word = [&](int i) { return words[i]; };
    check("generate", matches(generate(word), word));
    for (int count = 1; count <= 2 * kLanes; ++count) {
      const int first = (count - 1) / kLanes * kLanes;
      check("load_or_first", matches(load_or_first(words, first, count), [&](int i) {
              return words[first + i < count ? first + i : 0];
            }));
    }
  }

  void comparisons() const {
    check("greater", greater(a, b) == mask_where(kLanes, [&](int i) { return a[i] > b[i]; }));
    check("equal", equal(a, b) == mask_where(kLanes, [&](int i) { return a[i] == b[i]; }));
    check("min", matches(min(a, b), [&](int i) { return a[i] <= b[i] ? a[i] : b[i]; }));
    check("max", matches(max(a, b), [&](int i) { return a[i] >= b[i] ? a[i] : b[i]; }));
    check("count_true", count_true(mask) == __builtin_popcount(mask));
    for (int count = 0; count <= 3 * kLanes; ++count) {
      check("first_n", first_n(count) == mask_where(kLanes, [&](int i) { return i < count; }));
    }
    const Doubles x = doubles_from(words);
    const Doubles y = doubles_from(words + kLanes);
    check("greater of doubles",
          greater(x, y) == mask_where(kHalf, [&](int i) { return x[i] > y[i]; }));
    check("less_equal", less_equal(x, y) == mask_where(kHalf, [&](int i) { return x[i] <= y[i]; }));
    check("blend", matches(blend(blend_mask(bits), x, y),
                           [&](int i) { return has(bits, i) ? x[i] : y[i]; }));
  }

  void arithmetic() const {
    check("add_if_greater", matches(add_if_greater(a, b, c, d),
                                    [&](int i) { return c[i] > d[i] ? a[i] + b[i] : a[i]; }));
    const auto p = bit_cast<Bytes>(a);
    const auto q = bit_cast<Bytes>(b);
    const auto r = bit_cast<Bytes>(c);
    const auto s = bit_cast<Bytes>(d);
    check("add_if_greater of bytes", matches(add_if_greater(p, q, r, s), [&](int i) {
            return r[i] > s[i] ? p[i] + q[i] : p[i];
          }));
    const auto t = bit_cast<SignedShorts>(a) / 2;
    const auto u = bit_cast<SignedShorts>(b) / 2;
    const auto v = bit_cast<SignedShorts>(c);
    check("add_if_greater of shorts", matches(add_if_greater(t, u, v, t), [&](int i) {
            return v[i] > t[i] ? t[i] + u[i] : t[i];
          }));
    check("sum_bytes", matches(sum_bytes(p), [&](int i) {
            int sum = 0;
            for (int j = 0; j < 4; ++j) sum += static_cast<std::uint8_t>(p[(4 * i) + j]);
            return sum;
          }));
    check("to_floats", matches(to_floats(a), [&](int i) { return static_cast<float>(a[i]); }));
    const Floats quarters = to_floats(a) / 4;
    check("to_ints", matches(to_ints(quarters), [&](int i) { return quarters[i]; }));
    const auto low = generate<Doubles>([&](int i) { return a[i] / 4.0; });
    const auto high = generate<Doubles>([&](int i) { return a[kHalf + i] / 4.0; });
    check("to_ints of doubles", matches(to_ints(low, high), [&](int i) { return a[i] / 4; }));
  }

  void stores() const {
    auto bytes = bit_cast<Bytes>(broadcast(kUntouched));
    store_saturated(&bytes, a);
    check("store_saturated", matches(bytes, [&](int i) {
            if (i >= kLanes) return kUntouched;
            return a[i] > 127 ? 127 : (a[i] < -128 ? -128 : a[i]);
          }));
  }

  void compression() const {
    const int count = __builtin_popcount(mask);
    const auto lane = [&](int i) { return nth_lane(mask, i); };
    const auto chosen = [&](int i) { return a[lane(i)]; };
    check("true_indices", matches(true_indices(mask), lane, count));
    check("compress_lanes", matches(compress_lanes(a, mask), chosen, count));
    std::int32_t target[kLanes];
    compress_store(target, a, mask);
    check("compress_store", matches(load(target), chosen, count));
    store_true_indices(target, 100, mask);
    check("store_true_indices", matches(load(target) - 100, lane, count));
    const Mask longs = mask & ((1U << kHalf) - 1);
    const auto half_of_long = [&](int i) { return a[(2 * lane(i / 2)) + (i % 2)]; };
    check("compress_longs",
          matches(compress_longs(a, longs), half_of_long, 2 * __builtin_popcount(longs)));
  }

  template <int kStride = 1>
  void swaps() const {
    check("swap_lanes", matches(swap_lanes<kStride>(a), [&](int i) { return a[i ^ kStride]; }));
    if constexpr (2 * kStride < kLanes) swaps<2 * kStride>();
  }

  void interleaving() const {
    for (int half = 0; half < 2; ++half) {
      const auto of = [=](Pair pair) { return half == 0 ? pair.first : pair.second; };
      const auto start = [=](int i) { return (i / 4 * 4) + (2 * half); };
      check("interleave", matches(of(interleave(a, b)), [&](int i) {
              const int lane = start(i) + (i % 4 / 2);
              return i % 2 == 0 ? a[lane] : b[lane];
            }));
      check("interleave_pairs", matches(of(interleave_pairs(a, b)), [&](int i) {
              const int lane = start(i) + (i % 2);
              return i % 4 < 2 ? a[lane] : b[lane];
            }));
    }
  }

  void reductions() const {
    const auto in_turn = [](Ints lanes, auto combine, int count = kLanes) {
      std::int32_t total = lanes[0];
      for (int i = 1; i < count; ++i) total = combine(total, lanes[i]);
      return total;
    };
    const auto plus = [](auto x, auto y) { return x + y; };
    check("reduce_sum", reduce_sum(a) == in_turn(a, plus));
    check("reduce_min", reduce_min(a) == in_turn(a, min<int>));
    check("reduce_max", reduce_max(a) == in_turn(a, max<int>));
    check("reduce", matches(reduce(a, plus), [&](int) { return in_turn(a, plus); }));
    const Pair sums = prefix_sums(a);
    check("prefix_sums", matches(sums.first, [&](int i) { return in_turn(a, plus, i + 1); }) &&
                             matches(sums.second, [&](int) { return in_turn(a, plus); }));
    const auto reals = generate<Doubles>([&](int i) { return static_cast<double>(a[i]); });
    check("reduce_max of doubles", reduce_max(reals) == in_turn(a, max<int>, kHalf));
    const Ints four[] = {a, b, c, d};
    check("reduce_four",
          matches(reduce_four(four, plus), [&](int j) { return in_turn(four[j], plus); }));
    check("reduce_four with min",
          matches(reduce_four(four, min<Ints>), [&](int j) { return in_turn(four[j], min<int>); }));
  }

  // The rows overlap, and start at odd bytes too.
  template <std::size_t kRowBytes>
  void picking() const {
    const auto row_of = [&](int block) {
      return reinterpret_cast<const std::uint8_t*>(words) + (std::ptrdiff_t{37} * block);
    };
    for (int width = 1; width <= 2; ++width) {
      std::int32_t columns[kPickedCells];
      for (int j = 0; j < kPickedCells; ++j) {
        columns[j] = words[j] & (static_cast<int>(kRowBytes) / width - 1);
      }
      check("CellPicker", matches(CellPicker<kRowBytes>(columns, width).pick(row_of), [&](int i) {
              const std::uint8_t* row = row_of(i / kPickedCells);
              const std::ptrdiff_t column = columns[i % kPickedCells];
              return width == 1 ? row[column] : load<std::uint16_t>(row + (2 * column));
            }));
    }
  }

 private:
  const std::int32_t* words;
  Ints a, b, c, d;
  std::uint32_t bits;
  Mask mask;
  LaneChecks::Report check;
};

void run_checks(const std::int32_t* random, LaneChecks::Report report) {
  const Checker checker(random, report);
  checker.construction();
  checker.comparisons();
  checker.arithmetic();
  checker.stores();
  checker.compression();
  checker.swaps();
  checker.interleaving();
  checker.reductions();
  checker.picking<32>();
  checker.picking<64>();
  checker.picking<128>();
}

}  // namespace
}  // namespace gapforest::testing::GAPFOREST_KERNEL_ISA

const gapforest::testing::LaneChecks gapforest::testing::LaneChecks::GAPFOREST_KERNEL_ISA{
    GAPFOREST_KERNEL_ISA::run_checks, simd::kLanes};
