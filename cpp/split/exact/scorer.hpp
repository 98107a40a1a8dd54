// Prepares a node's responses for the passes of the exact search, and runs those that the criterion
// needs. It goes by the criterion's traits, so a new criterion needs no change here.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/cut_search.hpp"
#include "split/exact/kernels.hpp"
#include "split/exact/median_sweep.hpp"

namespace gapforest::split {

class SweepScorer {
 public:
  explicit SweepScorer(const Problem& problem);

  void start_node(const Responses& node, const ChildLimits& limits);

  // Fills in the gains of sorted lanes. `signs` has the monotonic constraint of each lane in use.
  void score(const SweepPasses& passes, const SweepLanes& lanes, Span<const int> signs);

 private:
  // The input of one pass: an output that varies within the node, or several as indicators. Just
  // one of the arrays is set, and it goes by row.
  struct Output {
    int n_classes = 0;
    const double* terms = nullptr;
    const std::int32_t* classes = nullptr;
    std::uint64_t* indicators = nullptr;
  };

  double choose_weights(const Responses& node);
  void add_classes(const Responses& node);
  void add_labels(std::size_t output, int n_classes);
  void add_numbers(const Responses& node, bool is_centred);
  void add_medians(const Responses& node);
  void score_output(const SweepPasses& passes, const SweepLanes& lanes, const Output& output);
  void constrain(const SweepPasses& passes, const SweepLanes& lanes, Span<const int> signs);

  const SplitOptions* options_;
  const task::ResponseFormat* format_;
  const NodeRows* rows_ = nullptr;
  // By row: the node's own weights, or `tempered_weights_`.
  const double* weights_ = nullptr;
  Buffer<double> tempered_weights_;
  SideLimits limits_{};
  std::vector<Output> outputs_;
  // Used instead if `outputs_` is empty.
  std::vector<MedianSweep> medians_;
  // The arrays of `outputs_`: each is outputs x rows.
  Buffer<double> terms_;
  Buffer<std::int32_t> classes_;
  Buffer<std::uint64_t> indicators_;
  // By slot: the class's number among those of its output that are present in the node.
  std::vector<std::int32_t> local_class_;
  Buffer<double> scratch_;
};

}  // namespace gapforest::split
