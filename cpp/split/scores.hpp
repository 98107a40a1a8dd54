// The criteria of the sweep. Each scores one side of a cut while rows are added to it:
//
//   start_node(node)  once for all columns
//   clear()           empties the side
//   add(i)            adds the node's row i
//   score(weight)     minus the side's weighted impurity, up to terms that no cut changes
//   value(weight)     what monotonic constraints apply to; valid after `score`
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "split/node_statistics.hpp"

namespace gapforest {

// The weight of each class on the side.
class ClassWeights {
 public:
  explicit ClassWeights(const Problem& problem)
      : outputs_(&problem.targets.outputs), weights_(outputs_->n_slots() + 1) {}

  void start_node(const NodeStatistics& node) {
    node_ = &node;
    weights_[1] = 0;
  }

  [[nodiscard]] double value(double weight) const { return weights_[1] / weight; }

 protected:
  void clear_weights() {
    for (const SlotValue& entry : node_->values()) weights_[entry.slot] = 0;
  }

  // Calls changed(old weight, new weight) for the row's class in each output.
  template <class Changed>
  void add_weight(int i, Changed changed) {
    const NodeRows& rows = node_->node();
    for (std::size_t output = 0; output < outputs_->count(); ++output) {
      const auto slot = outputs_->first_slot[output] + static_cast<Slot>(rows.targets(output)[i]);
      const double before = weights_[slot];
      changed(before, weights_[slot] += rows.weights[i]);
    }
  }

  [[nodiscard]] double n_outputs() const { return static_cast<double>(outputs_->count()); }

 private:
  const Outputs* outputs_;
  const NodeStatistics* node_ = nullptr;
  std::vector<double> weights_;
};

class GiniScore : public ClassWeights {
 public:
  using ClassWeights::ClassWeights;

  void clear() {
    clear_weights();
    squares_ = 0;
  }

  void add(int i) {
    add_weight(i, [&](double old, double now) { squares_ += (now - old) * (now + old); });
  }

  [[nodiscard]] double score(double weight) const { return squares_ / weight; }

 private:
  double squares_ = 0;
};

class EntropyScore : public ClassWeights {
 public:
  using ClassWeights::ClassWeights;

  void clear() {
    clear_weights();
    sum_ = 0;
  }

  void add(int i) {
    add_weight(i, [&](double old, double now) { sum_ += x_log_x(now) - x_log_x(old); });
  }

  [[nodiscard]] double score(double weight) const { return sum_ - (n_outputs() * x_log_x(weight)); }

 private:
  static double x_log_x(double x) { return x > 0 ? x * std::log(x) : 0; }

  double sum_ = 0;
};

// Squared error, or with kPoisson the Poisson deviance: both need only each target's sum.
template <bool kPoisson>
class MeanScore {
 public:
  explicit MeanScore(const Problem& problem) : sums_(problem.n_outputs()) {}

  void start_node(const NodeStatistics& node) { node_ = &node; }
  void clear() { std::fill(sums_.begin(), sums_.end(), 0); }

  void add(int i) {
    const NodeRows& rows = node_->node();
    for (std::size_t output = 0; output < sums_.size(); ++output) {
      sums_[output] += rows.weights[i] * (rows.targets(output)[i] - origin(output));
    }
  }

  [[nodiscard]] double score(double weight) const {
    double score = 0;
    for (const double sum : sums_) {
      // A Poisson mean of zero would make every positive count impossible.
      if (kPoisson && sum <= 0) return -kInfinity;
      score += sum * (kPoisson ? std::log(sum / weight) : sum / weight);
    }
    return score;
  }

  [[nodiscard]] double value(double weight) const { return origin(0) + (sums_[0] / weight); }

 private:
  [[nodiscard]] double origin(std::size_t output) const {
    return kPoisson ? 0 : node_->values()[output].value;
  }

  const NodeStatistics* node_ = nullptr;
  std::vector<double> sums_;
};

// Absolute error. A Fenwick tree over the ranks of the node's targets finds the side's median, and
// the sums below it, in logarithmic time.
class MedianScore {
 public:
  explicit MedianScore(const Problem& problem) : outputs_(problem.n_outputs()) {}

  void start_node(const NodeStatistics& node) {
    rows_ = node.node();
    order_.resize(rows_.count);
    for (const auto& [index, median] : node.values()) {
      const double* targets = rows_.targets(index);
      std::iota(order_.begin(), order_.end(), 0);
      std::sort(order_.begin(), order_.end(),
                [=](int a, int b) { return std::pair(targets[a], a) < std::pair(targets[b], b); });
      Output& output = outputs_[index];
      output.origin = median;
      output.ranks.resize(rows_.count);
      output.sorted.resize(rows_.count);
      for (int rank = 0; rank < rows_.count; ++rank) {
        output.ranks[order_[rank]] = rank;
        output.sorted[rank] = targets[order_[rank]] - median;
      }
    }
  }

  void clear() {
    for (Output& output : outputs_) {
      output.tree.assign(rows_.count + 1, {});
      output.sum = 0;
    }
  }

  void add(int i) {
    for (Output& output : outputs_) {
      const double weight = rows_.weights[i];
      const double moment = weight * output.sorted[output.ranks[i]];
      output.sum += moment;
      const auto last = static_cast<unsigned>(rows_.count);
      for (unsigned cell = output.ranks[i] + 1; cell <= last; cell += cell & -cell) {
        output.tree[cell].weight += weight;
        output.tree[cell].moment += moment;
      }
    }
  }

  double score(double weight) {
    double loss = 0;
    for (const Output& output : outputs_) {
      int rank = 0;
      Sums below;
      for (int step = power_of_two(bit_width(rows_.count / 2)); step > 0; step /= 2) {
        const int next = rank + step;
        if (next >= rows_.count || 2 * (below.weight + output.tree[next].weight) >= weight)
          continue;
        below = {below.weight + output.tree[next].weight, below.moment + output.tree[next].moment};
        rank = next;
      }
      const double median = output.sorted[rank];
      loss += output.sum - (2 * below.moment) + (median * ((2 * below.weight) - weight));
      median_ = output.origin + median;
    }
    return -loss;
  }

  [[nodiscard]] double value(double /*weight*/) const { return median_; }

 private:
  struct Sums {
    double weight = 0;
    double moment = 0;
  };

  // Targets are measured from the node's median.
  struct Output {
    double origin = 0;
    std::vector<int> ranks;
    std::vector<double> sorted;
    std::vector<Sums> tree;
    double sum = 0;
  };

  NodeRows rows_{};
  std::vector<Output> outputs_;
  std::vector<int> order_;
  double median_ = 0;
};

}  // namespace gapforest
