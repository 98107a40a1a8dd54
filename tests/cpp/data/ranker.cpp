#include "data/ranker.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("data");

namespace {

// Whether the ranker numbers the distinct values in rising order, with NaN first.
bool ranks_as_sorting_does(const std::vector<double>& values, std::size_t threads) {
  const auto comparable = [](double value) { return std::isnan(value) ? -kInfinity : value; };
  std::vector<double> distinct(values.size());
  std::transform(values.begin(), values.end(), distinct.begin(), comparable);
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());

  data::Ranker ranker({threads, nullptr, nullptr});
  const data::Column column = ranker.rank<double>({values.data(), values.size()}, false);
  std::vector<std::size_t> codes(values.size(), column.zero_code);
  for (const auto cell : ranker.cells()) codes[cell.index] = cell.key;
  return column.has_missing == (distinct[0] == -kInfinity) &&
         std::equal(codes.begin(), codes.end(), values.begin(), [&](auto code, double value) {
           return code < distinct.size() && distinct[code] == comparable(value);
         });
}

}  // namespace

TEST_CASE("ranks tell apart values that round to one float") {
  const std::vector<double> pool{kNaN, -1e300, -1e299, -1, -1e-300,
                                 -0.0, 0,      5e-324, 1,  1 + 0x1p-50};
  Rng rng = seeded_rng(0);
  for (std::size_t length = 1; length <= kMaxLength; ++length) {
    std::vector<double> values(length);
    for (double& value : values) value = pool[rng.below(pool.size())];
    CHECK(ranks_as_sorting_does(values, 1));
  }
}

TEST_CASE("a long column is ranked in parts, on several threads") {
  Rng rng = seeded_rng(0);
  const auto values = random_integers<double>(rng, 140'000, -50'000, 50'000);
  CHECK(takes_path("data.sort_in_parts", [&] { CHECK(ranks_as_sorting_does(values, 3)); }));
}

TEST_SUITE_END();

}  // namespace gapforest::testing
