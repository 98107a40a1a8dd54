// The search of wide tables, where fetching each node's own features would be most of a fit.
//
// All nodes at one depth of a tree share one draw of features. The draws along any path from the
// root are still independent and uniform, and a row's prediction depends on its own path alone: so
// its law, and with it the infinite forest, is that of a draw at each node. But now the drawn
// columns are read straight through, once a depth, into a Panel.
//
// The panel only chooses among features, by a few cuts of each. The winner's cut is then refined on
// its exact codes. If there are features that the panel cannot judge, they and its winner make a
// shortlist, which the contest searches as it would any draw. So no resolution is lost for good.
#pragma once

#include <vector>

#include "split/candidates/random_cuts.hpp"
#include "split/contest.hpp"
#include "split/panel/panel.hpp"
#include "split/screen/quantized_targets.hpp"

namespace gapforest::split {

// Whether trees are grown sooner by panels, given a search that has QuantizedTargets. `row_counts`
// says how many training rows each row of `features` stands for. The answer changes the trees, so
// it depends on neither the order of the rows nor the way in which they are stored.
bool suits_panels(const Matrix& features, Span<const double> row_counts,
                  const SplitOptions& options, const Execution& execution);

// One for each thread.
class PanelSearch {
 public:
  // `random_cuts` is null, or draws the cuts that the contest will be given.
  PanelSearch(Contest& contest, RandomCuts* random_cuts);

  // `drawn` must last until the next call. The nodes at this depth have `n_rows` rows in all.
  void start_depth(Span<const FeatureId> drawn, std::size_t n_rows);

  // Searches the node that the contest has started on. Returns true if that settles which feature
  // wins: it is then the contest's leader, and its cut needs only to be refined.
  bool settle();

  // Otherwise, what the contest is to search, in the order of the draw. It is empty only if all the
  // features are constant in the node.
  [[nodiscard]] Span<const FeatureId> shortlist() const {
    return {shortlist_.data(), shortlist_.size()};
  }

 private:
  // The features of one strip.
  struct Lanes {
    Batch batch;
    // Categories, and features with derived columns. They are always listed.
    ColumnSet special;
    // As Panel::merges_values and data::Column::has_missing.
    ColumnSet merged;
    ColumnSet may_miss;
    // These three are of the current node.
    ColumnSet missing;
    ColumnSet searched;
    ColumnSet listed;
  };

  // The best cut of all strips so far.
  struct Winner {
    BestLane best;
    std::size_t strip;
  };

  PanelNode start_node();
  void keep_better(Winner& winner, const Winner& rival) const;
  void look_closer(PanelNode node, Winner& winner);
  ColumnSet find_missing(Strip strip, const PanelNode& node, Lanes& lanes, ColumnSet varying) const;
  BestLane try_best_cuts(Strip strip, const PanelNode& node, Lanes& lanes) const;
  BestLane try_random_cuts(Strip strip, const PanelNode& node, Lanes& lanes) const;
  [[nodiscard]] bool is_convincing(float gain) const;
  void award(std::size_t strip, const BestLane& best, bool is_rough);
  void make_shortlist(bool lists_searched);

  [[nodiscard]] std::size_t place_of(std::size_t strip, int lane) const {
    return panel_.place_of((strip * kStripWidth) + lane);
  }

  Contest* contest_;
  const Problem* problem_;
  const QuantizedTargets* targets_;
  RandomCuts* random_cuts_;
  const PanelKernels* kernels_;
  Panel panel_;
  Span<const FeatureId> drawn_;
  std::vector<Lanes> strips_;
  // The node's rows; if weights are repeats, each counts as often as it weighs.
  int size_ = 0;
  Buffer<FixedPoint> sums_;
  Buffer<Code> codes_;
  std::vector<FeatureId> shortlist_;
};

}  // namespace gapforest::split
