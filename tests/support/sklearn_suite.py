"""Runs the installed scikit-learn's own forest tests against gapforest's classes.

Run as a script, it fails if too few cases pass, or if one fails for no known reason.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn
from sklearn import ensemble

import gapforest as gf

NAMES = [name for name in gf.__all__ if hasattr(ensemble, name)]
LEAST_SHARE = 0.85

PRIVATE = "uses a private name"
STREAM = "depends on scikit-learn's random stream"
# By test function, why some or all of its cases fail.
KNOWN = {
    "test_backend_respected": "intended: threads are OpenMP's, not a joblib backend's",
    "test_class_weights_forest": PRIVATE,
    "test_distribution": "intended: siblings have consecutive node numbers",
    "test_estimators_samples": STREAM,
    "test_forest_multioutput_integral_regression_target": STREAM,
    # Its bound of 0.7 is within one standard deviation of the mean score, for scikit-learn too.
    "test_forest_regressor_oob": STREAM,
    "test_iforest_chunks_works1": PRIVATE,
    "test_iforest_chunks_works2": PRIVATE,
    "test_importances": STREAM,
    "test_importances_asymptotic": STREAM,
    "test_max_samples_consistency": PRIVATE,
    "test_max_samples_geq_one": PRIVATE,
    "test_mse_criterion_object_segfault_smoke_test": PRIVATE,
    "test_oob_not_computed_twice": PRIVATE,
    "test_random_trees_embedding_feature_names_out": STREAM,
    "test_random_trees_embedding_raise_error_oob": PRIVATE,
    "test_validate_y_class_weight": PRIVATE,
}


class Tally:
    """A pytest plugin that counts the cases that make one of our estimators."""

    def __init__(self):
        self.used = set()
        self.counts = {"supervised": Counter(), "unsupervised": Counter()}
        self.failures = Counter()

    def watch(self, kind):
        def record(cls, *_, **__):
            self.used.add("supervised" if hasattr(cls, "score") else "unsupervised")
            return object.__new__(cls)

        kind.__new__ = record
        return kind

    def pytest_runtest_logreport(self, report):
        if report.when != "call" or report.skipped:
            return
        for group in self.used:
            self.counts[group][report.outcome] += 1
        if report.failed:
            self.failures[report.location[2].partition("[")[0]] += 1
        self.used.clear()


def main():
    tally = Tally()
    for name in NAMES:
        setattr(ensemble, name, tally.watch(getattr(gf, name)))
    folder = Path(ensemble.__file__).with_name("tests")
    files = [str(folder / name) for name in ("test_forest.py", "test_iforest.py")]
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    options += ["-c", os.devnull, "--rootdir", str(Path(sklearn.__file__).parent)]
    options += ["--confcutdir", str(Path(sklearn.__file__).parent)]
    status = pytest.main([*files, *options, *sys.argv[1:]], plugins=[tally])

    for test, count in tally.failures.items():
        print(f"{count:3} x {test}: {KNOWN.get(test, 'UNEXPLAINED')}")
    is_good = status <= pytest.ExitCode.TESTS_FAILED and tally.failures.keys() <= KNOWN.keys()
    for group, counts in tally.counts.items():
        print(f"{group}: {counts['passed']} of {counts.total()} cases pass")
        is_good &= counts["passed"] >= LEAST_SHARE * counts.total() > 0
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
