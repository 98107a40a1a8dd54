// What is being predicted. The grower and the split search are the same for every forest, and ask a
// Task whatever depends on the meaning of the targets.
#pragma once

#include "model/tree.hpp"
#include "task/responses.hpp"

namespace gapforest::task {

struct NodeSummary {
  double weight;
  double impurity;
  // No split could lower the impurity. Decided by comparing targets, not by a tolerance.
  bool is_pure;
};

// The predictions that monotonic constraints allow a node.
struct Bounds {
  double lowest = -kInfinity;
  double highest = kInfinity;
};

// One for each thread. Called once a node, never once a row.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  // The other methods describe the node that was measured last, so `rows` must stay valid.
  virtual NodeSummary measure(const NodeRows& rows) = 0;

  // Asked only of a node that is impure, and whose rows ascend.
  virtual const Responses& responses() = 0;

  // The same, for a tree to order levels by. Its test of whether they differ beyond chance assumes
  // that a row's noise does not depend on its weight.
  virtual const Responses& responses_for_levels() { return responses(); }

  // The one number that monotonic constraints apply to.
  [[nodiscard]] virtual double constrained_value() const = 0;

  // A leaf with the node's prediction, clipped to `bounds`. A vector of values is added to `tree`.
  virtual model::Node make_leaf(Bounds bounds, model::Tree& tree) = 0;
};

// Adds `values` / `divisor` to the leaf vectors of `tree`, and returns a leaf that refers to them.
inline model::Node add_vector_leaf(Span<const SlotValue> values, double divisor,
                                   model::Tree& tree) {
  const auto number = static_cast<double>(tree.vector_offsets.size() - 1);
  for (const auto [slot, value] : values) {
    tree.vector_slots.push_back(slot);
    tree.vector_values.push_back(value / divisor);
  }
  tree.vector_offsets.push_back(tree.vector_slots.size());
  return model::Node::make(model::NodeKind::vector_leaf, number);
}

}  // namespace gapforest::task
