// Absolute error in large nodes. A median has no running sum, so this works on one lane at a time.
//
// The node's rows stand in a doubly linked list, in order of response. A side starts as the whole
// node, and loses one row at each cut. Unlinking a row moves the median past about half that row's
// weight, usually one link or none, and the loss is updated as it moves. So a sweep takes about
// linear time, where a heap would take n log n.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "base/buffer.hpp"
#include "split/exact/kernels.hpp"

namespace gapforest::split {

// For one output of one node.
class MedianSweep {
 public:
  // `origin` is a median of the targets. Bounds are measured from it.
  void start_node(const double* targets, const double* weights, int count, double origin);

  // Subtracts the losses of both sides from the gains of one of `width` lanes, and forbids the cuts
  // that a monotonic constraint of this `sign` does not allow.
  void add(const SweepLanes& lanes, int width, int lane, int sign, const SideLimits& limits);

 private:
  struct Link {
    double target;
    double weight;
    // The places of the links below and above.
    std::array<int, 2> neighbours;
  };

  struct Side {
    // A place in the list.
    int median;
    // The weight above that place, less the weight below it.
    double balance;
    // The weighted sum of distances from the median.
    double loss;
  };

  static void remove(Link* list, int place, Side& side);
  static void step(const Link* list, bool is_up, Side& side);
  static void settle(const Link* list, Side& side);

  // The place of a link that holds no row, and is the neighbour of both ends.
  static constexpr int kNowhere = 0;

  // The list of all rows, and by row its place there. A sweep works on a copy, `list_`.
  std::vector<Link> whole_;
  Side whole_side_{};
  std::vector<int> place_of_;
  std::vector<Link> list_;
  std::vector<std::pair<double, int>> sorted_;
  Buffer<double> right_medians_;
};

}  // namespace gapforest::split
