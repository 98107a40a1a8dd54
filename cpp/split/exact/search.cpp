// Deals the columns of a batch into vector lanes, sorts them, and has every cut scored.
// kernels.hpp has the method and the terms.
#include "split/exact/search.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/code_path.hpp"
#include "base/radix_sort.hpp"
#include "split/exact/scorer.hpp"

namespace gapforest::split {
namespace {

const CodePath kExactPath("split.exact");
const CodePath kNetworkPath("split.exact.sorting_network");
const CodePath kRadixPath("split.exact.radix_sort");

class ExactSearch final : public CutSearch {
 public:
  explicit ExactSearch(const Problem& problem)
      : options_(&problem.options),
        kernels_(&simd::chosen_kernels<SweepKernels>()),
        scorer_(problem) {
    kExactPath.mark();
  }

  [[nodiscard]] bool takes_sparse_columns() const override { return false; }

  void start_node(const Responses& node, const ChildLimits& limits) override {
    lanes_.count = node.rows->count;
    lanes_.row_bits = bit_width(lanes_.count - 1);
    scorer_.start_node(node, limits);
  }

  Cut best_cut(const Batch& batch, ColumnSet columns) override {
    std::size_t size = 0;
    for_each_column(columns, [&](int j) {
      numbers_[size] = j;
      signs_[size] = options_->sign_of(batch.features[j]);
      columns_[size++] = batch[j];
    });
    Cut best;
    for (std::size_t first = 0; first < size;) {
      const SweepPasses& passes = passes_for(size - first);
      const std::size_t count = std::min<std::size_t>(passes.width, size - first);
      make_room(passes.width);
      sort(passes, {&columns_[first], count});
      const Cut cut = sweep(passes, &columns_[first], {&signs_[first], count});
      if (cut.gain > best.gain) best = {cut.gain, cut.code, numbers_[first + cut.column]};
      first += count;
    }
    return best;
  }

  Cut best_given_cut(const Batch& batch, ColumnSet columns) override {
    make_room(1);
    Cut best;
    for_each_column(columns, [&](int j) {
      const NodeColumn column = batch[j];
      const int sign = options_->sign_of(batch.features[j]);
      write_two_sides(column.codes, batch.cuts[j]);
      const double gain = sweep(kernels_->single, &column, {&sign, 1}).gain;
      if (gain > best.gain) best = {gain, batch.cuts[j], j};
    });
    return best;
  }

 private:
  [[nodiscard]] const SweepPasses& passes_for(std::size_t n_columns) const {
    // The arrays take about 30 bytes for each row and lane. More than this many fall out of the
    // cache.
    constexpr int kMaxCells = 1U << 18U;
    const auto fits = [&](const SweepPasses& passes) {
      return lanes_.count <= kMaxCells / passes.width;
    };
    if (static_cast<int>(n_columns) > kernels_->narrow.width && fits(kernels_->wide)) {
      return kernels_->wide;
    }
    return n_columns > 1 && fits(kernels_->narrow) ? kernels_->narrow : kernels_->single;
  }

  void make_room(int width) {
    const std::size_t n_cells = divide_up(lanes_.count, kSortBlock) * kSortBlock * width;
    lanes_.keys = keys_.at_least(n_cells);
    lanes_.weights = reals_.at_least(3 * n_cells);
    lanes_.terms = lanes_.weights + n_cells;
    lanes_.gains = lanes_.terms + n_cells;
  }

  // Both sorts are stable, so which of them is used changes no sum.
  void sort(const SweepPasses& passes, Span<const NodeColumn> columns) {
    const auto fits_a_key = [&](const NodeColumn& column) {
      return bit_width(column.range.high - column.range.low) + lanes_.row_bits <= kKeyBits;
    };
    if (lanes_.count <= passes.max_network_rows &&
        std::all_of(columns.begin(), columns.end(), fits_a_key)) {
      kNetworkPath.mark();
      passes.sort(lanes_, columns.data, static_cast<int>(columns.size));
      return;
    }
    kRadixPath.mark();
    // The keys of unused lanes must still name rows that exist.
    const std::size_t n_cells = static_cast<std::size_t>(lanes_.count) * passes.width;
    if (static_cast<int>(columns.size) < passes.width) std::fill_n(lanes_.keys, n_cells, 0);
    for (std::size_t lane = 0; lane < columns.size; ++lane) {
      write_sorted_keys(columns[lane], lanes_.keys + lane, passes.width);
    }
  }

  // The passes ask only whether neighbouring codes are equal. So in place of the code, which may
  // not fit, these keys have one bit that flips at each new code.
  void write_sorted_keys(const NodeColumn column, std::int32_t* keys, std::ptrdiff_t width) {
    const int count = lanes_.count;
    Keyed<std::uint32_t>* cells = cells_.at_least(2 * static_cast<std::size_t>(count));
    for (int row = 0; row < count; ++row) {
      cells[row] = {static_cast<std::uint32_t>(column.codes[row] - column.range.low), row};
    }
    cells = radix_sort(cells, cells + count, count);
    const int step = power_of_two(lanes_.row_bits);
    bool is_odd = false;
    std::uint32_t code = 0;
    for (int position = 0; position < count; ++position) {
      is_odd = is_odd != (std::exchange(code, cells[position].key) != cells[position].key);
      keys[position * width] = (static_cast<int>(is_odd) * step) + cells[position].index;
    }
  }

  // Writes one lane of keys, as if the column had just two codes: left and right of `cut`. Each
  // side is filled from its own end. To avoid a branch, a row is written to both, and kept in one.
  void write_two_sides(const Code* codes, Code cut) const {
    const int step = power_of_two(lanes_.row_bits);
    std::int32_t* keys = lanes_.keys;
    for (int row = 0, left = 0, right = lanes_.count - 1; left <= right; ++row) {
      const int goes_right = static_cast<int>(codes[row] > cut);
      keys[left] = keys[right] = (goes_right * step) + row;
      left += 1 - goes_right;
      right -= goes_right;
    }
  }

  // `signs` has the monotonic constraint of each column.
  Cut sweep(const SweepPasses& passes, const NodeColumn* columns, Span<const int> signs) {
    scorer_.score(passes, lanes_, signs);
    const LaneCut best = passes.pick(lanes_, static_cast<int>(signs.size));
    const std::size_t cell = (static_cast<std::size_t>(best.position) * passes.width) + best.lane;
    return {best.gain, columns[best.lane].codes[row_of(lanes_, lanes_.keys[cell])], best.lane};
  }

  const SplitOptions* options_;
  const SweepKernels* kernels_;
  SweepScorer scorer_;
  // The columns to search, and their numbers in the batch.
  std::array<NodeColumn, kMaxBatch> columns_{};
  std::array<int, kMaxBatch> signs_{};
  std::array<int, kMaxBatch> numbers_{};
  SweepLanes lanes_{};
  Buffer<std::int32_t> keys_;
  Buffer<double> reals_;
  Buffer<Keyed<std::uint32_t>> cells_;
};

}  // namespace

std::unique_ptr<CutSearch> make_exact_search(const Problem& problem) {
  return std::make_unique<ExactSearch>(problem);
}

}  // namespace gapforest::split
