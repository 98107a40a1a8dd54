#pragma once

#include <utility>
#include <vector>

#include "base/random.hpp"

namespace gapforest {

// Draws the features of a node without replacement. Features found constant gather at the front of
// the list, where a depth-first walk leaves them for all the node's descendants: those still count
// as drawn, but are never read again.
class FeatureDraw {
 public:
  void start_tree(std::vector<FeatureId> features) { features_ = std::move(features); }

  // The first `n_constant` features are known to be constant. Returns the others among `count`.
  Span<const FeatureId> start_node(std::size_t n_constant, std::size_t count, Rng& rng) {
    n_constant_ = next_ = n_constant;
    const std::size_t size = features_.size();
    std::size_t known = n_constant;
    for (std::size_t left = size; left > size - std::min(count, size) && next_ < size; --left) {
      const std::size_t drawn = rng.below(left);
      const bool is_known = drawn < known;
      std::swap(features_[next_], features_[is_known ? next_ : next_ + drawn - known]);
      known -= static_cast<std::size_t>(is_known);
      next_ += static_cast<std::size_t>(!is_known);
    }
    return {features_.data() + n_constant, next_ - n_constant};
  }

  // One further feature, or none if all have been drawn.
  Span<const FeatureId> another(Rng& rng) {
    if (next_ == features_.size()) return {};
    std::swap(features_[next_], features_[next_ + rng.below(features_.size() - next_)]);
    return {&features_[next_++], 1};
  }

  // `drawn` points into a result of this node. Results up to there are reordered.
  void mark_constant(const FeatureId* drawn) {
    std::swap(features_[n_constant_++], features_[drawn - features_.data()]);
  }

  [[nodiscard]] std::size_t n_constant() const { return n_constant_; }

 private:
  std::vector<FeatureId> features_;
  std::size_t n_constant_ = 0;
  std::size_t next_ = 0;
};

}  // namespace gapforest
