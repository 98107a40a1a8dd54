#include "train/kernels.hpp"

#include <algorithm>
#include <numeric>

#include "support.hpp"
#include "task/rows.hpp"

namespace gapforest::train {
namespace {

using namespace testing;

template <class T, class Partition>
void check_partition(Partition partition, int length, Rng& rng) {
  const std::size_t size = length + task::kPadding;
  const auto codes = random_integers<data::Code>(rng, size, 0, 9);
  for (const data::Code cut : {-1, 0, 4, 8, 9}) {
    std::vector<T> items(size);
    std::iota(items.begin(), items.end(), 0);
    std::vector<T> expected = items;
    const auto middle =
        std::stable_partition(expected.begin(), expected.begin() + length,
                              [&](T item) { return codes[static_cast<int>(item)] <= cut; });
    std::vector<T> scratch(size);
    CHECK(partition(codes.data(), length, cut, items.data(), scratch.data()) ==
          middle - expected.begin());
    CHECK(items == expected);
  }
}

TEST_SUITE_BEGIN("train");

TEST_CASE("partitions are stable, and leave the next node alone") {
  Rng rng = seeded_rng(1);
  for_each_build_and_length<Kernels>([&](const Kernels& kernels, int length) {
    check_partition<std::int32_t>(kernels.partition_ints, length, rng);
    check_partition<double>(kernels.partition_reals, length, rng);
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::train
