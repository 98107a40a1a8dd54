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


@pytest.mark.parametrize("label", ["Out-of-bag gain", "Permutation importance"])
def test_importances_of_a_forest_show_its_own_standard_errors(digits, ax, label):
    forest, X, y = digits
    result = forest.oob_importance() if "gain" in label else forest.oob_permutation_importance(X, y)
    gf.plot.importances(result, max_features=1, ax=ax)
    best = result.importances_mean.argmax()
    mean, error = result.importances_mean[best], result.standard_errors[best]
    assert_allclose(ax.collections[0].get_segments(), [[[mean - error, 0], [mean + error, 0]]])
    assert (texts(ax.get_yticklabels()), ax.get_xlabel()) == ([f"x{best}"], label)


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
        (lambda forest, X, y: gf.plot.outlier_gallery(forest, X, y, rows=[]), "empty"),
        (lambda forest, X, y: gf.plot.outlier_gallery(forest, X, y, rows=[300]), "within the 300"),
        (lambda forest, X, y: gf.plot.outlier_gallery(forest, X, y, rows=[0.5]), "row numbers"),
        (lambda forest, X, y: gf.plot.outlier_gallery(forest, X, y, rows=y), "at most 1,500"),
        (lambda forest, X, y: gf.plot.contributions(X), "result of a forest's explain"),
        (lambda forest, X, y: gf.plot.contributions(explanation_of(X, data=y)), "shapes"),
    ],
)
def test_mismatched_input_is_refused(digits, draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw(*digits)


def test_importances_take_their_names_from_the_result(ax):
    result = Bunch(**importances_of(np.diag([3, 2, 1])), feature_names=AWKWARD_NAMES)
    gf.plot.importances(result, ax=ax)
    assert_shown_verbatim(ax, ax.get_yticklabels())


def first_of_each_line(ax):
    return [int(label.split()[1]) for label in texts(ax.get_yticklabels())]


@pytest.mark.parametrize(
    ("rows", "shown"),
    [([7, 3, -1], [7, 3, 299]), (np.arange(300) % 299 == 0, [0, 299]), (range(9), list(range(9)))],
)
def test_gallery_shows_the_given_rows(digits, ax, rows, shown):
    forest, X, y = digits
    gf.plot.outlier_gallery(forest, X, y, rows=rows, n_neighbors=1, ax=ax)
    assert first_of_each_line(ax) == shown
    assert_allclose([image.get_array().ravel() for image in ax.images[::2]], X[shown] / 16)


def test_gallery_orders_rows_that_tie_by_margin(digits, ax):
    _, X, y = digits
    labels = np.where(np.arange(300) % 25 == 1, 0, y)
    forest = gf.RandomForestClassifier(20, oob_score=True, random_state=0).fit(X, labels)
    gf.plot.outlier_gallery(forest, X, labels, n_outliers=30, n_neighbors=1, ax=ax)
    shown, raw = np.array(first_of_each_line(ax)), forest.outlier_scores(normalize=False)
    tied = shown[(raw[shown] == np.nanmax(raw)) & (labels[shown] == 0)]
    assert len(set(forest.oob_margin_[tied])) > 2
    assert_array_equal(forest.oob_margin_[tied], np.sort(forest.oob_margin_[tied]))


def explanation_of(values, base_value=10.0, data=None, names=None):
    values = np.array(values, float)
    data = (
        np.arange(values.shape[0] * values.shape[1]).reshape(values.shape[:2])
        if data is None
        else data
    )
    base_values = np.broadcast_to(base_value, values[:, 0].shape)
    return Bunch(values=values, base_values=base_values, data=data, feature_names=names)


def test_a_swarm_has_a_dot_for_each_row_on_its_features_line(ax):
    values = np.random.default_rng(0).normal(size=(200, 3)) * [1, 0.1, 5]
    explanation = explanation_of(values, data=values, names=list("abc"))
    assert gf.plot.contributions(explanation, max_features=2, ax=ax) is ax
    x, y = ax.collections[0].get_offsets().T
    redness = ax.collections[0].get_facecolors()[:, 0]
    assert dict(zip(ax.get_yticks(), texts(ax.get_yticklabels()), strict=True)) == {1: "c", 0: "a"}
    for height, feature in ((1, 2), (0, 0)):
        on_line = np.abs(y - height) < 0.5
        assert_array_equal(np.sort(x[on_line]), np.sort(values[:, feature]))
        assert (np.diff(redness[on_line][np.argsort(x[on_line])]) > 0).all()


def test_a_waterfall_leads_from_the_base_value_to_the_output(ax):
    explanation = explanation_of([[0, 0, 0, 0], [1, -4, 0.5, 2]], names=list("abcd"))
    gf.plot.contributions(explanation, row=-1, max_features=2, ax=ax)
    assert texts(ax.get_yticklabels()) == ["b = 5", "d = 7", "2 other features"]
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    assert bars == [(10, 1.5), (11.5, 2), (13.5, -4)]
    assert ax.get_title() == "From the base value 10 to 9.5"


def test_the_usual_output_is_the_second_class_or_the_predicted_one(digits):
    forest, X, y = digits
    first, second, third = Figure().subplots(3)
    gf.plot.contributions(forest.explain(X[:5]), row=4, ax=first)
    assert first.get_xlabel() == f"Probability of class {forest.predict(X)[4]} for row 4"
    binary = gf.RandomForestClassifier(3).fit(X, y > 4).explain(X[:5])
    assert "class True" in gf.plot.contributions(binary, ax=second).get_xlabel()
    gf.plot.contributions(binary, row=0, output=0, max_features=1, ax=third)
    assert sum(bar.get_width() for bar in third.patches) == pytest.approx(
        binary.values[0, :, 0].sum()
    )


def test_names_and_levels_stay_text_in_contributions():
    data = np.array([AWKWARD_NAMES, [np.nan, 2, "$x_$"]], object)
    explanation = explanation_of([[3, 2, 1], [0, 0, 0]], data=data, names=AWKWARD_NAMES)
    first, second, third = Figure().subplots(3)
    gf.plot.contributions(explanation, ax=first)
    gf.plot.contributions(explanation, row=0, ax=second)
    gf.plot.contributions(explanation, row=1, ax=third)
    assert_shown_verbatim(first, [*first.get_yticklabels(), *second.get_yticklabels()])
    assert texts(second.get_yticklabels()) == [f"{name} = {name}" for name in AWKWARD_NAMES]
    assert texts(third.get_yticklabels())[::2] == [r"$\oops{$ = missing", "_private = $x_$"]


@pytest.mark.parametrize(
    ("classes", "output", "position"),
    [
        (AWKWARD_NAMES, r"$\oops{$", 1),
        ([1, 2, 3], 1, 0),
        ([1, 2, 3], 0, 0),
        ([3.0, 5.0, 8.0], 5, 1),
    ],
)
def test_contributions_take_a_label_and_name_the_class(digits, ax, classes, output, position):
    _, X, y = digits
    forest = gf.RandomForestClassifier(2).fit(X, np.array(classes)[y % 3])
    explanation = forest.explain(X[:2])
    gf.plot.contributions(explanation, row=0, output=output, max_features=1, ax=ax)
    assert ax.get_xlabel() == f"Probability of class {forest.classes_[position]} for row 0"
    assert not ax.xaxis.label.get_parse_math()
    drawn = sum(bar.get_width() for bar in ax.patches)
    assert drawn == pytest.approx(explanation.values[0, :, position].sum())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "choose one with output="),
        ({"output": 3}, "output must be a position from 0 to 2"),
        ({"output": "cat"}, "output must be a position"),
        ({"row": 2}, "row must be a position from 0 to 1"),
        ({"max_features": 0}, "max_features"),
    ],
)
def test_contributions_refuse_what_is_not_there(ax, options, cause):
    with pytest.raises(ValueError, match=cause):
        gf.plot.contributions(explanation_of(np.ones((2, 4, 3))), ax=ax, **options)
