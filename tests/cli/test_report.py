import html
import pickle
import re
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from sklearn.metrics import confusion_matrix

import gapforest as gf
from browser import chromium
from gapforest._report import findings
from gapforest._report.charts import Axis

r = np.random.default_rng(0)
X = r.normal(size=(80, 3)) + np.repeat([[0, 0, 0], [0, 9, 0]], 40, axis=0)
labels = np.repeat(["cat", "dog"], 40)
labels[7] = "dog"
values = X[:, 1] + r.normal(size=80) / 10
FEW = {"n_estimators": 20, "random_state": 0, "n_jobs": 1}
COLUMNS = "importances contributions effects"
CLASSIFIER = f"ranking reliability {COLUMNS} score confusion label-issues outliers map columns"
REGRESSOR = f"residuals {COLUMNS} score outliers map columns"
SCRIPT, MATH = "<script>console.error(1)</script>", "$x_$"


@pytest.fixture(autouse=True)
def _quick_maps(monkeypatch):
    monkeypatch.setattr(findings, "MAX_DOTS", 30)


def sections(page):
    return dict(re.findall(r'<section id="(.*?)">(.*?)</section>', page, re.DOTALL))


def text(markup):
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", markup)).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forest", "y", "expected"),
    [
        (gf.RandomForestClassifier(oob_score=True), labels, CLASSIFIER),
        (gf.RandomForestRegressor(oob_score=True), values, REGRESSOR),
        (
            gf.RandomForestRegressor(store_leaf_samples=False, max_samples=60),
            values,
            REGRESSOR.replace(" score", ""),
        ),
        (
            gf.RandomForestClassifier(splitter="oblique"),
            labels,
            CLASSIFIER.replace(" contributions", "").replace(" score", ""),
        ),
        (gf.RandomForestRegressor(oob_score=True), X[:, :2], "importances score map columns"),
        (gf.ExtraTreesClassifier(), labels, f"{COLUMNS} outliers map columns"),
        (gf.ExtraTreesRegressor(), values, f"{COLUMNS} columns"),
        (gf.IsolationForest(), None, "contributions outliers columns"),
        (gf.RandomTreesEmbedding(), None, "map columns"),
        (gf.UnsupervisedForest(), None, "score outliers map columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_page_has_the_sections_that_apply_and_leaves_the_forest_alone(forest, y, expected):
    forest.set_params(**FEW).fit(X, y)
    before = pickle.dumps(forest)
    page = gf.report(forest, X, y).html
    assert list(sections(page)) == expected.split()
    assert not re.search(r"\bnan\b", page)
    assert pickle.dumps(forest) == before


@pytest.mark.parametrize(
    ("oob_score", "voting"), [(True, "soft"), (False, "soft"), (False, "hard")]
)
def test_the_figures_are_the_forests(oob_score, voting):
    judge = gf.RandomForestClassifier(oob_score=True, voting=voting, **FEW).fit(X, labels)
    forest = gf.RandomForestClassifier(oob_score=oob_score, voting=voting, **FEW).fit(X, labels)
    page = gf.report(forest, X, labels).html
    found = sections(page)
    assert f"Out-of-bag accuracy {judge.oob_score_:.1%}" in text(page)
    votes = judge.classes_[judge.oob_decision_function_.argmax(axis=1)]
    counts = re.findall(r'--share: [\d.]+">(\d+)', found["confusion"])
    assert list(map(int, counts)) == confusion_matrix(labels, votes).ravel().tolist()
    assert re.search(r"<span>(x\d)</span>", found["importances"])[1] == "x1"
    nearest = forest.nearest_rows(k=3)[1][7].tolist()
    rows = list(map(int, re.findall(r"<th>(\d+)</th>", page)))
    assert rows[0] == 7
    assert len(set(rows)) == len(rows) > 20
    assert set(nearest) <= set(rows)
    assert re.search(r"a sample of 3\d of the 80 rows", found["map"])


FRAME = pd.DataFrame(
    {
        "size": np.where(np.arange(80) < 20, np.nan, np.arange(80.0)),
        "day": pd.date_range("2024-01-01", periods=80),
        "pet": pd.Categorical(np.tile(["owl", "owl", "ant", None], 20)),
        "weight": [f"{i}.5" for i in range(79)] + ["?"],
    }
)


@pytest.mark.filterwarnings("ignore::gapforest.AmbiguousColumnWarning")
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_columns_are_shown_as_read_with_their_warnings(container):
    table = container(FRAME)
    forest = gf.IsolationForest(**FEW).fit(table)
    shown = text(sections(gf.report(forest, table).html)["columns"])
    assert "size number 25.0% 20 to 79" in shown
    assert "day time none 2024-01-01 to 2024-03-20" in shown
    assert "pet category 25.0% owl, ant" in shown
    assert re.search(r"Column 'weight'.*'\?'", shown)


def test_a_date_with_cycles_is_one_column_of_the_page():
    table = FRAME[["day"]].assign(size=np.arange(80) % 3)
    forest = gf.RandomForestRegressor(**FEW).fit(table, y := table["day"].dt.day_of_week)
    found = sections(gf.report(forest, table, y).html)
    for name in ("importances", "contributions"):
        assert re.search(r"\bday\b.*\bsize\b", text(found[name]))


@pytest.mark.parametrize("container", [csr_array, np.ndarray.tolist, lambda X: X.astype(">f8")])
def test_any_array_gives_the_same_page(container):
    forest = gf.IsolationForest(**FEW).fit(X)
    assert gf.report(forest, container(X)).html == gf.report(forest, X).html


def test_cells_that_arrow_cannot_hold_are_shown_as_text():
    table = pd.DataFrame({"band": pd.cut(X[:, 1], [-9, 4, 20]), "mixed": [1, "a"] * 40})
    forest = gf.IsolationForest(categorical_features=[0, 1], **FEW).fit(table)
    shown = text(sections(gf.report(forest, table).html)["columns"])
    assert "(-9, 4], (4, 20]" in shown
    assert "1, a" in shown


def test_what_is_not_a_forest_with_its_training_data_is_refused():
    forest = gf.RandomForestClassifier(**FEW)
    with pytest.raises(NotFittedError):
        gf.report(forest, X, labels)
    forest.fit(X, labels)
    with pytest.raises(ValueError, match="training targets"):
        gf.report(forest, X)
    with pytest.raises(ValueError, match=r"train|fitted"):
        gf.report(forest, X[::-1], labels)
    with pytest.raises(TypeError, match="ForestImputer"):
        gf.report(gf.ForestImputer(), X)


def test_a_notebook_gets_the_page_in_a_frame():
    page = gf.report(gf.IsolationForest(**FEW).fit(X), X)
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', page._repr_html_())[1]) == page.html


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e100, 1e100, allow_subnormal=False), min_size=1, max_size=3))
def test_an_axis_holds_its_values_and_has_distinct_ticks(numbers):
    axis = Axis.around(numbers)
    assert ((axis.place(numbers) > 0) & (axis.place(numbers) < 100)).all()
    places, names = zip(*axis.ticks(), strict=True)
    assert 2 <= len(set(names)) == len(names) <= 7
    assert 0 <= min(places) < max(places) <= 100


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_users_text_as_text_and_asks_for_nothing(tmp_path):
    y = pd.Series(np.where(labels == "cat", SCRIPT, MATH), name=f"</title>{SCRIPT}")
    table = pd.DataFrame(X, columns=[SCRIPT, MATH, '"><img src=x>'])
    table["{{ 1 + 1 }}"] = np.tile(["</svg><img src=y>", "&amp;"], 40)
    forest = gf.RandomForestClassifier(oob_score=True, **FEW).fit(table, y)
    path = tmp_path / "report.html"
    gf.report(forest, table, y).save(path)

    with chromium(tmp_path / "profile") as tab:
        for width in (1280, 360):
            tab.open(path, width)
            shown = dict(
                tab.evaluate(
                    "[...document.querySelectorAll('section')].map(s => [s.id, s.innerText])"
                )
            )
            assert list(shown) == CLASSIFIER.split()
            for name in shown.keys() - {"score"}:
                assert "<script>" in shown[name]
                assert MATH in shown[name] or name in ("ranking", "reliability")
            assert all(name in shown["columns"] for name in [*table.columns, "&amp;"])
            assert tab.evaluate("document.querySelectorAll('script, img').length") == 0
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            requests = [each["request"]["url"] for each in tab.heard("Network.requestWillBeSent")]
            assert requests == [path.as_uri()]
            complaints = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
            assert tab.heard(*complaints) == []
