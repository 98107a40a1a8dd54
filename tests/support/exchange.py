"""Checks that platforms grow the same forests, and open each other's.

    python tests/support/exchange.py OWN_FOLDER [OTHER_FOLDER...]

Fits seeded models, and saves them in the first folder with what they compute. The other folders
are where other platforms, or other builds, have done the same. `.ci/platforms` runs this.
"""

import pickle
import sys
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor

import gapforest as gf
import saved
from helpers import outputs

N_ROWS = 1500


@cache
def tables():
    """Made of uniform draws and arithmetic: NumPy's other draws use the C library's functions."""
    draw = np.random.default_rng(0).random
    X = np.c_[draw((N_ROWS, 4)) - 0.5, 1 / draw(N_ROWS), draw(N_ROWS) * 9 // 1]
    signal = 8 * X[:, 0] * X[:, 1] + X[:, 5] % 2
    bright = draw((N_ROWS, 400)) < 0.1 + 0.2 * (signal[:, None] > draw(400))
    pixels = (256 * draw(bright.shape) * bright).astype(np.uint8)
    # An invalid operation gives a NaN of one sign on x86, and of the other on Arm.
    nans = np.copysign(np.nan, draw(X.shape) - 0.5)
    return signal + draw(N_ROWS), {
        "plain": X,
        "missing": np.where(draw(X.shape) < 0.2, nans, X),
        "levels": np.c_[X, (signal + 2) * 40 // 1],
        "pixels": pixels,
        "wide": (pixels + draw(pixels.shape)).astype(np.float32),
        "sparse": sparse.csr_array(pixels),
    }


def forests(y):
    """Unfitted forests that, between them, reach every search; each with its targets."""
    labels = np.digitize(y, [0, 0.5, 1, 1.5])
    reweighted = {"class_weight": "balanced_subsample", "max_depth": 7}
    return {
        "gini": (gf.RandomForestClassifier(), labels),
        "entropy": (gf.RandomForestClassifier(criterion="entropy", max_leaf_nodes=40), labels),
        "oblique": (gf.RandomForestClassifier(splitter="oblique", **reweighted), labels),
        "random": (gf.ExtraTreesClassifier(class_weight="balanced"), labels),
        "squares": (gf.RandomForestRegressor(min_samples_leaf=3), y),
        "outputs": (gf.RandomForestRegressor(max_depth=7), np.column_stack([y, y * y])),
        "poisson": (gf.RandomForestRegressor(criterion="poisson", max_depth=6), y + 2),
        "median": (gf.RandomForestRegressor(criterion="absolute_error", max_depth=3), y // 0.25),
        "cuts": (gf.ExtraTreesRegressor(max_depth=9), y),
    }


def results(model, X):
    """What the core computes from a fitted forest."""
    few = X[:9]
    name = "score_samples" if isinstance(model, gf.IsolationForest) else "outputs"
    found = {name: np.concatenate([outputs(model, X), outputs(model, few)])}
    found["predict"] = model.predict(X)
    found["bags"] = np.concatenate(model.estimators_samples_)
    if model.get_params().get("splitter") != "oblique":
        found["shap"] = model.explain(few).values
    if is_classifier(model) or is_regressor(model):
        found["leaves"] = model.apply(X)
        found["importances"] = model.feature_importances_
        found["proximity"] = model.proximity(few).toarray()
    if is_regressor(model):
        found["quantiles"] = model.predict_quantiles(few, quantiles=[0.3])
    return found


def fitted_models():
    """Yields a name, a fitted model, and a function that gives the results of such a model."""
    for name, model in saved.fit_all().items():
        if isinstance(model, gf.IsolationForest):
            model.offset_ = round(model.offset_, 9)  # It is made of scores: see `differences`.
        yield name, model, saved.behaviour
    y, by_name = tables()
    for table, X in by_name.items():
        shared = {"n_estimators": 3, "random_state": 0}
        shared["categorical_features"] = [5, 6] if table == "levels" else None
        results_of = partial(results, X=X)
        for name, (forest, targets) in forests(y).items():
            forest = clone(forest).set_params(max_features="sqrt", **shared)
            yield f"{table}-{name}", forest.fit(X, targets), results_of
        isolation = gf.IsolationForest(**shared).fit(X, sample_weight=y + 2)
        yield f"{table}-isolation", isolation, results_of


def arrays_in(path):
    with np.load(path) as archive:
        return {name: archive[name] for name in archive}


def differences(ours, theirs):
    def agree(name):
        a, b = np.asarray(ours[name]), np.asarray(theirs[name])
        if name == "score_samples":
            # They end in NumPy's power of two, whose last bit differs between platforms.
            return np.abs(a - b).max() <= np.finfo(float).eps
        return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=a.dtype.kind == "f")

    return [name for name in ours | theirs if not (name in ours and name in theirs and agree(name))]


def exchange(own, others):
    """Yields, for each model, whatever differs from its twins in the other folders."""
    own.mkdir(parents=True, exist_ok=True)
    for name, model, results_of in fitted_models():
        model.save(own / f"{name}.gapforest")
        (own / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.savez(own / f"{name}.npz", **results_of(model))
        faults = []
        for other in others:
            file, expected = other / f"{name}.gapforest", arrays_in(other / f"{name}.npz")
            unpickled = pickle.loads((other / f"{name}.pickle").read_bytes())
            pairs = {
                "grown": (arrays_in(own / file.name), arrays_in(file)),
                "loaded": (results_of(gf.load(file)), expected),
                "unpickled": (results_of(unpickled), expected),
            }
            faults += [
                f"{name}, {how}, differs from {other.name} in {', '.join(names)}"
                for how, pair in pairs.items()
                if (names := differences(*pair))
            ]
        yield faults


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    own, *others = map(Path, sys.argv[1:])
    by_model = list(exchange(own, others))
    if any(by_model):
        sys.exit("\n".join(fault for faults in by_model for fault in faults))
    agreement = f" agree with {', '.join(other.name for other in others)}"
    print(f"{own.name}: {len(by_model)} models{agreement if others else ' saved'}")
