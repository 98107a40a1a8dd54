import math
import pickle
import signal
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array
from sklearn.exceptions import NotFittedError

import gapforest as gf
from gapforest import _core
from helpers import CLASSIFIERS, SUPERVISED, assert_alike, full_tree, table
from paths import instruction_set

SUBSET_SPLIT = 1


def goes_right(tree, node, values):
    by_default = tree["missing_goes_right"][node]
    if tree["kind"][node] != SUBSET_SPLIT:
        return np.where(np.isnan(values), by_default, values > tree["threshold"][node])
    start, stop = tree["level_offsets"][int(tree["threshold"][node]) :][:2]
    return np.isin(values, tree["levels"][start:stop]) != by_default


def expectation(tree, X, present, node=0):
    """Rows x slots, when the columns that are not `present` follow both children."""
    left, feature = tree["left"][node], tree["feature"][node]
    if left == 0:
        return np.tile(tree["values"][node], (len(X), 1))
    right_share = tree["weights"][left + 1] / tree["weights"][left : left + 2].sum()
    if feature in present:
        right_share = goes_right(tree, node, X[:, feature])[:, None]
    sides = [expectation(tree, X, present, child) for child in (left, left + 1)]
    return (1 - right_share) * sides[0] + right_share * sides[1]


def brute_force(forest, X):
    """Shapley's formula over all subsets. X must be encoded."""
    trees = [_core.tree_arrays(forest._model.forest, number) for number in range(len(forest))]
    if getattr(forest, "voting", "") == "hard":
        for tree in trees:
            tree["values"] = np.eye(forest.n_classes_)[tree["values"].argmax(axis=1)]
    n, sources = forest.n_features_in_, forest._model.columns.sources
    subsets = [frozenset(each) for size in range(n + 1) for each in combinations(range(n), size)]
    worth = {}
    for each in subsets:
        present = [column for column, feature in enumerate(sources) if feature in each]
        worth[each] = np.mean([expectation(tree, X, present) for tree in trees], 0)
    values = [
        sum(
            (worth[others | {feature}] - worth[others]) / (n * math.comb(n - 1, len(others)))
            for others in subsets
            if feature not in others
        )
        for feature in range(n)
    ]
    return np.stack(values, axis=1), worth[frozenset()]


def total(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)


@settings(max_examples=40)
@given(
    kind=st.sampled_from(SUPERVISED),
    seed=st.integers(0, 10_000),
    n_features=st.integers(1, 4),
    n_outputs=st.integers(1, 2),
    weighted=st.booleans(),
    hard=st.booleans(),
    min_samples_leaf=st.sampled_from([1, 3, 50]),
)
def test_values_are_shapleys(kind, seed, n_features, n_outputs, weighted, hard, min_samples_leaf):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, n_features))
    X[:, 0] = np.arange(40) % 5
    X[5:][rng.random((35, n_features)) < 0.15] = np.nan
    y = rng.integers(3, size=(30, n_outputs)).squeeze()
    forest = kind(2, categorical_features=[0], min_samples_leaf=min_samples_leaf, random_state=seed)
    if kind in CLASSIFIERS and hard and n_outputs == 1:
        forest.set_params(voting="hard")
    forest.fit(X[:30], y, rng.lognormal(0, 2, 30) if weighted else None)
    assert_array_equal(forest.categories_[0], range(5))
    values, base_values = brute_force(forest, X)
    explanation = forest.explain(X)
    assert_allclose(explanation.values.reshape(values.shape), values, atol=1e-13)
    assert_allclose(explanation.base_values.reshape(base_values.shape), base_values, atol=1e-13)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_date_and_its_cycles_are_one_player(kind):
    rng = np.random.default_rng(0)
    first, last = rng.integers(-(10**8), 10**8, (2, 60)).astype("M8[s]")
    first[::9] = "NaT"
    X = pd.DataFrame({"first": first, "idle": 0.0, "x": rng.random(60), "last": last})
    forest = kind(2, random_state=0).fit(X[:40], rng.integers(3, size=40))
    assert _core.split_features(forest._model.forest).max() >= 7
    values, _ = brute_force(forest, forest._read(X))
    assert_allclose(forest.explain(X).values.reshape(values.shape), values, atol=1e-13)


@pytest.mark.parametrize("kind", [*SUPERVISED, gf.IsolationForest])
def test_the_result_is_that_of_shaps_tree_explainer(kind):
    shap = pytest.importorskip("shap")
    X, y = table(kind, 400, 30)
    X[::7, :3] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    forest = kind(n_estimators=4, random_state=0).fit(frame, y)
    ours = forest.explain(frame[:70])
    theirs = shap.TreeExplainer(forest.to_sklearn())(frame[:70])
    for part in ("values", "base_values", "data"):
        assert_alike(ours[part], getattr(theirs, part), atol=1e-9)
    assert ours.feature_names == theirs.feature_names


def chain(depth):
    """A tree that tests another feature on each level."""
    X = np.vstack([np.eye(depth), np.zeros(depth)])
    y = np.random.default_rng(0).normal(size=depth + 1)
    forest = full_tree(gf.RandomForestRegressor).fit(X, y)
    assert forest.estimators_[0].get_depth() == depth
    return forest


@pytest.mark.parametrize("depth", [17, 60, 200])
def test_deep_paths_are_exact(depth):
    """A leaf is a game of its own, and a product, so its values are plain integrals."""
    forest = chain(depth)
    tree = _core.tree_arrays(forest._model.forest, 0)
    X = (np.random.default_rng(1).random((3, depth)) < [[0], [0.02], [0.5]]).astype(float)
    expected = np.zeros(X.shape)
    # Twice the points that are exact, from NumPy.
    points, weights = np.polynomial.legendre.leggauss(depth)
    t, weights = (points[:, None, None] + 1) / 2, weights[:, None, None] / 2
    paths = [(0, [], [], [])]
    while paths:
        node, features, hits, covers = paths.pop()
        if left := tree["left"][node]:
            is_right = goes_right(tree, node, X[:, tree["feature"][node]])
            for child, hit in ((left, ~is_right), (left + 1, is_right)):
                cover = tree["weights"][child] / tree["weights"][node]
                feature = tree["feature"][node]
                paths.append((child, [*features, feature], [*hits, hit], [*covers, cover]))
            continue
        gains = np.transpose(hits) - np.array(covers)
        factors = np.array(covers) + gains * t
        others = factors.prod(axis=2, keepdims=True) / factors
        expected[:, features] += tree["values"][node] * gains * (weights * others).sum(axis=0)
    explanation = forest.explain(X)
    assert_allclose(explanation.values, expected, atol=1e-11)
    assert_allclose(total(explanation), forest.predict(X), atol=1e-13)


def test_a_path_may_test_one_feature_hundreds_of_times():
    x = np.arange(400.0)[:, None]
    forest = full_tree(gf.RandomForestClassifier, splitter="exact").fit(x, np.arange(400) % 2)
    assert forest.estimators_[0].get_depth() > 60
    assert_allclose(total(forest.explain(x)), forest.predict_proba(x), atol=1e-12)


def test_time_stamps_and_large_targets_lose_nothing():
    rng = np.random.default_rng(0)
    X = 1.7e9 + rng.uniform(0, 600, (300, 2))
    y = np.floor(X[:, 0] - 1.7e9)
    small, large = (full_tree(gf.RandomForestRegressor).fit(X, y + shift) for shift in (0, 2**40))
    assert_allclose(total(small.explain(X)), y, atol=1e-10)
    assert_allclose(large.explain(X).values.sum(axis=1), y - y.mean(), atol=1e-10)


@pytest.mark.parametrize("max_samples", [1, 2, 3, 64])
def test_an_isolation_forest_explains_its_mean_path_length(max_samples):
    X, _ = table(gf.IsolationForest)
    X[0, 3] = 30
    forest = gf.IsolationForest(
        n_estimators=50, max_samples=max_samples, max_features=4, random_state=0
    ).fit(X)
    harmonic = np.log(max(max_samples - 1, 1)) + np.euler_gamma
    unit = {1: 0, 2: 1}.get(max_samples, 2 * harmonic - 2 * (max_samples - 1) / max_samples)
    explanation = forest.explain(X)
    assert_allclose(total(explanation), -np.log2(-forest.score_samples(X)) * unit, atol=1e-12)
    assert max_samples < 64 or explanation.values[0].argmin() == 3


def test_the_classes_of_several_outputs_lie_end_to_end():
    X, y = table(gf.RandomForestClassifier)
    labels = np.column_stack([y, X[:, 2] > 0, 0 * y])
    forest = gf.RandomForestClassifier(5, min_samples_leaf=4, random_state=0).fit(X, labels)
    assert_allclose(total(forest.explain(X)), np.hstack(forest.predict_proba(X)), atol=1e-14)


def test_many_classes_and_unused_features():
    X = np.column_stack([np.arange(600.0), np.zeros(600), np.arange(600) % 7])
    forest = gf.ExtraTreesClassifier(3, random_state=0).fit(X, np.arange(600) // 2)
    explanation = forest.explain(X[::10])
    assert_allclose(total(explanation), forest.predict_proba(X[::10]), atol=1e-13)
    assert not explanation.values[:, 1].any()


@pytest.mark.parametrize(
    "form", [csr_array, csc_array, np.asfortranarray, np.float32, np.uint8, np.ndarray.tolist]
)
def test_every_form_of_a_table_is_explained_alike(form):
    X = np.random.default_rng(0).poisson(0.4, (100, 12)).astype(float)
    forest = gf.RandomForestRegressor(4, random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    explanation = forest.explain(form(X))
    assert_array_equal(explanation.values, forest.explain(X).values)
    assert_array_equal(explanation.data, X)


@pytest.fixture(scope="module")
def explained():
    X, y = table(gf.ExtraTreesClassifier, 3000, 40)
    X[:, 5] = np.arange(3000) % 9
    X[::11, :6] = np.nan
    forest = gf.ExtraTreesClassifier(60, max_features=1, categorical_features=[5], random_state=0)
    # Enough for several rounds of trees.
    assert forest.fit(X, y)._model.forest.node_counts.sum() > 2**17
    expected = forest.set_params(n_jobs=1).explain(X[:70])
    assert_allclose(total(expected), forest.predict_proba(X[:70]), atol=1e-13)
    return forest, X[:70], expected


@pytest.mark.parametrize(
    ("isa", "n_jobs", "rows"),
    [("avx512", 50, 70), ("avx2", 50, 70), ("avx2", 2, 41), ("baseline", 3, 9)],
)
def test_results_depend_on_neither_threads_nor_instruction_set_nor_other_rows(
    explained, isa, n_jobs, rows
):
    forest, X, expected = explained
    with instruction_set(isa):
        found = forest.set_params(n_jobs=n_jobs).explain(X[-rows:])
    assert_array_equal(found.values, expected.values[-rows:])
    assert_array_equal(found.base_values, expected.base_values[-rows:])


@pytest.fixture(scope="module")
def flats():
    pandas, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    frame = pandas.DataFrame({"town": rng.choice(list("abc"), 90), "area": rng.uniform(30, 99, 90)})
    forest = gf.RandomForestRegressor(5, random_state=0)
    return forest.fit(frame, frame["area"] * (1 + (frame["town"] == "b"))), frame


def test_data_holds_levels_and_an_unseen_one_is_missing(flats):
    forest, frame = flats
    new = frame[:3].assign(town=["c", "unseen", None])
    explanation = pickle.loads(pickle.dumps(forest.explain(new)))
    assert explanation.feature_names == ["town", "area"]
    assert explanation.display_data[:, 0].tolist() == ["c", "missing", "missing"]
    assert_array_equal(explanation.data[:, 0], [2, np.nan, np.nan])
    assert_array_equal(explanation.data[:, 1], new["area"])
    assert_allclose(total(explanation), forest.predict(new))


def test_data_holds_times_and_both_waterfalls_show_them():
    pandas, shap = pytest.importorskip("pandas"), pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    days = pandas.to_timedelta([1, 2, 3, None], unit="D")
    frame = pandas.DataFrame({"sold": pandas.Timestamp("1950-01-01") + days, "listed": days})
    explanation = gf.ExtraTreesRegressor(3, random_state=0).fit(frame, range(4)).explain(frame)
    assert explanation.display_data[:3].tolist() == frame[:3].to_numpy().tolist()
    assert pandas.isna(explanation.display_data[3]).all()
    labels = gf.plot.contributions(explanation, row=0).get_yticklabels()
    assert "sold = 1950-01-02" in [label.get_text() for label in labels]
    assert len(np.unique(gf.plot.contributions(explanation).collections[0].get_fc(), axis=0)) == 4
    pyplot.figure()
    shap.plots.waterfall(shap.Explanation(**explanation)[0], show=False)
    assert any("1950-01-02" in label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
    shap.plots.beeswarm(shap.Explanation(**explanation), show=False)
    pyplot.close("all")


def test_shaps_plots_draw_the_result(flats):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    explanation = shap.Explanation(**flats[0].explain(flats[1]))
    swarm = shap.plots.beeswarm(explanation, show=False)
    assert {label.get_text() for label in swarm.get_yticklabels()} == {"town", "area"}
    pyplot.figure()
    shap.plots.waterfall(explanation[0], show=False)
    labels = [label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()]
    assert f"{flats[1]['town'][0]} = town" in labels
    pyplot.close("all")


def test_bad_input_is_refused():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(2, max_depth=1)
    with pytest.raises(NotFittedError):
        forest.explain(X)
    with pytest.raises(ValueError, match="4 features"):
        forest.fit(X, y).explain(X[:, 1:])
    for column in np.eye(5):
        with pytest.raises(ValueError, match="infinity"):
            forest.explain(np.where(column, np.inf, X))
    with pytest.raises(ValueError, match="oblique"):
        forest.set_params(splitter="oblique").fit(X, y).explain(X)


def test_a_model_without_weights_is_refused():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(2).fit(X, y)
    arrays = forest._model.forest.to_arrays()
    weightless = _core.Forest(arrays | {"weights": 0 * arrays["weights"]})
    with pytest.raises(ValueError, match="training weight"):
        forest._adopt(replace(forest._model, forest=weightless)).explain(X)


def test_a_result_too_large_for_memory_is_refused_before_the_work():
    forest = gf.RandomForestRegressor(1).fit(csr_array(np.eye(2, 100_000)), [0, 1])
    with pytest.raises(MemoryError, match="a batch at a time"):
        forest.explain(csr_array((10_000_000, 100_000)))


def test_progress_is_shown(capsys):
    X, y = table(gf.RandomForestRegressor)
    gf.RandomForestRegressor(2).fit(X, y).set_params(verbose=1).explain(X)
    assert "Explaining: 100%" in capsys.readouterr().err


def test_it_can_be_interrupted():
    X, y = table(gf.ExtraTreesRegressor, 20_000)
    forest = gf.ExtraTreesRegressor(2, n_jobs=1).fit(X, y)
    # Minutes of work, were it not stopped.
    rows = np.broadcast_to(X[0], (1_000_000, 5))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            forest.explain(rows)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
