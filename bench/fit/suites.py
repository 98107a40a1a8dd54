"""The tables. Each function yields the rows of one, and asks a Ledger for the figures in them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import nan
from statistics import fmean

from bench.fit.datasets import DATASETS, LIMITED, MIXED, OPTIONS, RACES, SHAPES, Variant
from bench.fit.peers import RIVALS
from bench.harness.ledger import Ledger, growth
from bench.harness.report import Cell, Row
from bench.harness.results import Job, divide

HEADLINE_SETS = ["mnist", "tall", "friedman"]
EXTRA_TREES_SETS = [f"{name}-extra" for name in HEADLINE_SETS]
# Two trees, as in the race on 2,000,000 rows, would mostly measure the encoding.
GROWTH_TREES = 10


def mean(ledger: Ledger, job: Job, figure: str) -> float:
    """A figure of the forest's quality, over the seeds: each run has its own."""
    ledger.get(job, "quality", figure)
    return fmean(ledger.results.values(job, figure) or [nan])


def quality(ledger: Ledger, job: Job, ours: str = "gapforest") -> dict[str, Cell]:
    error = mean(ledger, job, "error")
    return {
        "error": error,
        "error ratio": divide(error, mean(ledger, replace(job, peer=ours), "error")),
        "leaves a tree": mean(ledger, job, "leaves"),
    }


def fit(ledger: Ledger) -> Iterator[Row]:
    """Fit. Ratios are to gapforest; the error is the mean held-out rate or MSE."""
    for dataset in ledger.chosen(*RACES):
        for job in ledger.race(dataset, RIVALS):
            yield ledger.row(job, ledger.timing(job, "fit") | quality(ledger, job))


def against_scikit_learn(ledger: Ledger, sets: Iterable[str]) -> Iterator[Row]:
    for name in ledger.chosen(*sets):
        dataset = DATASETS[name]
        ours = ledger.job(name, dataset.ours if isinstance(dataset, Variant) else "gapforest")
        pair = ours, replace(ours, peer="scikit-learn")
        seconds, their_seconds = (ledger.get(job, "fit") for job in pair)
        error, their_error = (mean(ledger, job, "error") for job in pair)
        yield {
            "data": name,
            "task": "regression" if dataset.regression else "classification",
            "trees": ours.trees,
            "seconds": seconds,
            "times as fast": divide(their_seconds, seconds),
            "error": error,
            "error over theirs": divide(error, their_error),
            "leaves over theirs": divide(*(mean(ledger, job, "leaves") for job in pair)),
            "seeds": " / ".join(str(len(ledger.results.values(job, "error"))) for job in pair),
            "note": ledger.results.note(ours) or ledger.results.note(pair[1]),
        }


def shapes(ledger: Ledger) -> Iterator[Row]:
    """Each shape against scikit-learn. Errors are means over the seeds, ours / theirs."""
    return against_scikit_learn(ledger, SHAPES)


def options(ledger: Ledger) -> Iterator[Row]:
    """Away from the defaults, against scikit-learn; on 20,000 x 20 unless the option needs more."""
    return against_scikit_learn(ledger, OPTIONS)


def limited(ledger: Ledger) -> Iterator[Row]:
    """Shallow trees, large leaves and one feature a split, against scikit-learn, on 20,000 x 20."""
    return against_scikit_learn(ledger, LIMITED)


def warm_start(ledger: Ledger) -> Iterator[Row]:
    """A warm start that adds one tree, on 200,000 x 20 rows."""
    for dataset in ledger.chosen("two-trees", "two-trees-regression"):
        for job in ledger.race(dataset, ["scikit-learn"]):
            yield ledger.row(job, ledger.timing(job, "add_tree"))


def mixed(ledger: Ledger) -> Iterator[Row]:
    """Ten numeric columns, useful ones of 8 and 100 levels, and useless ones of 20 and 500."""
    for dataset in ledger.chosen(*MIXED):
        ours = ledger.job(dataset, "gapforest-levels")
        rivals = ["scikit-learn", "scikit-learn-one-hot", "ranger", "ydf"]
        for job in [ours, *ledger.race(dataset, rivals)]:
            seconds = ledger.get(job, "fit")
            timing = {"seconds": seconds, "time ratio": divide(seconds, ledger.get(ours, "fit"))}
            yield ledger.row(job, {**timing, **quality(ledger, job, ours.peer)})


def memory(ledger: Ledger) -> Iterator[Row]:
    """Peak MB that a fit adds. The last column is to be at most 1."""
    for job in map(ledger.job, ledger.chosen(*HEADLINE_SETS, *SHAPES)):
        full, lean, theirs = (
            ledger.get(replace(job, peer=peer), "fit", "fit memory")
            for peer in ("gapforest", "gapforest-lean", "scikit-learn")
        )
        size = ledger.get(replace(job, peer="gapforest-lean"), "input_size")
        yield {
            "data": job.dataset,
            "trees": job.trees,
            "gapforest": full,
            "without leaf samples": lean,
            "scikit-learn": theirs,
            "input": size,
            "without leaf samples, over scikit-learn plus input": divide(lean, theirs + size),
        }


def one_tree(ledger: Ledger) -> Iterator[Row]:
    """One tree, on one thread and on all."""
    for dataset in ledger.chosen("2m-rows", "2m-rows-regression"):
        job = replace(ledger.job(dataset), trees=1)
        alone, shared = ledger.get(replace(job, threads=1), "fit"), ledger.get(job, "fit")
        cells: dict[str, Cell] = {
            "seconds on one thread": alone,
            "threads": job.threads,
            "seconds": shared,
            "times as fast": divide(alone, shared),
        }
        yield ledger.row(job, cells)


def tenfold(ledger: Ledger) -> Iterator[Row]:
    """Fit, from 100,000 to 1,000,000 rows."""
    return growth(ledger, ["100k-rows", "1m-rows"], ["fit"], None)


def fit_growth(ledger: Ledger) -> Iterator[Row]:
    """Fit, on ten times the rows."""
    return growth(ledger, ["200k-rows", "2m-rows"], ["fit"], GROWTH_TREES)


def isolation(ledger: Ledger) -> Iterator[Row]:
    """Isolation forest: fitting and scoring 500,000 x 20 rows, with 256 rows a tree."""
    for dataset in ledger.chosen("isolation"):
        for job in ledger.race(dataset, ["scikit-learn", "isotree"]):
            found: dict[str, Cell] = {
                "AUROC": ledger.get(job, "isolate", "auroc"),
                "leaves a tree": ledger.get(job, "isolate", "leaves"),
            }
            yield ledger.row(job, ledger.timing(job, "isolate") | found)


def embedding(ledger: Ledger) -> Iterator[Row]:
    """Random trees embedding: `fit_transform` of 200,000 x 20 rows."""
    for dataset in ledger.chosen("embedding"):
        for job in ledger.race(dataset, ["scikit-learn"]):
            leaves = ledger.get(job, "embed", "leaves")
            yield ledger.row(job, ledger.timing(job, "embed") | {"leaves a tree": leaves})


def throughput(ledger: Ledger) -> Iterator[Row]:
    """One threaded fit, against as many one-thread processes that each fit the whole forest."""
    for job in map(ledger.job, ledger.chosen(*HEADLINE_SETS)):
        threaded = ledger.get(job, "fit")
        separate = ledger.get(replace(job, threads=1, copies=job.threads), "fit")
        cells: dict[str, Cell] = {
            "threads": job.threads,
            "threaded seconds": threaded,
            "separate seconds": separate,
            "share of their throughput": divide(separate, threaded) / job.threads,
        }
        yield ledger.row(job, cells)


def instruction_sets(ledger: Ledger) -> Iterator[Row]:
    """Fit with each instruction set; the widest here is named beside gapforest's version."""
    for dataset in ledger.chosen(*HEADLINE_SETS, *EXTRA_TREES_SETS):
        reference = ledger.get(ledger.job(dataset, "scikit-learn"), "fit")
        for isa in (None, "avx2", "baseline"):
            job = replace(ledger.job(dataset), isa=isa)
            time = ledger.get(job, "fit")
            ratio = {"times as fast as scikit-learn": divide(reference, time)}
            yield ledger.row(job, {"instructions": isa or "widest", "seconds": time, **ratio})


def importance(ledger: Ledger) -> Iterator[Row]:
    """OOB gain and permutation importance of every feature, against the fit."""
    methods = {"gain": "oob_importance", "importance": "oob_permutation_importance"}
    for job in map(ledger.job, ledger.chosen("mnist", "friedman")):
        fit = ledger.get(job, "fit")
        for probe, method in methods.items():
            time = ledger.get(job, probe)
            figures = {"seconds": time, "fit seconds": fit, "share of the fit": time / fit}
            yield ledger.row(job, {"method": method, **figures})


SUITES = {
    "fit": [fit],
    "unsupervised": [isolation, embedding],
    "shapes": [shapes],
    "options": [options, warm_start],
    "limited": [limited],
    "mixed": [mixed],
    "memory": [memory],
    "instructions": [instruction_sets],
    "scaling": [tenfold, one_tree],
    "throughput": [throughput, fit_growth],
    "importance": [importance],
}
