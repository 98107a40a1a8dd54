#include "split/panel/panel.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/code_path.hpp"

namespace gapforest::split {
namespace {

const CodePath kAllRowsPath("split.panel.all_rows");
const CodePath kSharedPath("split.panel.shared");
const CodePath kWholePath("split.panel.whole_table");
const CodePath kFewRowsPath("split.panel.few_rows");
const CodePath kFromColumnPath("split.panel.from_column");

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

Buffer<std::uint8_t> Panel::copy_all_features(const Problem& problem, const Execution& execution) {
  Panel panel(problem);
  panel.choose_all_features(problem.n_features());
  Buffer<std::uint8_t> cells(panel.sources_.size() * panel.strip_bytes_);
  panel.cells_ = cells.data();
  parallel_blocks(execution, {panel.sources_.size(), 1}, [&](std::size_t index, std::size_t) {
    panel.kernels_->fill(panel.sources_[index], problem.table.n_rows(), panel.strip_at(index));
  });
  return cells;
}

Panel::Panel(const Problem& problem)
    : table_(&problem.table),
      kernels_(&simd::chosen_kernels<PanelKernels>()),
      cell_width_(problem.options.has_random_cuts() ? table_->width : 1),
      strip_bytes_(divide_up(table_->n_rows(), kStripBlock) * kStripBlock * kStripWidth *
                   cell_width_) {
  if (problem.whole_panel.size() == 0) return;
  kWholePath.mark();
  choose_all_features(problem.n_features());
  places_.resize(sources_.size() * kStripWidth, std::numeric_limits<std::int32_t>::max());
  has_all_rows_ = true;
  cells_ = problem.whole_panel.data();
}

void Panel::choose_all_features(std::size_t n_features) {
  features_.resize(n_features);
  std::iota(features_.begin(), features_.end(), 0);
  find_sources();
}

// Idle lanes repeat the last feature.
void Panel::find_sources() {
  const std::size_t column_bytes = table_->column_stride() * table_->width;
  sources_.resize(divide_up(features_.size(), kStripWidth));
  for (std::size_t column = 0; column < sources_.size() * kStripWidth; ++column) {
    const FeatureId feature = features_[std::min(column, features_.size() - 1)];
    StripSource& source = sources_[column / kStripWidth];
    source.code_width = static_cast<int>(table_->width);
    source.columns[column % kStripWidth] = &table_->by_column[feature * column_bytes];
    source.maps[column % kStripWidth] = map_of(feature);
  }
}

CellMap Panel::map_of(FeatureId feature) const {
  if (cell_width_ == table_->width) return {};
  return {static_cast<unsigned>(std::max(bit_width(table_->columns[feature].highest) - 8, 0))};
}

Strip Panel::strip_at(std::size_t index) const {
  const std::int32_t* places = places_.empty() ? nullptr : &places_[index * kStripWidth];
  return {cells_ + (index * strip_bytes_), static_cast<int>(cell_width_), places};
}

void Panel::start_depth(Span<const FeatureId> drawn, std::size_t n_rows) {
  // Copying one row cell by cell costs about as much as transposing this many.
  constexpr std::size_t kRowsPerCopy = 24;
  if (!places_.empty()) {
    for (std::size_t i = 0; i < drawn.size; ++i) places_[drawn[i]] = static_cast<std::int32_t>(i);
    return;
  }
  if (has_all_rows_ && std::equal(drawn.begin(), drawn.end(), features_.begin(), features_.end())) {
    kSharedPath.mark();
    return;
  }
  features_.assign(drawn.begin(), drawn.end());
  find_sources();
  // Idle lanes are summed too, so they must hold something.
  if (own_cells_.size() < sources_.size() * strip_bytes_) {
    own_cells_ = Buffer<std::uint8_t>(sources_.size() * strip_bytes_);
    cells_ = own_cells_.data();
    std::fill_n(cells_, own_cells_.size(), 0);
  }
  has_all_rows_ = n_rows * kRowsPerCopy >= table_->n_rows();
  (has_all_rows_ ? kAllRowsPath : kFewRowsPath).mark();
  for (std::size_t index = 0; has_all_rows_ && index < sources_.size(); ++index) {
    kernels_->fill(sources_[index], table_->n_rows(), strip_at(index));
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

// If the cells are the codes, a small node reads those, since they are still in the cache.
void Panel::read(std::size_t column, const NodeRows& rows, Code* codes) const {
  // From this size on, they have left the L1 cache, and the column takes fewer lines to read.
  constexpr int kLargeNode = 1024;
  const auto copy = [&](const auto* source, std::size_t stride) {
    // Whole groups, which may reach into the padding, leave no remainder to be mispredicted.
    constexpr int kGroup = 8;
    for (std::ptrdiff_t first = 0, count = rows.count; first < count; first += kGroup) {
      const RowId* numbers = rows.numbers + first;
      for (int i = 0; i < kGroup; ++i) codes[first + i] = source[numbers[i] * stride];
    }
  };
  const std::size_t lane = column % kStripWidth;
  const StripSource& source = sources_[column / kStripWidth];
  const void* cells = strip_at(column / kStripWidth).cells;
  const bool reads_column = source.maps[lane].shift > 0 || rows.count >= kLargeNode;
  if (reads_column) kFromColumnPath.mark();
  if (reads_column && source.code_width == 2) {
    copy(static_cast<const std::uint16_t*>(source.columns[lane]), 1);
  } else if (reads_column) {
    copy(static_cast<const std::uint8_t*>(source.columns[lane]), 1);
  } else if (cell_width_ == 2) {
    copy(static_cast<const std::uint16_t*>(cells) + lane, kStripWidth);
  } else {
    copy(static_cast<const std::uint8_t*>(cells) + lane, kStripWidth);
  }
}

}  // namespace gapforest::split
