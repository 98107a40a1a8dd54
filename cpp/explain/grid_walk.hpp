// One walk of a tree for many rows and a whole grid (dependence.hpp has the terms).
//
// What reaches a node is a product: some rows, times some points of each axis. A split on an axis
// partitions its points, and all the rows go both ways. Any other split partitions the rows. So a
// row is tested once at a node, however many cells bring it there.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/prefetch.hpp"
#include "base/search.hpp"
#include "explain/dependence.hpp"

namespace gapforest::explain {

// The numbers of some rows, or of some points.
using Members = Span<const std::uint32_t>;

// The axes, by the columns that they set. A lone axis is the second, after one of a single point.
class Grid {
 public:
  static constexpr std::size_t kAxes = 2;

  struct Column {
    std::size_t axis;
    // By point.
    const double* values;
    bool is_sorted;
  };

  Grid(const std::vector<Axis>& axes, std::size_t n_columns) : numbers_(n_columns) {
    std::size_t number = kAxes - axes.size();
    for (const Axis& axis : axes) {
      const std::size_t count = n_points_[number] = axis.n_points();
      const double* values = axis.values.data();
      for (const FeatureId column : axis.columns) {
        const auto is_disorder = [](double first, double second) { return !(first <= second); };
        const bool is_sorted =
            !std::isnan(values[0]) &&
            std::adjacent_find(values, values + count, is_disorder) == values + count;
        columns_.push_back({number, values, is_sorted});
        numbers_[column] = static_cast<std::uint32_t>(columns_.size());
        values += count;
      }
      ++number;
    }
  }

  [[nodiscard]] std::size_t n_points(std::size_t axis) const { return n_points_[axis]; }
  [[nodiscard]] std::size_t n_cells() const { return n_points_[0] * n_points_[1]; }

  // Null if the rows keep their own values in that column.
  [[nodiscard]] const Column* find(std::size_t column) const {
    return numbers_[column] == 0 ? nullptr : &columns_[numbers_[column] - 1];
  }

 private:
  std::array<std::size_t, kAxes> n_points_{1, 1};
  std::vector<Column> columns_;
  // By column of the table, its place in `columns_` from 1, or 0.
  std::vector<std::uint32_t> numbers_;
};

// Some cells: the product of a rising list of points from each axis.
using Region = std::array<Members, Grid::kAxes>;

// One for each thread. `View` is one of the kinds of Matrix.
template <class View>
class GridWalk {
 public:
  GridWalk(const View& view, bool has_missing, const Grid& grid, Tasks& tasks)
      : view_(view), has_missing_(has_missing), grid_(&grid), tasks_(&tasks) {}

  // Takes rows begin .. end - 1 down the tree. Calls sink.reach(leaf, rows, region) for each leaf
  // that any arrive at, and sink.leave(region) after each run of leaves that share a region.
  template <class Sink>
  void run(const model::Tree& tree, std::size_t begin, std::size_t end, Sink& sink) {
    tree_ = &tree;
    top_ = 0;
    n_regions_ = 0;
    Visit visit{0, count_from(begin, end - begin), {}, 0, 0};
    for (std::size_t axis = 0; axis < Grid::kAxes; ++axis) {
      visit.points[axis] = count_from(0, grid_->n_points(axis));
    }
    while (true) {
      const model::Node& node = tree.nodes[visit.node];
      if (node.is_leaf()) {
        const Region region = region_of(visit);
        sink.reach(node, members(visit.rows), region);
        if (waiting_.empty() || waiting_.back().region != visit.region) sink.leave(region);
        if (waiting_.empty()) return;
        visit = waiting_.back();
        waiting_.pop_back();
        top_ = visit.top;
        continue;
      }
      prefetch_line(&tree.nodes[node.left]);
      if (node.kind() == model::NodeKind::oblique) {
        if (const Grid::Column* column = undecided_column(node, visit)) {
          // The side depends on both the row and the point, so the points part company here.
          sink.leave(region_of(visit));
          List& points = visit.points[column->axis];
          fork(visit, points, points.size / 2, visit.node, visit.node);
        } else {
          split_rows_obliquely(node, visit);
        }
      } else if (const Grid::Column* column = grid_->find(node.feature)) {
        split_points(node, *column, visit, sink);
      } else {
        split_rows(node, visit);
      }
    }
  }

 private:
  // A stretch of `lists_`.
  struct List {
    std::size_t first;
    std::size_t size;
  };

  struct Visit {
    NodeId node;
    List rows;
    std::array<List, Grid::kAxes> points;
    // Visits with the same number have the same points.
    std::size_t region;
    // While it waits: how much of `lists_` must be kept for it.
    std::size_t top;
  };

  [[nodiscard]] Members members(List list) const { return {&lists_[list.first], list.size}; }

  [[nodiscard]] Region region_of(const Visit& visit) const {
    return {members(visit.points[0]), members(visit.points[1])};
  }

  List allocate(std::size_t size) {
    const List list{top_, size};
    top_ += size;
    if (top_ > lists_.size()) lists_.resize(2 * top_);
    tasks_->checkpoint(size);
    return list;
  }

  List count_from(std::size_t first, std::size_t size) {
    const List list = allocate(size);
    std::iota(&lists_[list.first], &lists_[list.first] + size, static_cast<std::uint32_t>(first));
    return list;
  }

  // Replaces `list` with a copy that starts with the members that go left, in their order, and
  // ends with the others, in reverse. Returns how many go left. Each member is written to both
  // ends, which spares the loop a branch.
  template <class GoesRight>
  std::size_t partition(List& list, GoesRight goes_right) {
    const List copy = allocate(list.size);
    std::uint32_t* const places = &lists_[copy.first];
    std::size_t n_left = 0;
    std::size_t n_unread = list.size;
    for (const std::uint32_t member : members(list)) {
      places[n_left] = member;
      places[n_left + --n_unread] = member;
      n_left += static_cast<std::size_t>(!goes_right(member));
    }
    list = copy;
    return n_left;
  }

  // `list` is one of those of `visit`. Its first `n_left` members go on to node `left` now, and the
  // others to node `right` later.
  void fork(Visit& visit, List& list, std::size_t n_left, NodeId left, NodeId right) {
    if (n_left != 0 && n_left != list.size) {
      const bool are_points = &list != &visit.rows;
      const List whole = list;
      list = {whole.first + n_left, whole.size - n_left};
      waiting_.push_back(
          {right, visit.rows, visit.points, are_points ? ++n_regions_ : visit.region, top_});
      list = {whole.first, n_left};
      if (are_points) visit.region = ++n_regions_;
    }
    visit.node = n_left == 0 ? right : left;
  }

  template <class GoesRight>
  void split_rows_by(const model::Node& node, Visit& visit, GoesRight goes_right) {
    const std::size_t n_left = partition(visit.rows, goes_right);
    fork(visit, visit.rows, n_left, node.left, node.left + 1);
  }

  void split_rows(const model::Node& node, Visit& visit) {
    const auto value_of = [view = view_, column = std::size_t{node.feature}](std::size_t row) {
      return static_cast<double>(view.at(row, column));
    };
    const double threshold = node.value;
    if (node.reads_levels()) {
      split_rows_by(node, visit, [&](std::size_t row) {
        return tree_->goes_right(node, [&](FeatureId) { return value_of(row); });
      });
    } else if (has_missing_ && node.missing_goes_right != 0) {
      split_rows_by(node, visit, [=](std::size_t row) { return !(value_of(row) <= threshold); });
    } else {
      split_rows_by(node, visit, [=](std::size_t row) { return value_of(row) > threshold; });
    }
  }

  // A column of the oblique split whose axis still has several points, or null.
  [[nodiscard]] const Grid::Column* undecided_column(const model::Node& node,
                                                     const Visit& visit) const {
    for (const FeatureId feature : tree_->projections[node.feature].features) {
      const Grid::Column* column = grid_->find(feature);
      if (column != nullptr && visit.points[column->axis].size > 1) return column;
    }
    return nullptr;
  }

  void split_rows_obliquely(const model::Node& node, Visit& visit) {
    split_rows_by(node, visit, [&](std::size_t row) {
      return tree_->goes_right(node, [&](FeatureId feature) {
        const Grid::Column* column = grid_->find(feature);
        return column == nullptr ? static_cast<double>(view_.at(row, feature))
                                 : column->values[lists_[visit.points[column->axis].first]];
      });
    });
  }

  template <class Sink>
  void split_points(const model::Node& node, const Grid::Column& column, Visit& visit, Sink& sink) {
    List& points = visit.points[column.axis];
    const List before = points;
    std::size_t n_left = 0;
    if (column.is_sorted && !node.reads_levels()) {
      const Members listed = members(points);
      n_left = partition_point(
          listed.size, [&](std::size_t i) { return column.values[listed[i]] <= node.value; });
    } else {
      n_left = partition(points, [&](std::size_t point) {
        return tree_->goes_right(node, [&](FeatureId) { return column.values[point]; });
      });
      std::reverse(&lists_[points.first] + n_left, &lists_[points.first] + points.size);
    }
    if (n_left != 0 && n_left != points.size) {
      Region region = region_of(visit);
      region[column.axis] = members(before);
      sink.leave(region);
    }
    fork(visit, points, n_left, node.left, node.left + 1);
  }

  View view_;
  bool has_missing_;
  const Grid* grid_;
  Tasks* tasks_;
  const model::Tree* tree_ = nullptr;
  // A stack of the lists along the current path, of which `top_` elements are in use.
  std::vector<std::uint32_t> lists_;
  std::size_t top_ = 0;
  std::size_t n_regions_ = 0;
  std::vector<Visit> waiting_;
};

}  // namespace gapforest::explain
