// A node's targets in the form that the sweep's passes take, and which passes a criterion needs.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "split/cut_search.hpp"
#include "split/median_sweep.hpp"
#include "split/sweep_kernels.hpp"

namespace gapforest::split {

class SweepTargets {
 public:
  explicit SweepTargets(const Problem& problem);

  void start_node(const NodeStatistics& node, const ChildLimits& limits);

  // Fills the gains of sorted lanes. The first lanes hold `columns`; the others do not matter.
  void score(const SweepPasses& passes, const SweepLanes& lanes, Span<const int> signs);

 private:
  // What one pass adds to the gains: an output that varies within the node, or several as flags.
  // Only one of the arrays is set.
  struct Output {
    int n_classes = 0;
    const double* amounts = nullptr;
    const std::int32_t* classes = nullptr;
    std::uint64_t* flags = nullptr;
  };

  void add_classes(const NodeStatistics& node);
  void add_labels(std::size_t output, int n_classes);
  void add_numbers(const NodeStatistics& node, bool is_centred);
  void add_medians(const NodeStatistics& node);
  void add_output(const SweepPasses& passes, const SweepLanes& lanes, const Output& output);
  void constrain(const SweepPasses& passes, const SweepLanes& lanes, Span<const int> signs);

  const Problem* problem_;
  NodeRows rows_{};
  SideLimits limits_{};
  std::vector<Output> outputs_;
  // In use only where `outputs_` is empty.
  std::vector<MedianSweep> medians_;
  // Outputs x rows.
  Buffer<double> amounts_;
  Buffer<std::int32_t> classes_;
  Buffer<std::uint64_t> flags_;
  // By slot, its class's number among those of its output that the node has.
  std::vector<std::int32_t> number_of_;
  Buffer<double> room_;
};

}  // namespace gapforest::split
