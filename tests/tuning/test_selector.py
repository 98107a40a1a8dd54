"""`ForestSelector`, on planted columns and on noise."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csc_array, csr_matrix
from sklearn import ensemble
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gapforest as gf
from gapforest._selector import _default_forest


def kept(X, y, estimator=None, seed=0, **arguments):
    selector = gf.ForestSelector(estimator, random_state=seed).fit(X, y, **arguments)
    return selector.get_support(indices=True).tolist()


def planted(n_rows=300, n_features=6, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_features))
    return X, X[:, 0] + X[:, 1] + generator.normal(0, 0.5, n_rows)


def small(**parameters):
    return gf.RandomForestRegressor(40, min_samples_leaf=5, **parameters)


@pytest.mark.slow
@parametrize_with_checks(
    [gf.ForestSelector(random_state=0)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "A weight is a chance of being drawn."
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_friedmans_five_are_found_among_500_idle_columns(seed):
    found = kept(*make_friedman1(1000, 505, noise=1, random_state=seed))
    assert found[:5] == [0, 1, 2, 3, 4]
    assert len(found) <= 7


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_features"), [(300, 3), (300, 20), (60, 500)])
@pytest.mark.parametrize("has_classes", [False, True])
def test_noise_is_seldom_kept(n_rows, n_features, has_classes):
    def run(seed):
        generator = np.random.default_rng(seed)
        X, y = generator.normal(size=(n_rows, n_features)), generator.normal(size=n_rows)
        return kept(X, y > 0 if has_classes else y, seed=seed)

    assert sum(bool(run(seed)) for seed in range(8)) <= 1


def test_idle_columns_gain_nothing_by_being_correlated_with_each_other():
    X, y = planted(500, 12)
    X[:, 3:] = X[:, 2:3] + 0.1 * X[:, 3:]
    assert kept(X, y, small(max_features="sqrt")) == [0, 1]


@pytest.mark.slow
def test_echoes_of_a_useful_column_are_seldom_kept():
    n_echoes = 0
    for seed in range(6):
        X, y = planted(800, 10, seed)
        X[:, 2:7] = 0.7 * X[:, :1] + 0.7 * X[:, 2:7]
        found = kept(X, y, seed=seed)
        assert found[:2] == [0, 1]
        n_echoes += len(found) - 2
    # Of 30, which would all pass the first forest.
    assert n_echoes <= 3


def test_twins_are_both_kept_and_so_are_the_columns_of_an_exclusive_or():
    X, y = planted(600)
    assert kept(X, (X[:, 0] > 0) ^ (X[:, 1] > 0)) == [0, 1]
    assert kept(np.c_[X, X[:, 0]], y, small(max_features=2)) == [0, 1, 6]


def test_with_groups_a_column_that_names_the_subject_is_not_kept():
    generator, groups = np.random.default_rng(0), np.arange(500) % 50
    X = np.c_[generator.normal(size=500), generator.normal(size=(50, 3))[groups]]
    y = X[:, 0] + generator.normal(size=50)[groups]
    assert len(kept(X, y, small())) > 1
    assert kept(X, y, small(), groups=groups) == [0]


def test_rows_without_weight_count_for_nothing():
    X, y = planted(600)
    y[::2] = 50 * X[::2, 3]
    assert kept(X, y, small(), sample_weight=np.arange(600) % 2) == [0, 1]


def test_copied_rows_are_told_of():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(100, 4)), generator.normal(size=100)
    with pytest.warns(UserWarning, match="exact copies"):
        kept(X.repeat(5, axis=0), y.repeat(5), gf.RandomForestRegressor(40))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_keeps_its_types(container):
    generator, days = np.random.default_rng(0), np.arange(500)
    columns = {
        "day": np.datetime64("2020-01-01", "ms") + days * np.timedelta64(1, "D"),
        "idle text": generator.choice(list("abcdefgh"), 500).tolist(),
        "town": generator.choice(["Ayr", "Bath"], 500).tolist(),
        "idle": generator.normal(size=500),
        "holes": np.where(generator.random(500) < 0.4, np.nan, 1.0),
        "count": generator.integers(3, size=500),
    }
    y = (days % 7 < 3) * 1.0 + (np.array(columns["town"]) == "Ayr") + np.isnan(columns["holes"])
    y += columns["count"] / 2 + generator.normal(0, 0.2, 500)
    selector = gf.ForestSelector(small(), random_state=0)
    found = pickle.loads(pickle.dumps(selector.fit(container(columns), y))).transform(
        container(columns)
    )
    names = ["day", "town", "holes", "count"]
    assert list(selector.get_feature_names_out()) == names
    expected = container({name: columns[name] for name in names})
    assert type(found) is type(expected)
    assert repr(found) == repr(expected)
    assert (
        make_pipeline(selector, small()).fit(container(columns), y).score(container(columns), y)
        > 0.8
    )


@pytest.mark.parametrize("container", [csr_matrix, csc_array, np.ndarray.tolist])
def test_other_containers_give_the_same(container):
    X, y = planted()
    dense, other = (
        gf.ForestSelector(small(random_state=0)).fit(each, y) for each in (X, container(X))
    )
    assert_array_equal(other.p_values_, dense.p_values_)
    found = other.transform(container(X))
    assert_array_equal(found if isinstance(found, np.ndarray) else found.toarray(), X[:, :2])


def test_parameters_that_name_columns_apply_to_their_shadows_too():
    X, y = planted()
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(f=np.arange(300) % 4)
    forest = small(monotonic_cst={"a": 1}, categorical_features=["f"], max_features_per_tree=4)
    assert kept(frame, y, forest) == [0, 1]


@pytest.mark.parametrize(
    ("y", "classifies"),
    [
        (np.array(["a", "b"]), True),
        (np.array([True, False]), True),
        (np.array([0.0, 1.0, 2.0]), True),
        (np.array([0.5, 1.0]), False),
        (np.arange(50) * 1000, False),
    ],
)
def test_the_default_forest_suits_the_target(y, classifies):
    assert isinstance(_default_forest(y, len(y), 5, ""), gf.RandomForestClassifier) == classifies


def test_an_empty_selection_is_told_of_and_other_columns_are_refused():
    X, _ = planted()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    selector = gf.ForestSelector(small()).fit(frame, np.ones(300))
    with pytest.warns(UserWarning, match="none of the 6 columns beats chance"):
        assert selector.transform(frame).shape == (300, 0)
    with pytest.raises(ValueError, match="feature names should match"):
        selector.transform(frame[list("bacdef")])


def test_progress_is_shown_only_if_asked_for(capsys):
    kept(*planted(), small())
    assert capsys.readouterr().err == ""
    kept(*planted(), small(verbose=1))
    assert "Crediting features" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("selector", "error", "message"),
    [
        *(
            (gf.ForestSelector(fdr=fdr), ValueError, r"'fdr' .* in \(0, 1\)")
            for fdr in (0, 1, 5, -0.1, np.nan, "0.05", None)
        ),
        (gf.ForestSelector(random_state="a"), ValueError, "'random_state' parameter"),
        (gf.ForestSelector(gf.ExtraTreesRegressor()), ValueError, "bootstrap=True"),
        (gf.ForestSelector(small(monotonic_cst=[1])), ValueError, "each of the 6 features"),
        (gf.ForestSelector(gf.IsolationForest()), TypeError, "supervised forests"),
        (gf.ForestSelector(ensemble.RandomForestRegressor()), TypeError, "gapforest's"),
    ],
)
def test_bad_input_is_named(selector, error, message):
    with pytest.raises(error, match=message):
        selector.fit(*planted())
    assert not hasattr(selector, "support_")


def test_a_class_that_is_in_every_bag_is_not_taken_for_noise():
    X, y = planted()
    forest = gf.RandomForestClassifier(20, class_weight="balanced")
    with pytest.raises(ValueError, match=r"class True were never out of bag.*balanced_subsample"):
        kept(X, y > np.sort(y)[-7], forest)
