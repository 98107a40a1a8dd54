#include "train/options.hpp"

#include <algorithm>
#include <vector>

#include "model/derived.hpp"

namespace gapforest::train {
namespace {

template <class T>
void fit_to_columns(std::vector<T>& by_feature, std::size_t n_features, std::size_t n_columns) {
  require(by_feature.empty() || by_feature.size() == n_features,
          "Options that go by feature need one entry for each.");
  const auto is_set = [](T entry) { return entry != T{}; };
  by_feature.resize(std::any_of(by_feature.begin(), by_feature.end(), is_set) ? n_columns : 0);
}

}  // namespace

GrowOptions checked(GrowOptions options, const Outputs& outputs, std::size_t n_columns) {
  require(
      options.min_samples_leaf > 0 && options.max_features > 0 && options.max_features_per_tree > 0,
      "Leaves need rows, and splits need features.");
  const std::size_t n_features = model::count_features(options.derived_from, n_columns);
  fit_to_columns(options.monotonic, n_features, n_columns);
  fit_to_columns(options.categorical, n_features, n_columns);
  if (options.survival) options.survival->keeps_weights = options.min_weight_fraction_leaf > 0;
  if (options.monotonic.empty()) return options;

  require(!options.survival, "A survival forest has no monotonic constraints.");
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
