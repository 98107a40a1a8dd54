"""Fits and predictions on two worker processes."""

import os
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import gapforest as gf
from helpers import SUPERVISED, oob_outputs, outputs, table
from lifetimes import cohort

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
_digest = pytest.importorskip("gapforest.dask._partitions")._digest

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        # A cluster sets OMP_NUM_THREADS=1 in this process, for its workers to inherit.
        mock.patch.dict(os.environ),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize("patience", [None, 3])
def test_a_fit_in_memory_equals_a_local_one(kind, patience):
    X, y = table(kind, 300)
    local = kind(70, bootstrap=True, oob_score=True, n_iter_no_change=patience, random_state=0)
    remote = gf.dask.fit(clone(local), X, y)
    assert_array_equal(outputs(remote, X), outputs(local.fit(X, y), X))
    assert_array_equal(remote.oob_error_curve_, local.oob_error_curve_)
    assert_array_equal(oob_outputs(remote), oob_outputs(local))
    assert_array_equal(remote.proximity().toarray(), local.proximity().toarray())


def test_a_survival_forest_grows_on_workers_but_not_on_partitions():
    (X, y), local = cohort(), gf.RandomSurvivalForest(6, random_state=0)
    forests = gf.dask.fit(clone(local), X, y), local.fit(X, y)
    assert_array_equal(*(each.predict_survival_function(X, True) for each in forests))
    with pytest.raises(ValueError, match="X is partitioned"):
        gf.dask.fit(local, da.from_array(X, chunks=(50, 4)), y)


def test_workers_grow_the_local_forest_on_a_wide_table():
    X = np.random.default_rng(0).normal(size=(600, 70))
    local = gf.RandomForestRegressor(11, max_features=16, random_state=0)
    remote = gf.dask.fit(clone(local), X, X[:, 0])
    assert_array_equal(remote.apply(X), local.fit(X, X[:, 0]).apply(X))


def test_weights_and_groups_reach_the_workers():
    X, y = table(gf.RandomForestRegressor)
    weights, groups = np.arange(120) % 3, np.arange(120) // 4
    local = gf.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y, weights, groups)
    remote = gf.dask.fit(
        clone(local), X, y, sample_weight=da.from_array(weights, 50), groups=groups
    )
    assert_array_equal(remote.oob_prediction_, local.oob_prediction_)
    assert_array_equal(remote.proximity().toarray(), local.proximity().toarray())


@pytest.mark.parametrize("container", ["array", "frame", "shuffled frame"])
def test_rows_stay_with_their_targets_and_weights_in_a_graph_that_shuffles(container):
    # A row without weight has the wrong label.
    x, weights = np.arange(600) % 2, np.arange(600) % 3 == 0
    rows = np.column_stack([x, np.where(weights, x, 1 - x), weights]).astype(float)
    if container == "array":
        mixed = da.from_array(rows, (200, 3)).map_blocks(
            lambda block: np.random.default_rng().permutation(block), dtype=float
        )
        X, y, sample_weight = mixed[:, :1], mixed[:, 1], mixed[:, 2]
    else:
        frame = pd.DataFrame(rows, columns=["x", "y", "w"]).assign(key=np.arange(600) // 7)
        mixed = dd.from_pandas(frame, npartitions=3)
        if container == "frame":
            mixed = mixed.map_partitions(lambda part: part.sample(frac=1))
        else:
            mixed = mixed.shuffle("key")
        X, y, sample_weight = mixed[["x"]], mixed["y"], mixed["w"]
    forest = gf.dask.fit(gf.RandomForestClassifier(6), X, y, sample_weight=sample_weight)
    new = [[0], [1]] if container == "array" else pd.DataFrame({"x": [0, 1]})
    assert_array_equal(forest.predict_proba(new), np.eye(2))


def test_partitions_get_trees_by_their_weight():
    X, y = da.zeros((90, 1), chunks=30), np.repeat([0.0, 10, 99], 30)
    weights = np.repeat([1, 4, 0], 30)
    forest = gf.dask.fit(gf.RandomForestRegressor(102), X, y, sample_weight=weights)
    assert forest.predict([[0]]) == pytest.approx(8, abs=0.1)


def test_all_cores_means_those_of_the_worker(client):
    assert client.gather(client.map(gf.dask.threads_per_task, [None, -1, -5, 3])) == [1, 1, 1, 3]


def test_a_partition_that_lacks_a_class_gives_the_right_columns():
    numbers = np.r_[np.tile([0, 1], 50), np.tile([1, 2], 50), np.tile([0, 2], 50)]
    X, y = np.eye(3)[numbers], np.array(["a", "b", "c"])[numbers]
    blocks = da.from_array(X, (100, 2))
    forest = gf.RandomForestClassifier(30, random_state=0)
    assert gf.dask.fit(forest, blocks, da.from_array(y, 70)) is forest
    assert (len(forest), list(forest.classes_)) == (30, ["a", "b", "c"])
    assert_array_equal(gf.dask.predict(forest, blocks).compute(), y)
    assert_array_equal(gf.dask.predict_proba(forest, blocks).compute(), forest.predict_proba(X))


def test_levels_are_aligned_between_partitions():
    levels = np.r_[np.tile(["p", "q", "r"], 40), np.tile(["q", "r", "s"], 40)]
    frame = pd.DataFrame({"level": levels, "y": np.where(levels == "q", 1.0, 0.0)})
    parts = dd.from_pandas(frame, npartitions=2)
    forest = gf.dask.fit(gf.RandomForestRegressor(10, random_state=0), parts[["level"]], parts["y"])
    assert list(forest.feature_names_in_) == ["level"]
    # Trees that never saw a level send it either way.
    is_shared = np.isin(levels, ["q", "r"])
    predicted = gf.dask.predict(forest, parts[["level"]]).compute()
    assert_array_equal(predicted[is_shared], frame["y"][is_shared])
    assert forest.categories_[0].tolist() == ["p", "q", "r", "s"]


def test_what_cannot_be_right_on_partitions_raises():
    X, y = table(gf.RandomForestClassifier)
    blocks = da.from_array(X, (40, 5))
    for parameters in ({"oob_score": True}, {"n_iter_no_change": 2}, {"n_estimators": 2}):
        with pytest.raises(ValueError, match="partition"):
            gf.dask.fit(gf.RandomForestClassifier(**parameters), blocks, y)
    with pytest.raises(ValueError, match=r"groups.*partition"):
        gf.dask.fit(gf.RandomForestClassifier(), blocks, y, groups=np.arange(120) // 2)
    forest = gf.dask.fit(gf.RandomForestClassifier(6), blocks, y)
    for method in (forest.proximity, forest.outlier_scores, forest.label_issues):
        with pytest.raises(ValueError, match="Dask partitions"):
            method()


def test_prediction_is_lazy_and_by_block():
    X, y = table(gf.RandomForestRegressor)
    forest = gf.RandomForestRegressor(3).fit(X, y)
    X[-1] = np.inf
    predicted = gf.dask.predict(forest, da.from_array(X, (50, 5)))
    assert predicted.chunks == ((50, 50, 20),)
    assert_array_equal(predicted[:100].compute(), forest.predict(X[:100]))
    with pytest.raises(ValueError, match="infinity"):
        predicted.compute()


def test_a_fit_that_loses_a_worker_gives_the_same_forest(client, tmp_path):
    marker = tmp_path / "lost"

    class DieMidway(distributed.WorkerPlugin):
        """The first worker to finish some trees ends before it can hand them over."""

        def transition(self, key, start, finish, **_):
            if "grow" in str(key) and finish == "memory" and not marker.exists():
                marker.touch()
                os._exit(1)

    client.register_plugin(DieMidway())
    X, y = table(gf.RandomForestRegressor, 500)
    local = gf.RandomForestRegressor(40, oob_score=True, random_state=0)
    remote = gf.dask.fit(clone(local), X, y, client=client)
    assert marker.exists()
    assert_array_equal(remote.oob_prediction_, local.fit(X, y).oob_prediction_)
    client.wait_for_workers(2)


def test_identifiers_and_times_are_judged_over_all_partitions():
    mails = ["shared", *(f"user{k}@example.org" for k in range(58)), "shared"]
    days = pd.date_range("2020-01-01", periods=60)
    X = dd.from_pandas(pd.DataFrame({"mail": mails, "day": days}), npartitions=3)
    with pytest.warns(gf.AmbiguousColumnWarning, match="'mail'.*identifier"):
        forest = gf.dask.fit(gf.RandomForestClassifier(3), X, np.arange(60) % 2)
    assert forest.categories_[0].tolist() == ["shared"]
    assert b"example.org" not in pickle.dumps(forest)
    assert forest._fitted().columns.time_ranges == {1: (days[0].timestamp(), days[-1].timestamp())}


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_workers_split_on_the_cycles_of_a_date(is_partitioned):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=280)})
    y, lazy = X["day"].dt.day_of_week >= 5, dd.from_pandas(X[210:], npartitions=2)
    given = dd.from_pandas(X[:210], npartitions=3) if is_partitioned else X[:210]
    forest = gf.dask.fit(gf.RandomForestClassifier(9, random_state=0), given, y[:210])
    assert_array_equal(gf.dask.predict(forest, lazy).compute(), y[210:])


def test_text_from_repartitioned_parquet_files_fits(tmp_path):
    frame = pd.DataFrame({"level": np.tile(["p", "qq", None, "rrr"], 150), "x": np.arange(600)})
    dd.from_pandas(frame.assign(y=frame["x"] % 2), npartitions=3).to_parquet(tmp_path)
    for n_partitions in (2, 7):
        parts = dd.read_parquet(tmp_path).repartition(npartitions=n_partitions)
        forest = gf.RandomForestClassifier(7, max_features=None)
        assert (
            gf.dask.fit(forest, parts[["level", "x"]], parts["y"]).score(frame, frame["x"] % 2) == 1
        )


@pytest.mark.parametrize("form", ["text", "objects", "numbers", "sparse"])
def test_a_partition_is_known_by_its_values_and_their_order(form):
    text = pd.DataFrame({"level": pd.array(list("abcdefgh"), "string[pyarrow]")})
    numbers = np.asfortranarray(np.arange(16.0).reshape(8, 2))
    forms = {"text": text, "objects": text.to_numpy(), "numbers": numbers}
    block = forms.get(form, csr_array(numbers))[2:6]
    # What a block is after it has moved: the same values in other buffers.
    moved = pd.concat([block[:1], block[1:]]) if form == "text" else block.copy()
    assert _digest(block) == _digest(pickle.loads(pickle.dumps(moved))) != _digest(block[::-1])


@pytest.mark.parametrize("dtype", [">f4", ">i2", np.longdouble])
def test_a_partition_of_unusual_numbers_is_known_after_it_moves(dtype):
    block = np.arange(16).reshape(8, 2).astype(dtype)
    assert _digest(block) == _digest(pickle.loads(pickle.dumps(block))) != _digest(block[::-1])
