#include "model/arrays.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>

namespace gapforest::model {
namespace {

constexpr const char* kLengthsDiffer = "The forest's arrays do not have the lengths they state.";

// Takes the first `count` elements off `array`, to be written.
template <class T>
T* take(Span<T>& array, std::size_t count) {
  T* first = array.data;
  array = {first + count, array.size - count};
  return first;
}

template <class T, class Items>
void append(Span<T>& array, const Items& items) {
  std::copy(items.begin(), items.end(), take(array, items.size()));
}

void append_count(Span<std::uint32_t>& counts, std::size_t count) {
  *take(counts, 1) = static_cast<std::uint32_t>(count);
}

void append_lengths(Span<std::uint32_t>& lengths, const std::vector<std::uint64_t>& offsets) {
  std::transform(offsets.begin() + 1, offsets.end(), offsets.begin(),
                 take(lengths, offsets.size() - 1), std::minus<>());
}

void append_nodes(TreeArrays& arrays, const std::vector<Node>& nodes) {
  std::uint8_t* kinds = take(arrays.kinds, nodes.size());
  NodeId* left = take(arrays.left, nodes.size());
  std::uint32_t* features = take(arrays.features, nodes.size());
  double* values = take(arrays.values, nodes.size());
  std::uint8_t* missing_goes_right = take(arrays.missing_goes_right, nodes.size());
  const Span<const Node> all{nodes.data(), nodes.size()};
  for (std::size_t id = 0; id < all.size; ++id) {
    const Node node = all[id];
    kinds[id] = node.kind_bits;
    left[id] = node.left;
    features[id] = node.feature;
    values[id] = node.value;
    missing_goes_right[id] = node.missing_goes_right;
  }
}

void append_tree(TreeArrays& arrays, const Tree& tree) {
  *take(arrays.seeds, 1) = tree.seed;
  append_count(arrays.node_counts, tree.nodes.size());
  append_count(arrays.vector_counts, tree.vector_offsets.size() - 1);
  append_count(arrays.level_set_counts, tree.level_offsets.size() - 1);
  append_count(arrays.order_counts, tree.order_offsets.size() - 1);
  append_count(arrays.projection_counts, tree.projections.size());
  append_nodes(arrays, tree.nodes);
  append(arrays.row_counts, tree.row_counts);
  append(arrays.weights, tree.weights);
  append(arrays.impurities, tree.impurities);
  append_lengths(arrays.vector_lengths, tree.vector_offsets);
  append(arrays.vector_slots, tree.vector_slots);
  append(arrays.vector_values, tree.vector_values);
  append_lengths(arrays.level_set_lengths, tree.level_offsets);
  append(arrays.levels, tree.levels);
  append_lengths(arrays.order_lengths, tree.order_offsets);
  append(arrays.ranks, tree.ranks);
  for (const Projection& projection : tree.projections) {
    append(arrays.projection_features, projection.features);
    append(arrays.projection_weights, projection.weights);
  }
}

// A checked read position in several arrays of one length, which it hands out stretch by stretch.
class Cursor {
 public:
  struct Stretch {
    std::size_t begin;
    std::size_t end;

    template <class T>
    [[nodiscard]] std::vector<T> of(Span<T> items) const {
      return {items.data + begin, items.data + end};
    }
  };

  template <class First, class... Others>
  explicit Cursor(const First& first, const Others&... others) : size_(first.size) {
    require(((others.size == size_) && ...), kLengthsDiffer);
  }

  Stretch take(std::uint64_t count) {
    require(count <= size_ - position_, kLengthsDiffer);
    position_ += count;
    return {position_ - count, position_};
  }

  [[nodiscard]] bool is_done() const { return position_ == size_; }

 private:
  std::size_t size_;
  std::size_t position_ = 0;
};

// Reads tree after tree. It checks the lengths; `validate` checks the contents.
class TreeReader {
 public:
  explicit TreeReader(const TreeArrays& arrays)
      : arrays_(&arrays),
        trees_(arrays.seeds, arrays.node_counts, arrays.vector_counts, arrays.level_set_counts,
               arrays.order_counts, arrays.projection_counts),
        nodes_(arrays.kinds, arrays.left, arrays.features, arrays.values, arrays.missing_goes_right,
               arrays.row_counts, arrays.weights, arrays.impurities),
        vectors_(arrays.vector_lengths),
        entries_(arrays.vector_slots, arrays.vector_values),
        level_sets_(arrays.level_set_lengths),
        levels_(arrays.levels),
        orders_(arrays.order_lengths),
        ranks_(arrays.ranks),
        terms_(arrays.projection_features, arrays.projection_weights) {}

  [[nodiscard]] bool has_next() const { return !trees_.is_done(); }

  [[nodiscard]] bool has_read_everything() const {
    return nodes_.is_done() && vectors_.is_done() && entries_.is_done() && level_sets_.is_done() &&
           levels_.is_done() && orders_.is_done() && ranks_.is_done() && terms_.is_done();
  }

  Tree next() {
    const std::size_t t = trees_.take(1).begin;
    Tree tree;
    tree.seed = arrays_->seeds[t];
    read_nodes(tree, arrays_->node_counts[t]);

    tree.vector_offsets =
        offsets_of(vectors_.take(arrays_->vector_counts[t]), arrays_->vector_lengths);
    const auto entries = entries_.take(tree.vector_offsets.back());
    tree.vector_slots = entries.of(arrays_->vector_slots);
    tree.vector_values = entries.of(arrays_->vector_values);

    tree.level_offsets =
        offsets_of(level_sets_.take(arrays_->level_set_counts[t]), arrays_->level_set_lengths);
    tree.levels = levels_.take(tree.level_offsets.back()).of(arrays_->levels);

    tree.order_offsets = offsets_of(orders_.take(arrays_->order_counts[t]), arrays_->order_lengths);
    tree.ranks = ranks_.take(tree.order_offsets.back()).of(arrays_->ranks);

    read_projections(tree, arrays_->projection_counts[t]);
    return tree;
  }

 private:
  static std::vector<std::uint64_t> offsets_of(Cursor::Stretch lists, Span<std::uint32_t> lengths) {
    std::vector<std::uint64_t> offsets(1 + lists.end - lists.begin);
    for (std::size_t i = 1; i < offsets.size(); ++i) {
      offsets[i] = offsets[i - 1] + lengths[lists.begin + i - 1];
    }
    return offsets;
  }

  void read_nodes(Tree& tree, std::size_t count) {
    const TreeArrays& arrays = *arrays_;
    const auto nodes = nodes_.take(count);
    tree.nodes.reserve(count);
    for (std::size_t i = nodes.begin; i < nodes.end; ++i) {
      // Node::make would drop the excess bits, and with them the evidence.
      require(arrays.kinds[i] <= static_cast<std::uint8_t>(NodeKind::rank) &&
                  arrays.features[i] <= Node::kFeatureMask && arrays.missing_goes_right[i] <= 1,
              "A node has a kind, feature or direction out of range.");
      tree.nodes.push_back(Node::make(static_cast<NodeKind>(arrays.kinds[i]), arrays.values[i],
                                      arrays.left[i], arrays.features[i],
                                      arrays.missing_goes_right[i] != 0));
    }
    tree.row_counts = nodes.of(arrays.row_counts);
    tree.weights = nodes.of(arrays.weights);
    tree.impurities = nodes.of(arrays.impurities);
  }

  void read_projections(Tree& tree, std::size_t count) {
    const auto terms = terms_.take(count * Projection::kTerms);
    tree.projections.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = terms.begin + (i * Projection::kTerms);
      Projection& projection = tree.projections[i];
      std::copy_n(&arrays_->projection_features[first], Projection::kTerms,
                  projection.features.begin());
      std::copy_n(&arrays_->projection_weights[first], Projection::kTerms,
                  projection.weights.begin());
    }
  }

  const TreeArrays* arrays_;
  Cursor trees_;
  Cursor nodes_;
  Cursor vectors_;
  Cursor entries_;
  Cursor level_sets_;
  Cursor levels_;
  Cursor orders_;
  Cursor ranks_;
  Cursor terms_;
};

bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(),
                     [](double value) { return std::isfinite(value); });
}

}  // namespace

TreeArrays measure_arrays(const Forest& forest) {
  TreeArrays arrays;
  const auto add = [](std::size_t count, auto&... spans) { ((spans.size += count), ...); };
  for (const auto& tree : forest.trees) {
    add(1, arrays.seeds, arrays.node_counts, arrays.vector_counts, arrays.level_set_counts,
        arrays.order_counts, arrays.projection_counts);
    add(tree->nodes.size(), arrays.kinds, arrays.left, arrays.features, arrays.values,
        arrays.missing_goes_right, arrays.row_counts, arrays.weights, arrays.impurities);
    add(tree->vector_offsets.size() - 1, arrays.vector_lengths);
    add(tree->vector_slots.size(), arrays.vector_slots, arrays.vector_values);
    add(tree->level_offsets.size() - 1, arrays.level_set_lengths);
    add(tree->levels.size(), arrays.levels);
    add(tree->order_offsets.size() - 1, arrays.order_lengths);
    add(tree->ranks.size(), arrays.ranks);
    add(tree->projections.size() * Projection::kTerms, arrays.projection_features,
        arrays.projection_weights);
  }
  return arrays;
}

void flatten(const Forest& forest, TreeArrays arrays) {
  for (const auto& tree : forest.trees) append_tree(arrays, *tree);
}

Forest unflatten(const TreeArrays& arrays, std::size_t n_features, const Outputs& outputs) {
  require(n_features >= 1 && n_features <= kMaxFeatures,
          "The forest's number of features is out of range.");
  require(arrays.seeds.size > 0, "The forest has no trees.");
  Forest forest{n_features, outputs, {}};
  TreeReader reader(arrays);
  while (reader.has_next()) {
    forest.trees.push_back(std::make_shared<const Tree>(reader.next()));
    const Tree& tree = *forest.trees.back();
    require(all_finite(tree.vector_values) && all_finite(tree.weights),
            "A node has a value or weight that is not finite.");
    validate(tree, n_features, outputs);
  }
  require(reader.has_read_everything(), kLengthsDiffer);
  return forest;
}

}  // namespace gapforest::model
