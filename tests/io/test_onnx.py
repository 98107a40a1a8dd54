"""ONNX Runtime predicts what the exported forest does."""

import pickle
import sys
from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import gapforest as gf
from gapforest._io import onnx as export
from gapforest._io import onnx_pieces
from gapforest._io.onnx_orders import Orders
from gapforest._io.onnx_trees import Trees
from helpers import CLASSIFIERS, SUPERVISED, assert_alike, full_tree, outputs, table

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

KINDS = [*SUPERVISED, gf.IsolationForest]


def as_input(column, is_text):
    if is_text:
        return column.astype(object).where(column.notna(), "").map(str).to_numpy(object)[:, None]
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(np.float64)[:, None]


def run(forest, X):
    model = forest.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    if isinstance(X, pd.DataFrame):
        feed = {i.name: as_input(X[i.name], "string" in i.type) for i in session.get_inputs()}
    else:
        feed = {"X": X.astype(np.float64)}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_reproduced(forest, X):
    results, expected = run(forest, X), outputs(forest, X)
    if not is_classifier(forest):
        name = "score" if isinstance(forest, gf.IsolationForest) else "prediction"
        assert list(results) == [name]
        assert_alike(results[name], expected, rtol=1e-12, atol=1e-12)
        return
    assert list(results) == ["label", "probabilities"]
    by_output = expected if isinstance(expected, list) else [expected]
    assert_alike(results["probabilities"], np.hstack(by_output), rtol=0, atol=1e-7)
    # Shares that differ only by the rounding of their sums are a tie to the graph.
    leads = np.array([np.diff(np.sort(shares)[:, -2:])[:, 0] for shares in by_output])
    is_clear = ((leads == 0) | (leads > 1e-7)).all(axis=0)
    assert is_clear.mean() > 0.9
    assert_array_equal(results["label"][is_clear], forest.predict(X)[is_clear])


def frame(rng, n_rows, n_towns):
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "town": [f"tówn {number}" for number in rng.integers(n_towns, size=n_rows)],
            "floor": pd.Categorical(rng.integers(n_towns // 8, size=n_rows)),
            "sold": pd.to_datetime(
                1_700_000_000 + rng.integers(99, size=n_rows), unit="s", utc=True
            ),
            "wait": pd.to_timedelta(rng.integers(99, size=n_rows), unit="h"),
        }
    )
    return X.mask(rng.random(X.shape) < 0.1)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=2, deadline=None, derandomize=True, phases=[Phase.generate])
@given(seed=st.integers(0, 1000))
def test_a_frame_with_text_dates_gaps_and_unseen_levels(kind, seed):
    rng = np.random.default_rng(seed)
    X = frame(rng, 600, 48)
    effects = X["town"].map(lambda town: sum(str(town).encode()) % 3) + (X["floor"] == 1)
    y = effects.to_numpy(int) + rng.integers(2, size=len(X))
    forest = kind(n_estimators=5, random_state=seed).fit(X, y if kind in CLASSIFIERS else y * 1e9)
    assert forest._model.forest.to_arrays()["level_set_lengths"].max() > 1
    assert_reproduced(forest, pd.concat([X, frame(rng, 200, 64)]))


@pytest.mark.parametrize("kind", KINDS)
def test_values_on_a_threshold_and_next_to_it(kind):
    X, y = table(kind, n_features=2)
    forest = kind(n_estimators=3, random_state=0).fit(X / np.float64(3), y)
    arrays = forest._model.forest.to_arrays()
    cuts = arrays["values"][arrays["left"] > 0]
    values = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), np.nan]
    assert_reproduced(forest, np.random.default_rng(0).choice(values, (5000, 2)))


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_mixed_leaves_and_several_outputs(voting, n_outputs):
    X, y = table(gf.RandomForestClassifier)
    y = np.column_stack([y + 5, y % 2]) if n_outputs > 1 else y
    forest = gf.RandomForestClassifier(6, min_samples_leaf=4, voting=voting, random_state=0)
    assert_reproduced(forest.fit(X, y), X)


def test_several_targets_and_trees_that_are_one_leaf():
    X, y = table(gf.RandomForestRegressor)
    assert_reproduced(gf.RandomForestRegressor(4).fit(X, np.column_stack([y, y > 1])), X)
    assert_reproduced(gf.RandomForestRegressor(4).fit(X, np.full(len(X), 7.0)), X)


@pytest.mark.parametrize("classes", [["no", "sí"], [False, True], [-3, 2**40], [1.0, 4.0]])
def test_labels_keep_their_values(classes):
    X, y = table(gf.RandomForestClassifier)
    forest = gf.RandomForestClassifier(5, random_state=0).fit(X, np.array(classes)[y % 2])
    assert_reproduced(forest, X)
    assert type(run(forest, X)["label"].tolist()[0]) is type(classes[0])


@pytest.mark.parametrize("kind", SUPERVISED)
def test_the_graph_derives_the_cycles_of_a_date_from_its_seconds(kind):
    rng = np.random.default_rng(0)
    times = rng.integers(-(10**11), 10**11, (300, 2)).astype("M8[ms]")
    times[::9, 0], times[1, :] = "NaT", np.datetime64("1969-12-25")
    forest = kind(3, random_state=0).fit(times[:200], rng.integers(3, size=200))
    seconds = forest._read(times)
    assert seconds.shape[1] == 8
    name = "probabilities" if is_classifier(forest) else "prediction"
    assert_allclose(run(forest, seconds[:, :2])[name], outputs(forest, times), atol=1e-7)


def test_a_forest_of_one_class():
    X, _ = table(gf.RandomForestClassifier)
    results = run(gf.RandomForestClassifier(3).fit(X, ["only"] * len(X)), X[:2])
    assert results["label"].tolist() == ["only", "only"]
    assert results["probabilities"].tolist() == [[1], [1]]


def test_an_array_whose_levels_are_numbers():
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 0, 0.1, 7, 1e10 + 1, np.nan], (300, 3))
    forest = gf.RandomForestRegressor(4, categorical_features=[1], random_state=0)
    forest.fit(X, np.isin(X[:, 1], [0.1, 1e10 + 1, 0]) + (X[:, 0] > 0) * 0.5)
    with pytest.warns(UserWarning, match="unseen levels"):
        assert_reproduced(forest, np.vstack([X, X + 1, -X]))


def test_an_array_with_text_has_an_input_for_each_column():
    X = np.array([["a", 1.0], ["b", 2.0], ["c", 2.0]] * 9, object)
    forest = gf.RandomForestRegressor(3, categorical_features=[0]).fit(X, np.arange(27) % 3)
    results = run(forest, pd.DataFrame(X, columns=["x0", "x1"]))
    assert_allclose(results["prediction"], forest.predict(X))


@pytest.mark.parametrize("n_levels", [17, 19, 33, 70, 6000])
@pytest.mark.parametrize("kind", [gf.ExtraTreesClassifier, gf.ExtraTreesRegressor])
def test_long_sets_of_levels_make_short_paths(kind, n_levels):
    levels = np.append(np.arange(4 * n_levels) % n_levels, np.nan)[:, None]
    y = np.append(np.tile(np.random.default_rng(0).permutation(n_levels) % 2, 4), 0)
    forest = kind(2, max_depth=3, categorical_features=[0], random_state=0).fit(levels, y)
    assert forest._model.forest.to_arrays()["level_set_lengths"].max() > n_levels / 4
    assert Trees(Orders(forest._model.forest).arrays).tests_by_node().max() < 20
    assert_reproduced(forest, levels)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_rank_split_is_one_node_of_the_graph(kind):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(300, size=1200), rng.random(1200), rng.integers(40, size=1200)]
    y = rng.normal(size=300)[X[:, ::2].astype(int)].sum(axis=1) + X[:, 1]
    X[::50, 2] = X[1000::7, 0] = np.nan
    forest = kind(4, max_features=2, categorical_features=[0, 2], random_state=0)
    forest.fit(X[:1000], y[:1000] > 0 if kind in CLASSIFIERS else y[:1000])
    arrays = forest._model.forest.to_arrays()
    assert set(arrays["features"][arrays["kinds"] == 6]) == {0, 2}
    assert Trees(Orders(forest._model.forest).arrays).n_onnx_nodes < 3 * len(arrays["kinds"])
    assert_reproduced(forest, X)


@pytest.mark.parametrize("kind", KINDS)
def test_trees_that_are_cut_into_pieces_predict_the_same(kind, monkeypatch):
    monkeypatch.setattr(onnx_pieces, "MAX_PATH", 4)
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(30, size=300), rng.random(300), rng.integers(6, size=300)]
    y = (X[:, ::2] % 3).astype(int)
    X[::20] = np.nan
    forest = kind(n_estimators=3, categorical_features=[0, 2], random_state=0).fit(X[:250], y[:250])
    assert onnx_pieces.Pieces(Trees(Orders(forest._model.forest).arrays)).n_exits > 1
    assert_reproduced(forest, X)


def test_a_very_deep_tree_loads_on_a_small_stack(run_python, tmp_path):
    # With alternating labels, each split takes off one row.
    X = np.arange(3000)[:, None]
    forest = full_tree(gf.RandomForestClassifier).fit(X, X[:, 0] % 2)
    assert forest[0].get_depth() > 2 * onnx_pieces.MAX_PATH
    assert_reproduced(forest, X)
    onnx.save(forest.to_onnx(), tmp_path / "model")
    script = f"""
        import threading
        from onnxruntime import InferenceSession

        threading.stack_size(2**20)
        load = lambda: print(InferenceSession({str(tmp_path / "model")!r}).get_inputs()[0].name)
        threading.Thread(target=load).start()
    """
    assert run_python(script) == "X"


def test_what_cannot_be_exported_says_why(monkeypatch):
    X, y = table(gf.RandomForestRegressor, n_features=2)
    with pytest.raises(ValueError, match="oblique"):
        gf.RandomForestRegressor(2, splitter="oblique").fit(X, y).to_onnx()
    with pytest.raises(ValueError, match="column named 'prediction'"):
        gf.RandomForestRegressor(2).fit(pd.DataFrame(X, columns=["a", "prediction"]), y).to_onnx()
    forest = gf.RandomForestRegressor(2).fit(X, y)
    monkeypatch.setattr(export, "_MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="2 GB"):
        forest.to_onnx()
    monkeypatch.delitem(sys.modules, "gapforest._io.onnx_graph")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"gapforest\[onnx\]"):
        forest.to_onnx()


DAYS = pd.date_range("2020-01-01", periods=4, freq="QS")


@pytest.mark.parametrize(
    "levels",
    [
        DAYS,
        DAYS.tz_localize("Asia/Tokyo") + pd.Timedelta("90min"),
        DAYS.to_period("Q"),
        DAYS - DAYS[0],
        [Decimal(text) for text in ("0.10", "1.50", "2.00", "1E+2")],
        [time(hour) for hour in range(4)],
        np.float32([0.1, 0.2, 0.3, 0.4]),
    ],
    ids=["dates", "zoned", "periods", "durations", "decimals", "clock", "float32"],
)
def test_levels_are_known_by_the_text_of_their_cells(levels):
    X = pd.DataFrame({"x": pd.Categorical(levels)[np.arange(40) % 4]})
    forest = gf.RandomForestRegressor(3, random_state=0).fit(X, np.arange(40) % 4)
    texts = pd.DataFrame({"x": list(map(str, levels))})
    assert run(pickle.loads(pickle.dumps(forest)), texts)["prediction"].tolist() == [0, 1, 2, 3]
