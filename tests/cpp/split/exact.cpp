// The exact search takes in every one of its kernels, so they are tested through it.
#include <utility>

#include "split/exact/kernels.hpp"
#include "split/exact/search.hpp"
#include "split/random_node.hpp"

namespace gapforest::split {
namespace {

using namespace testing;
using task::Criterion;

TEST_SUITE_BEGIN("split");

TEST_CASE("the sorting network sorts every lane") {
  Rng rng = seeded_rng(1);
  for_each_build<SweepKernels>([&](const SweepKernels& kernels) {
    std::vector<int> lengths(kMaxLength);
    std::iota(lengths.begin(), lengths.end(), 1);
    // Long enough for three steps of a merge at once.
    lengths.insert(lengths.end(), {129, 600});
    for (const SweepPasses* passes : {&kernels.single, &kernels.narrow, &kernels.wide}) {
      for (const int length : lengths) {
        const int width = passes->width;
        auto codes = random_integers<Code>(rng, std::size_t{1} * length * width, 5, 40);
        std::vector<NodeColumn> columns(width);
        for (int j = 0; j < width; ++j) columns[j] = {&codes[j * length], length, nullptr, {5, 40}};
        std::vector<std::int32_t> keys(divide_up(length, kSortBlock) * kSortBlock * width);
        const SweepLanes lanes{length, bit_width(length - 1), keys.data(), {}, {}, {}};
        passes->sort(lanes, columns.data(), width);
        for (int j = 0; j < width; ++j) {
          std::vector<std::uint32_t> expected(length);
          std::iota(expected.begin(), expected.end(), 0);
          std::stable_sort(expected.begin(), expected.end(),
                           [&](int a, int b) { return columns[j].codes[a] < columns[j].codes[b]; });
          std::vector<std::uint32_t> found(length);
          for (int p = 0; p < length; ++p) found[p] = row_of(lanes, keys[(p * width) + j]);
          CHECK(found == expected);
        }
      }
    }
  });
}

TEST_CASE("the exact search finds the best cut, with the same gain on every instruction set") {
  Rng rng = seeded_rng(2);
  for (const auto& [criterion, n_classes] : {
           std::pair{Criterion::gini, 2},
           {Criterion::gini, 4},
           {Criterion::gini, 9},
           {Criterion::entropy, 2},
           {Criterion::entropy, 5},
           {Criterion::squared_error, 0},
           {Criterion::poisson, 0},
           {Criterion::absolute_error, 0},
       }) {
    for (int length = 2; length <= kMaxLength; ++length) {
      CAPTURE(length);
      const int n_columns = 1 + static_cast<int>(rng.below(9));
      RandomNode node({criterion, n_classes, length, n_columns, 9, length % 3 == 0 ? 4 : 1}, rng);
      const double least = node.least_loss();
      const double least_given = node.give_cuts(rng);
      std::vector<double> gains;
      for_each_isa([&] {
        const auto search = make_exact_search(node.problem);
        search->start_node(node.responses(), {});
        const Cut cut = search->best_cut(node.batch, node.columns());
        node.check(cut, least, 1e-10);
        gains.push_back(cut.gain);
        CHECK(cut.gain == gains.front());
        node.check(search->best_given_cut(node.batch, node.columns()), least_given, 1e-10);
      });
    }
  }
}

TEST_CASE("a monotonic constraint forbids just the cuts against it") {
  Rng rng = seeded_rng(3);
  for (int length = 2; length <= kMaxLength; ++length) {
    CAPTURE(length);
    RandomNode node({Criterion::squared_error, 0, length, 5, 9}, rng);
    node.problem.options.monotonic = {1};
    const NodeRows& rows = *node.responses().rows;
    const auto rises = [&](int j, Code cut) {
      std::vector<double> sums(2);
      std::vector<double> weights(2);
      for (int i = 0; i < length; ++i) {
        const int side = node.batch.codes[j][i] > cut ? 1 : 0;
        sums[side] += rows.weights[i] * rows.targets(0)[i];
        weights[side] += rows.weights[i];
      }
      return sums[1] * weights[0] >= sums[0] * weights[1];
    };
    double least = kInfinity;
    for (int j = 0; j < 5; ++j) {
      for (Code cut = 0; cut < 9; ++cut) {
        if (rises(j, cut)) least = std::min(least, node.loss(j, cut));
      }
    }
    for_each_isa([&] {
      const auto search = make_exact_search(node.problem);
      search->start_node(node.responses(), {});
      node.check(search->best_cut(node.batch, node.columns()), least, 1e-10);
    });
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::split
