// A forest as a few flat arrays, tree after tree: the form that is saved and pickled.
// The names and meanings are part of the file format (docs/file-format.md).
#pragma once

#include <cstdint>

#include "model/forest.hpp"

namespace gapforest::model {

// Views, so that the arrays are written and read where NumPy keeps them.
// Lengths stand in for offsets: they are small, so they narrow and compress well.
struct TreeArrays {
  // By tree.
  Span<std::uint64_t> seeds;
  Span<std::uint32_t> node_counts;
  Span<std::uint32_t> vector_counts;
  Span<std::uint32_t> level_set_counts;
  Span<std::uint32_t> order_counts;
  Span<std::uint32_t> projection_counts;

  // By node.
  Span<std::uint8_t> kinds;
  Span<NodeId> left;
  Span<std::uint32_t> features;
  Span<double> values;
  Span<std::uint8_t> missing_goes_right;
  Span<std::uint32_t> row_counts;
  Span<double> weights;
  Span<double> impurities;

  // By leaf vector, then by entry.
  Span<std::uint32_t> vector_lengths;
  Span<Slot> vector_slots;
  Span<double> vector_values;

  // By level set, then by level.
  Span<std::uint32_t> level_set_lengths;
  Span<Level> levels;

  // By order, then by level.
  Span<std::uint32_t> order_lengths;
  Span<Rank> ranks;

  // By term of each projection.
  Span<FeatureId> projection_features;
  Span<double> projection_weights;

  // Calls use(name, array) for every array.
  template <class Use>
  void for_each(Use use) {
    use("seeds", seeds);
    use("node_counts", node_counts);
    use("vector_counts", vector_counts);
    use("level_set_counts", level_set_counts);
    use("order_counts", order_counts);
    use("projection_counts", projection_counts);
    use("kinds", kinds);
    use("left", left);
    use("features", features);
    use("values", values);
    use("missing_goes_right", missing_goes_right);
    use("row_counts", row_counts);
    use("weights", weights);
    use("impurities", impurities);
    use("vector_lengths", vector_lengths);
    use("vector_slots", vector_slots);
    use("vector_values", vector_values);
    use("level_set_lengths", level_set_lengths);
    use("levels", levels);
    use("order_lengths", order_lengths);
    use("ranks", ranks);
    use("projection_features", projection_features);
    use("projection_weights", projection_weights);
  }
};

// Views with the sizes that `forest` needs, and null pointers for the caller to set.
TreeArrays measure_arrays(const Forest& forest);

// Fills arrays of the sizes that measure_arrays gave.
void flatten(const Forest& forest, TreeArrays arrays);

// Trusts nothing: throws unless the arrays are exactly one or more valid trees.
Forest unflatten(const TreeArrays& arrays, std::size_t n_features, const Outputs& outputs);

}  // namespace gapforest::model
