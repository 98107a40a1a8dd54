#include <algorithm>
#include <utility>

#include "split/random_node.hpp"
#include "split/screen/quantized_targets.hpp"
#include "split/screen/search.hpp"

namespace gapforest::split {
namespace {

using namespace testing;
using task::Criterion;

// Gains are floats.
constexpr double kTolerance = 1e-5;

// Calls test(node) for each criterion that the screen has, at each length.
template <class Test>
void for_each_node(Code highest, Rng& rng, Test test) {
  for (const auto& [criterion, n_classes] : {
           std::pair{Criterion::gini, 2},
           {Criterion::gini, 5},
           {Criterion::entropy, 3},
           {Criterion::squared_error, 0},
       }) {
    for (int length = 2; length <= kMaxLength; ++length) {
      CAPTURE(length);
      const int n_columns = 1 + static_cast<int>(rng.below(length % 7 == 0 ? kMaxBatch : 7));
      const int min_rows = length % 3 == 0 ? 4 : 1;
      RandomNode node({criterion, n_classes, length, n_columns, highest, min_rows}, rng);
      test(node);
    }
  }
}

TEST_SUITE_BEGIN("split");

TEST_CASE("with few codes, the screen finds the best cut") {
  Rng rng = seeded_rng(1);
  for (const Code highest : {1, kScreenCuts}) {
    for_each_node(highest, rng, [&](RandomNode& node) {
      const double least = node.least_loss();
      std::vector<double> gains;
      for_each_isa([&] {
        const auto search = make_screen_search(node.problem);
        search->start_node(node.responses(), {});
        const Cut cut = search->best_cut(node.batch, node.columns());
        node.check(cut, least, kTolerance);
        gains.push_back(cut.gain);
        CHECK(cut.gain == gains.front());
      });
    });
  }
}

TEST_CASE("the screen finds the best of the given cuts") {
  Rng rng = seeded_rng(2);
  for_each_node(1000, rng, [&](RandomNode& node) {
    const double least = node.give_cuts(rng);
    for_each_isa([&] {
      const auto search = make_screen_search(node.problem);
      search->start_node(node.responses(), {});
      node.check(search->best_given_cut(node.batch, node.columns()), least, kTolerance);
    });
  });
}

// Searches `node` with the narrow sums that `run` allows, and again without them.
BestCut check_narrow_sums(const ScreenKernels& kernels, const RandomNode& node,
                          int QuantizedNode::* run, bool is_coarse) {
  std::vector<float> fractions(kScreenCuts);
  for (int i = 0; i < kScreenCuts; ++i) fractions[i] = static_cast<float>(i) / (kScreenCuts - 1);
  QuantizedTargets targets(node.problem);
  targets.start_node(node.responses(), {});
  QuantizedNode quantized = targets.node();
  std::vector<DenseInterval> room(kMaxBatch);
  const auto search = [&] {
    DenseIntervals dense{0, room.data()};
    return kernels.try_spaced_cuts(quantized, targets.all_rows(), node.batch, node.columns(),
                                   {fractions.data(), is_coarse}, dense);
  };
  REQUIRE(quantized.*run > 0);
  const BestCut narrow = search();
  quantized.*run = 0;
  const BestCut wide = search();
  CHECK(narrow.gain == wide.gain);
  CHECK(narrow.column == wide.column);
  CHECK(narrow.cut == wide.cut);
  return narrow;
}

TEST_CASE("sums in bytes give the cut that sums in 32 bits do") {
  Rng rng = seeded_rng(3);
  for_each_build_and_length<ScreenKernels>([&](const ScreenKernels& kernels, int length) {
    // Up to two runs in each class.
    const RandomNode node({Criterion::gini, 2, 11 * length, 1 + (length % kMaxBatch), 60000}, rng);
    check_narrow_sums(kernels, node, &QuantizedNode::byte_run, true);
  });
}

TEST_CASE("sums in bytes can cut off the highest code alone") {
  Rng rng = seeded_rng(7);
  for (const Code highest : {254, 255, 256, 509, 510, 60000}) {
    RandomNode node({Criterion::gini, 2, 200, 1, highest}, rng);
    // Only the second class has the highest code, and the first has the one below it.
    Code* codes = node.batch.codes[0];
    const int second = node.responses().class_ends[0];
    std::replace(codes, codes + second, highest, highest - 1);
    codes[0] = highest - 1;
    std::fill(codes + second, codes + node.batch.n_rows, highest);
    for_each_build<ScreenKernels>([&](const ScreenKernels& kernels) {
      CHECK(check_narrow_sums(kernels, node, &QuantizedNode::byte_run, true).cut == highest - 1);
    });
  }
}

TEST_CASE("sums in one word give the cut that two sums do") {
  Rng rng = seeded_rng(6);
  for_each_build_and_length<ScreenKernels>([&](const ScreenKernels& kernels, int length) {
    // From one run to a dozen.
    const RandomNode node(
        {Criterion::squared_error, 0, 11 * length, 1 + (length % kMaxBatch), 60000}, rng);
    check_narrow_sums(kernels, node, &QuantizedNode::word_run, false);
  });
}

TEST_CASE("an interval keeps its rows, and carries those above it") {
  constexpr CodeInterval kInterval{3, 6};
  Rng rng = seeded_rng(4);
  for_each_node(9, rng, [&](RandomNode& node) {
    for_each_build<ScreenKernels>([&](const ScreenKernels& kernels) {
      QuantizedTargets targets(node.problem);
      targets.start_node(node.responses(), {});
      const QuantizedNode& whole = targets.node();
      const RowTerms& rows = targets.all_rows();
      const Code* codes = node.batch.codes[0];
      TermBuffer buffer;
      RowTerms& kept = buffer.reset(whole, rows.count);
      kernels.keep_interval(whole, rows, codes, kInterval, kept, buffer.codes());

      std::vector<FixedPoint> carried(whole.n_classes + whole.n_arrays - 1);
      std::vector<std::int32_t> class_ends(whole.n_classes);
      int count = 0;
      for (int i = 0, label = 0; i < rows.count; ++i) {
        if (i == rows.class_ends[label]) ++label;
        const bool is_kept = codes[i] > kInterval.floor && codes[i] <= kInterval.top;
        for (int array = 0; array < whole.n_arrays; ++array) {
          const FixedPoint term = rows.terms[(array * rows.array_stride) + i];
          const int channel = array == 0 ? label : whole.n_classes + array - 1;
          if (codes[i] > kInterval.top) carried[channel] += term;
          if (is_kept) CHECK(kept.terms[(array * kept.array_stride) + count] == term);
        }
        if (is_kept) CHECK(buffer.codes()[count++] == codes[i]);
        class_ends[label] = count;
      }
      CHECK(kept.count == count);
      CHECK(std::equal(carried.begin(), carried.end(), kept.carried));
      CHECK(std::equal(class_ends.begin(), class_ends.end(), kept.class_ends));
    });
  });
}

TEST_CASE("quantized terms are truncated products") {
  Rng rng = seeded_rng(5);
  for_each_build_and_length<ScreenKernels>([&](const ScreenKernels& kernels, int length) {
    const auto weights = random_integers<double>(rng, length + kPadding, 1, 9);
    const auto targets = random_integers<double>(rng, length + kPadding, -99, 99);
    const auto check = [&](auto quantize, auto expected) {
      std::vector<FixedPoint> terms(length + kPadding);
      const FixedPoint total = quantize(terms.data());
      for (int i = 0; i < length; ++i) CHECK(terms[i] == static_cast<FixedPoint>(expected(i)));
      CHECK(total == std::accumulate(terms.begin(), terms.begin() + length, 0));
    };
    check([&](auto* terms) { return kernels.quantize_weights(weights.data(), length, 0.4, terms); },
          [&](int i) { return std::max(weights[i] * 0.4, 1.0); });
    for (const bool rounds_first : {false, true}) {
      check(
          [&](auto* terms) {
            return kernels.quantize_targets(weights.data(), targets.data(), length, 0.3, 4,
                                            rounds_first, terms);
          },
          [&](int i) {
            const double offset = targets[i] - 0.3;
            return rounds_first ? weights[i] * std::trunc(offset * 4) : weights[i] * offset * 4;
          });
    }
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::split
