#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace gapforest::split {

enum class Criterion : std::uint8_t { gini, entropy, squared_error, absolute_error, poisson };
enum class Splitter : std::uint8_t { histogram, exact, oblique, random };

constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

// Named as the estimators' parameters are, with every share turned into a count.
struct GrowOptions {
  Criterion criterion = Criterion::squared_error;
  Splitter splitter = Splitter::histogram;
  std::size_t max_depth = kUnlimited;
  std::size_t max_leaf_nodes = kUnlimited;
  std::size_t min_samples_split = 2;
  std::size_t min_samples_leaf = 1;
  double min_weight_fraction_leaf = 0;
  double min_impurity_decrease = 0;
  double ccp_alpha = 0;
  std::size_t max_features = kUnlimited;
  std::size_t max_features_per_tree = kUnlimited;
  // Empty, or one entry a feature. A classifier's constraints are on its second class.
  std::vector<int> monotonic;
  std::vector<bool> categorical;
  // Levels that a node has not seen go the way of its NaN, or else to its larger side, or with this
  // to its smaller.
  bool unseen_levels_are_rare = false;

  [[nodiscard]] int sign_of(std::size_t feature) const {
    return monotonic.empty() ? 0 : monotonic[feature];
  }

  [[nodiscard]] bool is_categorical(std::size_t feature) const {
    return !categorical.empty() && categorical[feature];
  }
};

}  // namespace gapforest::split
