"""Living inside other programs: threads, forks, signals, memory and extreme sizes."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import gapforest as gf
from gapforest._execution import thread_count
from helpers import FORESTS, full_tree, outputs, table

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_a_forked_child_fits_and_predicts(run_python):
    script = """
        import multiprocessing
        import numpy as np
        import gapforest as gf

        X = np.random.default_rng(0).normal(size=(3000, 5))

        def work(seed):
            forest = gf.RandomForestRegressor(8, n_jobs=2, random_state=seed).fit(X, X[:, 0])
            return forest.predict(X).tolist()

        expected = [work(0), work(1)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(work, [0, 1]).get(60) == expected)
    """
    assert run_python(script) == "True"


@linux_only
@pytest.mark.parametrize(
    ("limit", "setting"),
    [
        ("", {"OMP_NUM_THREADS": "1"}),
        # joblib reads a container's quota, and this variable in the same place.
        ("", {"OMP_NUM_THREADS": "64", "LOKY_MAX_CPU_COUNT": "1"}),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}),
    ],
    ids=["OpenMP", "quota", "affinity"],
)
def test_a_limit_of_one_core_means_one_thread(run_python, limit, setting):
    script = f"""
        import os
        from gapforest._execution import thread_count

        {limit}
        print(thread_count(None))
    """
    assert run_python(script, **setting) == "1"


def test_threadpoolctl_and_joblib_limit_the_default():
    with threadpool_limits(1):
        assert (thread_count(None), thread_count(-1), thread_count(3)) == (1, 1, 3)
    in_workers = joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert max(in_workers) <= max(1, joblib.cpu_count() // 2)


def test_ctrl_c_ends_long_calls_and_leaves_the_estimator_whole(run_python):
    script = """
        import os, signal, threading, time
        import numpy as np
        import gapforest as gf

        def interrupt(call):
            timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
            start = time.process_time()
            timer.start()
            try:
                call()
            except KeyboardInterrupt:
                # Processor time, which a busy machine does not stretch: 1.5 s for two threads.
                return time.process_time() - start < 3

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(200_000, 4))
        forest = gf.RandomForestRegressor(20, max_depth=1, n_jobs=2).fit(X, X[:, 0])
        expected = forest.predict(X[:9])
        fresh = gf.RandomForestRegressor(10_000, criterion="absolute_error", n_jobs=2)
        print(
            interrupt(lambda: fresh.fit(X, X[:, 1])),
            not hasattr(fresh, "n_features_in_"),
            interrupt(lambda: forest.nearest_rows(kind="oob")),
            interrupt(lambda: forest.set_params(n_estimators=9999, max_depth=None).fit(X, X[:, 1])),
            (forest.predict(X[:9]) == expected).all(),
            signal.getsignal(signal.SIGINT) is signal.default_int_handler,
        )
    """
    assert run_python(script).split() == ["True"] * 6


def test_python_threads_share_one_forest():
    X, y = table(gf.RandomForestClassifier, 2000)
    forest = gf.RandomForestClassifier(20, random_state=0).fit(X, y)

    def work(start):
        kind = ("gap", "original")[start % 2]
        return forest.predict_proba(X[start:]), forest.nearest_rows(X[start:50], kind=kind)[1]

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(24)))
    np.testing.assert_equal(results, [work(start) for start in range(24)])


@pytest.mark.parametrize("kind", FORESTS)
def test_a_failed_refit_leaves_the_earlier_fit(kind):
    X, y = table(kind)
    forest = kind(n_estimators=3).fit(X, y)
    expected = outputs(forest, X)
    with pytest.raises(ValueError, match="infinity"):
        forest.fit(np.full((len(y), 2), np.inf), y + 1)
    assert_array_equal(outputs(forest, X), expected)


@linux_only
@pytest.mark.memory
def test_running_out_of_memory_is_a_memory_error(run_python):
    script = """
        import resource
        import numpy as np
        import gapforest as gf

        X = np.random.default_rng(0).normal(size=(100_000, 2))
        forest = gf.ExtraTreesRegressor(4, n_jobs=2, store_leaf_samples=False).fit(X, X[:, 0])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, resource.RLIM_INFINITY))
        try:
            forest.set_params(n_estimators=5000).fit(X, X[:, 1])
        except MemoryError:
            print(len(forest), np.allclose(forest.predict(X[:9]), X[:9, 0]))
    """
    assert run_python(script) == "4 True"


@linux_only
@pytest.mark.memory
def test_a_thousand_rounds_do_not_grow_the_process(run_python):
    script = """
        import numpy as np
        import gapforest as gf

        X = np.random.default_rng(0).normal(size=(300, 5))

        def resident_pages_after(n_rounds):
            for _ in range(n_rounds):
                forest = gf.RandomForestRegressor(5, n_jobs=2).fit(X, X[:, 0])
                forest.predict(X), forest.proximity(X)
            return int(open("/proc/self/statm").read().split()[1])

        print(-resident_pages_after(200) + resident_pages_after(1000))
    """
    assert int(run_python(script, OMP_WAIT_POLICY="passive")) * os.sysconf("SC_PAGE_SIZE") < 2**21


def test_a_tree_50_000_levels_deep_fits_saves_and_predicts(tmp_path):
    # With alternating labels, the best split takes off one row at a time.
    X, y = np.arange(50_001.0)[:, None], np.arange(50_001) % 2
    forest = full_tree(gf.RandomForestClassifier).fit(X, y)
    assert forest[0].get_depth() == 50_000
    forest.save(tmp_path / "deep")
    ends = np.r_[0:20, -20:0]
    for twin in (gf.load(tmp_path / "deep"), pickle.loads(pickle.dumps(forest))):
        assert_array_equal(twin.predict(X[ends]), y[ends])


@pytest.mark.slow
def test_more_than_2_31_cells():
    n_rows = 2**31 // 1000 + 5000
    X, y = np.zeros((n_rows, 1000), np.uint8), np.arange(n_rows) >= n_rows - 1000
    X[:, -1] = y
    forest = gf.RandomForestClassifier(2, random_state=0).fit(X, y)
    assert_array_equal(forest.predict(X), y)


@pytest.mark.slow
def test_more_than_2_31_proximities_are_right_or_refused():
    forest = gf.RandomForestRegressor(1).fit(np.zeros((46_400, 1)), np.zeros(46_400))
    try:
        P = forest.proximity(kind="original")
    except MemoryError as error:
        assert "top_k" in str(error)  # noqa: PT017
    else:
        assert (P.nnz, P.indptr[-1], P.indices[-1], P.data[-1]) == (46_400**2,) * 2 + (46_399, 1)
