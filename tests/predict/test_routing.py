"""Every router finds the leaves that a slow walk finds.

The router is chosen by the size of the call, so each test asserts which one it reached.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import gapforest as gf
from gapforest import _core
from paths import ISAS, code_paths, instruction_set

THRESHOLD, SUBSET, PURE_LEAF, RANK = 0, 1, 4, 6
UNROUTED = 2**32 - 1
LARGEST_FLOAT = float(np.finfo(np.float32).max)

BYTES = [0, 1, 2, 3, 127, 128, 254, 255]
FLOATS = [*BYTES, -0.0, -1, 0.5, 256, 65534, 2.0**-149, -(2.0**-149), float(np.float32(0.1))]
FLOATS += [LARGEST_FLOAT, -LARGEST_FLOAT]
DOUBLES = [*FLOATS, 0.1, 1 + 2.0**-52, 1 - 2.0**-53, 5e-324, -5e-324, 1e300, -1e300]
THRESHOLDS = [*DOUBLES, *np.nextafter(DOUBLES, np.inf), *np.nextafter(DOUBLES, -np.inf)]
THRESHOLDS += [-0.5, 0.25, 254.5, 255.5, np.inf, -np.inf]
# The type of a table, its values, and the keys that they need.
TABLES = {
    "uint8": (np.uint8, BYTES, "bytes"),
    "bytes as float32": (np.float32, BYTES, "bytes"),
    "bytes as float64": (np.float64, BYTES, "bytes"),
    "float32": (np.float32, FLOATS, "floats"),
    "float32 with NaN": (np.float32, [*FLOATS, np.nan], "floats"),
    "floats as float64": (np.float64, [*FLOATS, np.nan], "floats"),
    "float64": (np.float64, [*DOUBLES, np.nan], "doubles"),
}


def random_tree(rng, n_splits, n_features, subset_share, n_classes=3):
    n_nodes = 2 * n_splits + 1
    left, leaves = np.zeros(n_nodes, np.uint32), [0]
    for child in range(1, n_nodes, 2):
        left[leaves.pop(rng.integers(len(leaves)))] = child
        leaves += [child, child + 1]
    is_split = left > 0
    reads_levels = is_split & (rng.random(n_nodes) < subset_share)
    is_rank = reads_levels & (rng.random(n_nodes) < 0.5)
    is_subset = reads_levels & ~is_rank
    values = np.where(
        is_split, rng.choice(THRESHOLDS, n_nodes), rng.integers(n_classes, size=n_nodes)
    )
    values[is_subset] = range(is_subset.sum())
    sets = [np.unique(rng.choice([*BYTES, 256], 3)) for _ in range(is_subset.sum())]
    # A third of the levels have no rank.
    orders = [rng.permutation(n) * (rng.random(n) < 0.7) for n in (2, 257, 130) if is_rank.any()]
    values[is_rank] = 2**16 * rng.integers(3, size=is_rank.sum())
    values[is_rank] += rng.choice([0, 1, 60, 130], is_rank.sum())
    kinds = np.select([is_subset, is_rank, is_split], [SUBSET, RANK, THRESHOLD], PURE_LEAF)
    counts = [[0], [n_nodes], [0], [len(sets)], [0], [len(orders)]]
    names = ["seeds", "node_counts", "vector_counts", "level_set_counts", "projection_counts"]
    names += ["order_counts"]
    unused = ["vector_lengths", "vector_slots", "vector_values"]
    unused += ["projection_features", "projection_weights"]
    return _core.Forest(
        {name: np.array(count, np.uint32) for name, count in zip(names, counts, strict=True)}
        | {name: np.empty(0, np.uint8) for name in unused}
        | {
            "n_features": np.uint64([n_features]),
            "n_outputs": np.uint64([1]),
            "n_classes": np.uint64([n_classes]),
            "kinds": np.uint8(kinds),
            "left": left,
            "features": np.uint32(rng.integers(n_features, size=n_nodes) * is_split),
            "values": values,
            "missing_goes_right": rng.integers(2, size=n_nodes, dtype=np.uint8),
            # They decide which splits are put to all rows at once.
            "row_counts": np.uint32(1000 * rng.random(n_nodes) ** 4),
            "weights": np.ones(n_nodes),
            "impurities": np.zeros(n_nodes),
            "level_set_lengths": np.uint32([len(levels) for levels in sets]),
            "levels": np.uint16(np.concatenate([[], *sets])),
            "order_lengths": np.uint32([len(ranks) for ranks in orders]),
            "ranks": np.uint16(np.concatenate([[], *orders])),
        }
    )


def random_forest(rng, n_features, subset_share):
    forest = random_tree(rng, 0, n_features, 0)
    for n_splits in (1, 20, 64, 300, 700):
        forest = forest.join(random_tree(rng, n_splits, n_features, subset_share))
    return forest


def slow_leaves(forest, X):
    leaves = np.zeros((len(X), len(forest)), int)
    for index, places in enumerate(leaves.T):
        tree = _core.tree_arrays(forest, index)
        sets = np.split(tree["levels"], tree["level_offsets"][1:-1].astype(int))
        for node in np.flatnonzero(tree["left"]):
            rows = np.flatnonzero(places == node)
            values = X[rows, tree["feature"][node]].astype(np.float64)
            threshold, nan_goes_right = tree["threshold"][node], tree["missing_goes_right"][node]
            if tree["kind"][node] == SUBSET:
                goes_right = (values[:, None] == sets[int(threshold)]).any(axis=1) != nan_goes_right
            elif tree["kind"][node] == RANK:
                order, cut = divmod(int(threshold), 2**16)
                ranks = tree["ranks"][slice(*tree["order_offsets"][order : order + 2])]
                rank = (values[:, None] == np.arange(len(ranks))) @ ranks
                goes_right = np.where(rank == 0, nan_goes_right, rank > cut)
            else:
                goes_right = np.where(np.isnan(values), nan_goes_right, values > threshold)
            places[rows] = tree["left"][node] + goes_right
    return leaves


def routers(taken):
    return {name.removeprefix("predict.") for name in taken if taken[name] and "predict." in name}


def check_routes(forest, X, expected, rng):
    """Checks all of X and its rows out of bag, and returns the routers that each took."""
    with code_paths() as for_all:
        assert_array_equal(_core.apply(forest, X, _core.Execution(1)), expected)
    assert_array_equal(_core.apply(forest, X, _core.Execution(3)), expected)
    with code_paths() as for_few:
        assert_array_equal(_core.apply(forest, X[:5], _core.Execution(1)), expected[:5])
    assert routers(for_few) == {"walk.by_row"}

    wanted = rng.random(expected.T.shape) < 0.4
    cells = np.where(wanted, UNROUTED, 1).astype(np.uint32)
    # The share of rows out of bag is judged by the root of the first tree.
    arrays = forest.to_arrays()
    counts = np.r_[0.6 * len(expected), arrays["row_counts"][1:]].astype(np.uint32)
    forest = _core.Forest(arrays | {"row_counts": counts})
    with code_paths() as out_of_bag:
        _core.route_out_of_bag(forest, X, cells, _core.Execution(1))
    assert_array_equal(cells, np.where(wanted, 2 * expected.T, 1))
    return routers(for_all), routers(out_of_bag)


def dense_case(table, rng, subset_share):
    dtype, values, _ = TABLES[table]
    X = rng.choice(values, (rng.integers(600, 1600), rng.integers(1, 40))).astype(dtype)
    forest = random_forest(rng, X.shape[1], subset_share)
    return forest, X, slow_leaves(forest, X)


@pytest.mark.parametrize("table", TABLES)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), subset_share=st.sampled_from([0, 0.2]))
def test_dense_rows_reach_their_leaves(table, seed, subset_share):
    rng = np.random.default_rng(seed)
    forest, X, expected = dense_case(table, rng, subset_share)
    packed = f"packed.{TABLES[table][2]}"
    for layout in (X, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2]):
        assert check_routes(forest, layout, expected, rng) == ({packed}, {packed, "packed.listed"})
    check_routes(forest, X[::-1], expected[::-1], rng)
    # Too few rows to repay packing.
    assert check_routes(forest, X[:50], expected[:50], rng) == ({"walk.by_tree"},) * 2


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), subset_share=st.sampled_from([0, 0.2]))
def test_sparse_rows_reach_their_leaves(seed, subset_share):
    rng = np.random.default_rng(seed)
    X = rng.choice([*DOUBLES, np.nan], (1500, 300))
    X[rng.random(X.shape) > 1 / np.arange(1, 301)] = 0  # a few full columns, as in text
    forest = random_forest(rng, 8, subset_share)
    forest = _core.Forest(forest.to_arrays() | {"n_features": np.uint64([300])})
    for taken in check_routes(forest, csr_array(X), slow_leaves(forest, X), rng):
        assert taken == {"sparse", "sparse.search"}


@pytest.mark.parametrize("isa", ISAS)
def test_every_instruction_set_finds_the_same_leaves(isa):
    for seed, table in enumerate(TABLES):
        forest, X, expected = dense_case(table, np.random.default_rng(seed), 0.2 * (seed % 2))
        with instruction_set(isa):
            assert_array_equal(_core.apply(forest, X, _core.Execution(1)), expected)


@pytest.mark.parametrize(
    ("table", "width", "router"),
    [
        ("float32", 200, "packed.floats"),
        ("float32", 201, "walk.by_tree"),
        ("float64", 101, "walk.by_tree"),
        ("bytes as float32", 300, "packed.bytes"),
    ],
)
def test_long_rows_of_keys_are_walked(table, width, router):
    rng = np.random.default_rng(0)
    dtype, values, _ = TABLES[table]
    X = rng.choice(values, (2000, width)).astype(dtype)
    forest = random_forest(rng, width, 0)
    assert check_routes(forest, X, slow_leaves(forest, X), rng)[0] == {router}


def test_later_rows_may_need_wider_keys():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.choice(values, (9000, 40)) for values in (BYTES, FLOATS, DOUBLES, BYTES)])
    forest = random_forest(rng, 40, 0)
    taken, _ = check_routes(forest, X, slow_leaves(forest, X), rng)
    assert taken == {"packed.bytes", "packed.floats", "packed.doubles"}


@pytest.mark.parametrize("hold", [np.float32, np.float64, np.asfortranarray, csr_array])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_an_infinity_is_refused_in_a_long_table(hold, infinity):
    X = np.zeros((2000, 7))
    X[1777, 6] = infinity
    with pytest.raises(ValueError, match="infinity"):
        _core.apply(random_forest(np.random.default_rng(0), 7, 0), hold(X), _core.Execution(1))


def test_a_cell_that_is_stored_twice_is_refused():
    X = csr_array((np.ones(500), np.zeros(500, int), [0, *[500] * 200]), shape=(200, 300))
    with pytest.raises(ValueError, match="repeated"):
        _core.apply(random_forest(np.random.default_rng(0), 300, 0), X, _core.Execution(1))


@pytest.mark.parametrize("n_classes", [3, 255, 256, 257])
def test_pure_leaves_are_counted_for_their_class(n_classes):
    rng = np.random.default_rng(0)
    X = rng.choice(BYTES, (600, 30)).astype(np.uint8)
    tree = random_tree(rng, 40, 30, 0, n_classes)
    arrays, leaves = tree.to_arrays(), slow_leaves(tree, X)[:, 0]
    classes = arrays["values"].copy()
    classes[leaves[:2]] = 0, n_classes - 1
    shares = _core.predict(_core.Forest(arrays | {"values": classes}), X, False, _core.Execution(1))
    assert_array_equal(shares, np.eye(n_classes)[classes[leaves].astype(int)])


@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_a_row_is_predicted_alike_alone_and_in_a_batch(min_samples_leaf):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 6)), rng.integers(4, size=1500)
    forest = gf.RandomForestClassifier(12, min_samples_leaf=min_samples_leaf, random_state=0)
    shares = forest.fit(X[:400], y[:400]).predict_proba(X)
    assert_array_equal(shares[::50], [forest.predict_proba(row[None])[0] for row in X[::50]])


@pytest.mark.parametrize("n_rows", [2, 3, 50, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_constant_data_scores_a_half_with_bootstrap(n_rows, weighted):
    X = np.ones((n_rows, 2))
    forest = gf.IsolationForest(n_estimators=7, bootstrap=True, random_state=0)
    forest.fit(X, sample_weight=np.linspace(0.1, 3, n_rows) if weighted else None)
    assert_array_equal(forest.score_samples(X), -0.5)
