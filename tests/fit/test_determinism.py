"""Threads, instruction sets and by-products never change a bit of a result."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gapforest as gf
from helpers import SUPERVISED, outputs, table
from paths import ISAS, instruction_set

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs")


def many_digests():
    """Digests of the results of forests that, between them, reach every kernel of a fit."""
    r = np.random.default_rng(0)
    X = np.c_[r.normal(size=(6000, 4)), r.lognormal(0, 3, 6000), r.integers(9, size=6000)]
    y = X[:, 0] * X[:, 1] + X[:, 5] % 2 + r.normal(size=6000)
    pixels = (r.integers(256, size=(6000, 40)) * (r.random((6000, 40)) < 0.1)).astype(np.uint8)
    tables = {
        "plain": X,
        "missing": np.where(r.random(X.shape) < 0.2, np.nan, X),
        "pixels": pixels,
        "sparse": sparse.csr_array(pixels),
    }
    labels = np.digitize(y, [-1, 0, 1, 2])
    reweighted = {"class_weight": "balanced_subsample"}
    forests = [
        (gf.RandomForestClassifier(2), labels),
        (gf.RandomForestClassifier(2, criterion="entropy", min_samples_leaf=3), labels),
        (gf.RandomForestClassifier(2, **reweighted), labels),
        (gf.RandomForestClassifier(2, splitter="oblique", **reweighted), labels),
        (gf.ExtraTreesClassifier(2, class_weight="balanced"), labels),
        (gf.RandomForestRegressor(2, max_features=3), np.column_stack([y, y**2])),
        (gf.RandomForestRegressor(2, max_features=3, splitter="exact"), y),
        (gf.ExtraTreesRegressor(2, max_features=3), y),
        (gf.ExtraTreesRegressor(2, max_depth=5), y),
    ]
    digests = {}
    for name, features in tables.items():
        for forest, targets in forests:
            forest.set_params(random_state=0).fit(features, targets)
            results = forest.apply(features), outputs(forest, features), forest.feature_importances_
            bits = b"".join(result.tobytes() for result in results)
            digests[f"{name} {forest}"] = hashlib.sha256(bits).hexdigest()
    return digests


@pytest.fixture(scope="module")
def baseline_digests():
    with instruction_set("baseline"):
        digests = many_digests()
    assert len(digests) == 36
    return digests


@pytest.mark.parametrize("isa", ISAS[1:])
def test_every_instruction_set_grows_the_same_forests(baseline_digests, isa):
    with instruction_set(isa):
        assert many_digests() == baseline_digests


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_the_widest_instruction_set_is_the_default(run_python):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    expected = "avx2" if {"avx2", "bmi2"} <= flags else "baseline"
    if {"avx512f", "avx512vl", "avx512bw", "avx512dq"} <= flags:
        expected = "avx512"
    script = "import gapforest; print(gapforest._core.instruction_set())"
    assert run_python(script, GAPFOREST_ISA="") == expected


def test_an_unknown_instruction_set_is_refused(run_python):
    with pytest.raises(AssertionError, match="GAPFOREST_ISA must be"):
        run_python("import gapforest", GAPFOREST_ISA="sse9")


def regression_results(X, y, n_jobs):
    forest = gf.RandomForestRegressor(
        200, oob_score=True, n_iter_no_change=4, n_jobs=n_jobs, random_state=0
    ).fit(X, y)
    assert forest.n_estimators_ < 200
    P, operator = forest.proximity(), forest.proximity_operator()
    return [
        *(forest.predict(X), forest.predict(X[:1]), forest.feature_importances_),
        *(forest.oob_error_curve_, forest.oob_prediction_),
        *(P.data, P.indices, P.indptr, operator @ y, operator.T @ y),
        *forest.nearest_rows(),
        forest.predict_quantiles(quantiles=[0.3]),
        forest.oob_permutation_importance(X, y, random_state=0).importances,
    ]


def classification_results(X, y, n_jobs):
    forest = gf.ExtraTreesClassifier(
        20, bootstrap=True, oob_score=True, min_samples_leaf=3, n_jobs=n_jobs, random_state=0
    ).fit(X, np.digitize(y, [0.1, 10]))
    return [forest.predict_proba(X), forest.oob_decision_function_, forest.outlier_scores()]


@pytest.mark.parametrize("results", [regression_results, classification_results])
def test_the_number_of_threads_changes_nothing(results):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(3000, 5)), generator.lognormal(0, 5, 3000)
    expected = results(X, y, 1)
    for n_jobs in (2, 7):
        for ours, theirs in zip(results(X, y, n_jobs), expected, strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.parametrize("kind", SUPERVISED)
@pytest.mark.parametrize(
    "switch", [{"oob_score": True}, {"store_leaf_samples": False}, {"verbose": 1}]
)
def test_by_products_change_no_prediction(kind, switch, capsys):
    X, y = table(kind, 500)
    forest = kind(10, bootstrap=True, min_samples_leaf=2, random_state=0)
    expected = outputs(forest.fit(X, y), X)
    assert_array_equal(outputs(forest.set_params(**switch).fit(X, y), X), expected)
    assert ("Growing trees: 100%" in capsys.readouterr().err) == ("verbose" in switch)


@pytest.mark.parametrize("kind", SUPERVISED)
def test_a_row_is_predicted_alone_as_in_a_batch(kind):
    X, y = table(kind, 700)
    forest = kind(37, min_samples_leaf=3, random_state=0).fit(X, y)
    assert_array_equal([outputs(forest, row[None])[0] for row in X[:20]], outputs(forest, X)[:20])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("max_depth", [3, 7, None])
def test_a_row_reaches_the_same_leaves_alone_and_in_a_batch(dtype, max_depth):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2550, (1501, 6)) / 10
    forest = gf.RandomForestRegressor(5, max_depth=max_depth, random_state=0)
    forest.fit(X, X[:, 0] + rng.normal(0, 50, len(X)))
    # Midway between training values lie the thresholds, which float32 cannot hold exactly.
    queries = (X + 0.05).astype(dtype)
    if dtype != np.uint8:
        queries[rng.random(X.shape) < 0.1] = np.nan
    alone = np.vstack([forest.apply(row[None]) for row in queries])
    assert (forest.apply(queries) == alone).all()


@pytest.mark.parametrize("n_values", [255, 256, 257, 65_536, 65_537])
@pytest.mark.parametrize("with_nan", [False, True])
def test_every_value_keeps_its_own_code_at_the_edges_of_each_width(n_values, with_nan):
    x = np.append(np.arange(n_values), [np.nan] * with_nan)
    X, y = np.column_stack([x, np.zeros(len(x))]), np.nan_to_num(x, nan=-1)
    forest = gf.RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y)
    assert (forest.predict(X) == y).all()
