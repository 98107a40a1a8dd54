"""Runs each job in a process of its own, under a time limit, taking turns."""

import multiprocessing
import os
import pickle
import platform
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from bench.harness.catalog import DATASETS, PEERS, cached, in_running_order
from bench.harness.data import Data, Unavailable
from bench.harness.peers import Gapforest, Peer, Task
from bench.harness.results import Job, Results, Run

# Enough for a first fit to load the library's code and start its threads.
WARM_UP_ROWS = 256

# Children of a server that has imported scikit-learn start in milliseconds, and share no state.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["bench.harness.runner", "sklearn.ensemble"])


# Every ratio needs gapforest's time, and the headline ones scikit-learn's.
ESSENTIAL_LIMIT = 600.0
# The time of gapforest divides every ratio, so its noise is worth more repeats.
OWN_PATIENCE_FACTOR = 5


@dataclass(frozen=True)
class Schedule:
    repeats: int
    patience: float  # seconds; a peer whose fit took longer is not run again
    limit: float | None  # seconds for an optional peer's fit, in place of each set's own
    cache: Path

    def limit_for(self, job: Job) -> float:
        if not PEERS[job.peer].optional:
            return ESSENTIAL_LIMIT
        return self.limit or DATASETS[job.dataset].limit

    def patience_for(self, job: Job) -> float:
        plain = job.peer == "gapforest" and job.isa != "baseline"
        return self.patience * (OWN_PATIENCE_FACTOR if plain else 1)


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def prepare(job: Job, data: Data, seed: int, scratch: Path, cache: Path) -> Peer:
    if job.isa and Gapforest.cap_instruction_set(job.isa) != job.isa:
        raise Unavailable(f"this processor lacks {job.isa}")

    def build(data: Data, trees: int) -> Peer:
        task = Task(DATASETS[job.dataset], data, trees, job.threads, seed, scratch, cache)
        return PEERS[job.peer](task)

    build(data.head(WARM_UP_ROWS), job.threads).fit()
    return build(data, job.trees)


def work(run: Run, file: Path, seed: int, scratch: Path, start: Barrier, pipe: Connection) -> None:
    """The child's side: sends `run` again each time it has grown, and None at the end."""
    os.setpgid(0, 0)  # so that an R session is stopped with us
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # standard output is for the report
    try:
        with file.open("rb") as stream:
            data = pickle.load(stream).head(run.job.rows)
        peer = prepare(run.job, data, seed, scratch, file.parent)
        run.version = peer.version
        start.wait()
        pipe.send(run)
        for probe in run.probes:
            for figures in in_running_order()[probe](peer):
                run.figures |= figures
                pipe.send(run)
    except Unavailable as reason:
        run.note = str(reason)
        pipe.send(run)
    pipe.send(None)


@contextmanager
def worker(run: Run, file: Path, seed: int, start: Barrier) -> Iterator[Connection]:
    ours, theirs = PROCESSES.Pipe(duplex=False)
    with TemporaryDirectory() as scratch, ours:
        child = PROCESSES.Process(target=work, args=(run, file, seed, Path(scratch), start, theirs))
        child.start()
        theirs.close()
        try:
            yield ours
        finally:
            assert child.pid
            child.kill()
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()


def listen(run: Run, pipe: Connection, fit_limit: float) -> Run:
    """The last state of `run` that a child reports.

    The child first reports when it is about to fit, so `fit_limit` counts no loading or scoring.
    """
    try:
        while True:
            fitting = run.version and not run.figures
            limit = fit_limit if fitting else ESSENTIAL_LIMIT
            if not pipe.poll(limit):
                run.note = f"stopped after {limit:g} s"
                run.bounds = {run.probes[0]: limit} if fitting else {}
                return run
            if (update := pipe.recv()) is None:
                return run
            run = update
    except EOFError:
        run.note, run.failed = "failed", True
        return run


def execute(job: Job, probes: list[str], seed: int, schedule: Schedule) -> list[Run]:
    """One run for each copy of the job."""
    blank = Run(job, probes, machine())
    try:
        file = cached(job.dataset, schedule.cache)
    except Unavailable as reason:
        blank.note = str(reason)
        return [blank]
    began, start = perf_counter(), PROCESSES.Barrier(job.copies)
    with ExitStack() as stack:
        pipes = [stack.enter_context(worker(blank, file, seed, start)) for _ in range(job.copies)]
        runs = [listen(blank, pipe, schedule.limit_for(job)) for pipe in pipes]
    for run in runs:
        run.seconds = perf_counter() - began
    return runs


def due(job: Job, wanted: set[str], turn: int, results: Results, patience: float) -> set[str]:
    """The probes that have had no run in this turn, unless their last was slow or cut short."""

    def is_due(probe: str) -> bool:
        runs = [run for run in results.of(job) if probe in run.probes]
        if len(runs) > turn * job.copies:
            return False
        if not runs:
            return True
        last = runs[-1]
        return not last.note and last.figures[last.probes[0]] <= patience

    return set(filter(is_due, wanted))


def run_all(plan: Mapping[Job, set[str]], results: Results, schedule: Schedule) -> None:
    """Add to `results` what they lack. The jobs on one data set take turns, with a seed a turn."""
    for dataset in dict.fromkeys(job.dataset for job in plan):
        jobs = [job for job in plan if job.dataset == dataset]
        for turn, job in product(range(schedule.repeats), jobs):
            if probes := due(job, plan[job], turn, results, schedule.patience_for(job)):
                if DATASETS[dataset].supervised:
                    probes.add("fit")
                ordered = [name for name in in_running_order() if name in probes]
                runs = execute(job, ordered, turn, schedule)
                results.add(runs)
                outcome = runs[0].note or f"{runs[0].seconds:.1f} s"
                print(f"{dataset}, {job.peer}, {job.trees} trees: {outcome}", file=sys.stderr)
