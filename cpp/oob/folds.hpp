// Sums over trees that are kept apart by fold, for the standard errors of importances.
//
// A fold is a set of training rows that is independent of the other folds: one row, one group, or
// several of them dealt together. The spread between folds then estimates the error over rows (the
// method of batch means), in memory that does not grow with the number of rows.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "base/parallel.hpp"
#include "base/types.hpp"

namespace gapforest::oob {

struct Folds {
  std::size_t count = 0;
  // By training row, its fold, from 0 to count - 1.
  std::vector<RowId> fold_of;
  // By training row, what it counts for in each tree that left it out of bag. May be 0.
  std::vector<double> weights;
};

// Throws unless each of `n_rows` rows has a fold and a finite weight that is not negative.
void validate(const Folds& folds, std::size_t n_rows);

// Adds the terms of one tree, given by its number, to an array of sums.
using AddTree = std::function<void(std::size_t tree, double* sums)>;

// Returns `n_sums` sums over all trees, which are the same to the bit for any number of threads.
// `make_adder` is called once on each thread, so the function it returns may own scratch space.
std::vector<double> sum_over_trees(std::size_t n_trees, std::size_t n_rows, std::size_t n_sums,
                                   const Execution& execution,
                                   const std::function<AddTree(Tasks&)>& make_adder);

}  // namespace gapforest::oob
