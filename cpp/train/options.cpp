#include "train/options.hpp"

#include <algorithm>
#include <vector>

namespace gapforest::train {
namespace {

template <class T>
void drop_if_all_zero(std::vector<T>& by_feature, std::size_t n_features) {
  require(by_feature.empty() || by_feature.size() == n_features,
          "Options that go by feature need one entry for each.");
  if (std::none_of(by_feature.begin(), by_feature.end(), [](T entry) { return entry != T{}; })) {
    by_feature.clear();
  }
}

}  // namespace

GrowOptions checked(GrowOptions options, const Outputs& outputs, std::size_t n_features) {
  require(
      options.min_samples_leaf > 0 && options.max_features > 0 && options.max_features_per_tree > 0,
      "Leaves need rows, and splits need features.");
  drop_if_all_zero(options.monotonic, n_features);
  drop_if_all_zero(options.categorical, n_features);
  if (options.monotonic.empty()) return options;

  require(outputs.count() == 1 && outputs.n_slots() <= 2,
          "Monotonic constraints need one target, with at most two classes.");
  require(options.splitter != split::Splitter::oblique,
          "Monotonic constraints cannot be combined with oblique splits.");
  for (std::size_t feature = 0; feature < n_features; ++feature) {
    require(options.sign_of(feature) == 0 || !options.is_categorical(feature),
            "A categorical feature cannot have a monotonic constraint.");
  }
  return options;
}

}  // namespace gapforest::train
