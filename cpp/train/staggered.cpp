#include "train/staggered.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

#include "train/grower.hpp"

namespace gapforest::train {
namespace {

// Deals out the trees so that each thread gets long runs of consecutive ones.
class TreeQueue {
 public:
  explicit TreeQueue(std::size_t n_trees) : is_taken_(n_trees) {}

  // Takes `wanted` if it is free, and otherwise the middle of the longest run that is. There must
  // be one.
  std::size_t take(std::size_t wanted) {
    const std::scoped_lock lock(mutex_);
    if (wanted >= is_taken_.size() || is_taken_[wanted]) {
      for (std::size_t tree = 0, run = 0, longest = 0; tree < is_taken_.size(); ++tree) {
        run = is_taken_[tree] ? 0 : run + 1;
        if (run <= longest) continue;
        longest = run;
        wanted = tree - ((run - 1) / 2);
      }
    }
    is_taken_[wanted] = true;
    return wanted;
  }

 private:
  std::mutex mutex_;
  std::vector<bool> is_taken_;
};

struct NumberedTree {
  std::size_t index;
  GrowingTree growing;

  [[nodiscard]] bool is_grown() const { return growing.builder.pending.empty(); }
};

}  // namespace

void grow_staggered_trees(const TrainingSet& set, std::size_t n_trees,
                          const std::function<void(std::size_t, GrowingTree&)>& start,
                          ForestSink& sink, const Execution& execution) {
  // Each takes memory. Deeper than this many allow, few rows are left, and a tree goes on alone.
  constexpr std::size_t kMaxInFlight = 4;
  TreeQueue queue(n_trees);
  parallel_for(execution, n_trees, [&](Tasks& tasks) {
    Grower grower(set, tasks);
    // The youngest comes first: it has the most rows, and so decides how much of a panel is filled.
    std::list<NumberedTree> trees;
    const auto grow_one_depth = [&] {
      for (NumberedTree& tree : trees) {
        if (!tree.is_grown()) grower.grow_next_depth(tree.growing);
      }
    };
    const auto finish = [&](NumberedTree& tree) {
      grower.grow_pending(tree.growing);
      grower.finish(tree.growing);
      sink.add(tree.index, tree.growing, set.problem.table);
    };

    while (tasks.next()) {
      const std::size_t index = queue.take(trees.empty() ? 0 : trees.front().index + 1);
      if (trees.size() == kMaxInFlight || (!trees.empty() && trees.back().is_grown())) {
        // The oldest tree hands its memory to the new one.
        finish(trees.back());
        trees.splice(trees.begin(), trees, std::prev(trees.end()));
      } else {
        trees.push_front({0, {Sample(set.targets), {}}});
      }
      trees.front().index = index;
      start(index, trees.front().growing);
      for (std::uint64_t depth = 0; depth < kDrawsPerTree; ++depth) grow_one_depth();
    }
    while (!std::all_of(trees.begin(), trees.end(), std::mem_fn(&NumberedTree::is_grown))) {
      grow_one_depth();
    }
    for (NumberedTree& tree : trees) finish(tree);
  });
}

}  // namespace gapforest::train
