#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "base/types.hpp"

namespace gapforest::split {

enum class Splitter : std::uint8_t { histogram, exact, oblique, random };

constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

// The options that bear on the split of one node. They are named as the estimators' parameters are,
// but those that Python allows to be fractions are counts here.
struct SplitOptions {
  Splitter splitter = Splitter::histogram;
  std::size_t min_samples_leaf = 1;
  double min_weight_fraction_leaf = 0;
  std::size_t max_features = kUnlimited;
  std::size_t max_features_per_tree = kUnlimited;
  // Each is empty, or has one entry a feature. A monotonic constraint is -1, 0 or 1.
  std::vector<int> monotonic;
  std::vector<bool> categorical;
  // See model/derived.hpp. Derived columns do not count as features in the options above.
  std::vector<FeatureId> derived_from;
  // A level that a node never saw goes where its NaN go. If it saw no NaN, their side is drawn in
  // proportion to the children's weights. With this option, for isolation, nothing is drawn: a
  // subset sends them to the child with fewer rows, and a threshold to the one with more.
  bool unseen_levels_are_rare = false;

  // Whether a candidate comes with its cut, so that the search only scores it.
  [[nodiscard]] bool has_random_cuts() const { return splitter == Splitter::random; }

  [[nodiscard]] int sign_of(std::size_t feature) const {
    return monotonic.empty() ? 0 : monotonic[feature];
  }

  [[nodiscard]] bool is_categorical(std::size_t feature) const {
    return !categorical.empty() && categorical[feature];
  }
};

}  // namespace gapforest::split
