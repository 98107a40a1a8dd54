#include "split/fetch/sparse_reader.hpp"

#include <algorithm>
#include <limits>

#include "base/code_path.hpp"
#include "base/prefetch.hpp"
#include "base/search.hpp"

namespace gapforest::split {
namespace {

const CodePath kEntriesPath("split.fetch.entries");

}  // namespace

void densify(const NodeColumn& column, int n_rows, Code* target) {
  std::fill_n(target, n_rows, column.range.low);
  for (int i = 0; i < column.count; ++i) target[column.indices[i]] = column.codes[i];
}

SparseReader::SparseReader(const data::Table& table, std::size_t n_drawn, bool allows_sparse)
    : table_(&table),
      kernels_(&simd::chosen_kernels<Kernels>()),
      n_drawn_(n_drawn),
      allows_sparse_(allows_sparse) {}

void SparseReader::start_node(const NodeRows& rows) {
  rows_ = rows.numbers;
  count_ = rows.count;
  has_serials_ = false;
  const auto* matrix = std::get_if<SparseMatrix>(&table_->source);
  if (matrix != nullptr && allows_sparse_) stamp_features(*matrix);
}

// Most features of a sparse matrix have no entry in a small node. Going through the node's rows
// finds those that do, at less cost than going through every drawn column.
void SparseReader::stamp_features(const SparseMatrix& matrix) {
  // About the cost of reading one column, in entries stamped.
  constexpr std::size_t kColumnCost = 64;
  const std::size_t entries_per_row = 1 + (table_->entries.size() / table_->n_rows());
  knows_features_ = count_ * entries_per_row < n_drawn_ * kColumnCost;
  if (!knows_features_) return;
  if (++stamp_ == 0 || feature_stamps_.empty()) {
    feature_stamps_.assign(matrix.n_columns, 0);
    stamp_ = 1;
  }
  std::uint16_t* stamps = feature_stamps_.data();
  const std::uint16_t stamp = stamp_;
  for (int i = 0; i < count_; ++i) {
    const std::size_t row = table_->source_rows[rows_[i]];
    matrix.for_each_cell(row, row + 1,
                         [=](auto, std::size_t column, auto) { stamps[column] = stamp; });
  }
}

void SparseReader::prefetch(Span<const FeatureId> features) const {
  if (knows_features_) return;
  for (const FeatureId feature : features) {
    prefetch_line(&table_->columns[feature]);
    prefetch_line(table_->entries_of(feature).data);
  }
}

NodeColumn SparseReader::read(FeatureId feature, std::int32_t* indices, Code* codes) {
  kEntriesPath.mark();
  const int n_entries = intersect(table_->entries_of(feature), indices, codes);
  const Code zero = table_->columns[feature].zero_code;
  data::CodeRange range =
      n_entries > 0 ? kernels_->range_of(codes, n_entries) : data::CodeRange{zero, zero};
  if (n_entries == count_) return {codes, count_, nullptr, range};
  range = {std::min(range.low, zero), std::max(range.high, zero)};
  // A sparse column can leave out only its lowest code.
  if (allows_sparse_ && range.low == zero) return {codes, n_entries, indices, range};
  Code* entry_codes = entry_codes_.at_least(n_entries);
  std::copy_n(codes, n_entries, entry_codes);
  densify({entry_codes, n_entries, indices, {zero, zero}}, count_, codes);
  return {codes, count_, nullptr, range};
}

// Writes the indices and codes of the entries that are in the node, and returns their number. To
// avoid a branch, each loop writes every item, and moves on only after those that it keeps.
int SparseReader::intersect(Span<const data::Entry> entries, std::int32_t* indices, Code* codes) {
  // About the cost of a binary search, in entries scanned.
  constexpr std::size_t kSearchCost = 32;
  int n_kept = 0;
  if (count_ * kSearchCost < entries.size) {
    for (int i = 0; i < count_; ++i) {
      const auto is_before = [&, row = rows_[i]](int entry) { return entries[entry].row < row; };
      const data::Entry entry =
          entries[partition_point(static_cast<int>(entries.size) - 1, is_before)];
      indices[n_kept] = i;
      codes[n_kept] = entry.code;
      n_kept += static_cast<int>(entry.row == rows_[i]);
    }
    return n_kept;
  }
  if (!has_serials_) number_rows();
  const std::uint32_t first = first_serial_;
  const std::uint32_t* serial_of_row = serial_of_row_.data();
  for (const data::Entry entry : entries) {
    const std::uint32_t serial = serial_of_row[entry.row];
    indices[n_kept] = static_cast<std::int32_t>(serial - first);
    codes[n_kept] = entry.code;
    n_kept += static_cast<int>(serial >= first);
  }
  return n_kept;
}

void SparseReader::number_rows() {
  if (serial_of_row_.empty() || next_serial_ > std::numeric_limits<std::uint32_t>::max() - count_) {
    serial_of_row_.assign(table_->n_rows(), 0);
    next_serial_ = 1;
  }
  const std::uint32_t first = first_serial_ = next_serial_;
  next_serial_ += count_;
  std::uint32_t* serial_of_row = serial_of_row_.data();
#pragma GCC unroll 4
  for (int i = 0, count = count_; i < count; ++i) serial_of_row[rows_[i]] = first + i;
  has_serials_ = true;
}

}  // namespace gapforest::split
