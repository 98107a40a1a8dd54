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
namespace gapforest::explain::GAPFOREST_KERNEL_ISA {
namespace {

// The rows are taken in groups of this many vectors: enough independent sums to hide the latency
// of an addition, and few enough that they and their choices stay in registers.
constexpr std::size_t kVectors = 4;
constexpr std::size_t kGroupRows = kVectors * kRowLanes;
static_assert(kBlockRows % kGroupRows == 0 && kWalkPoints % kRowLanes == 0);

RowSet rows_going_right(const Routing& routing, const Test& test) {
  const double* column = routing.features + (test.column * kBlockRows);
  if (test.is_subset) return rows_right_of_subset(*routing.tree, test.node, column);
  const Doubles threshold = spread(test.threshold);
  RowSet left = 0;
  RowSet right = 0;
  for (std::size_t row = 0; row < kBlockRows; row += kRowLanes) {
    left |= rows_at_most(load<Doubles>(column + row), threshold) << row;
    right |= rows_above(load<Doubles>(column + row), threshold) << row;
  }
  return right | (test.missing_goes_right ? ~left : 0);
}

// Apart from the walk, whose branches cannot be predicted, many tests are under way at once.
void route(const Routing& routing, RowSet* passing) {
  passing[0] = ~RowSet{0};
  for (std::size_t i = 0; i < routing.n_tests; ++i) {
    const Test& test = routing.tests[i];
    const RowSet first = rows_going_right(routing, test) ^ (test.first_is_right ? 0 : ~RowSet{0});
    const RowSet passed = passing[test.earlier_edge];
    passing[(2 * i) + 2] = passed & first;
    passing[(2 * i) + 3] = passed & ~first;
  }
}

// Which of the three cases each row of a group is in.
template <bool kRepeats>
class Cases {
 public:
  Cases(const RowSet* edges, std::size_t first_row) {
    for (std::size_t v = 0; v < kVectors; ++v) {
      goes_first_[v] = choice_of(edges[0] >> (first_row + (v * kRowLanes)));
      goes_second_[v] = choice_of(edges[1] >> (first_row + (v * kRowLanes)));
    }
  }

  [[nodiscard]] Doubles pick(std::size_t v, Doubles first, Doubles second, Doubles failed) const {
    return choose(goes_first_[v], first,
                  kRepeats ? choose(goes_second_[v], second, failed) : second);
  }

 private:
  Choice goes_first_[kVectors];
  Choice goes_second_[kVectors];
};

class Walker {
 public:
  explicit Walker(const Walk& walk)
      : walk_(walk),
        plane_(walk.n_points * kBlockRows),
        frame_(walk.frames),
        reach_(walk.reaches),
        free_mean_(walk.means) {
    for (std::size_t point = 0; point < walk.n_points; ++point) {
      points_[point] = walk.points[point];
      for (std::size_t row = 0; row < kBlockRows; row += kRowLanes) {
        store(reach_ + (point * kBlockRows) + row, spread(walk.weights[point]));
      }
    }
  }

  void run() {
    for (const Step* step = walk_.steps;; ++step) {
      frame_->step = step;
      if (step->n_split_children != 0) {
        step->repeats ? descend<true>(*step) : descend<false>(*step);
        continue;
      }
      step->repeats ? turn_back<true>(*step) : turn_back<false>(*step);
      if (!climb()) return;
    }
  }

 private:
  // Finishes splits until one has a second child to visit, and moves there; or returns false.
  bool climb() {
    while (frame_ != walk_.frames) {
      const Step& parent = *frame_[-1].step;
      if (parent.n_split_children == 1) {
        parent.repeats ? ascend<true, false>(parent) : ascend<false, false>(parent);
      } else if (frame_->step->is_second) {
        parent.repeats ? ascend<true, true>(parent) : ascend<false, true>(parent);
      } else {
        cross_to_second();
        return true;
      }
    }
    return false;
  }

  // Fills the frame; its turns become offset + scale * turn.
  template <bool kRepeats>
  void tabulate(const Step& step, double offset, double scale) const {
    for (std::size_t point = 0; point < walk_.n_points; point += kRowLanes) {
      const auto t = load<Doubles>(points_ + point);
      const Doubles inverse = kRepeats ? 1 / (step.cover + ((1 - step.cover) * t)) : spread(1);
      if constexpr (kRepeats) store(frame_->damping + point, inverse * inverse);
      const Doubles unit = scale * inverse;
      const Doubles second = offset + (unit * (step.cover * step.share * (1 - t)));
      store(frame_->turn_if_second + point, second);
      store(frame_->turn_if_first + point, second + (unit * t));
    }
  }

  // Calls visit(cell, turn) for each vector of the plane. With kCredits, it returns the reach times
  // the gap between the children's means, divided by `scale`.
  template <bool kRepeats, bool kCredits, class Visit>
  void sweep(const Step& step, double turn_if_failed, double scale, Visit visit) const {
    const Frame& frame = *frame_;
    const std::size_t n_points = walk_.n_points;
    const Doubles failed = spread(turn_if_failed);
    for (std::size_t first_row = 0; first_row < walk_.n_rows; first_row += kGroupRows) {
      const Cases<kRepeats> cases(walk_.passing + (2 * (&step - walk_.steps + 1)), first_row);
      Doubles sums[kVectors] = {};  // NOLINT(misc-const-correctness): only kCredits adds to them.
      for (std::size_t point = 0; point < n_points; ++point) {
        const Doubles first = spread(frame.turn_if_first[point]);
        const Doubles second = spread(frame.turn_if_second[point]);
        const Doubles damping = spread(kRepeats ? frame.damping[point] : 1);
        for (std::size_t v = 0; v < kVectors; ++v) {
          const std::size_t cell = (point * kBlockRows) + first_row + (v * kRowLanes);
          const Doubles turn = cases.pick(v, first, second, failed);
          if constexpr (kCredits) {
            sums[v] += visit(cell, turn) * damping;
          } else {
            visit(cell, turn);
          }
        }
      }
      if constexpr (kCredits) credit(step, cases, first_row, scale, sums);
    }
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

  // Moves to the first child.
  template <bool kRepeats>
  void descend(const Step& step) {
    const double* own = reach_;
    double* child = reach_ += plane_;
    tabulate<kRepeats>(step, 0, 1);
    sweep<kRepeats, false>(step, step.share, 1, [=](std::size_t cell, Doubles turn) {
      store(child + cell, load<Doubles>(own + cell) * turn);
    });
    ++frame_;
  }

  // The second child has the reach that the first left over.
  void cross_to_second() const {
    const double* parent = reach_ - plane_;
    double* own = reach_;
    const std::size_t n_points = walk_.n_points;
    for (std::size_t first_row = 0; first_row < walk_.n_rows; first_row += kGroupRows) {
      for (std::size_t point = 0; point < n_points; ++point) {
        for (std::size_t v = 0; v < kVectors; ++v) {
          const std::size_t cell = (point * kBlockRows) + first_row + (v * kRowLanes);
          store(own + cell, load<Doubles>(parent + cell) - load<Doubles>(own + cell));
        }
      }
    }
  }

  // Pushes the mean of a split of two leaves, which needs no arithmetic for each row.
  template <bool kRepeats>
  void turn_back(const Step& step) {
    const double* reach = reach_;
    double* mean = free_mean_;
    free_mean_ += plane_;
    tabulate<kRepeats>(step, step.leaf, step.gap);
    sweep<kRepeats, true>(step, step.leaf + (step.gap * step.share), step.gap,
                          [=](std::size_t cell, Doubles own_mean) {
                            store(mean + cell, own_mean);
                            return load<Doubles>(reach + cell);
                          });
  }

  // Moves to the parent, and replaces its children's means with its own.
  template <bool kRepeats, bool kSecondIsSplit>
  void ascend(const Step& step) {
    --frame_;
    const double* reach = reach_ -= plane_;
    if constexpr (kSecondIsSplit) free_mean_ -= plane_;
    const double* second_mean = free_mean_;
    double* mean = free_mean_ - plane_;
    const double leaf = step.leaf;
    sweep<kRepeats, true>(step, step.share, 1, [=](std::size_t cell, Doubles turn) {
      const Doubles second = kSecondIsSplit ? load<Doubles>(second_mean + cell) : spread(leaf);
      const Doubles gap = load<Doubles>(mean + cell) - (kSecondIsSplit ? second : Doubles{});
      const Doubles weighed_gap = load<Doubles>(reach + cell) * gap;
      store(mean + cell, second + (turn * gap));
      return weighed_gap;
    });
  }

  // Zero past the last point.
  alignas(Doubles) double points_[kWalkPoints] = {};
  Walk walk_;
  std::size_t plane_;
  // Of the split where the walk stands.
  Frame* frame_;
  double* reach_;
  // Below it lie the means of finished splits whose parents are not.
  double* free_mean_;
};

void walk_plan(const Walk& walk) { Walker(walk).run(); }

}  // namespace
}  // namespace gapforest::explain::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::explain::WalkKernels gapforest::explain::WalkKernels::GAPFOREST_KERNEL_ISA = {
    GAPFOREST_KERNEL_ISA::route,
    GAPFOREST_KERNEL_ISA::walk_plan,
};
