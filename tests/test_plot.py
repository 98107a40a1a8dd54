import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch

import gapforest as gf

Figure = pytest.importorskip("matplotlib.figure").Figure

# Invalid mathtext, which raises when parsed; valid mathtext; a name that legends would hide.
AWKWARD_NAMES = [r"$\oops{$", "$5 to $10", "_private"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def digits():
    X, y = (part[:300] for part in load_digits(return_X_y=True))
    return gf.RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y), X, y


def importances_of(values):
    return Bunch(importances=values, importances_mean=values.mean(1), importances_std=values.std(1))


def texts(artists):
    return [artist.get_text() for artist in artists]


def assert_shown_verbatim(ax, artists):
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert set(AWKWARD_NAMES) <= set(texts(artists))
    assert not any(artist.get_parse_math() for artist in artists)


def test_oob_curve_starts_at_one_tree(digits, ax):
    forest = digits[0]
    assert gf.plot.oob_curve(forest, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_xdata(), np.arange(1, 41))
    assert_array_equal(ax.lines[0].get_ydata(), forest.oob_error_curve_)


def test_oob_curve_names_what_it_lacks(ax):
    forest = gf.RandomForestRegressor(2)
    with pytest.raises(NotFittedError):
        gf.plot.oob_curve(forest, ax=ax)
    with pytest.raises(ValueError, match="oob_score=True"):
        gf.plot.oob_curve(forest.fit([[0], [1]], [0, 1]), ax=ax)


def test_importances_show_the_largest_with_standard_errors(ax):
    values = np.array([[0.0, 0, 2, 2], [2, 2, 6, 6], [0, 0, 0, 0]])
    assert gf.plot.importances(importances_of(values), list("abc"), max_features=2, ax=ax) is ax
    assert texts(ax.get_yticklabels()) == ["b", "a"]
    assert [bar.get_width() for bar in ax.patches] == [4, 1]
    assert_allclose(ax.collections[0].get_segments(), [[[3, 1], [5, 1]], [[0.5, 0], [1.5, 0]]])


def test_outlier_scores_rise_within_each_class(ax):
    assert gf.plot.outlier_scores([3, 9, np.nan, 1, 2], list("babba"), ax=ax) is ax
    x, y = ax.collections[0].get_offsets().T
    assert texts(ax.get_xticklabels()) == ["a", "b"]
    assert_array_equal(np.round(x), [0, 0, 1, 1])
    assert_array_equal(y[np.argsort(x)], [2, 9, 1, 3])


def test_embedding_colours_match_its_legend(ax):
    points = np.arange(8.0).reshape(4, 2)
    assert gf.plot.embedding(points, [7, -1, 7, 3], ax=ax) is ax
    legend = ax.get_legend()
    colours = np.array([handle.get_color() for handle in legend.legend_handles])
    assert texts(legend.get_texts()) == ["-1", "3", "7"]
    assert_array_equal(ax.collections[0].get_offsets(), points)
    assert_array_equal(ax.collections[0].get_facecolors(), colours[[2, 0, 2, 1]])


def test_embedding_gives_regression_targets_a_colour_bar(ax):
    points = np.random.default_rng(0).normal(size=(50, 2))
    gf.plot.embedding(points, points[:, 0], ax=ax)
    assert ax.get_legend() is None
    assert ax.collections[0].colorbar is not None


def test_gallery_shows_each_outlier_beside_its_nearest_rows(digits, ax):
    forest, X, y = digits
    assert gf.plot.outlier_gallery(forest, X, y, n_outliers=2, n_neighbors=3, ax=ax) is ax
    outliers = np.argsort(-forest.outlier_scores())[:2]
    rows = np.column_stack([outliers, forest.nearest_rows(k=3)[1][outliers]]).ravel()
    assert_allclose([image.get_array().ravel() for image in ax.images], X[rows] / 16)
    assert texts(ax.texts) == [str(label) for label in y[rows]]


def test_feature_names_stay_text(ax):
    gf.plot.importances(importances_of(np.eye(3)), AWKWARD_NAMES, ax=ax)
    assert_shown_verbatim(ax, ax.get_yticklabels())


def test_class_names_stay_text(digits):
    forest, X, y = digits
    labels = np.array(AWKWARD_NAMES)[y % 3]
    first, second, third = Figure().subplots(3)
    gf.plot.outlier_scores(forest.outlier_scores(), labels, ax=first)
    gf.plot.embedding(X[:, 20:22], labels, ax=second)
    gf.plot.outlier_gallery(forest, X, labels, n_neighbors=2, ax=third)
    assert_shown_verbatim(
        first, [*first.get_xticklabels(), *second.get_legend().get_texts(), *third.texts]
    )


def test_a_new_figure_is_made_without_an_axes():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    first, second = gf.plot.embedding(np.eye(2)), gf.plot.embedding(np.eye(2))
    assert first.figure is not second.figure
    pyplot.close("all")


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda forest, X, y: gf.plot.embedding(X[:, :1]), "rows x 2"),
        (lambda forest, X, y: gf.plot.embedding(X, y[1:]), "labels must have shape"),
        (lambda forest, X, y: gf.plot.outlier_scores(X, y), "one number a row"),
        (lambda forest, X, y: gf.plot.importances(importances_of(X), y[1:]), "feature_names"),
        (lambda forest, X, y: gf.plot.outlier_gallery(forest, X[1:], y), "299 images"),
        (lambda forest, X, y: gf.plot.outlier_gallery(forest, X[:, 1:], y), "reshape"),
    ],
)
def test_mismatched_input_is_refused(digits, draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw(*digits)
