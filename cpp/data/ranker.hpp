// Ranks one column at a time. Zeros are never sorted, which serves sparse matrices and images.
#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.hpp"
#include "base/parallel.hpp"
#include "base/radix_sort.hpp"
#include "data/kernels.hpp"
#include "data/table.hpp"

namespace gapforest::data {

class Ranker {
 public:
  // A cell that is not zero: `key` is its code, and `index` its position in `values`.
  using Cell = Keyed<std::uint32_t>;

  // A long column is sorted on all the threads of `execution`.
  explicit Ranker(Execution execution);

  // `has_more_zeros`: the column also has zeros that `values` leaves out. Real is float or double.
  template <class Real>
  Column rank(Span<const Real> values, bool has_more_zeros);

  // The cells of the column just ranked, in no particular order.
  [[nodiscard]] Span<Cell> cells() const { return cells_; }
  // That column's highest code, which may be the code of zero.
  [[nodiscard]] Code highest() const { return highest_; }

  // Lets neighbouring ranks share codes, if they do not fit two bytes.
  void merge_ranks(Column& column);

  // The cells by rising position. Afterwards `cells` is no longer valid.
  std::vector<Entry> entries();

 private:
  Column rank_by_table(const ListedKeys& listed, bool has_zero);
  void sort(std::size_t count);
  void sort_in_parts(std::size_t count);
  void rank_keys(Span<Cell> cells);
  template <class Real>
  void rank_values(Span<Cell> cells, const Real* values);

  Execution execution_;
  const Kernels* kernels_;
  Buffer<Cell> first_;
  Buffer<Cell> second_;
  Buffer<Keyed<std::uint64_t>> tied_;
  Buffer<Code> slots_;
  Span<Cell> cells_;
  Code highest_ = 0;
};

}  // namespace gapforest::data
