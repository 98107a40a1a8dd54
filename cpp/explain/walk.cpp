// Takes a block of rows through one plan. A lane is a row, so no sum depends on the vector width.
//
// At a point t, take a split whose feature has cover c above it, and which sends the share s of its
// weight to the first child. A row that has passed the feature's earlier tests is still here with
// probability u = c + (1 - c) t, as far as that feature goes. It takes the first child with
//
//   turn = (c s (1 - t) + t) / u    if its value leads there,
//          c s (1 - t) / u          if its value leads to the second,
//          s                        if it has failed an earlier test: the feature must be absent.
//
// Going down, a child's `reach` is its parent's times turn or 1 - turn. Coming up, a split's `mean`
// is that of its children, weighted alike. The derivative of the root's mean by this feature's own
// t, through this split, is
//
//   reach * (first mean - second mean) / u^2 * (c (1 - s), -c s or 0, in the three cases),
//
// and its integral is the feature's credit. The root's reach holds the quadrature's weights.
// Everything is a probability or a mean, so depth costs no precision.
#include "explain/walk.hpp"

#include "explain/row_lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's code would be shared between the sets.
namespace gapforest::GAPFOREST_KERNEL_ISA {
namespace {

// The rows are taken in groups of this many vectors: enough independent sums to hide the latency
// of an addition, and few enough that they and their choices stay in registers.
constexpr std::size_t kVectors = 4;
constexpr std::size_t kGroupRows = kVectors * kRowLanes;
static_assert(kBlockRows % kGroupRows == 0 && kWalkPoints % kRowLanes == 0);

// The three cases of a group's rows at a split.
template <bool kRepeats>
class Cases {
 public:
  Cases(const Frame& frame, std::size_t first_row) {
    const RowSet passing = frame.passing[0] | frame.passing[1];
    for (std::size_t v = 0; v < kVectors; ++v) {
      goes_first_[v] = choice_of(frame.passing[0] >> (first_row + (v * kRowLanes)));
      has_passed_[v] = choice_of(passing >> (first_row + (v * kRowLanes)));
    }
  }

  [[nodiscard]] Doubles pick(std::size_t v, Doubles first, Doubles second, Doubles failed) const {
    return choose(goes_first_[v], first,
                  kRepeats ? choose(has_passed_[v], second, failed) : second);
  }

 private:
  Choice goes_first_[kVectors];
  Choice has_passed_[kVectors];
};

// By point, a number for each case.
struct CaseTable {
  alignas(Doubles) double first[kWalkPoints];
  alignas(Doubles) double second[kWalkPoints];
  double failed;
};

class Walker {
 public:
  explicit Walker(const Walk& walk) : walk_(walk), plane_(walk.n_points * kBlockRows) {
    for (std::size_t point = 0; point < walk.n_points; ++point) {
      points_[point] = walk.points[point];
      for (std::size_t row = 0; row < kBlockRows; row += kRowLanes) {
        store(reach(0) + cell(point, row), spread(walk.weights[point]));
        store(turn(0) + cell(point, row), spread(1));
      }
    }
    walk.frames[0].passing[0] = ~RowSet{0};
  }

  void run() const {
    std::size_t level = 0;
    for (const Step* step = walk_.steps;; ++step) {
      level += step->is_second ? 2 : 1;
      route(*step, walk_.frames[level]);
      step->earlier_edge != 0 ? enter<true>(*step, level) : enter<false>(*step, level);
      if (step->n_split_children != 0) continue;
      // Finishes each ancestor that has no second child left to visit.
      for (const Step* done = step;;) {
        const bool was_second = done->is_second;
        level -= was_second ? 2 : 1;
        if (level == 0) return;
        done = walk_.frames[level].step;
        if (done->n_split_children == 2 && !was_second) break;
        done->earlier_edge != 0 ? leave<true>(*done, level) : leave<false>(*done, level);
      }
    }
  }

 private:
  [[nodiscard]] double* reach(std::size_t level) const {
    return walk_.cells + (2 * level * plane_);
  }
  [[nodiscard]] double* turn(std::size_t level) const { return reach(level) + plane_; }
  // A finished split's mean takes the place of its turn.
  [[nodiscard]] double* mean(std::size_t level) const { return turn(level); }

  static std::size_t cell(std::size_t point, std::size_t row) { return (point * kBlockRows) + row; }

  [[nodiscard]] RowSet rows_going_right(const Step& step) const {
    const double* column = walk_.features + (step.column * kBlockRows);
    if (step.is_subset) return rows_right_of_subset(*walk_.tree, step.node, column);
    const Doubles threshold = spread(step.threshold);
    RowSet left = 0;
    RowSet right = 0;
    for (std::size_t row = 0; row < kBlockRows; row += kRowLanes) {
      left |= rows_at_most(load<Doubles>(column + row), threshold) << row;
      right |= rows_above(load<Doubles>(column + row), threshold) << row;
    }
    return step.missing_goes_right ? ~left : right;
  }

  void route(const Step& step, Frame& frame) const {
    const RowSet right = rows_going_right(step);
    const RowSet first = step.first_is_right ? right : ~right;
    const RowSet passed = walk_.frames[step.earlier_edge / 2].passing[step.earlier_edge % 2];
    frame.passing[0] = passed & first;
    frame.passing[1] = passed & ~first;
    frame.step = &step;
  }

  // Tabulates offset + scale * turn, and sets the frame's damping to 1 / u^2.
  template <bool kRepeats>
  void tabulate(const Step& step, double offset, double scale, Frame& frame,
                CaseTable& table) const {
    for (std::size_t point = 0; point < walk_.n_points; point += kRowLanes) {
      const auto t = load<Doubles>(points_ + point);
      Doubles unit = spread(scale);
      if constexpr (kRepeats) {
        const Doubles inverse = 1 / (step.cover + ((1 - step.cover) * t));
        store(frame.damping + point, inverse * inverse);
        unit *= inverse;
      }
      const Doubles second = offset + (unit * (step.cover * step.share * (1 - t)));
      store(table.second + point, second);
      store(table.first + point, second + (unit * t));
    }
    table.failed = offset + (scale * step.share);
  }

  template <bool kRepeats>
  void credit(const Step& step, const Cases<kRepeats>& cases, std::size_t first_row, double scale,
              const Doubles (&sums)[kVectors]) const {
    double* credits = walk_.credits + (step.column * kBlockRows) + first_row;
    const Doubles first = spread(scale * step.cover * (1 - step.share));
    const Doubles second = spread(-scale * step.cover * step.share);
    for (std::size_t v = 0; v < kVectors; ++v) {
      double* own = credits + (v * kRowLanes);
      store(own, load<Doubles>(own) + (sums[v] * cases.pick(v, first, second, Doubles{})));
    }
  }

  template <bool kRepeats>
  void enter(const Step& step, std::size_t level) const {
    if (step.n_split_children == 0) {
      return step.is_second ? descend<kRepeats, true, true>(step, level)
                            : descend<kRepeats, false, true>(step, level);
    }
    return step.is_second ? descend<kRepeats, true, false>(step, level)
                          : descend<kRepeats, false, false>(step, level);
  }

  // Sets the split's reach and turn. A split of two leaves is finished at once instead.
  template <bool kRepeats, bool kIsSecond, bool kFinishes>
  void descend(const Step& step, std::size_t level) const {
    Frame& frame = walk_.frames[level];
    const double gap = kFinishes ? step.first_value - step.second_value : 1;
    CaseTable table;
    tabulate<kRepeats>(step, kFinishes ? step.second_value : 0, gap, frame, table);
    const double* parent_reach = reach(level - (kIsSecond ? 2 : 1));
    const double* parent_turn = turn(level - (kIsSecond ? 2 : 1));
    double* own_reach = reach(level);
    double* own_turn = turn(level);
    const std::size_t n_points = walk_.n_points;
    const Doubles failed = spread(table.failed);

    for (std::size_t first_row = 0; first_row < kBlockRows; first_row += kGroupRows) {
      const Cases<kRepeats> cases(frame, first_row);
      Doubles sums[kVectors] = {};
      for (std::size_t point = 0; point < n_points; ++point) {
        const Doubles first = spread(table.first[point]);
        const Doubles second = spread(table.second[point]);
        const Doubles damping = spread(kRepeats ? frame.damping[point] : 1);
        for (std::size_t v = 0; v < kVectors; ++v) {
          const std::size_t at = cell(point, first_row + (v * kRowLanes));
          const auto chance = load<Doubles>(parent_turn + at);
          const Doubles here = load<Doubles>(parent_reach + at) * (kIsSecond ? 1 - chance : chance);
          store(own_turn + at, cases.pick(v, first, second, failed));
          if constexpr (kFinishes) {
            sums[v] += here * damping;
          } else {
            store(own_reach + at, here);
          }
        }
      }
      if constexpr (kFinishes) credit(step, cases, first_row, gap, sums);
    }
  }

  template <bool kRepeats>
  void leave(const Step& step, std::size_t level) const {
    return step.n_split_children == 2 ? ascend<kRepeats, true>(step, level)
                                      : ascend<kRepeats, false>(step, level);
  }

  // Sets the split's mean from its children's, and credits its feature.
  template <bool kRepeats, bool kSecondIsSplit>
  void ascend(const Step& step, std::size_t level) const {
    const Frame& frame = walk_.frames[level];
    const double* own_reach = reach(level);
    double* own = turn(level);
    const double* first_mean = mean(level + 1);
    const double* second_mean = mean(level + (kSecondIsSplit ? 2 : 1));
    const Doubles leaf = spread(step.second_value);
    const std::size_t n_points = walk_.n_points;

    for (std::size_t first_row = 0; first_row < kBlockRows; first_row += kGroupRows) {
      Doubles sums[kVectors] = {};
      for (std::size_t point = 0; point < n_points; ++point) {
        const Doubles damping = spread(kRepeats ? frame.damping[point] : 1);
        for (std::size_t v = 0; v < kVectors; ++v) {
          const std::size_t at = cell(point, first_row + (v * kRowLanes));
          const Doubles second = kSecondIsSplit ? load<Doubles>(second_mean + at) : leaf;
          const Doubles gap = load<Doubles>(first_mean + at) - second;
          sums[v] += load<Doubles>(own_reach + at) * gap * damping;
          store(own + at, second + (load<Doubles>(own + at) * gap));
        }
      }
      credit(step, Cases<kRepeats>(frame, first_row), first_row, 1, sums);
    }
  }

  // Zero past the last point.
  alignas(Doubles) double points_[kWalkPoints] = {};
  Walk walk_;
  std::size_t plane_;
};

void walk_plan(const Walk& walk) { Walker(walk).run(); }

}  // namespace
}  // namespace gapforest::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::WalkKernels gapforest::WalkKernels::GAPFOREST_KERNEL_ISA = {
    GAPFOREST_KERNEL_ISA::walk_plan,
};
