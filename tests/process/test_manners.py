"""Living inside other programs: threads, forks, signals, memory and extreme sizes."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import gapforest as gf
from gapforest import _runtime, _system
from gapforest._runtime import Runtime
from helpers import FORESTS, full_tree, outputs, table

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork or signals")


@posix_only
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
        from gapforest._runtime import Runtime

        {limit}
        print(Runtime().threads)
    """
    assert run_python(script, **setting) == "1"


@linux_only
@pytest.mark.parametrize(
    ("setting", "first"),
    [
        ({"OMP_PROC_BIND": "true"}, "sklearn"),
        pytest.param({"OMP_PROC_BIND": "spread"}, "gapforest", marks=pytest.mark.slow),
        pytest.param({"OMP_PLACES": "threads"}, "sklearn", marks=pytest.mark.slow),
    ],
)
def test_threads_that_openmp_binds_still_use_every_allowed_core(run_python, setting, first):
    script = f"""
        import os
        allowed = os.sched_getaffinity(0)
        import {first}
        import numpy as np
        from threadpoolctl import threadpool_limits
        import gapforest as gf
        from gapforest._runtime import Runtime

        bound, earlier = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
        X = np.random.default_rng(0).normal(size=(5000, 5))
        gf.RandomForestRegressor(20, n_jobs=3).fit(X, X[:, 0])
        helpers = set(os.listdir("/proc/self/task")) - earlier
        print(allowed in [os.sched_getaffinity(int(helper)) for helper in helpers])
        with threadpool_limits(1):
            print(Runtime().threads)
        print(Runtime().threads, os.sched_getaffinity(0) == bound)
    """
    expected = ["True", "1", str(Runtime().threads), "True"]
    assert run_python(script, **setting).split() == expected


@linux_only
def test_a_fork_ends_the_idle_helpers(run_python):
    script = """
        import os, time
        import numpy as np
        import gapforest as gf

        earlier = set(os.listdir("/proc/self/task"))
        X = np.random.default_rng(0).normal(size=(3000, 5))
        gf.RandomForestRegressor(8, n_jobs=2).fit(X, X[:, 0])
        print(len(set(os.listdir("/proc/self/task")) - earlier))
        if os.fork() == 0:
            os._exit(0)
        time.sleep(0.1)  # The system lists a thread until just after it has been joined.
        print(len(set(os.listdir("/proc/self/task")) - earlier))
    """
    assert run_python(script).split() == ["1", "0"]


def test_threadpoolctl_limits_the_default():
    with threadpool_limits(1):
        assert [Runtime(n_jobs).threads for n_jobs in (None, -1, -5, 3)] == [1, 1, 1, 3]


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblibs_workers_share_the_cores(backend, monkeypatch):
    # A Dask cluster leaves this behind, long after OpenMP has read it.
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    calls = [joblib.delayed(getattr)(Runtime(n_jobs), "threads") for n_jobs in (None, -1, 3)]
    *defaults, chosen = joblib.Parallel(2, backend=backend)(calls)
    assert max(defaults) <= max(1, joblib.cpu_count() // 2)
    assert chosen == 3


def test_what_is_no_joblib_worker_keeps_every_core():
    def in_a_plain_loop():
        return joblib.Parallel(1)([joblib.delayed(getattr)(Runtime(), "threads")])[0]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_a_plain_loop).result() == Runtime().threads


@pytest.mark.parametrize("verbose", [0, 1])
def test_the_interpreter_exits_while_daemon_threads_are_in_the_core(run_python, verbose):
    script = f"""
        import sys, threading, time
        import numpy as np
        import gapforest as gf

        class SlowToGo:
            # Keeps the interpreter shutting down for long enough that every thread notices.
            def __del__(self, sleep=time.sleep):
                sleep(0.4)

        def short_calls():
            while True:
                small.predict(X[:500])

        X = np.random.default_rng(0).normal(size=(50_000, 4))
        small = gf.RandomForestRegressor(5, n_jobs=1).fit(X[:500], X[:500, 0])
        large = gf.RandomForestRegressor(
            50_000, max_depth=6, store_leaf_samples=False, n_jobs=3, verbose={verbose}
        )
        threading.Thread(target=short_calls, daemon=True).start()
        threading.Thread(target=large.fit, args=(X, X[:, 0]), daemon=True).start()
        time.sleep(0.5)
        sys.slow_to_go = SlowToGo()
        print("done")
    """
    assert run_python(script) == "done"


@linux_only
@pytest.mark.memory
@pytest.mark.parametrize("setting", [{}, {"OMP_STACKSIZE": "1G"}], ids=["default", "large stacks"])
def test_threads_that_cannot_start_are_done_without(run_python, setting):
    script = """
        import resource
        import numpy as np
        import gapforest as gf

        X = np.random.default_rng(0).normal(size=(300, 2))
        forest = gf.RandomForestRegressor(400, max_depth=2, n_jobs=1, random_state=0)
        expected = forest.fit(X, X[:, 0]).predict(X)
        # A thread's stack takes megabytes: room for none, for one, and for dozens.
        for room in (4, 14, 400):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + room * 2**20, resource.RLIM_INFINITY))
            forest.set_params(n_jobs=400).fit(X, X[:, 0])
            print((forest.predict(X) == expected).all())
            gf._core.stop_idle_helpers()  # Or the pool would remember the shortage.
    """
    assert run_python(script, **setting).split() == ["True"] * 3


@pytest.mark.parametrize(
    ("group", "limits", "expected"),
    [
        ("0::/", {"memory.max": "5000"}, 5000),
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": "6000"}, 6000),
        ("4:memory:/seen/from/outside", {"memory/memory.limit_in_bytes": "7000"}, 7000),
        ("3:cpu:/\n4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, None),
        ("0::/", {}, None),
    ],
)
def test_a_containers_memory_limit_is_read(tmp_path, group, limits, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert _system.memory_quota(tmp_path) == (expected or psutil.virtual_memory().total)


@pytest.fixture
def limit_memory(monkeypatch):
    """Makes the process believe that its container has so many bytes."""

    def limit(n_bytes):
        monkeypatch.setattr(_system, "memory_quota", lambda: n_bytes)
        _runtime._silent_execution.cache_clear()

    yield limit
    _runtime._silent_execution.cache_clear()


def test_the_guards_honour_the_containers_limit(limit_memory):
    forest = gf.RandomForestRegressor(1).fit(np.zeros((2000, 1)), np.zeros(2000))
    limit_memory(10**7)
    with pytest.raises(MemoryError, match="top_k"):
        forest.proximity(kind="original")
    _runtime.require_memory(4 * 10**6, "It", "Ask for less.")
    with pytest.raises(MemoryError, match=r"It would take 6.00MB, .* 10.0MB .* Ask for less"):
        _runtime.require_memory(6 * 10**6, "It", "Ask for less.")


def test_warnings_point_at_the_caller_through_a_pipeline():
    X, y = table(gf.RandomForestClassifier)
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        make_pipeline(gf.RandomForestClassifier(2, oob_score=True)).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]


@posix_only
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
        fresh = gf.RandomForestRegressor(500, criterion="absolute_error", n_jobs=2)
        print(
            interrupt(lambda: fresh.fit(X, X[:, 1])),
            not hasattr(fresh, "n_features_in_"),
            interrupt(lambda: forest.nearest_rows(kind="oob")),
            interrupt(lambda: forest.set_params(n_estimators=500, max_depth=None).fit(X, X[:, 1])),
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


def test_the_environment_is_read_on_import_and_may_change_during_predictions(run_python):
    script = """
        import os
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import gapforest as gf

        X = np.random.default_rng(0).normal(size=(2000, 4))
        forest = gf.RandomForestRegressor(20, max_depth=4, n_jobs=2).fit(X, X[:, 0])
        expected = forest.predict(X)
        os.environ["GAPFOREST_ISA"] = "never read"

        def agrees():
            return all((forest.predict(X) == expected).all() for _ in range(100))

        names = [f"VARIABLE_{number}" for number in range(300)]
        with ThreadPoolExecutor(1) as pool:
            agreement = pool.submit(agrees)
            while not agreement.done():
                os.environ.update(dict.fromkeys(names, "value"))
                for name in names:
                    del os.environ[name]
        print(agreement.result(), gf._core.instruction_set())
    """
    assert run_python(script, GAPFOREST_ISA="baseline") == "True baseline"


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
        from gapforest._fit import budget

        budget.memory_limit = lambda: 2**60  # Or the fit is refused before any allocation fails.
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
@pytest.mark.slow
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


@pytest.mark.slow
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
def test_more_than_2_31_proximities_are_refused_however_much_memory_there_is(limit_memory):
    forest = gf.RandomForestRegressor(1).fit(np.zeros((46_400, 1)), np.zeros(46_400))
    limit_memory(2**60)
    with pytest.raises(MemoryError, match=r"limit .* 2147 million.*top_k"):
        forest.proximity(kind="original")
