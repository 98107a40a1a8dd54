"""One small model of each estimator, as every format version has saved it.

`python tests/support/saved.py` writes those of the current version. They are never written again:
later releases must open them as they are.
"""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import gapforest as gf
from gapforest._data.notation import Notation
from gapforest._io.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "saved_models"


def frame():
    """Made by arithmetic, so that no library's random stream is involved."""
    i = np.arange(48)
    X = pd.DataFrame(
        {
            "length": np.where(i % 11 == 0, np.nan, i * 7 % 48 / 4),
            "$größe$": (i * 5 % 13).astype(float),
            "colour": pd.Categorical(np.array(["red", "green", "blue", "grey"])[i % 4]),
        }
    )
    return X, i * 7 % 48 / 4 + 3 * (i % 2)


def features(name, version):
    X, _ = frame()
    if version == 1:
        return X.iloc[:, :2] if name in ("IsolationForest", "RandomTreesEmbedding") else X
    if version > 2:
        # Enough useful levels for a tree to store their order.
        X = X.assign(shop=pd.Categorical(np.arange(48) * 7 % 48 * 20 // 48 * 3 % 20))
    return X.assign(day=pd.to_datetime(np.arange(48) * 11 % 29, unit="D"))


def jobs(version):
    """By name, an unfitted estimator and the arguments of its fit."""
    _, y = frame()
    i, labels = np.arange(48), np.array(["low", "mid", "high"])[np.digitize(y, [5, 10])]
    bagged = {"bootstrap": True, "oob_score": True, "min_samples_leaf": 3}
    grouped = {"groups": i // 2} if version > 1 else {}
    listed = [
        (gf.RandomForestClassifier(class_weight="balanced_subsample", **bagged), labels, grouped),
        (
            gf.RandomForestRegressor(splitter="oblique", **bagged),
            y,
            {"sample_weight": 1 + i % 3 / 4},
        ),
        (gf.ExtraTreesClassifier(**bagged), np.column_stack([y > 6, y > 9]), {}),
        (gf.ExtraTreesRegressor(max_depth=3), np.column_stack([y, -(y**2)]), {}),
        (gf.IsolationForest(max_samples=16, contamination=0.1), None, {}),
        (gf.RandomTreesEmbedding(max_depth=3), None, {}),
        (gf.ForestImputer(max_iter=2), labels, {}),
        (gf.UnsupervisedForest(min_samples_leaf=3), None, {}),
    ]
    if version > 2:
        lifetimes = np.rec.fromarrays([i % 5 > 0, np.round(16 - y)], names="event,time")
        weighted = {"sample_weight": 1 + i % 3 / 4, **grouped}
        listed.append((gf.RandomSurvivalForest(**bagged), lifetimes, weighted))
    return {
        type(model).__name__: (
            model.set_params(n_estimators=16, random_state=0),
            {"X": features(type(model).__name__, version), "y": targets, **extra},
        )
        for model, targets, extra in listed
    }


def fit_all():
    models = {name: model.fit(**given) for name, (model, given) in jobs(FORMAT_VERSION).items()}
    # As the command line saves one.
    model = models["RandomForestRegressor"]._fitted()
    notations = (Notation(",", unit="kg", na=("-999",)),) * model.columns.n_features
    columns = replace(model.columns, notations=notations)
    models["RandomForestRegressor"]._adopt(replace(model, columns=columns))
    return models


def behaviour(model, version=FORMAT_VERSION):
    """Arrays that between them depend on every part of a model's state."""
    X = features(type(model).__name__, version)
    results = {"names": model.feature_names_in_.astype(str)}
    for method in ("predict", "predict_proba", "score_samples", "apply"):
        if hasattr(model, method):
            results[method] = getattr(model, method)(X)
    for name in ("oob_score_", "oob_error_curve_", "oob_margin_", "oob_prediction_", "offset_"):
        if hasattr(model, name):
            results[name] = getattr(model, name)
    if isinstance(model, gf.ForestImputer):
        results["filled"] = model.transform(X)[:, 0].astype(float)
    else:
        results["bags"] = model.estimators_samples_
    if isinstance(model, gf.RandomSurvivalForest):
        results["times"] = model.unique_times_
        results["survival"] = model.predict_survival_function(X[:6], return_array=True)
        results["hazard"] = model.predict_cumulative_hazard_function(X[:6], return_array=True)
    if hasattr(model, "proximity"):
        results["importances"] = model.feature_importances_
        results["proximity"] = model.proximity(X[:6]).toarray()
    results = {name: np.asarray(value) for name, value in results.items()}
    return {name: a.astype(str) if a.dtype == object else a for name, a in results.items()}


if __name__ == "__main__":
    folder = FOLDER / f"version-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    for name, model in fit_all().items():
        model.save(folder / f"{name}.gapforest")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.savez_compressed(folder / f"{name}.expected.npz", **behaviour(model))
