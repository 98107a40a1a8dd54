// Rows enter a Fenwick tree over the ranks of their risks, latest first. Each event then reads off
// the weight of the rows that outlived it with a lower risk, so all pairs take O(n log n).
#include "oob/concordance.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "task/survival.hpp"

namespace gapforest::oob {
namespace {

class FenwickTree {
 public:
  explicit FenwickTree(std::size_t size) : sums_(size) {}

  void add(std::size_t place, double weight) {
    for (; place < sums_.size(); place |= place + 1) sums_[place] += weight;
  }

  [[nodiscard]] double sum_below(std::size_t end) const {
    double sum = 0;
    for (; end > 0; end &= end - 1) sum += sums_[end - 1];
    return sum;
  }

 private:
  std::vector<double> sums_;
};

// A row's place in the order of the risks, and the range of places that tie with it.
struct Rank {
  std::uint32_t own;
  std::uint32_t first_tie;
  std::uint32_t end_of_ties;
};

// By row. Only those in `rows` are set.
std::vector<Rank> rank_risks(const std::vector<RowId>& rows, Span<const double> risks,
                             double tolerance) {
  std::vector<std::pair<double, RowId>> sorted(rows.size());
  std::transform(rows.begin(), rows.end(), sorted.begin(),
                 [&](RowId row) { return std::pair(risks[row], row); });
  std::sort(sorted.begin(), sorted.end());
  std::vector<Rank> ranks(risks.size);
  for (Rank rank{0, 0, 0}; rank.own < sorted.size(); ++rank.own) {
    const auto [risk, row] = sorted[rank.own];
    while (risk - sorted[rank.first_tie].first > tolerance) ++rank.first_tie;
    while (rank.end_of_ties < sorted.size() && sorted[rank.end_of_ties].first - risk <= tolerance) {
      ++rank.end_of_ties;
    }
    ranks[row] = rank;
  }
  return ranks;
}

}  // namespace

double concordance(const Targets& stages, Span<const double> risks, Span<const double> weights,
                   double tolerance, const Execution& execution) {
  task::validate_stages(stages, stages.n_rows);
  require(risks.size == stages.n_rows && weights.size == stages.n_rows,
          "There must be one risk and one weight a row.");
  require(tolerance >= 0, "The tolerance must not be negative.");
  std::vector<RowId> rows;
  for (std::size_t row = 0; row < stages.n_rows; ++row) {
    if (weights[row] == 0) continue;
    require(std::isfinite(risks[row]), "Risks must be finite.");
    rows.push_back(static_cast<RowId>(row));
  }
  const std::vector<Rank> ranks = rank_risks(rows, risks, tolerance);
  if (execution.poll) execution.poll();
  rows = task::latest_first(std::move(rows), stages);

  FenwickTree later(rows.size());
  double later_weight = 0;
  double concordant = 0;
  double comparable = 0;
  // Rows of one stage do not outlive each other, so they enter only once all have been compared.
  std::size_t n_entered = 0;
  for (const RowId row : rows) {
    if (!task::is_event(stages.values[row])) continue;
    for (; stages.values[rows[n_entered]] > stages.values[row]; ++n_entered) {
      later.add(ranks[rows[n_entered]].own, weights[rows[n_entered]]);
      later_weight += weights[rows[n_entered]];
    }
    const Rank rank = ranks[row];
    const double lower = (later.sum_below(rank.first_tie) + later.sum_below(rank.end_of_ties)) / 2;
    concordant += weights[row] * lower;
    comparable += weights[row] * later_weight;
  }
  return comparable > 0 ? std::min(concordant / comparable, 1.0) : kNaN;
}

}  // namespace gapforest::oob
