#include "split/exact/median_sweep.hpp"

#include <algorithm>
#include <cmath>

namespace gapforest::split {

void MedianSweep::start_node(const double* targets, const double* weights, int count,
                             double origin) {
  sorted_.clear();
  for (int row = 0; row < count; ++row) sorted_.emplace_back(targets[row] - origin, row);
  std::sort(sorted_.begin(), sorted_.end());
  place_of_.resize(count);
  whole_.resize(count + 1);
  for (int place = 1; place <= count; ++place) {
    const auto [target, row] = sorted_[place - 1];
    place_of_[row] = place;
    whole_[place] = {target, weights[row], {place - 1, place < count ? place + 1 : kNowhere}};
  }
  const auto is_below = [](const auto& entry) { return entry.first < 0; };
  const auto n_below =
      std::partition_point(sorted_.begin(), sorted_.end() - 1, is_below) - sorted_.begin();
  Side side{static_cast<int>(n_below) + 1, 0, 0};
  for (int place = 1; place <= count; ++place) {
    const Link& link = whole_[place];
    if (place != side.median) side.balance += place > side.median ? link.weight : -link.weight;
    side.loss += link.weight * std::abs(link.target - whole_[side.median].target);
  }
  settle(whole_.data(), side);
  whole_side_ = side;
}

// Moves the median one link up or down.
inline void MedianSweep::step(const Link* list, bool is_up, Side& side) {
  const Link& from = list[side.median];
  side.median = from.neighbours[static_cast<int>(is_up)];
  const Link& to = list[side.median];
  const double direction = (2 * static_cast<int>(is_up)) - 1;
  side.loss -= (to.target - from.target) * (side.balance - (direction * from.weight));
  side.balance -= direction * (from.weight + to.weight);
}

// Moves the median until the weights on its two sides balance. It goes one way only, and stops at
// the end of the list, whatever rounding has done to the balance.
inline void MedianSweep::settle(const Link* list, Side& side) {
  const bool is_up = side.balance > 0;
  const double direction = (2 * static_cast<int>(is_up)) - 1;
  while (direction * side.balance > list[side.median].weight &&
         list[side.median].neighbours[static_cast<int>(is_up)] != kNowhere) {
    step(list, is_up, side);
  }
}

// Unlinks a row, which must not be the last.
inline void MedianSweep::remove(Link* list, int place, Side& side) {
  const Link link = list[place];
  const auto [below, above] = link.neighbours;
  if (place == side.median)
    step(list, below == kNowhere || (above != kNowhere && side.balance > 0), side);
  side.loss -= link.weight * std::abs(link.target - list[side.median].target);
  side.balance -= link.weight * ((2 * static_cast<int>(place > side.median)) - 1);
  list[below].neighbours[1] = above;
  list[above].neighbours[0] = below;
  settle(list, side);
}

void MedianSweep::add(const SweepLanes& lanes, int width, int lane, int sign,
                      const SideLimits& limits) {
  const int n_cuts = lanes.count - 1;
  const auto cell = [=](std::ptrdiff_t position) { return (position * width) + lane; };
  const auto place_at = [&](int position) {
    return place_of_[row_of(lanes, lanes.keys[cell(position)])];
  };
  double* right_medians = right_medians_.at_least(n_cuts);
  lanes.gains[cell(n_cuts)] -= whole_side_.loss;

  list_ = whole_;
  Side side = whole_side_;
  for (int cut = 0; cut < n_cuts; ++cut) {
    remove(list_.data(), place_at(cut), side);
    lanes.gains[cell(cut)] -= side.loss;
    right_medians[cut] = list_[side.median].target;
  }

  list_ = whole_;
  side = whole_side_;
  for (int cut = n_cuts - 1; cut >= 0; --cut) {
    remove(list_.data(), place_at(cut + 1), side);
    lanes.gains[cell(cut)] -= side.loss;
    if (sign == 0) continue;
    const double left = list_[side.median].target;
    const double right = right_medians[cut];
    if (sign * (right - left) < 0 || std::min(left, right) < limits.lowest ||
        std::max(left, right) > limits.highest) {
      lanes.gains[cell(cut)] = kForbidden;
    }
  }
}

}  // namespace gapforest::split
