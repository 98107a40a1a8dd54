// The inner loops that all searches share. They are written once and compiled for each instruction
// set, and every build gives the same bits: real sums are taken in one fixed order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.hpp"
#include "split/node_column.hpp"

namespace gapforest {

// Weighted sums of 1, of (target - origin) and of its square.
struct Moments {
  double weight;
  double first;
  double second;
  bool is_constant;
};

// The cells on both sides of a cut: the place of one with the greatest code that goes left, and
// that of one with the least that goes right.
struct Neighbours {
  int left;
  int right;
  // Whether any other cell has one of their codes.
  bool are_shared;
};

// The arrays of a node that a split reorders, and room for as many items of each kind.
struct RowArrays {
  int count;
  RowId* rows;
  // n_reals x stride.
  double* reals;
  std::size_t n_reals;
  std::size_t stride;
  double* spare;
};

struct Kernels {
  // Widens the range of each column to cover its codes from `begin` to `end`, which is greater.
  void (*cover)(NodeColumn* columns, std::size_t n_columns, int begin, int end);
  // Neither side may be empty.
  Neighbours (*neighbours)(const Code* codes, int count, Code cut);
  Moments (*moments)(const double* weights, const double* targets, int count, double origin);
  // A stable partition, which writes nothing beyond the node. Returns the number that go left.
  int (*partition)(const Code* codes, Code cut, const RowArrays& arrays);

  static const Kernels baseline, avx2, avx512;
};

}  // namespace gapforest
