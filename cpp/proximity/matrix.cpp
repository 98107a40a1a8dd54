// The matrix is built in one pass, since counting a row's entries costs as much as computing them.
// Its size is estimated from a sample of the queries, and that much memory is reserved. Threads
// write consecutive queries into small chunks, which are copied into place in their order.
#include "proximity/matrix.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <numeric>
#include <string>
#include <utility>

#include "proximity/query_loop.hpp"
#include "proximity/top_k.hpp"

namespace gapforest::proximity {
namespace {

// The most entries that 32-bit offsets can count and half of the memory can hold.
double max_entries(const Execution& execution) {
  return std::min<double>(
      std::numeric_limits<std::int32_t>::max(),
      static_cast<double>(execution.memory) / 2 / (sizeof(RowId) + sizeof(float)));
}

void require_room(double n_entries, const Execution& execution) {
  if (n_entries <= max_entries(execution)) return;
  const auto millions = [](double count) { return std::to_string(std::llround(count / 1e6)); };
  throw TooLarge("The result would hold about " + millions(n_entries) +
                 " million proximities, and the limit on this machine is " +
                 millions(max_entries(execution)) + " million.");
}

// The entries of some consecutive queries.
struct Chunk {
  Buffer<RowId> rows;
  Buffer<float> weights;
  std::size_t size = 0;

  void make_room(std::size_t more) {
    if (size + more <= rows.size()) return;
    Chunk larger{Buffer<RowId>(2 * (size + more)), Buffer<float>(2 * (size + more)), size};
    copy_to(larger, 0);
    *this = std::move(larger);
  }

  // Appends `more` entries, and returns where to write them.
  std::pair<RowId*, float*> extend(std::size_t more) {
    make_room(more);
    const std::size_t first = std::exchange(size, size + more);
    return {rows.data() + first, weights.data() + first};
  }

  void copy_to(const Chunk& whole, std::size_t offset) const {
    std::copy_n(rows.data(), size, whole.rows.data() + offset);
    std::copy_n(weights.data(), size, whole.weights.data() + offset);
  }
};

// Concatenates numbered chunks, which may arrive in any order. One that is early is parked, and the
// thread that fills the hole before it copies it, so no thread waits for another. Reserved memory
// that is never written costs nothing.
class ChunkJoiner {
 public:
  explicit ChunkJoiner(std::size_t capacity)
      : whole_{Buffer<RowId>(capacity), Buffer<float>(capacity), 0} {}

  // Takes the chunk's entries, and leaves it empty.
  void add(std::size_t number, Chunk& chunk, const Execution& execution) {
    std::unique_lock lock(mutex_);
    n_entries_ += chunk.size;
    require_room(static_cast<double>(n_entries_), execution);
    parked_.emplace(number, std::exchange(chunk, {}));
    while (!parked_.empty() && parked_.begin()->first == n_placed_ &&
           whole_.size + parked_.begin()->second.size <= whole_.rows.size()) {
      Chunk next = std::move(parked_.extract(parked_.begin()).mapped());
      const std::size_t offset = std::exchange(whole_.size, whole_.size + next.size);
      ++n_placed_;
      lock.unlock();
      next.copy_to(whole_, offset);
      next.size = 0;
      lock.lock();
      spare_.push_back(std::move(next));
    }
    if (spare_.empty()) return;
    chunk = std::move(spare_.back());
    spare_.pop_back();
  }

  // Chunks are still parked only if the estimate of the size was too low.
  Chunk finish() {
    whole_.make_room(n_entries_ - whole_.size);
    for (const auto& [number, chunk] : parked_) {
      chunk.copy_to(whole_, std::exchange(whole_.size, whole_.size + chunk.size));
    }
    return std::move(whole_);
  }

 private:
  std::mutex mutex_;
  Chunk whole_;
  std::size_t n_entries_ = 0;
  std::size_t n_placed_ = 0;
  std::map<std::size_t, Chunk> parked_;
  std::vector<Chunk> spare_;
};

// One thread's writer, which appends a query's entries to a chunk, sorted by row.
class RowWriter {
 public:
  // Writes whole rows if `dense_leaves` is null, and otherwise the `top_k` largest entries.
  RowWriter(const LeafIndex& index, const DenseLeaves* dense_leaves, std::size_t top_k)
      : marks_(divide_up(index.n_rows(), kMarksPerWord)), n_before_(marks_.size()) {
    if (dense_leaves != nullptr) top_k_.emplace(index, *dense_leaves, top_k);
  }

  // Returns the number of entries.
  std::size_t write(RowAccumulator& accumulator, std::size_t query, Chunk& chunk) {
    if (top_k_) {
      const Span<const Entry> entries = top_k_->of(accumulator, query);
      return append_sorted(entries.size, chunk, [&](std::size_t i) { return entries[i]; });
    }
    accumulator.find_leaves(query);
    const RowWeights row = accumulator.weights();
    // sort_by_row passes over its whole bit set. This many words cost as much as radix-sorting one
    // entry.
    constexpr std::size_t kWordsPerEntry = 8;
    if (marks_.size() <= kWordsPerEntry * row.size) return append_ranked(accumulator, row, chunk);
    return append_sorted(row.size, chunk,
                         [&](std::size_t i) { return make_entry(row.rows[i], row.weights[i]); });
  }

 private:
  static constexpr std::size_t kMarksPerWord = 64;

  template <class EntryAt>
  std::size_t append_sorted(std::size_t size, Chunk& chunk, EntryAt entry_at) {
    Entry* entries = unsorted_.at_least(2 * size);
    for (std::size_t i = 0; i < size; ++i) entries[i] = entry_at(i);
    entries = radix_sort(entries, entries + size, size);
    const auto [rows, weights] = chunk.extend(size);
    for (std::size_t i = 0; i < size; ++i) {
      rows[i] = static_cast<RowId>(entries[i].key);
      weights[i] = weight_of(entries[i]);
    }
    return size;
  }

  std::size_t append_ranked(const RowAccumulator& accumulator, RowWeights row, Chunk& chunk) {
    const auto [rows, weights] = chunk.extend(row.size);
    accumulator.kernels().sort_by_row(row.rows, row.weights, row.size, marks_.data(),
                                      n_before_.data(), marks_.size(), rows, weights);
    return row.size;
  }

  std::optional<TopK> top_k_;
  Buffer<Entry> unsorted_;
  std::vector<std::uint64_t> marks_;
  std::vector<std::uint32_t> n_before_;
};

// The number of entries to reserve, which is nearly always enough. Only if the sample leaves in
// doubt whether they fit the memory are they counted. Throws TooLarge if they do not.
std::size_t plan_capacity(const Queries& queries, std::size_t top_k, const Execution& execution) {
  constexpr std::size_t kSamples = 200;
  constexpr double kSamplingMargin = 1.3;
  // Up to here, reserve the worst case and take no sample.
  constexpr double kFewEntries = 1U << 20U;
  const double most = static_cast<double>(queries.size()) * static_cast<double>(top_k);
  if (most <= std::min(kFewEntries, max_entries(execution))) return static_cast<std::size_t>(most);

  const auto make_counter = [&] {
    return [&](RowAccumulator& accumulator, std::size_t query) {
      const auto fills_row = [&](const Leaf& leaf) { return leaf.n_members >= top_k; };
      const std::vector<ScaledLeaf>& leaves = accumulator.find_leaves(query);
      if (std::any_of(leaves.begin(), leaves.end(), fills_row)) return top_k;
      return std::min(accumulator.entries().size, top_k);
    };
  };
  const double estimate = estimate_total(queries, kSamples, execution, make_counter);
  if (estimate > kSamplingMargin * max_entries(execution)) require_room(estimate, execution);
  double capacity = std::min(most, kSamplingMargin * estimate);
  if (capacity > max_entries(execution)) {
    require_feasible(queries, execution, make_counter);
    capacity = estimate_total(queries, queries.size(), execution, make_counter);
    require_room(capacity, execution);
  }
  return static_cast<std::size_t>(std::ceil(capacity));
}

}  // namespace

ProximityEntries proximity_matrix(const Queries& queries, std::size_t top_k,
                                  const Execution& execution) {
  // A chunk of this many entries stays in the second-level cache until it is copied.
  constexpr std::size_t kChunkEntries = 1U << 13U;
  constexpr std::size_t kMaxChunkQueries = 256;
  const LeafIndex& index = *queries.index;
  require(top_k >= 1, "top_k must be at least 1.");
  top_k = std::min(top_k, index.n_rows());
  const std::size_t capacity = plan_capacity(queries, top_k, execution);
  std::optional<DenseLeaves> dense_leaves;
  if (top_k < index.n_rows()) dense_leaves.emplace(queries, execution);
  const auto make_writer = [&] {
    return RowWriter(index, dense_leaves ? &*dense_leaves : nullptr, top_k);
  };
  require_feasible(queries, execution, [&] {
    return
        [writer = make_writer(), chunk = Chunk()](RowAccumulator& accumulator, auto query) mutable {
          chunk.size = 0;
          writer.write(accumulator, query, chunk);
        };
  });

  // Queries are taken in their own order, not by locality, so that few chunks are parked.
  const std::size_t n_fitting = kChunkEntries * queries.size() / (capacity + 1);
  const Blocks blocks{queries.size(), std::clamp<std::size_t>(n_fitting, 1, kMaxChunkQueries)};
  std::vector<std::int32_t> offsets(queries.size() + 1);
  ChunkJoiner joiner(capacity);
  parallel_for(execution, blocks.count(), [&](Tasks& tasks) {
    RowAccumulator accumulator(queries, tasks);
    RowWriter writer = make_writer();
    Chunk chunk;
    while (const auto block = tasks.next()) {
      for (std::size_t query = blocks.begin(*block); query < blocks.end(*block); ++query) {
        offsets[query + 1] = static_cast<std::int32_t>(writer.write(accumulator, query, chunk));
      }
      joiner.add(*block, chunk, execution);
    }
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  Chunk whole = joiner.finish();
  return {std::move(offsets), std::move(whole.rows), std::move(whole.weights)};
}

ProximityEntries nearest_rows(const Queries& queries, std::size_t count,
                              const Execution& execution) {
  require(count >= 1, "k must be at least 1.");
  require_room(static_cast<double>(queries.size()) * static_cast<double>(count), execution);
  const std::size_t total = queries.size() * count;
  ProximityEntries nearest{{}, Buffer<RowId>(total), Buffer<float>(total)};
  const DenseLeaves dense_leaves(queries, execution);

  for_each_query(queries, execution, [&] {
    // One more, as the query itself may be among them.
    return [&, top = TopK(*queries.index, dense_leaves, count + 1)](RowAccumulator& accumulator,
                                                                    std::size_t query) mutable {
      const RowId own = queries.are_training_rows ? queries.rows[query] : -1;
      RowId* rows = nearest.rows.data() + (query * count);
      float* weights = nearest.weights.data() + (query * count);
      std::size_t size = 0;
      for (const Entry entry : top.of(accumulator, query)) {
        if (size == count || static_cast<RowId>(entry.key) == own) continue;
        rows[size] = static_cast<RowId>(entry.key);
        weights[size++] = weight_of(entry);
      }
      std::fill(rows + size, rows + count, -1);
      std::fill(weights + size, weights + count, 0.0F);
    };
  });
  return nearest;
}

}  // namespace gapforest::proximity
