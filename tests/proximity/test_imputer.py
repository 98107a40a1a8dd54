from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import gapforest as gf
from containers import FRAMES, as_numbers, random_columns
from gapforest._io import filler

METHODS = ["proximity", "missforest"]


def small(method, **parameters):
    return gf.ForestImputer(method, max_iter=2, random_state=0, **parameters)


def with_gaps(X, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < 0.2, np.nan, X)


@pytest.fixture
def frame():
    """Three groups of rows; each column tells the group."""
    group = np.arange(150) % 3
    whole = pd.DataFrame(
        {
            "size": 10.0 * group,
            "mass": -group + np.random.default_rng(0).normal(0, 0.01, 150),
            "colour": pd.Categorical(np.array(["red", "green", "blue"])[group]),
            "name": np.array(["x", "y", "z"])[group],
        },
        index=np.arange(150) + 1000,
    )
    return whole, whole.mask(np.arange(150)[:, None] % 19 == np.arange(4))


@parametrize_with_checks([gf.ForestImputer(each, n_estimators=3, max_iter=2) for each in METHODS])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "bound"), [("proximity", 0.80), ("missforest", 0.52)])
def test_breast_cancer_is_filled_better_than_by_medians(method, bound):
    X = scale(load_breast_cancer().data)
    ratios = []
    for seed in range(5):
        gappy = with_gaps(X, seed)
        ours, medians = (
            np.linalg.norm(imputer.fit_transform(gappy) - X)
            for imputer in (
                gf.ForestImputer(method, random_state=0),
                SimpleImputer(strategy="median"),
            )
        )
        ratios.append(ours / medians)
    assert np.mean(ratios) <= bound


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("y", [None, np.arange(80) % 2, np.linspace(0, 1, 80)], ids=range(3))
def test_only_gaps_change_and_transform_needs_no_targets(method, y):
    X = with_gaps(np.random.default_rng(1).normal(size=(80, 4)))
    before, imputer = X.copy(), small(method)
    filled = imputer.fit_transform(X, y)
    assert np.isfinite(filled).all()
    assert_array_equal(np.where(np.isnan(X), np.nan, filled), before)
    assert_array_equal(X, before)
    assert_array_equal(clone(imputer).set_params(n_jobs=7).fit(X, y).transform(X), filled)
    assert_array_equal(imputer.transform(X[5:9]), filled[5:9])


@pytest.mark.parametrize("kind", ["gap", "original", "oob"])
def test_a_gap_gets_the_weighted_mean_or_mode_of_observed_values(kind):
    generator = np.random.default_rng(0)
    X = with_gaps(np.column_stack([generator.normal(size=(90, 2)), generator.integers(3, size=90)]))
    imputer = small("proximity", kind=kind, categorical_features=[2]).set_params(max_iter=1).fit(X)
    start = [*np.nanmedian(X[:, :2], axis=0), np.argmax([(X[:, 2] == k).sum() for k in range(3)])]
    forest = gf.RandomForestClassifier()._adopt(imputer._model.forests[0])
    P = forest.proximity(np.where(np.isnan(X), start, X), kind=kind).toarray()[:, :90]
    filled, gaps = imputer.transform(X), np.isnan(X)
    means = P @ np.nan_to_num(X[:, 0]) / (P @ ~gaps[:, 0])
    assert_allclose(filled[gaps[:, 0], 0], means[gaps[:, 0]], atol=1e-6)
    votes = (P @ (X[:, 2:] == np.arange(3)))[gaps[:, 2]]
    chosen = votes[np.arange(len(votes)), filled[gaps[:, 2], 2].astype(int)]
    assert_allclose(chosen, votes.max(axis=1), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_a_frame_keeps_its_names_index_and_levels(method, frame):
    whole, gappy = frame
    imputer = small(method).set_output(transform="pandas")
    filled = imputer.fit_transform(gappy, np.arange(150) % 3)
    assert list(imputer.get_feature_names_out()) == list(whole)
    pd.testing.assert_frame_equal(filled, whole, atol=1.5, check_categorical=False)
    in_polars = pl.DataFrame(gappy.astype(object).where(gappy.notna(), None).to_dict("list"))
    result = imputer.set_output(transform="polars").transform(in_polars)
    assert result.to_dict(as_series=False) == filled.to_dict("list")


@pytest.mark.parametrize("method", METHODS)
def test_new_gaps_are_filled_and_unseen_levels_are_kept(method, frame):
    whole, _ = frame
    new = whole[:3].assign(name=["x", "unseen", None])
    assert list(small(method).fit(whole).transform(new)[:, 3]) == ["x", "unseen", "z"]


@pytest.mark.parametrize("method", METHODS)
def test_a_column_without_values_is_named(method, frame):
    with pytest.raises(ValueError, match=r"'mass'.*no observed value"):
        small(method).fit(frame[1].assign(mass=np.nan))


@pytest.mark.parametrize("container", FRAMES)
def test_only_the_gaps_of_a_frame_change(container):
    cells = random_columns(3, 40, 0.2)
    frame = FRAMES[container](cells)
    imputer = gf.ForestImputer(n_estimators=5, max_iter=1, random_state=0).fit(frame)
    as_array = imputer.transform(frame)
    library = "polars" if isinstance(frame, pl.DataFrame) else "pandas"
    filled = imputer.set_output(transform=library).transform(frame)
    if container.startswith("pyarrow"):
        assert isinstance(filled["town"].iloc[0], str)
    else:
        assert list(filled.dtypes) == list(frame.dtypes)
    before, after = as_numbers(cells), imputer._read(filled)
    assert_array_equal(imputer._read(frame), before)
    assert not np.isnan(after).any()
    assert_array_equal(np.where(np.isnan(before), np.nan, after), before)
    assert_array_equal(
        imputer._read(pd.DataFrame(as_array, columns=list(cells)))[:, 1:], after[:, 1:]
    )
    assert not (after[:, 4] % 86_400).any()
    if container != "pandas":
        assert set(after[:, 2]) == {0, 1}
        assert not (after[:, 1] % 1).any()


@pytest.mark.filterwarnings("ignore:Column 'id' holds integers above")
@pytest.mark.parametrize("method", METHODS)
def test_ordered_levels_booleans_and_long_integers_keep_their_types(method):
    x = np.arange(100.0)
    whole = pd.DataFrame(
        {
            "size": pd.cut(x, 3, labels=["small", "medium", "large"]),
            "range": pd.cut(x, 3),
            "flag": pd.array(x > 66, "boolean"),
            "id": 2**60 + np.arange(100),
            "x": x,
        },
        index=[7] * 100,
    )
    gappy = whole.copy()
    for column in range(3):
        gappy.iloc[[column + 10, column + 85], column] = None
    imputer = small(method, n_estimators=20).fit(gappy)
    cells = imputer.transform(gappy)
    assert {type(cell) for cell in cells[:, 2]} == {bool}
    assert cells[:, 3].tolist() == whole["id"].tolist()
    filled = imputer.set_output(transform="pandas").transform(gappy)
    assert filled.notna().all(axis=None)
    pd.testing.assert_series_equal(filled.dtypes, whole.dtypes)
    pd.testing.assert_frame_equal(filled[13:85], whole[13:85])
    assert filled.to_numpy().tolist() == cells.tolist()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_lone_row_is_filled_with_values_whatever_its_gaps_are_typed_as(library, gap):
    row = {"town": "Ayr", "flag": True, "count": 3, "day": datetime(2020, 1, 2), "x": 0.5}
    imputer = small("proximity", n_estimators=3).fit(library({k: [v] * 9 for k, v in row.items()}))
    lone = library({name: [gap] for name in row})
    assert imputer.transform(lone).tolist() == [list(row.values())]
    assert imputer.set_output(transform="polars").transform(lone).to_dicts() == [row]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**63 - 1, "Int64"),
        (2**64 - 1, "UInt64"),
        (0.5, "Sparse[float]"),
        (pd.Timedelta("1h"), "category"),
        (pd.Interval(0.0, 1.0), "interval[float64]"),
        (pd.Period("2020-02"), "period[M]"),
    ],
)
def test_rarer_types_are_kept(value, dtype):
    gappy, whole = (
        pd.Series([value] * 8 + [last], dtype=dtype).to_frame("x") for last in (None, value)
    )
    imputer = small("proximity", n_estimators=3).fit(gappy)
    assert not pd.isna(imputer.transform(gappy)).any()
    pd.testing.assert_frame_equal(imputer.set_output(transform="pandas").transform(gappy), whole)


def test_a_column_fitted_as_integers_is_filled_with_them_though_gaps_made_it_floats():
    X = np.random.default_rng(0).integers(0, 50, (60, 3))
    assert not (small("proximity", n_estimators=9).fit(X).transform(with_gaps(X)) % 1).any()


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_takes_text_and_dates(frame, output):
    _, gappy = frame
    y = np.arange(150) % 3
    gappy = gappy.assign(day=pd.date_range("2020", periods=150), band=pd.cut(gappy["size"], 3))
    steps = small("proximity", n_estimators=20), gf.RandomForestClassifier(20, random_state=0)
    pipeline = make_pipeline(*steps).set_output(transform=output).fit(gappy, y)
    assert pipeline[-1].is_categorical_.tolist() == [False, False, True, True, False, True]
    assert_array_equal(pipeline.predict(gappy), y)
    assert pipeline.predict(gappy[2:3].assign(name=np.nan)) == 2


@pytest.mark.parametrize("kind", ["gap", "original", "oob"])
def test_filled_training_rows_do_not_carry_their_labels(kind, tmp_path):
    generator = np.random.default_rng(0)
    y = np.arange(600) % 2
    X = generator.normal(size=(600, 4))
    X[:, 0] += 4 * y
    X[:300, 0] = np.nan
    imputer = small("proximity", kind=kind, n_estimators=30)
    filled = imputer.fit_transform(X, y)
    # The other columns are noise, so only a leak can tell the classes apart.
    assert roc_auc_score(y[:300], filled[:300, 0]) < 0.58
    imputer.save(tmp_path / "imputer")
    assert_array_equal(gf.load(tmp_path / "imputer").transform(X[::-1]), filled[::-1])


@pytest.mark.parametrize("wrong", [-1.0, 3.0, 0.5])
def test_a_saved_missforest_must_predict_the_levels_of_its_column(frame, wrong):
    entries = filler.capture(small("missforest", n_estimators=3).fit(frame[1])._model)
    entries["forests"][2]["classes"] = [np.array([0, 1, wrong])]
    with pytest.raises(ValueError, match="classes"):
        filler.restore(entries)
