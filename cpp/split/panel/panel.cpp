#include "split/panel/panel.hpp"

#include <algorithm>

#include "base/code_path.hpp"

namespace gapforest::split {
namespace {

const CodePath kAllRowsPath("split.panel.all_rows");
const CodePath kSharedPath("split.panel.shared");
const CodePath kFewRowsPath("split.panel.few_rows");

static_assert(kStripBlock * sizeof(std::uint16_t) <= data::kColumnPadding);

// A column at a time, so that the cache misses of its rows overlap.
template <class Packed, class Cell>
void copy_rows(const StripSource& source, std::size_t n_lanes, const NodeRows& rows, Cell* cells) {
  const Span<const RowId> numbers{rows.numbers, static_cast<std::size_t>(rows.count)};
  for (std::size_t lane = 0; lane < n_lanes; ++lane) {
    const auto* codes = static_cast<const Packed*>(source.columns[lane]);
    const CellMap map = source.maps[lane];
    for (const std::size_t row : numbers) {
      const unsigned code = codes[row];
      cells[(row * kStripWidth) + lane] = sizeof(Cell) < sizeof(Packed) ? map.of(code) : code;
    }
  }
}

}  // namespace

Panel::Panel(const data::Table& table, bool keeps_codes)
    : table_(&table),
      kernels_(&simd::chosen_kernels<PanelKernels>()),
      cell_width_(keeps_codes ? table.width : 1),
      strip_bytes_(divide_up(table.n_rows(), kStripBlock) * kStripBlock * kStripWidth *
                   cell_width_) {}

CellMap Panel::map_of(FeatureId feature) const {
  if (cell_width_ == table_->width) return {};
  return {static_cast<unsigned>(std::max(bit_width(table_->columns[feature].highest) - 8, 0))};
}

Strip Panel::strip_at(std::size_t index) const {
  return {&cells_[index * strip_bytes_], static_cast<int>(cell_width_)};
}

void Panel::start_depth(Span<const FeatureId> features, std::size_t n_rows) {
  // Copying one row cell by cell costs about as much as transposing this many.
  constexpr std::size_t kRowsPerCopy = 24;
  if (has_all_rows_ &&
      std::equal(features.begin(), features.end(), features_.begin(), features_.end())) {
    kSharedPath.mark();
    return;
  }
  features_.assign(features.begin(), features.end());
  sources_.resize(divide_up(features.size, kStripWidth));
  // Idle lanes are searched too, so they must hold something.
  if (cells_.size() < sources_.size() * strip_bytes_) {
    cells_ = Buffer<std::uint8_t>(sources_.size() * strip_bytes_);
    std::fill_n(cells_.data(), cells_.size(), 0);
  }
  has_all_rows_ = n_rows * kRowsPerCopy >= table_->n_rows();
  (has_all_rows_ ? kAllRowsPath : kFewRowsPath).mark();
  const std::size_t column_bytes = table_->column_stride() * table_->width;
  for (std::size_t index = 0; index < sources_.size(); ++index) {
    StripSource& source = sources_[index];
    source.code_width = static_cast<int>(table_->width);
    for (std::size_t lane = 0; lane < kStripWidth; ++lane) {
      const FeatureId feature = features[std::min((index * kStripWidth) + lane, features.size - 1)];
      source.columns[lane] = &table_->by_column[feature * column_bytes];
      source.maps[lane] = map_of(feature);
    }
    if (has_all_rows_) kernels_->fill(source, table_->n_rows(), strip_at(index));
  }
}

Strip Panel::strip(std::size_t index, const NodeRows& rows) {
  const Strip strip = strip_at(index);
  if (has_all_rows_) return strip;
  const StripSource& source = sources_[index];
  const std::size_t n_lanes =
      std::min<std::size_t>(features_.size() - (index * kStripWidth), kStripWidth);
  if (cell_width_ == 2) {
    copy_rows<std::uint16_t>(source, n_lanes, rows, static_cast<std::uint16_t*>(strip.cells));
  } else if (source.code_width == 2) {
    copy_rows<std::uint16_t>(source, n_lanes, rows, static_cast<std::uint8_t*>(strip.cells));
  } else {
    copy_rows<std::uint8_t>(source, n_lanes, rows, static_cast<std::uint8_t*>(strip.cells));
  }
  return strip;
}

// If the cells are the codes, they are read instead, since they are still in the cache.
void Panel::read(std::size_t place, const NodeRows& rows, Code* codes) const {
  const auto copy = [&](const auto* source, std::size_t stride) {
#pragma GCC unroll 4
    for (int i = 0, count = rows.count; i < count; ++i) codes[i] = source[rows.numbers[i] * stride];
  };
  const std::size_t lane = place % kStripWidth;
  const StripSource& source = sources_[place / kStripWidth];
  const void* cells = strip_at(place / kStripWidth).cells;
  if (source.maps[lane].shift > 0) {
    copy(static_cast<const std::uint16_t*>(source.columns[lane]), 1);
  } else if (cell_width_ == 2) {
    copy(static_cast<const std::uint16_t*>(cells) + lane, kStripWidth);
  } else {
    copy(static_cast<const std::uint8_t*>(cells) + lane, kStripWidth);
  }
}

}  // namespace gapforest::split
