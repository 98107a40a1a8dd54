"""Maps of the training rows."""

import sys
import threading
from concurrent.futures import Future

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy.spatial import KDTree
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.neighbors import KNeighborsClassifier

import gapforest as gf

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")

METHODS = ["tsne", "mds"]


def blobs(n_rows=90, **parameters):
    X, y = make_blobs(n_rows, 6, centers=3, random_state=0)
    parameters = {"n_estimators": 25, "n_jobs": 1, "random_state": 0, **parameters}
    return gf.RandomForestClassifier(**parameters).fit(X, y), X, y


def accuracy(points, y):
    return KNeighborsClassifier().fit(points[::2], y[::2]).score(points[1::2], y[1::2])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_components", "kind"), [(1, "gap"), (2, "oob"), (3, "original")])
def test_a_map_keeps_the_classes_apart(method, n_components, kind):
    forest, _, y = blobs()
    with sklearn.config_context(transform_output="pandas"):
        points = forest.proximity_embedding(n_components, method=method, kind=kind, random_state=0)
    assert (type(points), points.dtype, points.shape) == (np.ndarray, float, (90, n_components))
    assert accuracy(points, y) > 0.9


@pytest.mark.parametrize(("load", "least"), [(load_wine, 0.9), (load_digits, 0.8)])
def test_mds_spreads_the_rows_out(load, least):
    X, y = load(return_X_y=True)
    forest = gf.RandomForestClassifier(50, random_state=0).fit(X, y)
    points = forest.proximity_embedding(method="mds", random_state=0)
    assert accuracy(points, y) > least
    # Spikes and clumps would fill few cells.
    assert np.count_nonzero(np.histogram2d(*points.T, bins=20)[0]) > 50


def test_mds_places_rows_that_no_landmark_is_close_to():
    x = np.linspace(0, 1, 8000)
    forest = gf.RandomForestRegressor(12, random_state=0).fit(x[:, None], x)
    points = forest.proximity_embedding(method="mds", random_state=0)
    neighbours = KDTree(points).query(points, 2)[1][:, 1]
    assert np.median(np.abs(x[neighbours] - x)) < 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_rows", [3, 5])
def test_the_smallest_tables_have_maps(method, n_rows):
    forest = blobs(n_rows, min_samples_leaf=2)[0]
    assert np.isfinite(forest.proximity_embedding(method=method, random_state=0)).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_forest_without_proximities_has_no_map(method):
    with pytest.raises(ValueError, match="nothing to map"):
        blobs(bootstrap=False)[0].proximity_embedding(method=method)


def test_perplexity_matters_and_progress_does_not(capsys):
    forest = blobs(40)[0]
    points = forest.proximity_embedding(random_state=0)
    assert not np.allclose(forest.proximity_embedding(perplexity=3, random_state=0), points)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(forest.set_params(verbose=1).proximity_embedding(random_state=0), points)
    printed = capsys.readouterr()
    assert not printed.out
    assert "Mapping: 100%" in printed.err


def test_a_row_that_is_close_to_no_other_has_no_place():
    x = np.append(np.repeat([0.0, 1.0], 10), 2)
    forest = gf.RandomForestRegressor(2, bootstrap=False, n_jobs=1).fit(x[:, None], x)
    points = forest.proximity_embedding(kind="original", random_state=0)
    assert_array_equal(np.isnan(points).any(axis=1), x == 2)


@pytest.mark.slow
def test_a_forked_child_makes_the_map_of_its_parent_on_any_threads(run_python):
    script = """
        import multiprocessing, numpy as np, gapforest as gf
        X = np.random.default_rng(0).normal(size=(60, 3))
        forest = gf.RandomForestClassifier(40, random_state=0).fit(X, X[:, 0] > 0)

        def make(n_jobs):
            return forest.set_params(n_jobs=n_jobs).proximity_embedding(random_state=0)

        first = make(2)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(np.array_equal(pool.map_async(make, [2, 1]).get(120), [first, first]))
    """
    assert run_python(script, OMP_WAIT_POLICY="passive") == "True"


def test_new_rows_land_among_their_class_at_the_median_of_their_nearest_rows():
    forest, X, y = blobs()
    points = forest.proximity_embedding(method="mds", random_state=0)
    _, nearest = forest.nearest_rows(X + 0.2, k=5)
    placed = np.nanmedian(points[nearest], axis=1)
    assert KNeighborsClassifier().fit(points, y).score(placed, y) > 0.95


def test_only_tsne_needs_the_extra(monkeypatch):
    forest, *_ = blobs()
    monkeypatch.setitem(sys.modules, "openTSNE", None)
    with pytest.raises(ImportError, match=r"gapforest\[plot\]"):
        forest.proximity_embedding()
    assert forest.proximity_embedding(method="mds").shape == (90, 2)


def test_ctrl_c_does_not_wait_for_a_step_of_tsne_and_no_other_follows(monkeypatch):
    forest, *_ = blobs()
    steps, has_begun, may_end = [], threading.Event(), threading.Event()

    def step(embedding, *_, **__):
        steps.append(threading.current_thread())
        has_begun.set()
        may_end.wait(60)
        return 0, np.zeros(embedding.shape)

    def interrupt(_):
        has_begun.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr("openTSNE.tsne.kl_divergence_bh", step)
    monkeypatch.setattr(Future, "result", interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.proximity_embedding(3)
    assert steps[0].is_alive()
    may_end.set()
    steps[0].join()
    assert len(steps) == 1
