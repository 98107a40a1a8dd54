#include "predict/packed/router.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "base/code_path.hpp"
#include "data/code.hpp"
#include "predict/packed/trees.hpp"

namespace gapforest::predict {
namespace {

const CodePath kBytesPath("predict.packed.bytes");
const CodePath kFloatsPath("predict.packed.floats");
const CodePath kDoublesPath("predict.packed.doubles");
const CodePath kListedPath("predict.packed.listed");

// The trees that are packed together, with one strip, must fit the half of L2 that a thread can
// count on.
constexpr std::size_t kMaxPackedBytes = std::size_t{320} << 10U;
// Trees are packed together to share the cost of fetching each strip. That cost is slight for a
// narrow table, so there they take at most this multiple of its size.
constexpr std::size_t kPackedBytesPerStripByte = 3;
// Limits on a KeyTable's size.
constexpr std::size_t kMinTableBytes = std::size_t{256} << 10U;
constexpr std::size_t kMaxTableBytes = std::size_t{4} << 20U;

// The share of the rows to take through each tree, going by the first tree. 1 means all rows, known
// or not.
double walked_share(const RouteJob& job) {
  // Above this share, listing the unknown rows costs more than routing the known ones too.
  constexpr double kMaxListedShare = 0.75;
  // Keeps the cost of a top split finite if no row seems to be out of bag.
  constexpr double kMinShare = 0.01;
  if (job.known == nullptr) return 1;
  const double n_known = (*job.forest)[0].row_counts[0];
  const double share = 1 - (n_known / static_cast<double>(job.n_rows()));
  return share > kMaxListedShare ? 1 : std::max(share, kMinShare);
}

std::size_t mean_node_count(const model::Forest& forest) {
  std::size_t n_nodes = 0;
  for (const auto& tree : forest.trees) n_nodes += tree->nodes.size();
  return divide_up(n_nodes, forest.size());
}

// The most rows in a KeyTable. The trees are packed anew for each table, so it should have several
// rows for each node of a tree.
std::size_t table_rows(const model::Forest& forest, std::size_t key_bytes) {
  constexpr std::size_t kRowsPerNode = 4;
  const std::size_t row_bytes =
      divide_up(forest.n_features * key_bytes, kSquareBytes) * kSquareBytes;
  const std::size_t bytes = std::clamp(kRowsPerNode * mean_node_count(forest) * row_bytes,
                                       kMinTableBytes, kMaxTableBytes);
  return divide_up(bytes, row_bytes * kStripRows) * kStripRows;
}

// The size of the keys that X will need, going by a few of its rows.
template <class T>
std::size_t likely_key_bytes(const DenseMatrix<T>& matrix) {
  constexpr std::size_t kRowsSeen = 4;
  std::size_t bytes = 1;
  for (std::size_t row = 0; row < matrix.n_rows; row += divide_up(matrix.n_rows, kRowsSeen)) {
    matrix.for_each_cell(row, row + 1, [&](std::size_t, std::size_t, double value) {
      if (data::is_whole_below(value, 1U << kKeyBits<std::uint8_t>)) return;
      const bool is_rounded = std::abs(value) > std::numeric_limits<float>::max() ||
                              std::islessgreater(static_cast<float>(value), value);
      bytes = std::max(bytes, is_rounded ? sizeof(double) : sizeof(float));
    });
  }
  return bytes;
}

// One thread's router for one type of key.
template <class Key>
class KeyRouter {
 public:
  KeyRouter(const RouteJob& job, const CodePath& path, Tasks& tasks)
      : job_(&job),
        path_(&path),
        tasks_(&tasks),
        max_rows_(table_rows(*job.forest, sizeof(Key))),
        walked_share_(walked_share(job)),
        table_(*job.features) {}

  // Routes rows from `begin` on, table by table, until Key cannot hold their values. Returns the
  // first row that it has not routed.
  std::size_t route(std::size_t begin, std::size_t end) {
    while (begin < end) {
      const std::size_t n_rows = divide_up(end - begin, divide_up(end - begin, max_rows_));
      if (!table_.read(begin, begin + n_rows)) break;
      path_->mark();
      for (std::size_t tree = 0; tree < job_->forest->size();) {
        const std::size_t n_trees = pack_trees(tree);
        route_packed_trees(tree, n_trees, begin, n_rows);
        tree += n_trees;
      }
      begin += n_rows;
    }
    return begin;
  }

 private:
  [[nodiscard]] std::size_t strip_bytes() const {
    return job_->forest->n_features * kStripRows * sizeof(Key);
  }

  // Packs as many trees from `first` on as fit together, and returns how many.
  std::size_t pack_trees(std::size_t first) {
    const model::Forest& forest = *job_->forest;
    const std::size_t max_bytes =
        std::min(kMaxPackedBytes, kPackedBytesPerStripByte * strip_bytes());
    std::size_t count = 0;
    for (std::size_t bytes = 0; first + count < forest.size(); ++count) {
      const std::size_t n_nodes = forest[first + count].nodes.size();
      bytes += n_nodes * sizeof(PackedNode<Key>);
      if (count == kMaxPackedTrees || (count > 0 && bytes > max_bytes)) break;
      tasks_->checkpoint(n_nodes);
    }
    trees_.pack(forest, first, first + count, table_, walked_share_);
    return count;
  }

  void route_packed_trees(std::size_t first_tree, std::size_t n_trees, std::size_t first_row,
                          std::size_t n_rows) {
    // The steps of a typical walk, for Tasks::checkpoint.
    constexpr std::size_t kWorkPerWalk = 16;
    const Blocks strips{n_rows, kStripRows};
    std::array<NodeId, kMaxPackedTrees * kStripRows> leaves;
    for (std::size_t s = 0; s < strips.count(); ++s) {
      const std::size_t row = first_row + strips.begin(s);
      const std::size_t count = strips.end(s) - strips.begin(s);
      const auto read_ahead = [&](std::size_t n_walks) {
        return ReadAhead(table_.strip((s + 1) % strips.count()), strip_bytes(), n_walks);
      };
      if (walked_share_ == 1) {
        trees_.route_rows(table_.strip(s), count, read_ahead(n_trees * count), leaves.data());
      } else {
        kListedPath.mark();
        WalkList walks;
        std::size_t n_walks = 0;
        for (std::size_t t = 0; t < n_trees; ++t) {
          n_walks += job_->list_unknown(count, first_tree + t, row, 1, &walks[n_walks],
                                        static_cast<Walk>(t * kStripRows));
        }
        trees_.route_listed(table_.strip(s), {walks.data(), n_walks}, read_ahead(n_walks),
                            leaves.data());
      }
      for (std::size_t t = 0; t < n_trees; ++t) {
        (*job_->sink)(
            {first_tree + t, row, {&leaves[t * kStripRows], count}, trees_.pure_slots(t)});
      }
      tasks_->checkpoint(n_trees * kStripRows * kWorkPerWalk);
    }
  }

  const RouteJob* job_;
  const CodePath* path_;
  Tasks* tasks_;
  std::size_t max_rows_;
  double walked_share_;
  KeyTable<Key> table_;
  PackedTrees<Key> trees_;
};

}  // namespace

bool suits_packed(const RouteJob& job) {
  // The time saved on one walk pays for packing this many nodes, or converting this many cells.
  constexpr double kNodesPerWalk = 16;
  constexpr double kColumnsPerWalk = 64;
  // Every few trees fetch all the keys again, of which a walk reads only a few. With longer rows of
  // keys it is quicker to walk X itself. The second limit holds if its cells are wider than keys.
  constexpr std::size_t kMaxRowBytes = 800;
  constexpr std::size_t kMaxNarrowedRowBytes = 2048;
  // Level sets become lookup tables with an entry for each level, which must not dwarf the nodes.
  constexpr std::size_t kLevelBytesPerNode = 128;
  constexpr std::size_t kMaxLevelBytes = std::size_t{64} << 20U;

  const model::Forest& forest = *job.forest;
  const double share = walked_share(job);
  if (job.rows_per_thread() < kStripRows / 4 || forest.n_features > kMaxNarrowedRowBytes ||
      static_cast<double>(forest.n_features) >
          kColumnsPerWalk * share * static_cast<double>(forest.size())) {
    return false;
  }
  std::size_t key_bytes = 0;
  visit_dense(*job.features, [&](const auto& matrix) {
    const std::size_t bytes = likely_key_bytes(matrix);
    const std::size_t limit = bytes < sizeof *matrix.data ? kMaxNarrowedRowBytes : kMaxRowBytes;
    if (bytes * matrix.n_columns <= limit) key_bytes = bytes;
  });
  if (key_bytes == 0) return false;
  const std::size_t n_rows = std::min(job.rows_per_thread(), table_rows(forest, key_bytes));
  if (static_cast<double>(mean_node_count(forest)) >
      kNodesPerWalk * share * static_cast<double>(n_rows)) {
    return false;
  }
  return std::all_of(forest.trees.begin(), forest.trees.end(), [&](const auto& tree) {
    const std::size_t allowed = kLevelBytesPerNode * std::max(tree->nodes.size(), n_rows);
    return tree->projections.empty() && tree->nodes.size() <= kMaxPackedNodes &&
           packed_level_bytes(*tree) <= std::min(allowed, kMaxLevelBytes);
  });
}

void route_packed(const RouteJob& job) {
  const Blocks blocks = job.blocks(table_rows(*job.forest, 1));
  parallel_for(job.execution, blocks.count(), [&](Tasks& tasks) {
    KeyRouter<std::uint8_t> bytes(job, kBytesPath, tasks);
    KeyRouter<std::uint32_t> floats(job, kFloatsPath, tasks);
    KeyRouter<std::uint64_t> doubles(job, kDoublesPath, tasks);
    while (const auto block = tasks.next()) {
      // Try the narrowest keys first. A type that does not suit usually fails in the first rows.
      const std::size_t end = blocks.end(*block);
      std::size_t row = bytes.route(blocks.begin(*block), end);
      row = floats.route(row, end);
      row = doubles.route(row, end);
      require(row == end, kInfiniteFeature);
    }
  });
}

}  // namespace gapforest::predict
