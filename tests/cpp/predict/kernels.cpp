// The kernels of the packed router against scalar loops on values and stored nodes.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "model/tree.hpp"
#include "predict/packed/kernels.hpp"
#include "predict/packed/walker.hpp"
#include "support.hpp"

namespace gapforest::predict {
namespace {

constexpr std::size_t kMaxLength = testing::kMaxLength;

// Values that keys of this type hold exactly, with the awkward ones among them.
template <class Key>
std::vector<double> exact_values() {
  std::vector<double> values{0, -0.0, 1, 2, 127, 128, 254, 255};
  if (sizeof(Key) >= 4) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    values.insert(values.end(), {-1, 0.5, 256, 0x1p-149, -0x1p-149, kLargest, -kLargest});
  }
  if (sizeof(Key) == 8) values.insert(values.end(), {0.1, 1 + 0x1p-52, 5e-324, -1e300});
  return values;
}

template <class T>
std::vector<T> draw(const std::vector<double>& pool, std::size_t count, std::mt19937& random) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(pool[random() % pool.size()]);
  return values;
}

template <class Key, class T>
void check_keys(KeyReport (*to_keys)(const T*, std::size_t, Key*),
                const std::vector<double>& pool) {
  std::mt19937 random(0);
  for (std::size_t count = 1; count <= kMaxLength; ++count) {
    CAPTURE(count);
    std::vector<T> values = draw<T>(pool, count, random);
    std::vector<Key> keys(count);
    const KeyReport report = to_keys(values.data(), count, keys.data());
    REQUIRE((report.is_exact && !report.has_missing));
    std::size_t n_misordered = 0;
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t j = 0; j < count; ++j) {
        n_misordered += (values[i] < values[j]) != (keys[i] < keys[j]) ? 1 : 0;
      }
    }
    REQUIRE(n_misordered == 0);

    if constexpr (sizeof(T) > 1) {
      const std::size_t odd = random() % count;
      const auto report_with = [&](double value) {
        values[odd] = static_cast<T>(value);
        return to_keys(values.data(), count, keys.data());
      };
      REQUIRE_FALSE(report_with(kInfinity).is_exact);
      REQUIRE(report_with(0.1).is_exact == (sizeof(Key) >= sizeof(T)));
      REQUIRE(report_with(256).is_exact == (sizeof(Key) > 1));
      const KeyReport with_nan = report_with(kNaN);
      REQUIRE(with_nan.is_exact == (sizeof(Key) > 1));
      if (with_nan.is_exact) REQUIRE((with_nan.has_missing && keys[odd] == 0));
    }
  }
}

template <class Key>
void check_conversions(const KeyKernels<Key>& kernels) {
  using FloatKey = std::conditional_t<sizeof(Key) == 1, Key, std::uint32_t>;
  check_keys(kernels.from_bytes, exact_values<std::uint8_t>());
  check_keys(kernels.from_floats, exact_values<FloatKey>());
  check_keys(kernels.from_doubles, exact_values<Key>());
}

template <class Key>
void check_packing(const KeyKernels<Key>& kernels) {
  constexpr PackedId kRoot = 1000;
  constexpr std::uint32_t kOffset = 5 * kStripRows;
  const std::vector<double> values = exact_values<Key>();
  std::vector<Key> keys(values.size());
  kernels.from_doubles(values.data(), values.size(), keys.data());
  std::vector<double> thresholds{kInfinity, -kInfinity, 254.5, 255.5};
  for (const double value : exact_values<std::uint64_t>()) {
    thresholds.insert(thresholds.end(),
                      {value, std::nextafter(value, kInfinity), std::nextafter(value, -kInfinity)});
  }

  std::mt19937 random(0);
  for (std::size_t count = 1; count <= kMaxLength; ++count) {
    CAPTURE(count);
    // Each node is packed by itself, so they need not form a tree.
    std::vector<model::Node> nodes;
    for (const double threshold : draw<double>(thresholds, count, random)) {
      const auto leaf =
          random() % 2 == 0 ? model::NodeKind::pure_leaf : model::NodeKind::vector_leaf;
      nodes.push_back(random() % 3 == 0
                          ? model::Node::make(leaf, static_cast<double>(random() % kNotPure))
                          : model::Node::make(model::NodeKind::threshold, threshold,
                                              1 + (random() % 99), random() % 5,
                                              random() % 2 == 0));
    }
    std::vector<PackedNode<Key>> packed(count);
    std::vector<std::uint8_t> slots(count);
    kernels.pack(nodes.data(), count, kRoot, kOffset, packed.data(), slots.data());

    for (std::size_t id = 0; id < count; ++id) {
      const model::Node& node = nodes[id];
      std::vector<std::size_t> found;
      std::vector<std::size_t> expected;
      for (std::size_t i = 0; i < values.size(); ++i) {
        found.push_back(next_node(packed[id], keys[i]) - kRoot);
        expected.push_back(node.is_leaf() ? id : node.left + (values[i] > node.value ? 1 : 0));
      }
      REQUIRE(found == expected);
      REQUIRE(packed[id].column ==
              (node.feature * kStripRows) + (node.missing_goes_right * kOffset));
      REQUIRE(slots[id] == (node.kind() == model::NodeKind::pure_leaf ? node.index() : kNotPure));
    }
  }
}

template <class Key>
void check_exits(const KeyKernels<Key>& kernels) {
  constexpr std::size_t kColumns = 7;
  std::mt19937_64 random(0);
  std::vector<Key> strip(kColumns * kStripRows);
  for (Key& key : strip) key = static_cast<Key>(random());
  for (std::size_t count = 0; count <= kMaxTopSplits; ++count) {
    CAPTURE(count);
    std::vector<TopSplit> splits;
    std::vector<Key> expected(kStripRows);
    for (std::size_t s = 0; s < count; ++s) {
      const auto column = static_cast<std::uint32_t>(random() % kColumns * kStripRows);
      // Some row has a key equal to the cut.
      const Key cut = strip[column + (random() % kStripRows)];
      const Key parent = expected[random() % kStripRows];
      splits.push_back({cut, column, static_cast<std::uint32_t>(parent)});
      for (std::size_t row = 0; row < kStripRows; ++row) {
        if (expected[row] == parent && strip[column + row] >= cut) expected[row] = s + 1;
      }
    }
    std::vector<Key> exits(kStripRows);
    kernels.find_exits(strip.data(), splits.data(), count, exits.data());
    REQUIRE(exits == expected);
  }
}

template <class Check>
void for_each_key_type(Check check) {
  testing::for_each_build<PackedKernels>([&](const PackedKernels& kernels) {
    check(kernels.bytes);
    check(kernels.floats);
    check(kernels.doubles);
  });
}

TEST_SUITE_BEGIN("predict");

TEST_CASE("keys sort like their values, and report those that they cannot hold") {
  for_each_key_type([](const auto& kernels) { check_conversions(kernels); });
}

TEST_CASE("a packed node sends a key where the stored node sends its value") {
  for_each_key_type([](const auto& kernels) { check_packing(kernels); });
}

TEST_CASE("top splits send each row of a strip to its exit") {
  for_each_key_type([](const auto& kernels) { check_exits(kernels); });
}

TEST_SUITE_END();

}  // namespace
}  // namespace gapforest::predict
