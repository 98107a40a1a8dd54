// Draws the features of a node without replacement, by a partial Fisher-Yates shuffle of one list:
//
//   | known to be constant | drawn for this node | not drawn |
//
// A feature that is constant in a node is constant in all its descendants. Such features move to
// the front, where a depth-first walk leaves them in place until it has finished the node's
// subtree. They can still be drawn, and count towards max_features, but are not read again.
#pragma once

#include <utility>
#include <vector>

#include "base/random.hpp"
#include "split/batch.hpp"

namespace gapforest::split {

class FeatureDraw {
 public:
  void start_subtree(std::vector<FeatureId> features) {
    features_ = std::move(features);
    is_shuffled_ = false;
  }

  // Draws `count` features, and returns those that are not among the first `n_constant`.
  Span<const FeatureId> start_node(std::size_t n_constant, std::size_t count, Rng& shared_rng) {
    LehmerRng rng(shared_rng);
    FeatureId* features = features_.data();
    const std::size_t size = features_.size();
    std::size_t next = n_constant;
    if (count >= size) {
      // All are drawn, and their order only breaks ties. After one full shuffle, it is enough to
      // renew the first quarter at each node.
      const std::size_t n_open = size - n_constant;
      const std::size_t n_drawn = std::exchange(is_shuffled_, true) ? divide_up(n_open, 4) : n_open;
      for (std::size_t i = n_constant; i < n_constant + n_drawn; ++i) {
        std::swap(features[i], features[i + rng.below(size - i)]);
      }
      next = size;
    }
    // `left` features are still undrawn, and `known` of those are constant. Without a branch, a
    // draw either uses up a constant one or moves another to `next`.
    for (std::size_t left = size, known = n_constant; left + count > size && next < size; --left) {
      const std::size_t drawn = rng.below(left);
      const auto is_new = static_cast<std::size_t>(drawn >= known);
      std::swap(features[next], features[next + (is_new * (drawn - known))]);
      known -= 1 - is_new;
      next += is_new;
    }
    n_constant_ = n_constant;
    next_ = next;
    return {features + n_constant, next - n_constant};
  }

  // For another node that shares the `drawn` features of start_node(0, ...), none of which was
  // marked constant: forgets the further ones.
  void rewind(Span<const FeatureId> drawn) { next_ = drawn.size; }

  // One further feature, or none if all have been drawn.
  Span<const FeatureId> another(Rng& rng) {
    if (next_ == features_.size()) return {};
    std::swap(features_[next_], features_[next_ + rng.below(features_.size() - next_)]);
    return {&features_[next_++], 1};
  }

  // Records that drawn[j] is constant, for each j in `constant`. `drawn` points into a span that
  // this node was given. The features up to the last constant one are reordered.
  void mark_constant(const FeatureId* drawn, ColumnSet constant) {
    FeatureId* first = features_.data() + (drawn - features_.data());
    for_each_column(constant, [&](int j) { std::swap(features_[n_constant_++], first[j]); });
  }

  [[nodiscard]] std::size_t n_constant() const { return n_constant_; }

 private:
  // A multiplicative congruential generator: a third of the work of Rng, and ample for one node.
  class LehmerRng {
   public:
    explicit LehmerRng(Rng& rng) : state_(rng.bits() | 1U) {}

    std::size_t below(std::size_t bound) {
      // From Steele and Vigna's table of spectrally good multipliers.
      state_ *= 0xf1357aea2e62a9c5;
      return static_cast<std::size_t>((__uint128_t{state_} * bound) >> 64U);
    }

   private:
    std::uint64_t state_;
  };

  std::vector<FeatureId> features_;
  std::size_t n_constant_ = 0;
  // The first feature that this node has not drawn.
  std::size_t next_ = 0;
  bool is_shuffled_ = false;
};

}  // namespace gapforest::split
