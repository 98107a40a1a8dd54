"""How many threads a call may use, and how it shows its progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
from tqdm.auto import tqdm

from gapforest import _core


@cache
def _quota() -> int:
    # Reads the container's limits from files, which is too slow to repeat for every prediction.
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every core that the process is allowed."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning; use None for every allowed core.")
    allowed = min(_core.allowed_threads(), _quota())
    return allowed if n_jobs is None else max(1, allowed + 1 + int(n_jobs))


@contextmanager
def progress_bar(label: str, verbose: int) -> Iterator["tqdm[Any] | None"]:
    """A bar that runs from 0 to 1, or None unless `verbose`."""
    if not verbose:
        yield None
        return
    with tqdm(desc=label, total=1.0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        yield bar


def step(
    n_jobs: int | None, bar: "tqdm[Any] | None" = None, start: float = 0.0, stop: float = 1.0
) -> _core.Execution:
    """The execution of one core call, which moves `bar` from `start` to `stop`."""
    if bar is None:
        return _core.Execution(thread_count(n_jobs))

    def advance(share: float) -> None:
        bar.update(max(0.0, start + share * (stop - start) - bar.n))

    return _core.Execution(thread_count(n_jobs), advance)


@contextmanager
def running(label: str, n_jobs: int | None, verbose: int) -> Iterator[_core.Execution]:
    """The execution of a method that makes a single long core call."""
    with progress_bar(label, verbose) as bar:
        yield step(n_jobs, bar)
