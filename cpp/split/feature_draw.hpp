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
  void start_tree(std::vector<FeatureId> features) {
    features_ = std::move(features);
    is_shuffled_ = false;
  }

  // The first `n_constant` features are known to be constant. Returns the others among `count`.
  Span<const FeatureId> start_node(std::size_t n_constant, std::size_t count, Rng& shared_rng) {
    // Copies, which no store can change, stay in registers.
    Rng rng = shared_rng;
    FeatureId* features = features_.data();
    const std::size_t size = features_.size();
    std::size_t next = n_constant;
    if (count >= size) {
      // The order only breaks ties, so a random one need not be renewed in full at every node.
      const std::size_t n_open = size - n_constant;
      rng.shuffle_front(Span<FeatureId>{features + n_constant, n_open},
                        std::exchange(is_shuffled_, true) ? divide_up(n_open, 4) : n_open);
      next = size;
    }
    for (std::size_t left = size, known = n_constant; left + count > size && next < size; --left) {
      const std::size_t drawn = rng.below(left);
      const auto is_new = static_cast<std::size_t>(drawn >= known);
      std::swap(features[next], features[next + (is_new * (drawn - known))]);
      known -= 1 - is_new;
      next += is_new;
    }
    shared_rng = rng;
    n_constant_ = n_constant;
    next_ = next;
    return {features + n_constant, next - n_constant};
  }

  // One further feature, or none if all have been drawn.
  Span<const FeatureId> another(Rng& rng) {
    if (next_ == features_.size()) return {};
    std::swap(features_[next_], features_[next_ + rng.below(features_.size() - next_)]);
    return {&features_[next_++], 1};
  }

  // `drawn` points into a result of this node. Results up to there are reordered.
  void mark(const FeatureId* drawn, bool is_constant) {
    const std::size_t place = drawn - features_.data();
    // Free of branches: a feature that varies is swapped with itself.
    std::swap(features_[is_constant ? n_constant_ : place], features_[place]);
    n_constant_ += static_cast<std::size_t>(is_constant);
  }

  [[nodiscard]] std::size_t n_constant() const { return n_constant_; }

 private:
  std::vector<FeatureId> features_;
  std::size_t n_constant_ = 0;
  std::size_t next_ = 0;
  bool is_shuffled_ = false;
};

}  // namespace gapforest
