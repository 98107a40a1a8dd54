#include "data/ranker.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("data");

namespace {

// Whether the ranker numbers the distinct values in rising order, with NaN first.
template <class Real>
bool ranks_as_sorting_does(const std::vector<Real>& values, std::size_t threads) {
  const auto comparable = [](double value) { return std::isnan(value) ? -kInfinity : value; };
  std::vector<double> distinct(values.size());
  std::transform(values.begin(), values.end(), distinct.begin(), comparable);
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());

  data::Ranker ranker({threads, nullptr, nullptr});
  const data::Column column = ranker.rank<Real>({values.data(), values.size()}, false);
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
  for_each_isa([&] {
    Rng rng = seeded_rng(0);
    for (std::size_t length = 1; length <= kMaxLength; ++length) {
      std::vector<double> values(length);
      for (double& value : values) value = pool[rng.below(pool.size())];
      CHECK(ranks_as_sorting_does(values, 1));
    }
  });
}

TEST_CASE("keys on a short grid are ranked by a table, wherever zero and NaN fall") {
  const std::vector<std::vector<double>> pools{
      {1, 2, 3, 200, 255}, {-7, -2, -1}, {-4, -1, 2, 8}, {1}, {-1}, {-0x1p127, 0x1p-126, 0x1p127},
  };
  const std::vector<std::vector<double>> extras{{}, {0, -0.0}, {kNaN}, {0, kNaN, -kNaN}};
  for_each_isa([&] {
    Rng rng = seeded_rng(1);
    for (const std::vector<double>& numbers : pools) {
      for (std::vector<double> pool : extras) {
        pool.insert(pool.end(), numbers.begin(), numbers.end());
        // More than two of the kernel's chunks, and no whole number of vectors.
        std::vector<double> values(1101);
        for (double& value : values) value = pool[rng.below(pool.size())];
        const std::vector<float> floats(values.begin(), values.end());
        CHECK(takes_path("data.ranks_by_table", [&] { CHECK(ranks_as_sorting_does(values, 1)); }));
        CHECK(takes_path("data.ranks_by_table", [&] { CHECK(ranks_as_sorting_does(floats, 1)); }));
      }
    }
  });
}

TEST_CASE("a long column is ranked in parts, on several threads") {
  Rng rng = seeded_rng(0);
  const auto values = random_integers<double>(rng, 140'000, -50'000, 50'000);
  CHECK(takes_path("data.sort_in_parts", [&] { CHECK(ranks_as_sorting_does(values, 3)); }));
}

TEST_SUITE_END();

}  // namespace gapforest::testing
