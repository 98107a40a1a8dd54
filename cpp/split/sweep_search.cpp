// The exact search. One pass from each end scores the two sides of every cut, so no score is ever
// found by subtracting from the node's.
#include <algorithm>

#include "base/radix_sort.hpp"
#include "split/cut_search.hpp"
#include "split/scores.hpp"

namespace gapforest {
namespace {

template <class Score>
class SweepSearch final : public CutSearch {
 public:
  explicit SweepSearch(const Problem& problem)
      : score_(problem),
        min_rows_(static_cast<int>(std::min(problem.options.min_samples_leaf, kMaxRows))) {}

  [[nodiscard]] bool takes_lists() const override { return false; }

  void start_node(const NodeStatistics& node, const ChildLimits& limits) override {
    rows_ = node.node();
    limits_ = limits;
    score_.start_node(node);
    cells_.at_least(rows_.count);
    spare_.at_least(rows_.count);
    right_sides_.at_least(rows_.count);
  }

  Cut best_cut(Span<const NodeColumn> columns) override {
    return best_of(columns, [&](const NodeColumn& column) {
      return sweep([&](int i) { return column.codes[i]; }, column.sign);
    });
  }

  Cut best_given_cut(Span<const NodeColumn> columns) override {
    return best_of(columns, [&](const NodeColumn& column) {
      const auto side_of = [&](int i) { return column.codes[i] > column.cut ? 1 : 0; };
      return Cut{sweep(side_of, column.sign).gain, column.cut};
    });
  }

 private:
  using Cell = Keyed<std::uint32_t>;

  struct Side {
    double score;
    double value;
  };

  template <class Search>
  static Cut best_of(Span<const NodeColumn> columns, Search search) {
    Cut best;
    for (std::size_t j = 0; j < columns.size; ++j) {
      const Cut cut = search(columns[j]);
      if (cut.gain > best.gain) best = {cut.gain, cut.code, static_cast<int>(j)};
    }
    return best;
  }

  // The rows added so far; their score is minus infinity if the limits forbid such a child.
  // The bounds bind only a constrained feature's cuts; other leaves are clipped to them.
  Side side(int n_rows, double weight, int sign) {
    constexpr Side kForbidden{-kInfinity, 0};
    if (n_rows < min_rows_ || weight < limits_.min_weight) return kForbidden;
    const double score = score_.score(weight);
    if (sign == 0) return {score, 0};
    const double value = score_.value(weight);
    return value < limits_.lowest || value > limits_.highest ? kForbidden : Side{score, value};
  }

  template <class CodeOf>
  Cut sweep(CodeOf code_of, int sign) {
    const int count = rows_.count;
    for (int i = 0; i < count; ++i) cells_[i] = {static_cast<std::uint32_t>(code_of(i)), i};
    const Cell* cells = radix_sort(cells_.data(), spare_.data(), count);

    score_.clear();
    double weight = 0;
    for (int i = count - 1; i > 0; --i) {
      score_.add(cells[i].index);
      weight += rows_.weights[cells[i].index];
      if (cells[i - 1].key != cells[i].key) right_sides_[i] = side(count - i, weight, sign);
    }

    score_.add(cells[0].index);
    const double unsplit = score_.score(weight + rows_.weights[cells[0].index]);

    Cut best;
    score_.clear();
    weight = 0;
    for (int i = 1; i < count; ++i) {
      score_.add(cells[i - 1].index);
      weight += rows_.weights[cells[i - 1].index];
      if (cells[i - 1].key == cells[i].key) continue;
      const Side left = side(i, weight, sign);
      const Side right = right_sides_[i];
      const double gain = left.score + right.score;
      if (gain > best.gain && sign * (right.value - left.value) >= 0) {
        best = {gain, static_cast<Code>(cells[i - 1].key)};
      }
    }
    if (best.exists()) best.gain = std::max(best.gain - unsplit, 0.0);
    return best;
  }

  Score score_;
  int min_rows_;
  NodeRows rows_{};
  ChildLimits limits_;
  Buffer<Cell> cells_;
  Buffer<Cell> spare_;
  Buffer<Side> right_sides_;
};

}  // namespace

std::unique_ptr<CutSearch> make_sweep_search(const Problem& problem) {
  switch (problem.options.criterion) {
    case Criterion::gini:
      return std::make_unique<SweepSearch<GiniScore>>(problem);
    case Criterion::entropy:
      return std::make_unique<SweepSearch<EntropyScore>>(problem);
    case Criterion::absolute_error:
      return std::make_unique<SweepSearch<MedianScore>>(problem);
    case Criterion::poisson:
      return std::make_unique<SweepSearch<MeanScore<true>>>(problem);
    case Criterion::squared_error:
      break;
  }
  return std::make_unique<SweepSearch<MeanScore<false>>>(problem);
}

}  // namespace gapforest
