// A source of candidates is what tells the splitters apart. It turns the features that a node has
// drawn into columns of ordered codes, enters them in the contest, and explains the one that wins.
#pragma once

#include <memory>
#include <vector>

#include "base/random.hpp"
#include "split/contest.hpp"
#include "split/rule.hpp"

namespace gapforest::split {

class RandomCuts;

// What a source learned about the features of a batch.
struct BatchReport {
  // Those that are constant in the node.
  ColumnSet constant = 0;
  // Whether any is usable: it varies in the node and, if categorical, its levels are credible.
  bool has_usable = false;
};

// One for each thread. The methods are called in the order in which they stand here.
class CandidateSource {
 public:
  CandidateSource() = default;
  CandidateSource(const CandidateSource&) = delete;
  CandidateSource& operator=(const CandidateSource&) = delete;
  virtual ~CandidateSource() = default;

  // What draws the cuts of numeric features, if they are random.
  [[nodiscard]] virtual RandomCuts* random_cuts() { return nullptr; }

  // `features` are those that the tree may use.
  virtual void start_subtree(const std::vector<FeatureId>& /*features*/) {}

  // The contest has just started on a node.
  virtual void start_node() = 0;

  // Enters the candidates of a batch in the order of its features, which decides ties. It may
  // change the codes.
  virtual BatchReport enter(Batch& batch) = 0;

  // The last chance to enter candidates. Called only if there is a leader.
  virtual void finish_node() {}

  // Completes `rule`, whose kind and feature are set. It may still move the winner's cut and recode
  // its column: the node is partitioned by what they are afterwards.
  virtual void write_rule(Leader& winner, SplitRule& rule) = 0;
};

// Each feature by itself, at its best cut.
std::unique_ptr<CandidateSource> make_axis_source(Contest& contest, Rng& rng);
// Each feature in a sum with two others, at its best cut.
std::unique_ptr<CandidateSource> make_oblique_source(Contest& contest, Rng& rng);
// Each feature by itself, at one random cut: extra trees.
std::unique_ptr<CandidateSource> make_random_source(Contest& contest, Rng& rng);

}  // namespace gapforest::split
