#include <numeric>
#include <utility>

#include "split/panel/kernels.hpp"
#include "split/random_node.hpp"
#include "split/screen/quantized_targets.hpp"

namespace gapforest::split {
namespace {

using namespace testing;
using task::Criterion;

// Gains are floats.
constexpr double kTolerance = 1e-5;

// A random node as the kernels take it. Its rows are every second one of the strip.
template <class Cell = std::uint8_t>
class NodeInStrip {
 public:
  explicit NodeInStrip(const RandomNode& random)
      : batch(random.batch),
        targets_(random.problem),
        cells_(2 * kStripWidth * static_cast<std::size_t>(batch.n_rows)),
        numbers_(batch.n_rows + kPadding),
        sums_(8 * kPanelStride) {
    targets_.start_node(random.responses(), {});
    for (int i = 0; i < batch.n_rows; ++i) {
      numbers_[i] = 2 * i;
      for (int j = 0; j < batch.n_columns; ++j)
        cells_[(2 * i * kStripWidth) + j] = batch.codes[j][i];
    }
    strip = {cells_.data(), sizeof(Cell), nullptr};
    node = {&targets_.node(), &targets_.all_rows(), numbers_.data(), true, false, true, false,
            sums_.data()};
  }

  Batch batch;
  Strip strip{};
  PanelNode node{};

 private:
  QuantizedTargets targets_;
  std::vector<Cell> cells_;
  std::vector<RowId> numbers_;
  std::vector<FixedPoint> sums_;
};

Cut to_cut(const BestLane& best) {
  return best.gain == kNoGain ? Cut{} : Cut{best.gain, best.cut, best.lane};
}

// Calls test(node) for each criterion that the panel has, at each length up to `longest`.
template <class Test>
void for_each_node(Code highest, int longest, Rng& rng, Test test) {
  for (const auto& [criterion, n_classes] : {
           std::pair{Criterion::gini, 2},
           {Criterion::gini, 5},
           {Criterion::entropy, 3},
           {Criterion::squared_error, 0},
       }) {
    for (int length = 2; length <= longest; length += 1 + (length / 4)) {
      CAPTURE(length);
      const int n_columns = 1 + static_cast<int>(rng.below(kStripWidth));
      RandomNode node({criterion, n_classes, length, n_columns, highest, length % 3 == 0 ? 4 : 1},
                      rng);
      test(node);
    }
  }
}

template <class Packed, class Cell>
void check_fill() {
  Rng rng = seeded_rng(1);
  constexpr std::size_t kRows = 3 * kStripBlock;
  const auto codes = random_integers<Packed>(rng, kRows * kStripWidth, 0, Packed(-1));
  StripSource source{};
  source.code_width = sizeof(Packed);
  for (std::size_t lane = 0; lane < kStripWidth; ++lane) {
    source.columns[lane] = &codes[lane * kRows];
    source.maps[lane].shift = sizeof(Cell) < sizeof(Packed) ? lane % 9 : 0;
  }
  for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
    std::vector<Cell> found(codes.size());
    kernels.fill(source, kRows - 1, {found.data(), sizeof(Cell), nullptr});
    for (std::size_t i = 0; i < (kRows - 1) * kStripWidth; ++i) {
      const std::size_t lane = i % kStripWidth;
      const std::size_t cell =
          divide_up(codes[(lane * kRows) + (i / kStripWidth)], 1U << source.maps[lane].shift);
      REQUIRE(found[i] == std::min<std::size_t>(cell, Cell(-1)));
    }
  });
}

template <class Cell>
void check_ranges_and_given_cuts() {
  Rng rng = seeded_rng(2);
  for_each_node(Cell(-1), 600, rng, [&](RandomNode& random) {
    const double least = random.give_cuts(rng);
    for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
      NodeInStrip<Cell> in(random);
      random.check(to_cut(kernels.try_given_cuts(in.strip, in.node, in.batch, random.columns(), 0)),
                   least, kTolerance);
      Batch found{};
      found.n_columns = in.batch.n_columns;
      kernels.find_ranges(in.strip, in.node, found);
      const ColumnSet odd_lanes = random.columns() & 0xaaaaaaaaU;
      kernels.skip_missing(in.strip, in.node, odd_lanes, found);
      for (int j = 0; j < found.n_columns; ++j) {
        std::vector<Code> codes(in.batch.codes[j], in.batch.codes[j] + in.batch.n_rows);
        std::sort(codes.begin(), codes.end());
        CHECK(found.lows[j] == (j % 2 == 0 ? 0 : *std::upper_bound(codes.begin(), codes.end(), 0)));
        CHECK(found.highs[j] == codes.back());
      }
    });
  });
}

TEST_SUITE_BEGIN("split");

TEST_CASE("a strip is the transpose of its columns") {
  check_fill<std::uint8_t, std::uint8_t>();
  check_fill<std::uint16_t, std::uint8_t>();
  check_fill<std::uint16_t, std::uint16_t>();
}

TEST_CASE("the panel finds ranges, and the best of the given cuts") {
  check_ranges_and_given_cuts<std::uint8_t>();
  check_ranges_and_given_cuts<std::uint16_t>();
}

TEST_CASE("with few cells, the panel finds the best cut, in bytes as in 32 bits") {
  Rng rng = seeded_rng(3);
  for_each_node(kPanelCuts, 600, rng, [&](RandomNode& random) {
    const double least = random.least_loss();
    std::vector<float> gains;
    for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
      NodeInStrip in(random);
      for (const bool in_bytes : {true, false}) {
        in.node.has_small_weights = in_bytes;
        const BestLane best =
            kernels.try_spaced_cuts(in.strip, in.node, in.batch, random.columns(), 0);
        random.check(to_cut(best), least, kTolerance);
        gains.push_back(best.gain);
        CHECK(best.gain == gains.front());
      }
    });
  });
}

TEST_CASE("a look at the ends of few cells tries the outermost cuts") {
  Rng rng = seeded_rng(6);
  for_each_node(2, 600, rng, [&](RandomNode& random) {
    const double least = random.least_loss();
    for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
      NodeInStrip in(random);
      in.node.looks_at_ends = true;
      const BestLane best =
          kernels.try_spaced_cuts(in.strip, in.node, in.batch, random.columns(), 0);
      random.check(to_cut(best), least, kTolerance);
    });
  });
}

TEST_CASE("with few rows, the panel finds the best cut") {
  Rng rng = seeded_rng(4);
  for_each_node(255, kPanelCuts, rng, [&](RandomNode& random) {
    const double least = random.least_loss();
    for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
      const NodeInStrip in(random);
      random.check(to_cut(kernels.try_every_cut(in.strip, in.node, in.batch, random.columns(), 0)),
                   least, kTolerance);
    });
  });
}

TEST_CASE("rounded responses give nearly the same gain, and alike on every instruction set") {
  Rng rng = seeded_rng(5);
  for (const int length : {9, 16, 17, 33, 255, 256, 257, 1000, 20'000}) {
    CAPTURE(length);
    const RandomNode random({Criterion::squared_error, 0, length, 27, 255}, rng);
    std::vector<float> gains;
    for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
      NodeInStrip in(random);
      const auto gain = [&] {
        return kernels.try_spaced_cuts(in.strip, in.node, in.batch, random.columns(), 0).gain;
      };
      const float exact = gain();
      in.node.rounds_responses = true;
      gains.push_back(gain());
      CHECK(gains.back() / exact == doctest::Approx(1).epsilon(0.005));
      CHECK(gains.back() == gains.front());
    });
  }
}

// The left side of a cut is the node less the right, so a single row there would get all the drift.
TEST_CASE("rounding errors do not pile up where large terms are rare") {
  constexpr int kRows = 100'000;
  constexpr FixedPoint kLarge = 1U << 20U;
  Rng rng = seeded_rng(7);
  const RandomNode random({Criterion::squared_error, 0, kRows, 1, 1}, rng);
  // The only cut sends all rows right but the first.
  std::fill_n(random.batch.codes[0], kRows, 1);
  random.batch.codes[0][0] = 0;
  NodeInStrip in(random);
  in.node.rounds_responses = true;
  FixedPoint* terms = in.node.rows->terms + in.node.rows->array_stride;
  for (int i = 0; i < kRows; ++i) {
    terms[i] = rng.below(500) == 0 ? static_cast<FixedPoint>(rng.below(kLarge)) : -1000;
  }
  const FixedPoint exact = std::accumulate(terms + 1, terms + kRows, 0);
  for_each_build<PanelKernels>([&](const PanelKernels& kernels) {
    kernels.try_spaced_cuts(in.strip, in.node, in.batch, random.columns(), 0);
    CHECK(std::abs(in.node.sums[kPanelStride] - exact) < kLarge / 100);
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::split
