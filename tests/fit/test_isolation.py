import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix, csr_array
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gapforest as gf

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 6)).astype(np.float32)
GAPPY = np.where(rng.random(X.shape) < 0.15, np.nan, X)


def expected_path(n_rows):
    """c(n) of Liu, Ting and Zhou."""
    if n_rows <= 2:
        return max(n_rows - 1, 0)
    return 2 * (np.log(n_rows - 1) + np.euler_gamma) - 2 * (n_rows - 1) / n_rows


def walk(tree, row):
    """The leaf that `row` reaches, and its depth."""
    node = depth = 0
    while tree.children_left[node] >= 0:
        value = float(row[tree.feature[node]])
        left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        node = (tree.children_left if left else tree.children_right)[node]
        depth += 1
    return node, depth


def slow_scores(forest, training, queries):
    """Counts the rows of each leaf afresh, so it trusts only the splits and the samples."""
    lengths = []
    for tree, columns, rows in zip(
        forest.estimators_, forest.estimators_features_, forest.estimators_samples_, strict=True
    ):
        leaves = [walk(tree.tree_, row)[0] for row in training[rows][:, columns]]
        ends = [walk(tree.tree_, row) for row in queries[:, columns]]
        lengths.append([depth + expected_path(leaves.count(leaf)) for leaf, depth in ends])
    return -(2 ** -(np.mean(lengths, axis=0) / expected_path(forest.max_samples_)))


@parametrize_with_checks(
    [gf.IsolationForest(n_estimators=5)],
    # As scikit-learn declares for its own: weights are probabilities of a draw.
    expected_failed_checks=lambda _: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
        "sample_weight is not equivalent to removing or repeating rows",
    ),
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    max_samples=st.integers(2, 70),
    max_features=st.integers(1, 6),
    bootstrap=st.booleans(),
    data=st.sampled_from(["normal", "gappy", "tied"]),
    seed=st.integers(0, 1000),
)
def test_scores_equal_a_slow_walk_and_the_export(max_samples, max_features, bootstrap, data, seed):
    rows = {"normal": X, "gappy": GAPPY, "tied": np.round(X)}[data]
    forest = gf.IsolationForest(
        n_estimators=4,
        max_samples=max_samples,
        max_features=max_features,
        bootstrap=bootstrap,
        random_state=seed,
    ).fit(rows)
    queries = np.vstack([rows[:20], 3 * GAPPY[-20:]])
    scores = forest.score_samples(queries)
    assert_allclose(scores, slow_scores(forest, rows, queries), rtol=1e-12)
    assert_allclose(scores, forest.to_sklearn().score_samples(queries), rtol=1e-12)


def test_trees_isolate_their_own_sample_up_to_the_height_limit():
    forest = gf.IsolationForest(n_estimators=20, max_samples=33, random_state=0).fit(X)
    assert {len(set(rows)) for rows in forest.estimators_samples_} == {33}
    assert max(tree.get_depth() for tree in forest.estimators_) == 6
    for tree in (exported.tree_ for exported in forest.estimators_):
        is_crowded_leaf = (tree.children_left < 0) & (tree.n_node_samples > 1)
        assert (tree.compute_node_depths()[is_crowded_leaf] - 1 == 6).all()


def test_features_and_thresholds_are_uniform():
    skewed = np.array([[0.0, 0], [1, 1], [2, 2], [100, 100]])
    forest = gf.IsolationForest(n_estimators=400, random_state=0).fit(skewed)
    roots = [(tree.tree_.feature[0], tree.tree_.threshold[0]) for tree in forest.estimators_]
    features, thresholds = np.transpose(roots)
    assert features.mean() == pytest.approx(0.5, abs=0.08)
    assert_allclose(np.percentile(thresholds, [25, 50, 75]), [25, 50, 75], atol=8)


@pytest.mark.parametrize("max_samples", ["auto", 1, 2, 3])
def test_constant_rows_score_exactly_one_half(max_samples):
    constant = np.full((77, 3), 4.2)
    forest = gf.IsolationForest(max_samples=max_samples).fit(constant)
    assert_array_equal(forest.score_samples(constant), -0.5)
    assert_array_equal(forest.predict(constant), 1)


@pytest.mark.parametrize(
    "x", [np.float32([-3e38, 2e38, 3e38]), [-1.7e308, 1e308, 1.7e308], 1.7e9 + np.arange(3.0)]
)
def test_extreme_values_are_separated(x):
    forest = gf.IsolationForest(n_estimators=10, random_state=0).fit(np.reshape(x, (3, 1)))
    assert all(tree.get_n_leaves() == 3 for tree in forest.estimators_)
    assert all(np.isfinite(tree.tree_.threshold).all() for tree in forest.estimators_)
    assert np.isfinite(forest.score_samples(np.reshape(x, (3, 1)))).all()


def test_infinity_raises_even_in_a_row_that_no_tree_samples():
    forest = gf.IsolationForest(n_estimators=1, max_samples=2, random_state=0).fit(X)
    bad = X.copy()
    bad[np.setdiff1d(range(3), forest.estimators_samples_[0])[0], 0] = np.inf
    for call in (forest.score_samples, forest.fit):
        with pytest.raises(ValueError, match="infinity"):
            call(bad)


def test_contamination_sets_the_share_of_outliers():
    forest = gf.IsolationForest(contamination=0.1, random_state=0)
    labels = forest.fit_predict(X)
    assert np.mean(labels == -1) == 0.1
    assert_array_equal(forest.decision_function(X), forest.score_samples(X) - forest.offset_)
    assert_array_equal(forest.to_sklearn().predict(X), labels)


@pytest.mark.parametrize(("max_samples", "count"), [("auto", 256), (0.25, 100), (1e-4, 1), (7, 7)])
def test_max_samples_comes_to_a_count(max_samples, count):
    forest = gf.IsolationForest(n_estimators=1, max_samples=max_samples).fit(X)
    assert forest.max_samples_ == len(forest.estimators_samples_[0]) == count


def test_too_many_samples_warn_and_too_many_features_raise():
    with pytest.warns(UserWarning, match="will be set to n_samples"):
        assert gf.IsolationForest(max_samples=401).fit(X).max_samples_ == 400
    with pytest.raises(ValueError, match="max_features"):
        gf.IsolationForest(max_features=7).fit(X)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_without_weight_are_never_drawn(bootstrap):
    weights = np.zeros(400)
    weights[[5, 9]] = 1, 3
    forest = gf.IsolationForest(n_estimators=9, bootstrap=bootstrap).fit(X, sample_weight=weights)
    assert set(np.concatenate(forest.estimators_samples_)) == {5, 9}
    assert np.isfinite(forest.score_samples(X)).all()
    for bad in (0 * weights, -weights):
        with pytest.raises(ValueError, match=r"(?i)weight"):
            forest.fit(X, sample_weight=bad)


@pytest.mark.parametrize(
    "convert", [csr_array, csc_matrix, np.asfortranarray, lambda rows: rows.astype(">f8")]
)
def test_the_form_of_the_input_does_not_matter(convert):
    rows = np.where(X > 0, X, 0)
    dense, other = (gf.IsolationForest(random_state=0).fit(data) for data in (rows, convert(rows)))
    assert_array_equal(other.score_samples(convert(rows)), dense.score_samples(rows))


def test_columns_of_a_frame_are_checked_by_name():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcdef"))
    forest = gf.IsolationForest(n_estimators=3, contamination=0.1).fit(frame)
    with pytest.raises(ValueError, match="same order"):
        forest.predict(frame[list("bacdef")])


def test_threads_warm_starts_and_copies_change_nothing(tmp_path):
    rows = np.tile(GAPPY, (20, 1))
    options = {"max_features": 0.5, "contamination": 0.2, "random_state": 3}
    forests = [gf.IsolationForest(n_jobs=n_jobs, **options).fit(rows) for n_jobs in (1, 2, 7)]
    warm = gf.IsolationForest(n_estimators=30, warm_start=True, **options).fit(rows)
    warm.set_params(n_estimators=100).fit(rows).save(tmp_path / "model")
    for forest in [
        *forests[1:],
        warm,
        pickle.loads(pickle.dumps(warm)),
        gf.load(tmp_path / "model"),
    ]:
        assert_array_equal(forest.decision_function(rows), forests[0].decision_function(rows))
        assert_array_equal(forest.estimators_samples_, forests[0].estimators_samples_)
        assert_array_equal(forest.estimators_features_, forests[0].estimators_features_)


def test_a_warm_start_may_change_the_data_and_the_subspace():
    forest = gf.IsolationForest(n_estimators=3, max_features=2, warm_start=True).fit(X)
    forest.set_params(n_estimators=5, max_features=1.0).fit(X[:50])
    assert [len(columns) for columns in forest.estimators_features_] == [2, 2, 2, 6, 6]
    assert_allclose(forest.score_samples(X), forest.to_sklearn().score_samples(X))


def test_the_model_keeps_nothing_for_each_training_row():
    rows = rng.normal(size=(100_000, 2))
    assert len(pickle.dumps(gf.IsolationForest(n_estimators=2).fit(rows))) < 50_000


def anomaly_task(data, anomalous_class):
    """At most 10,000 rows, of which one class is thinned to 2%."""
    order = np.random.default_rng(0).permutation(len(data["y"]))
    is_anomaly = data["y"][order] == anomalous_class
    normal = order[~is_anomaly][:9800]
    rows = np.concatenate([normal, order[is_anomaly][: round(len(normal) / 49)]])
    return data["X"][rows].astype(np.float32), data["y"][rows] == anomalous_class


@pytest.mark.slow
@pytest.mark.parametrize(("name", "label"), [("pendigits", 0), ("spambase", 1), ("mnist", 0)])
def test_anomalies_are_found_as_well_as_by_scikit_learn(dataset, name, label):
    rows, truth = anomaly_task(dataset(name), label)
    ours, theirs = (
        np.mean(
            [
                roc_auc_score(truth, -kind(random_state=seed).fit(rows).score_samples(rows))
                for seed in range(50)
            ]
        )
        for kind in (gf.IsolationForest, ensemble.IsolationForest)
    )
    print(f"{name}: mean AUROC {ours:.4f}, scikit-learn {theirs:.4f}")
    assert ours >= theirs - 0.01


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize(("max_samples", "expected"), [("auto", 100), (0.5, 50)])
def test_rows_without_weight_count_for_nothing(bootstrap, max_samples, expected):
    weights = np.arange(len(X)) < 100
    forest = gf.IsolationForest(
        max_samples=max_samples, contamination=0.1, bootstrap=bootstrap, random_state=0
    )
    near, far = (
        clone(forest).fit(np.where(weights[:, None], X, X + shift), sample_weight=weights)
        for shift in (0, 100)
    )
    assert far.max_samples_ == expected
    assert far.offset_ == near.offset_
    assert (far.predict(X[:100]) == -1).sum() == 10


def with_levels(n_rows, n_levels):
    """The first five rows have a level of their own."""
    generator = np.random.default_rng(0)
    levels = np.array(list("abcdefghij"), object)[generator.integers(n_levels, size=n_rows)]
    levels[:5] = "rare"
    return pd.DataFrame({"x": generator.normal(size=n_rows), "level": levels})


@pytest.mark.parametrize(("n_rows", "n_levels"), [(300, 2), (5000, 3), (5000, 10)])
@pytest.mark.parametrize("level", ["rare", "never seen"])
def test_a_rare_level_is_unusual_even_if_most_trees_never_draw_it(n_rows, n_levels, level):
    frame = with_levels(n_rows, n_levels)
    forest = gf.IsolationForest(random_state=0).fit(frame)
    usual = frame[5:205]
    with nullcontext() if level == "rare" else pytest.warns(UserWarning, match="unseen levels"):
        scores = forest.score_samples(usual.assign(level=level))
    assert np.mean(scores < forest.score_samples(usual)) > 0.8


def test_a_rare_level_has_small_leaves_in_the_embedding():
    frame = with_levels(600, 3)
    leaves = gf.RandomTreesEmbedding(random_state=0).fit_transform(frame)
    company = leaves @ np.ravel(leaves.sum(axis=0))
    assert company[:5].mean() < np.median(company[5:]) / 2


def test_a_row_on_the_line_is_an_inlier_however_its_score_is_rounded():
    X = np.random.default_rng(0).normal(size=(101, 2))
    forest = gf.IsolationForest(n_estimators=20, contamination=0.1, random_state=0).fit(X)
    offset, labels = forest.offset_, forest.predict(X)
    assert offset in forest.score_samples(X)
    for direction in (-1, 0):
        forest.offset_ = np.nextafter(offset, direction)
        assert_array_equal(forest.predict(X), labels)
