// A row of proximities is a sum of leaves, so its squared length is the sum, over all pairs of the
// query's leaves, of their overlap: the products of their weights over the members they share. An
// overlap is the same for every query, and one pass over a leaf's members finds all of its
// overlaps. That costs rows x trees^2 whatever the size of the leaves.
//
//   shared leaf  one so large that its pairs are cheaper by overlaps than by adding it to each row
//   link         a row's membership of a shared leaf, or a query's arrival there
#include "proximity/outliers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/radix_sort.hpp"
#include "proximity/row.hpp"

namespace gapforest::proximity {
namespace {

// A leaf is of size class k if k bits write its number of members.
constexpr std::size_t kSizeClasses = 32;

// The size from which leaves are best shared, judged by a sample of the queries.
std::size_t choose_shared_size(const Queries& queries, Span<const std::int32_t> classes,
                               const Execution& execution) {
  constexpr std::size_t kSamples = 256;
  // In items added to a row: the costs of following a link, and of reaching a row's links.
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
  // By the lowest size class that is shared; the last stands for none.
  std::array<double, kSizeClasses + 1> costs{};
  parallel_for(execution.quiet(), 1, [&](Tasks& tasks) {
    RowKernel kernel(queries, tasks);
    for (std::size_t sample = 0; sample < n_samples; ++sample) {
      const std::size_t query = sample * queries.size() / n_samples;
      const std::vector<ScaledLeaf>& leaves = kernel.find_leaves(query);
      std::array<double, kSizeClasses + 1> n_leaves{};
      std::array<double, kSizeClasses + 1> n_items{};
      for (const Leaf& leaf : leaves) {
        n_leaves[bit_width(leaf.n_members)] += 1;
        n_items[bit_width(leaf.n_members)] +=
            static_cast<double>(leaf.around(index.of_class(classes[query])).n_items());
      }
      const auto n_reached = static_cast<double>(leaves.size());
      const double n_pairs =
          (rows_per_query * n_memberships * n_memberships) + (n_reached * n_reached);
      const double n_visits = (rows_per_query * n_memberships) + n_reached;
      double n_shared = n_reached;
      double n_added = 0;
      for (std::size_t lowest = 0; lowest <= kSizeClasses && n_reached > 0; ++lowest) {
        const double part = n_shared / n_reached;
        costs[lowest] += n_added + (kLinkCost * n_pairs * part * (1 - (part / 2))) +
                         (lowest < kSizeClasses ? kRowCost * n_visits : 0);
        n_shared -= n_leaves[lowest];
        n_added += n_items[lowest];
      }
    }
  });
  std::size_t best = kSizeClasses;
  for (std::size_t lowest = bit_width(kLargeLeaf); lowest < kSizeClasses; ++lowest) {
    if (costs[lowest] < costs[best]) best = lowest;
  }
  return std::size_t{1} << (best - 1);
}

// A list for each of some owners, filled by ranges of owners.
template <class T>
class Lists {
 public:
  // for_each(begin, end, add) calls add(owner, item) for all items of those owners.
  template <class ForEach>
  Lists(std::size_t n_owners, const Execution& execution, ForEach for_each) : ends_(n_owners + 1) {
    // The lists of this many owners are in the cache together, unless that takes too many ranges.
    constexpr std::size_t kRangeOwners = 4096;
    constexpr std::size_t kMostRanges = 128;
    const Blocks ranges{n_owners, std::max(kRangeOwners, n_owners / kMostRanges)};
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

struct Link {
  std::int32_t leaf;
  float weight;
};

// The shared leaves, numbered in the order of the trees.
struct SharedLeaves {
  SharedLeaves(const Queries& queries, std::size_t size, const Execution& execution) {
    if (size > queries.index->n_rows()) return;
    leaves = busy_leaves(queries, size, 1, execution);
    numbers.assign(queries.index->large_leaves().size(), -1);
    for (const Leaf* leaf : leaves) {
      numbers[leaf->large] = static_cast<std::int32_t>(scales.size());
      scales.push_back(1 / leaf->unit);
    }
  }

  // -1 for a leaf that is not shared.
  [[nodiscard]] std::int32_t number_of(const Leaf& leaf) const {
    return leaf.large < 0 || leaves.empty() ? -1 : numbers[leaf.large];
  }

  std::vector<const Leaf*> leaves;
  std::vector<double> scales;
  std::vector<std::int32_t> numbers;
};

// Links of the training rows by position, and of the queries; each list by rising leaf.
struct Links {
  Links(const Queries& queries, const SharedLeaves& shared, const Execution& execution)
      : of_member(queries.index->n_rows(), execution,
                  [&](std::size_t begin, std::size_t end, auto add) {
                    const Stretch range{static_cast<RowId>(begin), static_cast<RowId>(end)};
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
              if (part.heads[node].unit >= 0) return;
              const std::int32_t number = shared.number_of(part.leaf(node));
              if (number >= 0) add(query, number);
            });
          }
        }) {}

  Lists<Link> of_member;
  Lists<std::int32_t> of_query;
};

// Adds to each query's sum the pairs of its leaf in one tree with its shared leaves. A pair of two
// shared leaves is left to the one in the earlier tree.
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
        arrivals_(2 * order.size()),
        overlaps_(shared.leaves.size()) {}

  void operator()(std::size_t tree, double* sums) {
    const model::RowLeaves::Cell* cells = queries_->leaves.of_tree(tree);
    for (std::size_t i = 0; i < order_->size(); ++i) {
      arrivals_[i] = {cells[queries_->rows[(*order_)[i]]], (*order_)[i]};
    }
    std::size_t size = 0;
    read_ahead<Arrival>({arrivals_.data(), order_->size()}, [&](Arrival arrival) {
      arrivals_[size] = {model::RowLeaves::leaf(arrival.key), arrival.index};
      size += queries_->counts(arrival.key) ? 1 : 0;
    });
    const Arrival* sorted = radix_sort(arrivals_.data(), arrivals_.data() + size, size);
    for (const Arrival* first = sorted; first != sorted + size;) {
      const Arrival* last = std::find_if(first, sorted + size, [&](Arrival other) {
        return other.key != first->key || classes_[other.index] != classes_[first->index];
      });
      add_pairs(queries_->index->tree(tree).leaf(first->key),
                {first, static_cast<std::size_t>(last - first)}, sums);
      first = last;
    }
  }

 private:
  // A leaf, and a query that reaches it.
  using Arrival = Keyed<std::uint32_t>;

  struct LinkedMember {
    Span<const Link> links;
    double weight;
  };

  // Calls use(link, weight) for the members' links to the shared leaves from number `lowest` on,
  // and returns how many there were.
  template <class Use>
  std::size_t for_each_link(std::int32_t lowest, Use use) {
    // Enough members ahead to hide a miss of the cache.
    constexpr std::size_t kAhead = 6;
    std::size_t count = 0;
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Span<const Link> coming = members_[std::min(i + kAhead, members_.size() - 1)].links;
      for (std::size_t next = 0; next < coming.size; next += kCacheLine / sizeof(Link)) {
        __builtin_prefetch(&coming[coming.size - 1 - next]);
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

  // For queries of one class in one leaf.
  void add_pairs(const Leaf& leaf, Span<const Arrival> arrivals, double* sums) {
    // Clearing an overlap through its link costs as much as clearing this many in a row.
    constexpr std::size_t kClearedPerLink = 8;
    const Stretch peers = queries_->index->of_class(classes_[arrivals[0].index]);
    const std::int32_t own = shared_->number_of(leaf);
    const std::int32_t lowest = std::max(own, 0);
    members_.clear();
    leaf.for_each_member(peers, [&](RowId position, float weight) {
      members_.push_back({links_->of_member[position], weight});
    });
    double* overlaps = overlaps_.data();
    const std::size_t n_links = for_each_link(
        lowest, [&](Link link, double weight) { overlaps[link.leaf] += weight * link.weight; });
    if (n_links == 0) return;

    // Every other pair occurs in two orders.
    if (own >= 0) overlaps[own] /= 2;
    const double* scales = shared_->scales.data();
    for (const Arrival arrival : arrivals) {
      const Span<const std::int32_t> others = links_->of_query[arrival.index];
      double sum = 0;
      for (std::size_t i = others.size; i > 0 && others[i - 1] >= lowest; --i) {
        sum += overlaps[others[i - 1]] * scales[others[i - 1]];
      }
      sums[arrival.index] += 2 * sum / leaf.unit;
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
  Buffer<Arrival> arrivals_;
  std::vector<LinkedMember> members_;
  // By shared leaf; zero between leaves.
  std::vector<double> overlaps_;
};

// By query, the sum over the pairs that hold a shared leaf, before any division by its trees.
std::vector<double> sum_shared_pairs(const Queries& queries, Span<const std::int32_t> classes,
                                     const SharedLeaves& shared, const Execution& execution) {
  if (shared.leaves.empty()) return std::vector<double>(queries.size());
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
  return sum_over_trees(*queries.index, queries.size(), execution, [&](Tasks& tasks) {
    return PairAdder(queries, classes, order, shared, links, tasks);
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
  const double halfway = shared.leaves.empty() ? 0 : 0.7;
  const std::vector<double> shared_sums =
      sum_shared_pairs(queries, classes, shared, part_of(execution, 0, halfway));

  std::vector<double> sums(queries.size(), kNaN);
  for_each_query(queries, part_of(execution, halfway, 1), [&] {
    return [&](RowKernel& kernel, std::size_t query) {
      kernel.find_leaves(query);
      if (!kernel.has_trees()) return;
      kernel.set_aside([&](const Leaf& leaf) { return shared.number_of(leaf) >= 0; });
      const Stretch peers = index.of_class(classes[query]);
      const double sum =
          kernel.sum_squares(peers) + (shared_sums[query] / (kernel.divisor() * kernel.divisor()));
      // A row's proximity to itself is 0 for RF-GAP, and otherwise 1.
      const bool holds_itself =
          index.kind() != ProximityKind::gap && peers.holds(queries.position(query));
      sums[query] = holds_itself ? std::max(sum - 1, 0.0) : sum;
    };
  });
  return sums;
}

}  // namespace gapforest::proximity
