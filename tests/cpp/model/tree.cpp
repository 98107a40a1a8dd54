#include "model/tree.hpp"

#include "support.hpp"

namespace gapforest::testing {

TEST_SUITE_BEGIN("model");

TEST_CASE("parents, depths and leaf ranks of a tree whose right side was grown first") {
  // The root has the children 1 and 2; 2 has 3 and 4; 1 has 5 and 6; and 3 has 7 and 8.
  model::Tree tree;
  for (const NodeId left : {1, 5, 3, 7, 0, 0, 0, 0, 0}) {
    const auto kind = left == 0 ? model::NodeKind::scalar_leaf : model::NodeKind::threshold;
    tree.nodes.push_back(model::Node::make(kind, 0, left));
  }
  using Numbers = std::vector<std::uint32_t>;
  CHECK(model::node_parents(tree) == Numbers{0, 0, 0, 2, 2, 1, 1, 3, 3});
  CHECK(model::node_depths(tree) == Numbers{0, 1, 1, 2, 2, 2, 2, 3, 3});
  CHECK(model::leaf_ranks(tree) == Numbers{0, 0, 2, 2, 4, 0, 1, 2, 3});
}

TEST_SUITE_END();

}  // namespace gapforest::testing
