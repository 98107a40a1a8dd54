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

#include "simd/lanes.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): see simd/dispatch.hpp.
namespace gapforest::explain::GAPFOREST_KERNEL_ISA {

using namespace simd::GAPFOREST_KERNEL_ISA;

namespace {

constexpr std::size_t kRowLanes = sizeof(Doubles) / sizeof(double);
// The rows are taken in groups of this many vectors: enough independent sums to hide the latency
// of an addition, and few enough that they and their masks stay in registers.
constexpr std::size_t kVectors = 4;
constexpr std::size_t kGroupRows = kVectors * kRowLanes;
static_assert(kBlockRows % kGroupRows == 0 && kWalkPoints % kRowLanes == 0);

RowSet rows_going_right(const BlockTests& block, const Test& test) {
  const double* column = block.features + (test.column * kBlockRows);
  if (test.is_subset) return rows_right_of_subset(*block.tree, test.node, column);
  const auto threshold = broadcast<Doubles>(test.threshold);
  RowSet left = 0;
  RowSet right = 0;
  for (std::size_t row = 0; row < kBlockRows; row += kRowLanes) {
    left |= RowSet{less_equal(load<Doubles>(column + row), threshold)} << row;
    right |= RowSet{greater(load<Doubles>(column + row), threshold)} << row;
  }
  // NaN is in neither set.
  return right | (test.missing_goes_right ? ~left : 0);
}

// This is a pass of its own because here many tests can be in flight at once, which the
// mispredicted branches of the walk would prevent.
// By edge, `passing` gets the rows that pass all the tests of its feature down to there.
void test_rows(const BlockTests& block, RowSet* passing) {
  passing[0] = ~RowSet{0};
  for (std::size_t i = 0; i < block.n_tests; ++i) {
    const Test& test = block.tests[i];
    const RowSet first = rows_going_right(block, test) ^ (test.first_is_right ? 0 : ~RowSet{0});
    const RowSet passed = passing[test.earlier_edge];
    passing[(2 * i) + 2] = passed & first;
    passing[(2 * i) + 3] = passed & ~first;
  }
}

// Which of the three cases of `turn` each row of a group is in. Without kRepeats, the feature has
// no earlier test that a row could have failed.
template <bool kRepeats>
class Cases {
 public:
  Cases(const RowSet* edges, std::size_t first_row) {
    for (std::size_t v = 0; v < kVectors; ++v) {
      goes_first_[v] = blend_mask(edges[0] >> (first_row + (v * kRowLanes)));
      goes_second_[v] = blend_mask(edges[1] >> (first_row + (v * kRowLanes)));
    }
  }

  [[nodiscard]] Doubles pick(std::size_t v, Doubles first, Doubles second, Doubles failed) const {
    return blend(goes_first_[v], first, kRepeats ? blend(goes_second_[v], second, failed) : second);
  }

 private:
  BlendMask goes_first_[kVectors];
  BlendMask goes_second_[kVectors];
};

// A depth-first traversal of a plan, with explicit stacks of frames, reaches and means.
class Walker {
 public:
  explicit Walker(const Walk& walk)
      : walk_(walk),
        node_cells_(walk.n_points * kBlockRows),
        frame_(walk.frames),
        reach_(walk.reaches),
        free_mean_(walk.means) {
    for (std::size_t point = 0; point < walk.n_points; ++point) {
      points_[point] = walk.points[point];
      for (std::size_t row = 0; row < kBlockRows; row += kRowLanes) {
        store(reach_ + (point * kBlockRows) + row, broadcast<Doubles>(walk.weights[point]));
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
      step->repeats ? finish_two_leaves<true>(*step) : finish_two_leaves<false>(*step);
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

  // Fills the frame with the first two cases of offset + scale * turn at each point, and with
  // damping = 1 / u^2.
  template <bool kRepeats>
  void tabulate(const Step& step, double offset, double scale) const {
    // No walk has more than kWalkPoints; the minimum only shows that to static analysis.
    for (std::size_t point = 0; point < min(walk_.n_points, kWalkPoints); point += kRowLanes) {
      const auto t = load<Doubles>(points_ + point);
      const Doubles inverse =
          kRepeats ? 1 / (step.cover + ((1 - step.cover) * t)) : broadcast<Doubles>(1);
      if constexpr (kRepeats) store(frame_->damping + point, inverse * inverse);
      const Doubles unit = scale * inverse;
      const Doubles second = offset + (unit * (step.cover * step.share * (1 - t)));
      store(frame_->turn_if_second + point, second);
      store(frame_->turn_if_first + point, second + (unit * t));
    }
  }

  // Calls visit(cell, turn) for each vector of a node's cells. With kCredits, `visit` returns
  // reach * (first mean - second mean) / scale, and its integral is added to the credits.
  template <bool kRepeats, bool kCredits, class Visit>
  void for_each_vector(const Step& step, double turn_if_failed, double scale, Visit visit) const {
    const Frame& frame = *frame_;
    const std::size_t n_points = walk_.n_points;
    const auto failed = broadcast<Doubles>(turn_if_failed);
    for (std::size_t first_row = 0; first_row < walk_.n_rows; first_row += kGroupRows) {
      const Cases<kRepeats> cases(walk_.passing + (2 * (&step - walk_.steps + 1)), first_row);
      Doubles sums[kVectors] = {};  // NOLINT(misc-const-correctness): only kCredits adds to them.
      for (std::size_t point = 0; point < n_points; ++point) {
        const auto first = broadcast<Doubles>(frame.turn_if_first[point]);
        const auto second = broadcast<Doubles>(frame.turn_if_second[point]);
        const auto damping = broadcast<Doubles>(kRepeats ? frame.damping[point] : 1);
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

  // Multiplies the integrals by the last factor of the derivative, and adds them to the feature's.
  template <bool kRepeats>
  void credit(const Step& step, const Cases<kRepeats>& cases, std::size_t first_row, double scale,
              const Doubles (&sums)[kVectors]) const {
    double* credits = walk_.credits + (step.column * kBlockRows) + first_row;
    const auto first = broadcast<Doubles>(scale * step.cover * (1 - step.share));
    const auto second = broadcast<Doubles>(-scale * step.cover * step.share);
    for (std::size_t v = 0; v < kVectors; ++v) {
      double* own = credits + (v * kRowLanes);
      store(own, load<Doubles>(own) + (sums[v] * cases.pick(v, first, second, Doubles{})));
    }
  }

  // Moves to the first child.
  template <bool kRepeats>
  void descend(const Step& step) {
    const double* own = reach_;
    double* child = reach_ += node_cells_;
    tabulate<kRepeats>(step, 0, 1);
    for_each_vector<kRepeats, false>(step, step.share, 1, [=](std::size_t cell, Doubles turn) {
      store(child + cell, load<Doubles>(own + cell) * turn);
    });
    ++frame_;
  }

  // Moves from a finished first child to its sibling, whose reach is what the first left of their
  // parent's.
  void cross_to_second() const {
    const double* parent = reach_ - node_cells_;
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

  // Finishes a split of two leaves, and pushes its mean. That is linear in `turn`, so it is
  // tabulated in turn's place.
  template <bool kRepeats>
  void finish_two_leaves(const Step& step) {
    const double* reach = reach_;
    double* mean = free_mean_;
    free_mean_ += node_cells_;
    tabulate<kRepeats>(step, step.leaf, step.difference);
    for_each_vector<kRepeats, true>(step, step.leaf + (step.difference * step.share),
                                    step.difference, [=](std::size_t cell, Doubles own_mean) {
                                      store(mean + cell, own_mean);
                                      return load<Doubles>(reach + cell);
                                    });
  }

  // Moves to the parent, and replaces its children's means with its own.
  template <bool kRepeats, bool kSecondIsSplit>
  void ascend(const Step& step) {
    --frame_;
    const double* reach = reach_ -= node_cells_;
    if constexpr (kSecondIsSplit) free_mean_ -= node_cells_;
    const double* second_mean = free_mean_;
    double* mean = free_mean_ - node_cells_;
    const double leaf = step.leaf;
    for_each_vector<kRepeats, true>(step, step.share, 1, [=](std::size_t cell, Doubles turn) {
      const Doubles second =
          kSecondIsSplit ? load<Doubles>(second_mean + cell) : broadcast<Doubles>(leaf);
      const Doubles difference = load<Doubles>(mean + cell) - (kSecondIsSplit ? second : Doubles{});
      const Doubles weighted_difference = load<Doubles>(reach + cell) * difference;
      store(mean + cell, second + (turn * difference));
      return weighted_difference;
    });
  }

  // Zero past the last point.
  alignas(Doubles) double points_[kWalkPoints] = {};
  Walk walk_;
  // The cells of one node: points x kBlockRows.
  std::size_t node_cells_;
  // Of the split where the walk stands.
  Frame* frame_;
  double* reach_;
  // The top of the stack of means, which holds those of finished splits whose parents are not
  // finished.
  double* free_mean_;
};

void walk_plan(const Walk& walk) { Walker(walk).run(); }

}  // namespace
}  // namespace gapforest::explain::GAPFOREST_KERNEL_ISA
// NOLINTEND(modernize-avoid-c-arrays)

const gapforest::explain::WalkKernels gapforest::explain::WalkKernels::GAPFOREST_KERNEL_ISA = {
    GAPFOREST_KERNEL_ISA::test_rows,
    GAPFOREST_KERNEL_ISA::walk_plan,
};
