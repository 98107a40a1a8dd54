// A row of proximities is a sum of leaves, p = sum_a s_a w_a, with w_a the weights of leaf a by
// position and s_a its scale. So within one class,
//
//   |p|^2 = sum over pairs (a, b) of the query's leaves of  s_a s_b <w_a, w_b>.
//
// The inner product, or overlap, is the same for every query, and one pass over a leaf's members
// gives its overlaps with all others. That costs rows x trees^2 however large the leaves are,
// whereas adding the row up costs the size of its leaves. So the pairs are divided: those with a
// shared leaf are summed by overlaps, and the row of the remaining leaves is added up and squared.
//
//   shared leaf  one above the size from which overlaps are cheaper, by a model of the costs
//   link         an entry in the list of shared leaves that a training row is a member of, or that
//                a query reaches
#include "proximity/outliers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "base/code_path.hpp"
#include "base/parallel_sum.hpp"
#include "base/prefetch.hpp"
#include "base/progress.hpp"
#include "base/radix_sort.hpp"
#include "proximity/query_loop.hpp"

namespace gapforest::proximity {
namespace {

const CodePath kOverlapsPath("proximity.outliers.overlaps");

// Leaves are put in buckets by the bit width of their number of members.
constexpr std::size_t kSizeBuckets = 32;

// The number of members from which leaves are shared: the power of two with the least estimated
// cost on a sample of the queries. It exceeds any leaf if none should be shared.
std::size_t choose_shared_size(const Queries& queries, Span<const std::int32_t> classes,
                               const Execution& execution) {
  constexpr std::size_t kSamples = 256;
  // The costs of following one link and of fetching one row's links, in items added to a row.
  constexpr double kLinkCost = 3;
  constexpr double kRowCost = 80;
  constexpr std::size_t kNone = kMaxRows + 1;
  const LeafIndex& index = *queries.index;
  if (index.kind() == ProximityKind::oob || index.large_leaves().empty()) return kNone;

  const std::size_t n_samples = std::min(kSamples, queries.size());
  const auto n_trees = static_cast<double>(index.n_trees());
  const double rows_per_query =
      static_cast<double>(index.n_rows()) / static_cast<double>(queries.size());
  // A bootstrap sample holds 63% of the rows.
  const double n_memberships = n_trees * (index.kind() == ProximityKind::gap ? 0.63 : 1);
  // By the lowest bucket that is shared; the last entry is for sharing none.
  std::array<double, kSizeBuckets + 1> costs{};
  parallel_for(execution.quiet(), 1, [&](Tasks& tasks) {
    RowAccumulator accumulator(queries, tasks);
    for (std::size_t sample = 0; sample < n_samples; ++sample) {
      const std::size_t query = sample * queries.size() / n_samples;
      const std::vector<ScaledLeaf>& leaves = accumulator.find_leaves(query);
      std::array<double, kSizeBuckets + 1> n_leaves{};
      std::array<double, kSizeBuckets + 1> n_items{};
      for (const Leaf& leaf : leaves) {
        n_leaves[bit_width(leaf.n_members)] += 1;
        n_items[bit_width(leaf.n_members)] +=
            static_cast<double>(leaf.clipped_to(index.of_class(classes[query])).n_items());
      }
      const auto n_reached = static_cast<double>(leaves.size());
      // For each query, if every leaf were shared: the links followed, and the lists fetched.
      const double n_pairs =
          (rows_per_query * n_memberships * n_memberships) + (n_reached * n_reached);
      const double n_visits = (rows_per_query * n_memberships) + n_reached;
      // As `lowest` rises, the leaves of one bucket after another are added instead of shared.
      double n_shared = n_reached;
      double n_added = 0;
      for (std::size_t lowest = 0; lowest <= kSizeBuckets && n_reached > 0; ++lowest) {
        // A pair costs nothing only if neither leaf is shared, and each is followed in one order.
        const double part = n_shared / n_reached;
        costs[lowest] += n_added + (kLinkCost * n_pairs * part * (1 - (part / 2))) +
                         (lowest < kSizeBuckets ? kRowCost * n_visits : 0);
        n_shared -= n_leaves[lowest];
        n_added += n_items[lowest];
      }
    }
  });
  std::size_t best = kSizeBuckets;
  for (std::size_t lowest = bit_width(kLargeLeaf); lowest < kSizeBuckets; ++lowest) {
    if (costs[lowest] < costs[best]) best = lowest;
  }
  return std::size_t{1} << (best - 1);
}

// A list for each owner, stored as in a CSR matrix. It is built in two parallel passes: count, then
// fill.
template <class T>
class Lists {
 public:
  // for_each(begin, end, add) calls add(owner, item) for all items of those owners.
  template <class ForEach>
  Lists(std::size_t n_owners, const Execution& execution, ForEach for_each) : ends_(n_owners + 1) {
    // A task takes as many owners as have their lists in the cache together; more, if there would
    // be too many tasks, each of which searches every leaf.
    constexpr std::size_t kRangeOwners = 4096;
    constexpr std::size_t kMaxRanges = 128;
    const Blocks ranges{n_owners, std::max(kRangeOwners, n_owners / kMaxRanges)};
    std::size_t* next = ends_.data() + 1;
    parallel_blocks(execution, ranges, [&](auto begin, auto end) {
      for_each(begin, end, [&](std::size_t owner, T /*item*/) { ++next[owner]; });
    });
    std::size_t total = 0;
    for (std::size_t i = 0; i < n_owners; ++i) next[i] = std::exchange(total, total + next[i]);
    items_ = Buffer<T>(total);
    parallel_blocks(execution, ranges, [&](auto begin, auto end) {
      for_each(begin, end, [&](std::size_t owner, T item) { items_[next[owner]++] = item; });
    });
  }

  Span<const T> operator[](std::size_t owner) const {
    return {items_.data() + ends_[owner], ends_[owner + 1] - ends_[owner]};
  }

 private:
  std::vector<std::size_t> ends_;
  Buffer<T> items_;
};

// The number of a shared leaf, and the row's weight in it.
struct Link {
  std::int32_t leaf;
  float weight;
};

// The shared leaves, numbered in the order of the trees.
struct SharedLeaves {
  SharedLeaves(const Queries& queries, std::size_t size, const Execution& execution) {
    if (size > queries.index->n_rows()) return;
    leaves = frequent_leaves(queries, size, 1, execution);
    numbers.assign(queries.index->large_leaves().size(), -1);
    for (const Leaf* leaf : leaves) {
      numbers[leaf->large_id] = static_cast<std::int32_t>(scales.size());
      scales.push_back(1 / leaf->normalizer);
    }
  }

  // -1 for a leaf that is not shared.
  [[nodiscard]] std::int32_t number_of(const Leaf& leaf) const {
    return leaf.large_id < 0 || leaves.empty() ? -1 : numbers[leaf.large_id];
  }

  // By number: the leaf, and one over its normalizer.
  std::vector<const Leaf*> leaves;
  std::vector<double> scales;
  // By large leaf, its number here.
  std::vector<std::int32_t> numbers;
};

// The links of the training rows, by position, and of the queries. Each list is in the order of the
// shared leaves.
struct Links {
  Links(const Queries& queries, const SharedLeaves& shared, const Execution& execution)
      : of_member(queries.index->n_rows(), execution,
                  [&](std::size_t begin, std::size_t end, auto add) {
                    const PositionRange range{static_cast<RowId>(begin), static_cast<RowId>(end)};
                    for (const Leaf* leaf : shared.leaves) {
                      const std::int32_t number = shared.number_of(*leaf);
                      leaf->for_each_member(range, [&](RowId position, float weight) {
                        add(position, {number, weight});
                      });
                    }
                  }),
        of_query(queries.size(), execution, [&](std::size_t begin, std::size_t end, auto add) {
          for (std::size_t tree = 0; tree < queries.index->n_trees(); ++tree) {
            const TreeMembers& part = queries.index->tree(tree);
            queries.for_each_leaf(tree, begin, end, [&](std::size_t query, NodeId node) {
              if (!part.headers[node].is_large()) return;
              const std::int32_t number = shared.number_of(part.leaf(node));
              if (number >= 0) add(query, number);
            });
          }
        }) {}

  Lists<Link> of_member;
  Lists<std::int32_t> of_query;
};

// An adder for parallel_sum. For one tree, it adds to each query's sum the pairs of its leaf
// there with its shared leaves. A pair of two shared leaves is counted at the one in the earlier
// tree.
class PairAdder {
 public:
  // `order` holds the queries that have links, by class.
  PairAdder(const Queries& queries, Span<const std::int32_t> classes,
            const std::vector<RowId>& order, const SharedLeaves& shared, const Links& links,
            Tasks& tasks)
      : queries_(&queries),
        classes_(classes),
        order_(&order),
        shared_(&shared),
        links_(&links),
        tasks_(&tasks),
        by_leaf_(2 * order.size()),
        overlaps_(shared.leaves.size()) {}

  // Groups the queries by leaf and class, since each such group has the same overlaps.
  void operator()(std::size_t tree, double* sums) {
    const model::RowLeaves::Cell* cells = queries_->leaves.of_tree(tree);
    for (std::size_t i = 0; i < order_->size(); ++i) {
      by_leaf_[i] = {cells[queries_->rows[(*order_)[i]]], (*order_)[i]};
    }
    std::size_t size = 0;
    read_ahead<QueryInLeaf>({by_leaf_.data(), order_->size()}, [&](QueryInLeaf query) {
      by_leaf_[size] = {model::RowLeaves::leaf(query.key), query.index};
      size += queries_->uses_tree(query.key) ? 1 : 0;
    });
    const QueryInLeaf* sorted = radix_sort(by_leaf_.data(), by_leaf_.data() + size, size);
    for (const QueryInLeaf* first = sorted; first != sorted + size;) {
      const QueryInLeaf* last = std::find_if(first, sorted + size, [&](QueryInLeaf other) {
        return other.key != first->key || classes_[other.index] != classes_[first->index];
      });
      add_pairs(queries_->index->tree(tree).leaf(first->key),
                {first, static_cast<std::size_t>(last - first)}, sums);
      first = last;
    }
  }

 private:
  // `key` is a leaf, and `index` a query that reaches it.
  using QueryInLeaf = Keyed<std::uint32_t>;

  struct LinkedMember {
    Span<const Link> links;
    double weight;
  };

  // Calls use(link, weight) for the members' links to the shared leaves from number `lowest` on,
  // and returns how many there were.
  template <class Use>
  std::size_t for_each_link(std::int32_t lowest, Use use) {
    // Prefetch the links of the member this far ahead.
    constexpr std::size_t kAhead = 6;
    std::size_t count = 0;
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Span<const Link> coming = members_[std::min(i + kAhead, members_.size() - 1)].links;
      for (std::size_t next = 0; next < coming.size; next += kCacheLine / sizeof(Link)) {
        prefetch_line(&coming[coming.size - 1 - next]);
      }
      const Span<const Link> links = members_[i].links;
      const double weight = members_[i].weight;
      const Link* first = links.end();
      if (lowest == 0) first = links.begin();
      while (first != links.begin() && first[-1].leaf >= lowest) --first;
      const auto size = static_cast<std::size_t>(links.end() - first);
      read_ahead<Link>({first, size}, [&](Link link) { use(link, weight); });
      count += size;
    }
    tasks_->checkpoint(count);
    return count;
  }

  // For the queries of one class in `leaf`: computes its overlaps, adds up those that each query
  // needs, and clears them.
  void add_pairs(const Leaf& leaf, Span<const QueryInLeaf> group, double* sums) {
    // Clearing an overlap through its link costs as much as clearing this many in a row.
    constexpr std::size_t kClearedPerLink = 8;
    const PositionRange peers = queries_->index->of_class(classes_[group[0].index]);
    const std::int32_t own = shared_->number_of(leaf);
    // A shared leaf takes its pairs with itself and later ones; any other leaf takes all its pairs.
    const std::int32_t lowest = std::max(own, 0);
    members_.clear();
    leaf.for_each_member(peers, [&](RowId position, float weight) {
      members_.push_back({links_->of_member[position], weight});
    });
    double* overlaps = overlaps_.data();
    const std::size_t n_links = for_each_link(
        lowest, [&](Link link, double weight) { overlaps[link.leaf] += weight * link.weight; });
    if (n_links == 0) return;

    // The sums are doubled below for the two orders of a pair, but a leaf pairs with itself once.
    if (own >= 0) overlaps[own] /= 2;
    const double* scales = shared_->scales.data();
    for (const QueryInLeaf query : group) {
      const Span<const std::int32_t> others = links_->of_query[query.index];
      double sum = 0;
      for (std::size_t i = others.size; i > 0 && others[i - 1] >= lowest; --i) {
        sum += overlaps[others[i - 1]] * scales[others[i - 1]];
      }
      sums[query.index] += 2 * sum / leaf.normalizer;
    }

    if (overlaps_.size() - lowest <= kClearedPerLink * n_links) {
      std::fill(overlaps_.begin() + lowest, overlaps_.end(), 0);
    } else {
      for_each_link(lowest, [&](Link link, double /*weight*/) { overlaps[link.leaf] = 0; });
    }
  }

  const Queries* queries_;
  Span<const std::int32_t> classes_;
  const std::vector<RowId>* order_;
  const SharedLeaves* shared_;
  const Links* links_;
  Tasks* tasks_;
  Buffer<QueryInLeaf> by_leaf_;
  std::vector<LinkedMember> members_;
  // By shared leaf; all zero between calls of add_pairs.
  std::vector<double> overlaps_;
};

// By query, the sum over the pairs with a shared leaf, not yet divided by the divisor's square.
std::vector<double> sum_shared_pairs(const Queries& queries, Span<const std::int32_t> classes,
                                     const SharedLeaves& shared, const Execution& execution) {
  if (shared.leaves.empty()) return std::vector<double>(queries.size());
  kOverlapsPath.mark();
  const Links links(queries, shared, execution.quiet());
  const Buffer<Keyed<std::uint32_t>> items(2 * queries.size());
  std::size_t size = 0;
  for (const RowId query : order_by_locality(queries)) {
    if (links.of_query[query].size == 0) continue;
    items[size++] = {static_cast<std::uint32_t>(classes[query]), query};
  }
  const auto* by_class = radix_sort(items.data(), items.data() + size, size);
  std::vector<RowId> order(size);
  for (std::size_t i = 0; i < size; ++i) order[i] = by_class[i].index;
  return parallel_sum(execution, queries.index->n_trees(), queries.size(), [&](Tasks& tasks) {
    // std::function takes only what can be copied.
    const auto adder = std::make_shared<PairAdder>(queries, classes, order, shared, links, tasks);
    return [adder](std::size_t tree, double* sums) { (*adder)(tree, sums); };
  });
}

}  // namespace

std::vector<double> squared_proximity_to_class(const Queries& queries,
                                               Span<const std::int32_t> classes,
                                               const Execution& execution) {
  const LeafIndex& index = *queries.index;
  const auto is_class = [&](std::size_t number) { return number < index.n_classes(); };
  require(classes.size == queries.size() && std::all_of(classes.begin(), classes.end(), is_class),
          "Outlier scores need a class for each query.");
  const SharedLeaves shared(queries, choose_shared_size(queries, classes, execution), execution);
  // The share of the progress bar that the overlaps get.
  const double overlap_share = shared.leaves.empty() ? 0 : 0.7;
  const std::vector<double> shared_sums =
      sum_shared_pairs(queries, classes, shared, part_of(execution, 0, overlap_share));

  std::vector<double> sums(queries.size(), kNaN);
  for_each_query(queries, part_of(execution, overlap_share, 1), [&] {
    return [&](RowAccumulator& accumulator, std::size_t query) {
      accumulator.find_leaves(query);
      if (!accumulator.has_trees()) return;
      accumulator.take_large_leaves([&](const Leaf& leaf) { return shared.number_of(leaf) >= 0; });
      const PositionRange peers = index.of_class(classes[query]);
      const double sum = accumulator.sum_squares(peers) +
                         (shared_sums[query] / (accumulator.divisor() * accumulator.divisor()));
      // A row's proximity to itself is 0 for RF-GAP, and otherwise 1.
      const bool holds_itself =
          index.kind() != ProximityKind::gap && peers.holds(queries.position(query));
      sums[query] = holds_itself ? std::max(sum - 1, 0.0) : sum;
    };
  });
  return sums;
}

}  // namespace gapforest::proximity
