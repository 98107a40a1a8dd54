"""Bags that draw whole groups, through every figure that leans on them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import gapforest as gf
import reference
from helpers import CLASSIFIERS, SUPERVISED, oob_outputs, outputs, table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")


def visits(n_rows_each, signal):
    generator = np.random.default_rng(0)
    subjects = generator.normal(size=(200, 6))
    labels = signal * subjects[:, 0] + generator.normal(size=200) > 0
    groups = np.repeat(np.arange(200), n_rows_each)
    return subjects[groups] + generator.normal(0, 0.01, (len(groups), 6)), labels[groups], groups


def test_coin_flips_by_subject_are_not_learnt_out_of_bag():
    X, y, groups = visits(5, signal=0)
    forest = gf.RandomForestClassifier(oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.97
    assert forest.fit(X, y, groups=groups).oob_score_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_the_score_is_that_of_grouped_cross_validation():
    X, y, groups = visits(10, signal=2)
    forest = gf.RandomForestClassifier(oob_score=True, random_state=0)
    # One seed's score is uncertain by 0.015 on 200 subjects, so both sides are means of three.
    scores = []
    for seed in range(3):
        splitter = GroupKFold(10, shuffle=True, random_state=seed)
        folds = cross_val_score(
            clone(forest).set_params(oob_score=False), X, y, groups=groups, cv=splitter
        )
        scores.append(
            forest.set_params(random_state=seed).fit(X, y, groups=groups).oob_score_ - folds.mean()
        )
    assert abs(np.mean(scores)) < 0.03


@settings(max_examples=25)
@given(
    kind=st.sampled_from(SUPERVISED),
    seed=st.integers(0, 1000),
    is_weighted=st.booleans(),
    max_samples=st.sampled_from([None, 7, 0.9]),
)
def test_no_figure_leans_on_a_rows_own_group(kind, seed, is_weighted, max_samples):
    X, y = table(kind, 90, seed=seed)
    generator = np.random.default_rng(seed)
    groups = generator.permutation(90) % 15
    weights = generator.choice([0, 0.5, 3], 90) if is_weighted else np.ones(90)
    forest = kind(25, bootstrap=True, oob_score=True, max_samples=max_samples, random_state=seed)
    forest.fit(X, y, weights if is_weighted else None, groups)

    counts = reference.bag_weights(forest, y)
    by_group = counts[:, [np.argmax(groups == group) for group in range(15)]]
    assert_array_equal(counts, by_group[:, groups])
    assert (by_group.sum(axis=1) == {None: 15, 7: 7, 0.9: 13}[max_samples]).all()

    targets = np.eye(3)[y] if kind in CLASSIFIERS else y[:, None]
    by_tree = []
    for leaves, in_tree in zip(forest.apply(X).T, counts * weights, strict=True):
        together = (leaves[:, None] == leaves) * in_tree
        by_tree.append(together @ targets / together.sum(axis=1, keepdims=True))
    expected = reference.oob_means(np.array(by_tree), counts)
    assert_allclose(oob_outputs(forest).reshape(90, -1), expected, atol=1e-9)
    P = forest.proximity().toarray()
    assert not P[groups[:, None] == groups].any()
    assert_allclose(P @ targets, np.nan_to_num(expected), atol=1e-5)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_class_weights_leave_every_class_out_of_bag(class_weight):
    X, _, groups = visits(3, signal=0)
    y = groups < 4
    forest = gf.RandomForestClassifier(
        40, oob_score=True, class_weight=class_weight, random_state=0
    )
    shares = forest.fit(X, y, groups=groups).oob_decision_function_
    assert_allclose(forest.proximity() @ y.astype(float), shares[:, 1], atol=1e-5)


def test_groups_last_through_files_warm_starts_stopping_and_rebuilding(tmp_path):
    X, y, groups = visits(3, signal=2)
    whole = gf.RandomForestClassifier(300, oob_score=True, n_iter_no_change=10, random_state=0)
    start = clone(whole).set_params(n_estimators=5, warm_start=True, store_leaf_samples=False)
    start.fit(X, y, groups=groups).save(tmp_path / "model")
    grown = gf.load(tmp_path / "model").set_params(n_estimators=300)
    with pytest.raises(ValueError, match="other data, weights or sampling"):
        grown.fit(X, y, groups=groups // 2)
    grown.fit(X, y, groups=groups).rebuild_leaf_samples(X, y)
    assert len(grown) == len(whole.fit(X, y, groups=groups)) < 300
    assert_array_equal(grown.oob_error_curve_, whole.oob_error_curve_)
    assert_array_equal(grown.proximity().toarray(), whole.proximity().toarray())


@pytest.mark.parametrize(
    "rename",
    [
        lambda groups: -1.5 * groups,
        lambda groups: [f"patient {each}" for each in groups],
        lambda groups: pd.Series(groups.astype(str), dtype="category"),
        lambda groups: pd.DataFrame({"day": pd.to_datetime(groups, unit="D")}),
    ],
)
def test_the_names_of_groups_do_not_matter(rename):
    X, y = table(gf.RandomForestRegressor)
    groups, forest = np.arange(120) * 7 % 20, gf.RandomForestRegressor(3, random_state=0)
    expected = outputs(forest.fit(X, y, groups=groups), X)
    assert_array_equal(outputs(forest.fit(X, y, groups=rename(groups)), X), expected)


def test_routed_groups_reach_the_forest_only_on_request():
    X, y, groups = visits(3, signal=0)
    forest = gf.RandomForestClassifier(30, oob_score=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        assert len(cross_val_score(forest, X, y, params={"groups": groups}, cv=GroupKFold(2))) == 2
        routed = make_pipeline(clone(forest).set_fit_request(groups=True)).fit(X, y, groups=groups)
    assert routed[-1].oob_score_ == forest.fit(X, y, groups=groups).oob_score_


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([0, 1, 2], "each of the 4 rows"),
        ("patient", "each of the 4 rows"),
        ([7, 7, 7, 7], "at least two groups"),
        (np.array([0, 1, np.nan, 2]), "missing"),
        (["a", "b", np.nan, "a"], "missing"),
        (["a", "b", None, "a"], "missing"),
        (pd.array([1, 2, None, 1], "Int64"), "missing"),
        (pd.array(["a", "b", None, "a"], "string"), "missing"),
        (np.array(["2020", "2021", "NaT", "2020"], "M8[Y]"), "missing"),
    ],
)
def test_bad_groups_are_refused(groups, cause):
    with pytest.raises(ValueError, match=cause):
        gf.RandomForestRegressor().fit(np.eye(4), np.arange(4), groups=groups)


def test_groups_need_bootstrap():
    with pytest.raises(ValueError, match="groups needs bootstrap=True"):
        gf.ExtraTreesRegressor().fit(np.eye(4), np.arange(4), groups=[0, 0, 1, 1])
