// A random node for the tests of the two searches, and the scalar search that they are held to.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "split/cut_search.hpp"
#include "support.hpp"
#include "task/setup.hpp"

namespace gapforest::split {

struct NodeShape {
  task::Criterion criterion;
  // Zero for numbers.
  int n_classes;
  int n_rows;
  int n_columns;
  // Codes lie from 0 to this.
  Code highest;
  int min_rows = 1;
};

class RandomNode {
 public:
  RandomNode(const NodeShape& shape, Rng& rng) : shape_(shape) {
    const int count = shape.n_rows;
    const std::size_t size = count + kPadding;
    const bool has_labels = shape.n_classes > 0;
    weights_ = testing::random_integers<double>(rng, size, 1, 4);
    // Numbers are positive, for the Poisson deviance. No node is pure.
    const int lowest = has_labels ? 0 : 1;
    const int highest = has_labels ? shape.n_classes - 1 : 50;
    targets_ = testing::random_integers<double>(rng, size, lowest, highest);
    targets_[0] = lowest;
    targets_[count - 1] = highest;
    if (has_labels) std::sort(targets_.begin(), targets_.begin() + count);
    rows_ = {count, true, false, 4, nullptr, nullptr, weights_.data(), targets_.data(), size};

    batch.n_rows = count;
    batch.n_columns = shape.n_columns;
    codes_ = testing::random_integers<Code>(rng, size * shape.n_columns, 0, shape.highest);
    for (int j = 0; j < shape.n_columns; ++j) {
      Code* codes = &codes_[j * size];
      const std::size_t place = rng.below(count);
      codes[place] = 0;
      codes[(place + 1) % count] = shape.highest;
      batch.set(j, {codes, count, nullptr, {0, shape.highest}});
    }

    task::ResponseFormat& format = problem.format;
    format.criterion = shape.criterion;
    format.outputs = has_labels ? class_outputs({static_cast<std::size_t>(shape.n_classes)})
                                : numeric_outputs(1);
    format.has_whole_weights = true;
    problem.options.min_samples_leaf = shape.min_rows;
    table_targets_.format = format;
    task_ = task::make_task(table_targets_);
    task_->measure(rows_);
  }

  [[nodiscard]] const Responses& responses() const { return task_->responses(); }
  [[nodiscard]] ColumnSet columns() const { return first_columns(batch.n_columns); }

  // The loss of both sides; infinite if one has too few rows.
  [[nodiscard]] double loss(int column, Code cut) const {
    std::vector<int> left;
    std::vector<int> right;
    for (int i = 0; i < shape_.n_rows; ++i) {
      (batch.codes[column][i] > cut ? right : left).push_back(i);
    }
    if (static_cast<int>(std::min(left.size(), right.size())) < shape_.min_rows) return kInfinity;
    return side_loss(left) + side_loss(right);
  }

  [[nodiscard]] double least_loss() const {
    double least = kInfinity;
    for (int j = 0; j < batch.n_columns; ++j) {
      std::vector<Code> cuts(batch.codes[j], batch.codes[j] + shape_.n_rows);
      std::sort(cuts.begin(), cuts.end());
      cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
      for (const Code cut : cuts) least = std::min(least, loss(j, cut));
    }
    return least;
  }

  // Gives each column a random cut, and returns the least of their losses.
  double give_cuts(Rng& rng) {
    double least = kInfinity;
    for (int j = 0; j < batch.n_columns; ++j) {
      batch.cuts[j] = static_cast<Code>(rng.below(shape_.highest));
      least = std::min(least, loss(j, batch.cuts[j]));
    }
    return least;
  }

  void check(const Cut& cut, double least, double tolerance) const {
    REQUIRE(cut.exists() == (least < kInfinity));
    if (!cut.exists()) return;
    CHECK(loss(cut.column, cut.code) == doctest::Approx(least).epsilon(tolerance));
  }

  Batch batch{};
  Problem problem;

 private:
  // From the definitions, with no running sums.
  [[nodiscard]] double side_loss(const std::vector<int>& side) const {
    const auto sum = [&](auto term) {
      double total = 0;
      for (const int i : side) total += weights_[i] * term(targets_[i]);
      return total;
    };
    const double weight = sum([](double) { return 1; });
    const double mean = sum([](double y) { return y; }) / weight;
    std::vector<double> shares(shape_.n_classes);
    for (int label = 0; label < shape_.n_classes; ++label) {
      shares[label] = sum([=](double y) { return y == label ? 1 : 0; }) / weight;
    }
    switch (shape_.criterion) {
      case task::Criterion::gini:
        return sum([&](double y) { return 1 - shares[static_cast<int>(y)]; });
      case task::Criterion::entropy:
        return sum([&](double y) { return -std::log(shares[static_cast<int>(y)]); });
      case task::Criterion::squared_error:
        return sum([=](double y) { return (y - mean) * (y - mean); });
      case task::Criterion::poisson:
        return sum([=](double y) { return y * std::log(y / mean); });
      default:
        break;
    }
    REQUIRE(shape_.criterion == task::Criterion::absolute_error);
    double least = kInfinity;
    for (const int i : side) {
      least = std::min(least, sum([&](double y) { return std::abs(y - targets_[i]); }));
    }
    return least;
  }

  NodeShape shape_;
  std::vector<double> weights_;
  std::vector<double> targets_;
  std::vector<Code> codes_;
  NodeRows rows_{};
  task::TableTargets table_targets_;
  std::unique_ptr<task::Task> task_;
};

}  // namespace gapforest::split
