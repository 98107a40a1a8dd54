// The proximity kernels against scalar loops. Doubles are compared exactly, since every
// instruction set must round alike.
#include <algorithm>
#include <array>
#include <bitset>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "proximity/kernels.hpp"
#include "support.hpp"

namespace gapforest::proximity {
namespace {

constexpr RowId kTiles = 5;
constexpr RowId kPositions = kTiles * kTileLength;

// Calls check(kernels, length, random) for every instruction set and length.
template <class Check>
void for_each_length(Check check) {
  testing::for_each_build_and_length<ProximityKernels>(
      [&](const ProximityKernels& kernels, std::size_t length) {
        std::mt19937 random(length);
        check(kernels, length, random);
      });
}

double fraction(std::mt19937& random) { return static_cast<double>(1 + (random() % 997)) / 997; }

std::vector<RowId> shuffled_positions(std::mt19937& random) {
  std::vector<RowId> positions(kPositions);
  std::iota(positions.begin(), positions.end(), 0);
  std::shuffle(positions.begin(), positions.end(), random);
  return positions;
}

// Mostly zero. A few sums are too small for a float.
std::vector<double> random_sums(std::size_t n_entries, std::mt19937& random) {
  std::vector<double> sums(kPositions);
  for (std::size_t i = 0; i < n_entries; ++i) {
    sums[random() % kPositions] = i % 9 == 8 ? 1e-60 : fraction(random);
  }
  return sums;
}

std::vector<CountBlock> random_blocks(std::size_t count, std::mt19937& random) {
  std::vector<CountBlock> blocks(count);
  for (CountBlock& block : blocks) {
    block = {static_cast<std::uint32_t>(random()),
             static_cast<RowId>(random() % kPositions / kBlockLength * kBlockLength)};
  }
  return blocks;
}

TEST_SUITE_BEGIN("proximity");

TEST_CASE("add_leaves adds members and count blocks") {
  for_each_length([](const ProximityKernels& kernels, std::size_t length, std::mt19937& random) {
    std::vector<double> sums = random_sums(length, random);
    std::vector<double> expected = sums;
    const double scale = fraction(random);
    std::vector<Member> members(length);
    for (Member& member : members) {
      member = {static_cast<RowId>(random() % kPositions), static_cast<float>(fraction(random))};
      expected[member.position] += member.weight * scale;
    }
    const std::vector<CountBlock> blocks = random_blocks(length, random);
    for (const CountBlock block : blocks) {
      for (unsigned i = 0; i < kBlockLength; ++i) {
        expected[block.first + i] += ((block.counts >> (4 * i)) & 15U) * scale;
      }
    }
    const auto count = static_cast<std::uint32_t>(length);
    const std::array<LeafItems, 2> leaves{
        {{members.data(), count, 0, scale}, {blocks.data(), 0, count, scale}}};
    const std::vector<PrefetchLine> lines(2 * length / kItemsPerFetch, {sums.data()});
    kernels.add_leaves(sums.data(), leaves.data(), leaves.size(), lines.data());
    REQUIRE(sums == expected);
  });
}

TEST_CASE("dense leaves are added to a tile, and bounded there") {
  for_each_length([](const ProximityKernels& kernels, std::size_t length, std::mt19937& random) {
    std::vector<double> sums = random_sums(length, random);
    std::vector<double> expected = sums;
    std::vector<unsigned> totals(kPositions);
    std::vector<std::vector<std::uint8_t>> counts(length);
    std::vector<DenseLeaf> leaves;
    for (std::vector<std::uint8_t>& own : counts) {
      const auto begin = static_cast<RowId>(random() % 3 * kTileLength);
      own.resize((1 + (random() % 3)) * kTileLength);
      // As large as the 16 bits of a total allow.
      const auto factor = static_cast<std::uint16_t>(1 + (random() % (257 / length)));
      const double scale = fraction(random);
      for (std::size_t i = 0; i < own.size(); ++i) {
        own[i] = static_cast<std::uint8_t>(random());
        expected[begin + i] += own[i] * scale;
        totals[begin + i] += own[i] * factor;
      }
      leaves.push_back({own.data(), begin, begin + static_cast<RowId>(own.size()), scale, factor});
    }
    const std::array<RowId, kTiles> tiles{3, 0, 4, 1, 2};
    std::array<std::uint16_t, kTiles> bounds{};
    kernels.bound_tiles(tiles.data(), kTiles, leaves.data(), length, bounds.data());
    for (std::size_t i = 0; i < kTiles; ++i) {
      const RowId first = tiles[i] * kTileLength;
      const auto tile = totals.begin() + first;
      REQUIRE(bounds[i] == *std::max_element(tile, tile + kTileLength));
      kernels.add_to_tile(sums.data(), first, leaves.data(), length);
    }
    REQUIRE(sums == expected);
  });
}

TEST_CASE("scans find the maxima and the entries of a range of tiles") {
  for_each_length([](const ProximityKernels& kernels, std::size_t length, std::mt19937& random) {
    constexpr RowId kBegin = kTileLength;
    constexpr RowId kEnd = kPositions - kTileLength;
    std::vector<double> sums = random_sums(length * (length % 2 == 0 ? 1 : 20), random);
    const std::vector<RowId> row_at = shuffled_positions(random);
    const auto floor = static_cast<float>(sums[kBegin + length]);
    std::vector<double> expected_maxima(kTiles);
    std::vector<double> expected_sums = sums;
    std::vector<RowId> expected_positions;
    std::vector<RowId> expected_rows;
    std::vector<float> expected_weights;
    for (RowId position = kBegin; position < kEnd; ++position) {
      double& maximum = expected_maxima[position / kTileLength];
      maximum = std::max(maximum, sums[position]);
      const auto weight = static_cast<float>(std::exchange(expected_sums[position], 0));
      if (weight == 0) continue;
      if (weight >= floor) expected_positions.push_back(position);
      expected_rows.push_back(row_at[position]);
      expected_weights.push_back(weight);
    }

    std::vector<double> maxima(kTiles);
    kernels.find_tile_maxima(sums.data(), kBegin, kEnd, maxima.data());
    REQUIRE(maxima == expected_maxima);

    std::vector<RowId> positions(expected_positions.size() + kTileLength);
    positions.resize(kernels.list_at_least(sums.data(), kBegin, kEnd, floor, positions.data()));
    REQUIRE(positions == expected_positions);

    std::vector<RowId> rows(expected_rows.size() + kTileLength);
    std::vector<float> weights(rows.size());
    rows.resize(kernels.take_weights(sums.data(), kBegin, kEnd, row_at.data(), rows.data(),
                                     weights.data()));
    weights.resize(rows.size());
    REQUIRE(rows == expected_rows);
    REQUIRE(weights == expected_weights);
    REQUIRE(sums == expected_sums);
  });
}

// In the kernels' order: one partial total for each position of a block.
double take_squares_slowly(std::vector<double>& sums, const std::vector<CountBlock>& blocks) {
  std::array<double, kBlockLength> totals{};
  for (const CountBlock block : blocks) {
    for (int i = 0; i < kBlockLength; ++i) {
      const double sum = std::exchange(sums[block.first + i], 0);
      totals[i] += sum * sum;
    }
  }
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

TEST_CASE("squares are summed in one order, and their sums cleared") {
  for_each_length([](const ProximityKernels& kernels, std::size_t length, std::mt19937& random) {
    std::vector<double> sums = random_sums(kPositions, random);
    std::vector<double> expected = sums;
    std::vector<CountBlock> blocks = random_blocks(length, random);
    REQUIRE(kernels.take_block_squares(sums.data(), blocks.data(), length) ==
            take_squares_slowly(expected, blocks));
    REQUIRE(sums == expected);

    blocks.clear();
    for (RowId first = kTileLength; first < kPositions; first += kBlockLength) {
      blocks.push_back({0, first});
    }
    REQUIRE(kernels.take_squares(sums.data(), kTileLength, kPositions) ==
            take_squares_slowly(expected, blocks));
    REQUIRE(sums == expected);
  });
}

TEST_CASE("sort_by_row sorts, and leaves its bit set clear") {
  for_each_length([](const ProximityKernels& kernels, std::size_t length, std::mt19937& random) {
    std::vector<RowId> rows = shuffled_positions(random);
    rows.resize(length);
    const std::vector<float> weights(rows.begin(), rows.end());
    std::vector<std::uint64_t> marks(kPositions / 64);
    std::vector<std::uint32_t> scratch(marks.size());
    std::vector<RowId> sorted_rows(length);
    std::vector<float> sorted_weights(length);
    kernels.sort_by_row(rows.data(), weights.data(), length, marks.data(), scratch.data(),
                        marks.size(), sorted_rows.data(), sorted_weights.data());
    std::sort(rows.begin(), rows.end());
    REQUIRE(sorted_rows == rows);
    REQUIRE(sorted_weights == std::vector<float>(rows.begin(), rows.end()));
    REQUIRE(marks == std::vector<std::uint64_t>(marks.size()));
  });
}

TEST_CASE("values are divided by the bits that two sets share") {
  for_each_length([](const ProximityKernels& kernels, std::size_t length, std::mt19937& random) {
    const std::size_t n_words = 1 + (length % 9);
    std::vector<std::uint64_t> words(kPositions * n_words);
    for (std::uint64_t& word : words) word = (std::uint64_t{random()} << 32U) | random() | 1U;
    const std::vector<RowId> positions = shuffled_positions(random);
    std::vector<double> values(length, 3);
    std::vector<double> expected;
    for (std::size_t i = 0; i < length; ++i) {
      std::size_t shared = 0;
      for (std::size_t word = 0; word < n_words; ++word) {
        shared += std::bitset<64>(words[word] & words[(positions[i] * n_words) + word]).count();
      }
      expected.push_back(3 / static_cast<double>(shared));
    }
    kernels.divide_by_shared_bits(values.data(), positions.data(), length, words.data(), n_words,
                                  words.data());
    REQUIRE(values == expected);
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::proximity
