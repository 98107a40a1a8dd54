"""Measurements, kept as JSON Lines so that files from separate runs can be concatenated."""

import json
from dataclasses import asdict, dataclass, field
from math import nan
from pathlib import Path
from statistics import median


class AtLeast(float):
    """A lower bound: the time of a run that was stopped, or a ratio made from one."""


def divide(numerator: float, denominator: float) -> float:
    if not denominator or isinstance(denominator, AtLeast):
        return nan
    quotient = numerator / denominator
    return AtLeast(quotient) if isinstance(numerator, AtLeast) else quotient


@dataclass(frozen=True)
class Job:
    """One forest to fit. With `copies`, that many processes fit it at the same time."""

    dataset: str
    peer: str
    trees: int
    threads: int
    rows: int | None = None  # all of them
    isa: str | None = None
    copies: int = 1


@dataclass
class Run:
    """What one process measured. `note` says why it stopped early, if it did."""

    job: Job
    probes: list[str]
    machine: str
    version: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, float] = field(default_factory=dict)
    note: str = ""
    failed: bool = False
    seconds: float = 0.0

    def line(self) -> str:
        return f"{json.dumps(asdict(self))}\n"


class Results:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.runs = [Run(**run | {"job": Job(**run["job"])}) for run in map(json.loads, lines)]

    def add(self, runs: list[Run]) -> None:
        self.runs += runs
        if self.path:
            with self.path.open("a") as file:
                file.writelines(run.line() for run in runs)

    def keep(self, runs: list[Run]) -> None:
        """Replace the runs, in the file too, which an interruption leaves whole."""
        self.runs = runs
        if self.path:
            unfinished = self.path.with_name(f"{self.path.name}.part")
            unfinished.write_text("".join(run.line() for run in runs))
            unfinished.replace(self.path)

    def of(self, job: Job) -> list[Run]:
        return [run for run in self.runs if run.job == job]

    def values(self, job: Job, figure: str) -> list[float]:
        return [run.figures[figure] for run in self.of(job) if figure in run.figures]

    def median(self, job: Job, figure: str) -> float:
        """Failing any finished run, the best lower bound; failing that, NaN."""
        if values := self.values(job, figure):
            return median(values)
        bounds = [run.bounds[figure] for run in self.of(job) if figure in run.bounds]
        return AtLeast(max(bounds)) if bounds else nan

    def note(self, job: Job) -> str:
        return next((run.note for run in reversed(self.of(job)) if run.note), "")
