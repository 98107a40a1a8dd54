// The work goes in rounds. Each round grows every pending subtree in a builder of its own, and then
// splices them into their trees, in the order in which one thread would have grown them. What they
// left pending makes the next round.
#include "train/subtrees.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/code_path.hpp"
#include "train/grower.hpp"

namespace gapforest::train {
namespace {

const CodePath kSharedTreePath("train.shared_tree");

struct Job {
  GrowingTree* whole;
  SubtreeTask subtree;
  TreeBuilder part;

  [[nodiscard]] Range range() const { return whole->builder.ranges[subtree.id]; }

  // On a copy of the rows, because kernels reach past the end of a node, into rows that another
  // thread may be moving.
  void run(Grower& grower, Sample& copy) {
    part.start_subtree(whole->builder, subtree.id, copy.copy_from(whole->sample, range()));
    grower.grow_subtree(copy, part, {0, subtree.depth, subtree.seed, subtree.root_weight});
    copy.copy_back(whole->sample, range());
  }
};

std::vector<Job> take_pending(std::vector<GrowingTree>& trees) {
  std::vector<Job> jobs;
  for (GrowingTree& tree : trees) {
    for (const SubtreeTask& subtree : std::exchange(tree.builder.pending, {})) {
      jobs.push_back({&tree, subtree, {}});
    }
  }
  return jobs;
}

}  // namespace

void grow_subtrees_in_parallel(const TrainingSet& set, std::vector<GrowingTree>& trees,
                               const Execution& execution) {
  for (std::vector<Job> jobs = take_pending(trees); !jobs.empty(); jobs = take_pending(trees)) {
    if (jobs.size() > trees.size()) kSharedTreePath.mark();
    // The largest first, so that the threads finish together.
    std::vector<Job*> queue(jobs.size());
    std::iota(queue.begin(), queue.end(), jobs.data());
    std::sort(queue.begin(), queue.end(),
              [](const Job* a, const Job* b) { return a->range().count > b->range().count; });
    parallel_for(execution, queue.size(), [&](Tasks& tasks) {
      Grower grower(set, tasks);
      Sample copy(set.targets);
      while (const auto index = tasks.next()) queue[*index]->run(grower, copy);
    });
    for (const Job& job : jobs) job.whole->builder.splice(job.subtree.id, job.part);
  }
}

}  // namespace gapforest::train
