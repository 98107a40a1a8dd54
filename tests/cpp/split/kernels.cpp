#include "split/kernels.hpp"

#include <algorithm>

#include "data/grid.hpp"
#include "support.hpp"

namespace gapforest::split {
namespace {

using namespace testing;

TEST_SUITE_BEGIN("split");

TEST_CASE("the range of a column ignores the padding") {
  Rng rng = seeded_rng(1);
  for_each_build_and_length<Kernels>([&](const Kernels& kernels, int length) {
    auto codes = random_integers<Code>(rng, length, 10, 1000);
    const auto [low, high] = std::minmax_element(codes.begin(), codes.end());
    const data::CodeRange expected{*low, *high};
    for (int i = 0; i < kPadding; ++i) codes.push_back(i % 2 * 2000);
    const data::CodeRange found = kernels.range_of(codes.data(), length);
    CHECK(found.low == expected.low);
    CHECK(found.high == expected.high);
  });
}

TEST_CASE("the neighbours of a cut are the first rows with the nearest codes") {
  constexpr Code kCut = 50;
  Rng rng = seeded_rng(2);
  for_each_build_and_length<Kernels>([&](const Kernels& kernels, int length) {
    if (length == 1) return;
    auto codes = random_integers<Code>(rng, length, 0, 100);
    codes.front() = 100;
    codes.back() = 0;
    int left = length - 1;
    int right = 0;
    for (int i = length - 1; i >= 0; --i) {
      if (codes[i] <= kCut && codes[i] >= codes[left]) left = i;
      if (codes[i] > kCut && codes[i] <= codes[right]) right = i;
    }
    const auto n_nearest = std::count(codes.begin(), codes.end(), codes[left]) +
                           std::count(codes.begin(), codes.end(), codes[right]);
    for (int i = 0; i < kPadding; ++i) codes.push_back(kCut + (i % 2));
    const Neighbours found = kernels.neighbours(codes.data(), length, kCut);
    CHECK(found.left == left);
    CHECK(found.right == right);
    CHECK(found.are_tied == (n_nearest > 2));
  });
}

TEST_CASE("the tests and the random cuts of a batch go column by column") {
  Rng rng = seeded_rng(3);
  for_each_build<Kernels>([&](const Kernels& kernels) {
    for (int n_columns = 1; n_columns <= kMaxBatch; ++n_columns) {
      Batch batch{};
      batch.n_columns = n_columns;
      for (int j = 0; j < kMaxBatch; ++j) {
        batch.features[j] = static_cast<FeatureId>(rng.below(1000));
        batch.lows[j] = static_cast<Code>(rng.below(3) * 500);
        batch.highs[j] = batch.lows[j] + 20 + static_cast<Code>(rng.below(4));
      }
      kernels.cut_at_random(batch, 77);
      ColumnSet wide = 0;
      ColumnSet missing = 0;
      for (int j = 0; j < n_columns; ++j) {
        if (batch.highs[j] - batch.lows[j] > 21) wide |= only(j);
        if (batch.lows[j] == data::kMissingCode) missing |= only(j);
        CHECK(batch.cuts[j] ==
              data::random_cut(batch.lows[j], batch.highs[j], batch.features[j], 77));
      }
      CHECK(kernels.wider_than(batch, 21) == wide);
      CHECK(kernels.starting_at_missing(batch) == missing);
    }
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::split
