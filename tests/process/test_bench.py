"""The benchmark runs end to end on a few rows, and reports what it measured. Nothing is timed."""

import json
import subprocess
import sys
from math import isnan
from multiprocessing import Pipe
from pathlib import Path

import pytest

from bench import rivals, threads
from bench.fit.suites import fit
from bench.harness import report
from bench.harness.catalog import SUITES, register
from bench.harness.ledger import Ledger
from bench.harness.results import AtLeast, Job, Results, Run, divide
from bench.harness.runner import due, listen

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")

OURS, THEIRS = (Job("small", peer, 200, 2) for peer in ("gapforest", "ydf"))


def run_of(job, seconds=None, **fields):
    figures = {} if seconds is None else {"fit": seconds}
    return Run(job, ["fit"], "a machine", "1.0", figures, **fields)


def fit_rows(*runs):
    results = Results(None)
    results.add(list(runs))
    return list(fit(Ledger(results, 2, sets=["small"], peers=["ydf"])))


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.slow
def test_a_race_is_recorded_resumed_and_reported_again(tmp_path):
    file = tmp_path / "results.jsonl"
    race = ["fit", "unsupervised", "--sets", "small", "isolation", "--peers", "scikit-learn"]
    race += ["--trees", 10, "--rows", 1000, "--repeats", 1, "--json", file]
    tables = bench(*race)
    lines = file.read_text()
    ours, theirs = (json.loads(line)["figures"] for line in lines.splitlines()[:2])
    assert ours["leaves"] == pytest.approx(theirs["leaves"], rel=0.1)
    assert ours["error"] == pytest.approx(theirs["error"], abs=0.06)
    assert f"| small | scikit-learn | 10 | {report.cell(theirs['fit'])} |" in tables
    assert "| isolation | gapforest | 10 |" in tables

    assert bench(*race, "--chart", tmp_path / "chart.svg") == tables
    assert file.read_text() == lines
    assert "small, 10 trees" in (tmp_path / "chart.svg").read_text()


def test_ratios_are_of_medians():
    _, theirs = fit_rows(*(run_of(OURS, time) for time in (1.0, 2.0, 9.0)), run_of(THEIRS, 10.0))
    assert report.cell(theirs["time ratio"]) == "5.00"


def test_a_peer_that_is_stopped_while_fitting_shows_a_lower_bound():
    ours, silent = Pipe()
    with ours, silent:
        stopped = listen(run_of(THEIRS), ours, fit_limit=0.01)
    _, theirs = fit_rows(run_of(OURS, 0.002), stopped)
    assert report.cell(theirs["time ratio"]) == "> 5.00"
    assert theirs["note"] == "stopped after 0.01 s"
    assert isnan(divide(1.0, AtLeast(2.0)))


def test_a_peer_that_dies_is_a_failure_and_not_a_bound():
    ours, theirs = Pipe()
    theirs.close()
    with ours:
        run = listen(run_of(THEIRS), ours, fit_limit=1)
    assert run.failed
    assert not run.bounds


def test_a_peer_that_cannot_take_part_says_why():
    table = report.table(fit_rows(run_of(OURS, 1.0), run_of(THEIRS, note="does not support NaN")))
    assert table.endswith("| small | ydf | 200 |  |  |  | does not support NaN |")


@pytest.mark.parametrize(
    ("earlier", "turn", "repeated"),
    [
        (run_of(THEIRS, 1.0), 1, True),
        (run_of(THEIRS, 1.0), 0, False),
        (run_of(THEIRS, 3.0), 1, False),
        (run_of(THEIRS, note="stopped"), 1, False),
    ],
)
def test_only_quick_jobs_are_repeated(earlier, turn, repeated):
    results = Results(None)
    results.add([earlier])
    assert bool(due(THEIRS, {"fit"}, turn, results, patience=2)) == repeated


@pytest.mark.parametrize("suite", SUITES)
def test_everyone_in_a_race_gets_the_same_trees_and_cores(suite):
    for table in SUITES[suite]:
        ledger = Ledger(Results(None), threads=2)
        assert report.table(list(table(ledger)))
        for dataset in {job.dataset for job in ledger.plan}:
            jobs = [job for job in ledger.plan if job.dataset == dataset]
            cores = {job.threads * job.copies for job in jobs}
            assert len({job.trees for job in jobs}) == 1
            # Only gapforest is raced against itself on fewer.
            assert cores in ({1}, {2}) or {job.peer for job in jobs} == {"gapforest"}
            assert max(cores) <= 2


def rows_of(table, figures, threads=2):
    results = Results(None)
    results.add([Run(job, ["fit"], "a machine", "1.0", each) for job, each in figures.items()])
    return list(table(Ledger(results, threads, trees=100, sets=["tall"])))


def test_the_threads_suite_recovers_the_serial_share_under_amdahls_law():
    def figures(count, serial=0.1, parallel=4.9):
        caller = serial + parallel / count
        return {"fit": caller, "fit cpu": serial + parallel, "fit caller cpu": caller}

    runs = {Job("tall", "gapforest", 100, count): figures(count) for count in (1, 2, 4, 6)}
    rows = rows_of(threads.fit, runs, threads=6)
    assert [row["threads"] for row in rows] == [1, 2, 4, 6]
    assert [row["serial %"] for row in rows[1:]] == pytest.approx([2, 2, 2])
    assert rows[2]["times as fast"] == pytest.approx(5 / 1.325)


def test_the_more_accurate_library_is_timed_at_the_others_error():
    ours = {"fit": 9.0, "trees": 100, "full error": 0.1}
    ours |= {"4 trees": 0.5, "4 trees error": 0.3, "8 trees": 1.0, "8 trees error": 0.2}
    theirs = {"fit": 3.0, "trees": 32, "full error": 0.2, "8 trees": 1.0, "8 trees error": 0.25}
    runs = {Job("tall", "gapforest", 100, 2): ours, Job("tall", "fastforest", 100, 2): theirs}
    rows = rows_of(rivals.same_error, runs)
    assert [(row["trees to the same error"], row["time ratio"]) for row in rows] == [
        (8, 1),
        (32, 3),
    ]


def test_two_areas_cannot_share_a_name():
    with pytest.raises(ValueError, match="fit is already registered"):
        register(suites={"fit": []})
