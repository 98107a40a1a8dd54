#include "task/kernels.hpp"

#include <algorithm>
#include <numeric>

#include "support.hpp"
#include "task/rows.hpp"

namespace gapforest::task {
namespace {

using namespace testing;

TEST_SUITE_BEGIN("task");

TEST_CASE("moments equal a scalar loop, and ignore the padding") {
  Rng rng = seeded_rng(1);
  for_each_build_and_length<Kernels>([&](const Kernels& kernels, int length) {
    // Whole numbers, so that the sums are exact in any order.
    auto weights = random_integers<double>(rng, length, 1, 9);
    auto targets = random_integers<double>(rng, length, -50, 50);
    weights.resize(length + kPadding, kNaN);
    targets.resize(length + kPadding, kNaN);
    Moments expected{0, 0, 0, true};
    for (int i = 0; i < length; ++i) {
      const double offset = targets[i] - targets[0];
      expected.weight += weights[i];
      expected.first += weights[i] * offset;
      expected.second += weights[i] * offset * offset;
      expected.is_constant = expected.is_constant && offset == 0;
    }
    const Moments found = kernels.moments(weights.data(), targets.data(), length, targets[0]);
    CHECK(found.weight == expected.weight);
    CHECK(found.first == expected.first);
    CHECK(found.second == expected.second);
    CHECK(found.is_constant == expected.is_constant);

    std::fill_n(targets.begin(), length, 7);
    CHECK(kernels.moments(weights.data(), targets.data(), length, 7).is_constant);
    targets[length - 1] = 8;
    CHECK_FALSE(kernels.moments(weights.data(), targets.data(), length, 7).is_constant);
  });
}

TEST_CASE("moments round alike on every instruction set") {
  Rng rng = seeded_rng(2);
  std::vector<double> values(kMaxLength + 1 + kPadding);
  for (double& value : values) value = rng.uniform();
  for_each_build_and_length<Kernels>([&](const Kernels& kernels, int length) {
    const Moments found = kernels.moments(values.data(), &values[1], length, 0.3);
    const Moments baseline = Kernels::baseline.moments(values.data(), &values[1], length, 0.3);
    CHECK(found.weight == baseline.weight);
    CHECK(found.first == baseline.first);
    CHECK(found.second == baseline.second);
  });
}

TEST_CASE("runs of rows are counted and weighed") {
  Rng rng = seeded_rng(3);
  for_each_build_and_length<Kernels>([&](const Kernels& kernels, int length) {
    // The padding is zero, so it would pass for rows below the limit.
    std::vector<RowId> numbers(length + kPadding);
    for (int i = 0; i < length; ++i) numbers[i] = 2 * i;
    const auto weights = random_integers<std::int32_t>(rng, length + kPadding, 1, 9);
    for (int count = 0; count <= length; ++count) {
      // The second run is empty, and the third has the rest.
      const RowId end = (2 * count) - (count % 2);
      const std::vector<RowId> ends{end, end, 2 * length};
      const std::vector<int> starts{0, count, count, length};
      std::vector<Run> weighed(ends.size());
      std::vector<Run> counted(ends.size());
      kernels.weigh_runs(numbers.data(), weights.data(), length, {ends.data(), ends.size()},
                         weighed.data());
      kernels.weigh_runs(numbers.data(), nullptr, length, {ends.data(), ends.size()},
                         counted.data());
      for (std::size_t r = 0; r < ends.size(); ++r) {
        CHECK(weighed[r].count == starts[r + 1] - starts[r]);
        CHECK(weighed[r].weight ==
              std::accumulate(&weights[starts[r]], &weights[starts[r + 1]], 0));
        CHECK(counted[r].count == weighed[r].count);
        CHECK(counted[r].weight == weighed[r].count);
      }
      std::vector<Run> two(2);
      kernels.weigh_two_runs(numbers.data(), weights.data(), length, end, two.data());
      for (std::size_t r = 0; r < two.size(); ++r) {
        CHECK(two[r].count == weighed[2 * r].count);
        CHECK(two[r].weight == weighed[2 * r].weight);
      }
    }
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::task
