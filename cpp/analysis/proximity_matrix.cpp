#include "analysis/proximity_matrix.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <string>

#include "base/radix_sort.hpp"

namespace gapforest {
namespace {

// A training row as the key, and the bits of its weight. Floats that are not negative compare as
// their bits do.
using Entry = Keyed<std::uint32_t>;

std::int32_t bits_of(double proximity) {
  const auto weight = static_cast<float>(proximity);
  std::int32_t bits = 0;
  std::memcpy(&bits, &weight, sizeof bits);
  return bits;
}

bool heavier(const Entry& first, const Entry& second) {
  return first.index != second.index ? first.index > second.index : first.key < second.key;
}

void write(Span<const Entry> entries, std::size_t offset, const ProximityEntries& result) {
  for (std::size_t i = 0; i < entries.size; ++i) {
    result.rows[offset + i] = static_cast<RowId>(entries[i].key);
    std::memcpy(&result.weights[offset + i], &entries[i].index, sizeof(float));
  }
}

// Keeps the heaviest entries of a row. Most fail one comparison with the lightest weight kept.
class Heaviest {
 public:
  Heaviest(const LeafIndex& index, std::size_t count)
      : index_(&index), count_(std::min(count, index.n_rows())), kept_((2 * count_) + kSlack) {}

  // In no particular order, without the position `excluded`.
  Span<Entry> of(RowKernel& kernel, std::size_t query, RowId excluded) {
    Entry* kept = kept_.data();
    std::size_t size = 0;
    std::int32_t lightest = 0;
    const auto prune = [&] {
      std::nth_element(kept, kept + count_ - 1, kept + size, heavier);
      size = count_;
      lightest = kept[count_ - 1].index;
    };
    kernel.for_each_entry(query, [&](RowId position, double proximity) {
      const std::int32_t bits = bits_of(proximity);
      if (bits < lightest || position == excluded) return;
      kept[size++] = {static_cast<std::uint32_t>(index_->row_at(position)), bits};
      if (size == kept_.size()) prune();
    });
    if (size > count_) prune();
    return {kept, size};
  }

 private:
  // Keeps pruning rare when only one or two entries are wanted.
  static constexpr std::size_t kSlack = 8;

  const LeafIndex* index_;
  std::size_t count_;
  Buffer<Entry> kept_;
};

// What 32-bit offsets can count, and half of the machine's memory can hold.
double most_entries() {
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return std::min<double>(std::numeric_limits<std::int32_t>::max(),
                          memory / 2 / (sizeof(RowId) + sizeof(float)));
}

[[noreturn]] void refuse(double n_entries) {
  const auto millions = [](double count) { return std::to_string(std::llround(count / 1e6)); };
  throw TooLarge("The result would hold about " + millions(n_entries) +
                 " million proximities, and the limit on this machine is " +
                 millions(most_entries()) +
                 " million. Keep fewer for each row with top_k (k in nearest_rows), query fewer "
                 "rows, or use proximity_operator, which never forms the matrix.");
}

// Counting all entries costs as much as computing them, so a hopeless case is caught by a sample.
void refuse_if_hopeless(const Queries& queries, std::size_t top_k, const Execution& execution) {
  constexpr double kSamplingMargin = 1.5;
  const double limit = kSamplingMargin * most_entries();
  if (static_cast<double>(queries.size()) * static_cast<double>(top_k) <= limit) return;
  const double estimate = estimate_total(queries, execution, [&](RowKernel& kernel, auto query) {
    return kernel.count_entries(query, top_k);
  });
  if (estimate > limit) refuse(estimate);
}

std::vector<std::int32_t> count_offsets(const Queries& queries, std::size_t top_k,
                                        const Execution& execution) {
  std::vector<std::int32_t> offsets(queries.size() + 1);
  for_each_query(queries, execution, [&] {
    return [&](RowKernel& kernel, std::size_t query) {
      offsets[query + 1] = static_cast<std::int32_t>(kernel.count_entries(query, top_k));
    };
  });
  const double total = std::accumulate(offsets.begin(), offsets.end(), 0.0);
  if (total > most_entries()) refuse(total);
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

// The same execution, for a loop that makes up the progress from `start` to `stop`.
Execution stretch(const Execution& execution, double start, double stop) {
  if (!execution.progress) return execution;
  return {
      execution.threads,
      execution.poll,
      [&execution, start, stop](double share) {
        execution.progress(start + (share * (stop - start)));
      },
  };
}

}  // namespace

ProximityEntries proximity_matrix(const Queries& queries, std::size_t top_k,
                                  const Execution& execution) {
  // Counting first lets each row be written in place, so the matrix is never held twice.
  constexpr double kCountingShare = 0.3;
  require(top_k >= 1, "top_k must be at least 1.");
  top_k = std::min(top_k, queries.index->n_rows());
  refuse_if_hopeless(queries, top_k, execution);
  auto offsets = count_offsets(queries, top_k, stretch(execution, 0, kCountingShare));
  const std::size_t total = offsets.back();
  ProximityEntries matrix{std::move(offsets), Buffer<RowId>(total), Buffer<float>(total)};

  for_each_query(queries, stretch(execution, kCountingShare, 1), [&] {
    return [&, heaviest = Heaviest(*queries.index, top_k), spare = Buffer<Entry>(top_k)](
               RowKernel& kernel, std::size_t query) mutable {
      const Span<Entry> entries = heaviest.of(kernel, query, -1);
      const Entry* by_row = radix_sort(entries.data, spare.data(), entries.size);
      write({by_row, entries.size}, matrix.offsets[query], matrix);
    };
  });
  return matrix;
}

ProximityEntries nearest_rows(const Queries& queries, std::size_t count,
                              const Execution& execution) {
  require(count >= 1, "k must be at least 1.");
  const double n_entries = static_cast<double>(queries.size()) * static_cast<double>(count);
  if (n_entries > most_entries()) refuse(n_entries);
  const std::size_t total = queries.size() * count;
  ProximityEntries nearest{{}, Buffer<RowId>(total), Buffer<float>(total)};

  for_each_query(queries, execution, [&] {
    return [&, heaviest = Heaviest(*queries.index, count)](RowKernel& kernel,
                                                           std::size_t query) mutable {
      const Span<Entry> entries = heaviest.of(kernel, query, queries.position(query));
      std::sort(entries.begin(), entries.end(), heavier);
      write({entries.data, entries.size}, query * count, nearest);
      const std::size_t padding = (query * count) + entries.size;
      std::fill_n(nearest.rows.data() + padding, count - entries.size, -1);
      std::fill_n(nearest.weights.data() + padding, count - entries.size, 0.0F);
    };
  });
  return nearest;
}

}  // namespace gapforest
