"""What a call may take of the machine, and how it speaks to its caller meanwhile."""

import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from gapforest import _core, _system

Bar: TypeAlias = "tqdm[Any] | None"

# Their frames lie between the user's line and ours: decorators, pipelines, searches.
_GO_BETWEENS = frozenset({"gapforest", "sklearn", "joblib", "contextlib"})
# More than any machine has cores, and few enough to start in a moment.
_MAX_THREADS = 4096

# Read once, here: the core runs without the GIL, while other threads may change the environment.
if _isa := os.environ.get("GAPFOREST_ISA"):
    _core.cap_instruction_set(_isa)


@dataclass(frozen=True, slots=True)
class Runtime:
    """An estimator's `n_jobs` and `verbose`, which change no result."""

    n_jobs: int | None = None
    verbose: int = 0

    @property
    def threads(self) -> int:
        """`n_jobs` resolved: None and -1 mean every core that the caller is allowed."""
        n_jobs = -1 if self.n_jobs is None else int(self.n_jobs)
        if n_jobs > 0:
            return min(n_jobs, _MAX_THREADS)
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 has no meaning; use None for every allowed core.")
        if _shares_cores_with_other_workers():
            return 1
        return max(1, _system.allowed_threads() + 1 + n_jobs)

    def step(self, bar: Bar = None, start: float = 0.0, stop: float = 1.0) -> _core.Execution:
        """The execution of one core call, which moves `bar` from `start` to `stop`."""
        if bar is None:
            return _silent_execution(self.threads)

        def advance(share: float) -> None:
            bar.update(max(0.0, start + share * (stop - start) - bar.n))

        return _core.Execution(self.threads, advance, _system.memory_quota())

    def bar(self, label: str) -> AbstractContextManager[Bar]:
        """A bar that runs from 0 to 1, or None unless `verbose`."""
        if not self.verbose:
            return nullcontext()
        return tqdm(desc=label, total=1.0, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")

    def running(self, label: str) -> AbstractContextManager[_core.Execution]:
        """The execution of a method that makes a single long core call."""
        return self._running_with_bar(label) if self.verbose else nullcontext(self.step())

    @contextmanager
    def _running_with_bar(self, label: str) -> Iterator[_core.Execution]:
        with self.bar(label) as bar:
            yield self.step(bar)


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's program that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _GO_BETWEENS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def memory_limit() -> int:
    """The bytes that this process may use: the least of its machine's, container's and own."""
    return min(_system.address_limit(), _system.memory_quota())


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse work that needs over half of `memory_limit`; the rest is the data's and the model's.

    The message reads "`what` would take ... `remedy`", so `remedy` is a whole sentence.
    """
    limit = memory_limit()
    if n_bytes > limit / 2:
        raise MemoryError(
            f"{what} would take {tqdm.format_sizeof(n_bytes, 'B')}, more than half of the "
            f"{tqdm.format_sizeof(limit, 'B')} of memory that this process may use. {remedy}"
        )


@lru_cache(maxsize=16)
def _silent_execution(threads: int) -> _core.Execution:
    # Making one takes about as long as walking a row down a small forest.
    return _core.Execution(threads, None, _system.memory_quota())


def _shares_cores_with_other_workers() -> bool:
    """Whether this is a joblib worker whose pool has not given it a share of the cores."""
    # loky gives each process its share in OMP_NUM_THREADS. The threading and multiprocessing
    # pools give none, and do not tell a worker how many others there are.
    if threading.current_thread() is threading.main_thread() and (
        multiprocessing.parent_process() is None or "OMP_NUM_THREADS" in os.environ
    ):
        return False
    backend, _ = get_active_backend()
    return bool(backend.nesting_level)
