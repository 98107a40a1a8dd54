"""Growing ranges of one forest's trees on Dask workers that each hold the whole table."""

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import reduce
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, as_completed, get_worker

from gapforest import _core
from gapforest._data.features import Features
from gapforest._fit.grower import LocalGrower, Plan
from gapforest._model import Leaves
from gapforest._runtime import Bar, Runtime

# More tasks than threads even out unequal workers, and a lost worker takes less with it.
_TASKS_PER_THREAD = 4


def threads_per_task(n_jobs: int | None) -> int:
    """Called in a task. Dask runs one on each thread of a worker; -1 means all of those."""
    if n_jobs is None or n_jobs >= 0:
        return 1 if n_jobs is None else n_jobs
    try:
        return max(1, int(get_worker().state.nthreads) + 1 + n_jobs)
    except ValueError:  # One of Dask's schedulers without workers.
        return n_jobs


def submit_value(client: Client, value: Any) -> "Future[Any]":
    """Put `value` on the cluster in a way that survives the loss of any workers.

    Scattered data is gone with the last worker that holds it. A task's arguments stay with the
    scheduler, which is what Dask's warning about large graphs is about.
    """
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1000 PB"}):
        future: Future[Any] = client.submit(_Box(value).open, pure=False)
    return future


def results(
    client: Client, futures: Sequence["Future[Any]"]
) -> Generator[tuple[int, Any], None, None]:
    """The position and result of each future as it arrives. Closing this cancels the others."""
    positions = {future.key: position for position, future in enumerate(futures)}
    try:
        for future in as_completed(futures, loop=client.loop):
            yield positions[future.key], future.result()
    finally:
        client.cancel(futures)


class ClusterGrower:
    """Stands in for `LocalGrower`. Trees depend on their numbers alone, so it grows the same."""

    def __init__(
        self, client: Client, plan: Plan, X: Features, trees: range, runtime: Runtime, bar: Bar
    ) -> None:
        self._client = client
        self._n_rows = X.shape[0]
        self._n_trees = len(trees)
        self._bar = bar
        self._job = submit_value(client, _Job(plan, X, trees, runtime.n_jobs))

    def grow(self, batch: range, with_leaves: bool) -> tuple[_core.Forest, Leaves | None]:
        # A cluster that scales on demand may have no workers yet.
        n_threads = max(1, sum(self._client.nthreads().values()))
        n_tasks = min(len(batch), _TASKS_PER_THREAD * n_threads)
        cuts = [len(batch) * task // n_tasks for task in range(n_tasks + 1)]
        shares = [slice(*ends) for ends in pairwise(cuts)]
        futures = [
            self._client.submit(_Job.grow, self._job, batch[share], with_leaves, pure=False)
            for share in shares
        ]
        forests: dict[int, _core.Forest] = {}
        leaves = np.empty((len(batch), self._n_rows), np.uint32) if with_leaves else None
        with closing(results(self._client, futures)) as arrivals:
            for task, (forest, block) in arrivals:
                forests[task] = forest
                if leaves is not None:
                    leaves[shares[task]] = block
                if self._bar is not None:
                    self._bar.update(min(len(forest) / self._n_trees, 1 - self._bar.n))
        return reduce(_core.Forest.join, (forests[task] for task in range(n_tasks))), leaves


class _Box:
    """Keeps Dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


class _Job:
    """What a worker needs. Each worker's copy encodes X once, for all the tasks that run there."""

    def __init__(self, plan: Plan, X: Features, trees: range, n_jobs: int | None) -> None:
        self._arguments = (plan, X, trees, n_jobs)
        self._lock = threading.Lock()
        self._grower: LocalGrower | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, self._arguments

    def grow(self, batch: range, with_leaves: bool) -> tuple[_core.Forest, Leaves | None]:
        with self._lock:
            if self._grower is None:
                plan, X, trees, n_jobs = self._arguments
                self._grower = LocalGrower(plan, X, trees, Runtime(threads_per_task(n_jobs), 0))
        return self._grower.grow(batch, with_leaves)
