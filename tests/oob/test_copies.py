"""The warning on copied rows: raised where they flatter an out-of-bag figure, and only there."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

import gapforest as gf

pytestmark = pytest.mark.filterwarnings("error:.*exact copies")


def oversampled(n_features=5):
    """Noise whose positives are copied until the classes are equal, and each row's original."""
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(500, n_features)), np.arange(500) < 50
    originals = generator.permutation(np.r_[np.arange(500), generator.integers(50, size=400)])
    return X[originals], y[originals], originals


def assert_told_once(call):
    with pytest.warns(UserWarning, match="exact copies.*Drop the copies") as caught:
        call()
    assert len(caught) == 1


@pytest.mark.parametrize("form", ["dense", "sparse", "bits", "ratings", "frame"])
def test_an_oversampled_class_is_told(form):
    X, y, _ = oversampled(40)
    X = {
        "dense": X[:, :2],
        "sparse": csr_array(X * (X > 1)),
        "bits": np.asfortranarray(X > 0, np.uint8),
        "ratings": np.digitize(X[:, :7], [-0.8, -0.25, 0.25, 0.8]),
        "frame": pd.DataFrame({"a": np.where(X[:, 0] > 0, "p", "q"), "b": X[:, 1], "c": np.nan}),
    }[form]
    forest = gf.RandomForestClassifier(40, oob_score=True, store_leaf_samples=False, random_state=0)
    # Among the ratings, one more row equals a copied one by chance.
    n_copied = 451 if form == "ratings" else 450
    with pytest.warns(UserWarning, match=f"{n_copied} of the 900 training rows.*groups"):
        forest.fit(X, y)


@pytest.mark.parametrize("kind", [gf.RandomForestClassifier, gf.RandomForestRegressor])
def test_every_oob_figure_tells_once_and_nothing_else_does(kind):
    X, y, _ = oversampled()
    forest = pickle.loads(pickle.dumps(kind(40, random_state=0).fit(X, y)))
    forest.predict(X)
    own = ["predict_set", "label_issues"] if hasattr(forest, "classes_") else ["predict_interval"]
    for name in ["outlier_scores", "oob_importance", *own]:
        assert_told_once(getattr(forest, name))
    assert_told_once(lambda: forest.oob_permutation_importance(X, y))
    assert_told_once(lambda: forest.set_params(n_iter_no_change=5).fit(X, y))


def test_a_table_that_is_loaded_twice_is_told():
    X, y = (np.repeat(each[:600], 2, axis=0) for each in load_digits(return_X_y=True))
    assert_told_once(
        lambda: gf.RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y)
    )
    # This forest takes no groups, and its shuffled rows are not the user's.
    with pytest.warns(UserWarning, match=r"of the 1,200 training rows.*Drop the copies\.$"):
        gf.UnsupervisedForest(40, random_state=0).fit(X[:, 18:22] + X[:, 42:46] / 17)


def test_groups_help_only_if_they_keep_copies_together():
    X, y, originals = oversampled()
    forest = gf.RandomForestClassifier(40, oob_score=True, random_state=0)
    assert forest.fit(X, y, groups=originals).oob_score_ < 0.6
    assert_told_once(lambda: forest.fit(X, y, groups=np.arange(900) // 3))


@pytest.mark.filterwarnings("ignore:Some inputs")
def test_copies_that_flatter_nothing_are_not_told():
    X, y, originals = oversampled()
    is_first = np.isin(np.arange(900), np.unique(originals, return_index=True)[1])
    forest = gf.RandomForestClassifier(40, oob_score=True, random_state=0)
    assert forest.fit(X, y, is_first).oob_score_ < 0.92
    assert forest.fit(X + 10 * y[:, None], y).oob_score_ == 1


@pytest.mark.parametrize(("n_columns", "n_values"), [(3, 3), (3, 12), (4, 8), (12, 2), (2, 40)])
@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_are_equal_by_chance_are_not_told(n_columns, n_values, is_one_hot, noise):
    generator = np.random.default_rng(0)
    X = generator.integers(n_values, size=(1500, n_columns))
    # No smooth rule, so a row is predicted well only if an equal one is in the bag.
    y = np.sin(X @ generator.normal(0, 9, n_columns)) + noise * generator.normal(size=1500)
    if is_one_hot:
        X = np.eye(n_values, dtype=np.uint8)[X].reshape(1500, -1)
    forest = gf.RandomForestRegressor(1, max_depth=1).fit(X, y)
    assert len(np.unique(X, axis=0)) < 1400
    assert forest._model.training.originals is None


def test_the_few_true_copies_of_a_real_table_are_not_told(dataset):
    data = dataset("spambase")
    forest = gf.RandomForestClassifier(50, oob_score=True, random_state=0).fit(data["X"], data["y"])
    assert forest._model.training.originals is not None
