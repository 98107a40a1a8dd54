import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix, csr_array, csr_matrix
from sklearn import config_context, get_config
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import gapforest as gf

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4)).astype(np.float32)
X[rng.random(X.shape) < 0.1] = np.nan
NEW = 2 * X[:40]


@pytest.fixture(scope="module")
def forest():
    return gf.RandomTreesEmbedding(12, random_state=0).fit(X)


@parametrize_with_checks(
    [gf.RandomTreesEmbedding(5)],
    # As scikit-learn declares for its own: each row has its own random target.
    expected_failed_checks=lambda _: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
        "sample_weight is not equivalent to removing or repeating rows",
    ),
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_output_is_the_one_hot_code_of_the_leaves(forest):
    encoder = OneHotEncoder(sparse_output=False).fit(forest.apply(X))
    output = forest.transform(NEW)
    assert output.has_canonical_format
    assert output.dtype == np.float64
    assert_array_equal(output.toarray(), encoder.transform(forest.apply(NEW)))
    assert (forest.one_hot_encoder_.transform(forest.apply(NEW)) != output).nnz == 0


def test_feature_names_give_the_tree_and_the_leaf(forest):
    names = forest.get_feature_names_out()[forest.transform(NEW[:1]).indices]
    leaves = forest.apply(NEW[:1])[0]
    assert list(names) == [f"randomtreesembedding_{t}_{leaf}" for t, leaf in enumerate(leaves)]


def test_the_export_agrees(forest):
    export = forest.to_sklearn()
    assert (export.transform(NEW) != forest.transform(NEW)).nnz == 0
    assert_array_equal(export.get_feature_names_out(), forest.get_feature_names_out())
    assert_allclose(export.feature_importances_, forest.feature_importances_)


def test_the_container_follows_the_settings(forest):
    dense = gf.RandomTreesEmbedding(12, sparse_output=False, random_state=0)
    assert_array_equal(dense.fit_transform(X), forest.transform(X).toarray())
    assert type(forest.transform(X)) is csr_matrix
    if "sparse_interface" in get_config():  # From scikit-learn 1.9.
        with config_context(sparse_interface="sparray"):
            assert type(forest.transform(X)) is csr_array
    pytest.importorskip("pandas")
    frame = dense.set_output(transform="pandas").transform(X)
    assert_array_equal(frame.columns, forest.get_feature_names_out())


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({}, lambda tree: tree.max_depth == 5),
        ({"max_depth": None}, lambda tree: tree.n_leaves == 200),
        ({"max_leaf_nodes": 7}, lambda tree: tree.n_leaves == 7),
        ({"min_samples_leaf": 0.1}, lambda tree: tree.n_node_samples.min() >= 20),
        ({"min_weight_fraction_leaf": 0.1}, lambda tree: tree.n_node_samples.min() >= 20),
        ({"min_samples_split": 200}, lambda tree: tree.n_leaves == 2),
        ({"min_impurity_decrease": 1.0}, lambda tree: tree.n_leaves == 1),
    ],
)
def test_limits_shape_the_trees(options, holds):
    rows = np.random.default_rng(0).random((200, 3))
    forest = gf.RandomTreesEmbedding(5, random_state=0, **options).fit(rows)
    assert all(holds(tree.tree_) for tree in forest.estimators_)


def test_rows_without_weight_shape_no_tree():
    weights = np.arange(200) < 100
    first, second = (
        gf.RandomTreesEmbedding(5, random_state=0).fit(rows, sample_weight=weights)
        for rows in (X, np.where(weights[:, None], X, 50))
    )
    assert_array_equal(first.apply(NEW), second.apply(NEW))


def test_proximity_is_the_share_of_common_leaves(forest):
    training, new = forest.transform(X).toarray(), forest.transform(NEW).toarray()
    shares = new @ training.T / 12
    assert_allclose(forest.proximity().toarray(), training @ training.T / 12, rtol=1e-6)
    assert_allclose(forest.proximity(NEW, kind="original").toarray(), shares, rtol=1e-6)
    weights, rows = forest.nearest_rows(NEW, k=3, kind="original")
    assert_array_equal(rows, np.argsort(-shares, axis=1, kind="stable")[:, :3])
    assert_allclose(weights, np.take_along_axis(shares, rows, axis=1), rtol=1e-6)


@pytest.mark.parametrize("kind", ["gap", "oob"])
def test_proximities_that_need_a_bag_are_refused(forest, kind):
    with pytest.raises(ValueError, match="original"):
        forest.proximity(kind=kind)


def test_leaf_samples_can_be_dropped_and_rebuilt(forest):
    small = gf.RandomTreesEmbedding(12, store_leaf_samples=False, random_state=0)
    assert (small.fit_transform(X) != forest.transform(X)).nnz == 0
    with pytest.raises(ValueError, match="store_leaf_samples"):
        small.proximity()
    assert (small.rebuild_leaf_samples(X).proximity() != forest.proximity()).nnz == 0


def test_threads_warm_starts_and_copies_change_nothing(forest, tmp_path):
    others = [gf.RandomTreesEmbedding(12, n_jobs=n, random_state=0).fit(X) for n in (1, 2, 7)]
    warm = gf.RandomTreesEmbedding(5, warm_start=True, random_state=0).fit(X)
    warm.transform(X)
    warm.set_params(n_estimators=12).fit(X).save(tmp_path / "model")
    for other in [*others, warm, pickle.loads(pickle.dumps(warm)), gf.load(tmp_path / "model")]:
        assert (other.transform(NEW) != forest.transform(NEW)).nnz == 0
        assert (other.proximity() != forest.proximity()).nnz == 0


@pytest.mark.parametrize("convert", [csr_array, csc_matrix, np.asfortranarray])
def test_the_form_of_the_input_does_not_matter(convert):
    rows = np.where(X > 0, X, 0)
    embed = gf.RandomTreesEmbedding(5, random_state=0).fit_transform
    assert (embed(convert(rows)) != embed(rows)).nnz == 0


def test_extreme_values_are_separated():
    output = gf.RandomTreesEmbedding(4).fit_transform(np.float32([[-3e38], [2e38], [3e38]]))
    assert_array_equal((output @ output.T).toarray(), 4 * np.eye(3))
