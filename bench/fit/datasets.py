"""The data sets, each with the forest to grow on it. To add one, add an entry to a group below."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from bench.fit import recipes
from bench.fit.recipes import as_classes, as_counts, as_numbers, clusters
from bench.harness.data import Dataset


@dataclass(frozen=True)
class Variant(Dataset):
    """A forest with further parameters, which only scikit-learn and its namesakes understand."""

    options: Mapping[str, Any] = field(default_factory=dict)
    # The peer that stands for gapforest.
    ours: str = "gapforest"

    def settings(self, n_features: int) -> dict[str, Any]:
        return super().settings(n_features) | dict(self.options)


@dataclass(frozen=True)
class Mixed(Dataset):
    """A set whose `categorical` columns hold the numbers of levels."""

    categorical: tuple[int, ...] = ()


def categorical_columns(dataset: Dataset) -> list[int]:
    return list(dataset.categorical) if isinstance(dataset, Mixed) else []


def with_other_task(name: str, dataset: Dataset, trees: int | None = None) -> dict[str, Dataset]:
    """The same features and settings, for regression in place of classification or the reverse."""
    other = replace(dataset, trees=trees or dataset.trees)
    if dataset.regression:
        estimator = dataset.estimator.replace("Regressor", "Classifier")
        other = replace(other, make=partial(as_classes, dataset.make), estimator=estimator)
        return {name: dataset, f"{name}-classification": other}
    estimator = dataset.estimator.replace("Classifier", "Regressor")
    other = replace(other, make=partial(as_numbers, dataset.make), estimator=estimator)
    return {name: dataset, f"{name}-regression": other}


mnist = partial(recipes.from_file, "mnist")
medium = partial(clusters, 50_000)
million = partial(clusters, 1_000_000)
labelled = partial(clusters, 20_000)
numeric = partial(recipes.friedman, 20_000, 20)
REGRESSOR = "RandomForestRegressor"
# The target of `numeric` rises with these two of its features.
RISING = {"monotonic_cst": [int(feature in (3, 4)) for feature in range(20)]}

# Fitted by every peer.
RACES = {
    "mnist": Dataset(mnist, 200, limit=120, max_features=27),
    "tall": Dataset(recipes.tall, 200, limit=45),
    "friedman": Dataset(recipes.friedman, 200, REGRESSOR, limit=45, max_features=10),
    "mnist-extra": Dataset(mnist, 200, "ExtraTreesClassifier", limit=20, max_features=27),
    "tall-extra": Dataset(recipes.tall, 200, "ExtraTreesClassifier", limit=20),
    "friedman-extra": Dataset(
        recipes.friedman, 200, "ExtraTreesRegressor", limit=20, max_features=10
    ),
    "pendigits": Dataset(partial(recipes.from_file, "pendigits"), 200, max_features=4),
    "spambase": Dataset(partial(recipes.from_file, "spambase"), 200, max_features=7),
    "power_plant": Dataset(
        partial(recipes.from_file, "power_plant"), 200, REGRESSOR, max_features=2
    ),
    "elevators": Dataset(partial(recipes.from_file, "elevators"), 100, REGRESSOR, max_features=10),
    "small": Dataset(partial(clusters, 1_000), 200),
    "wide": Dataset(recipes.wide, 40),
    "sparse": Dataset(recipes.text, 40),
    "100-classes": Dataset(partial(medium, n_classes=100, n_clusters_per_class=1), 20),
    "skewed": Dataset(recipes.skewed, 20, REGRESSOR, max_features=7),
    "missing": Dataset(recipes.missing, 20),
    "weighted": Dataset(recipes.weighted, 20),
    "entropy": Dataset(medium, 20, criterion="entropy"),
    "2m-rows": Dataset(partial(clusters, 2_000_000), 2, limit=10),
}

# The rest are fitted by gapforest and scikit-learn. The three main sets, for their other task:
MAIN_SHAPES = {
    name: dataset
    for main in ("mnist", "tall", "friedman")
    for name, dataset in with_other_task(main, RACES[main], 20).items()
    if name != main
}

SHAPES = {
    **with_other_task("small", RACES["small"]),
    **with_other_task("wide", RACES["wide"], 20),
    **with_other_task("200x20000", Dataset(partial(recipes.wide, 200), 100)),
    # As in scikit-learn's default for regression.
    "200x20000-all-features": Dataset(
        partial(as_numbers, partial(recipes.wide, 200)), 6, REGRESSOR, max_features=20_000
    ),
    **with_other_task("sparse", RACES["sparse"]),
    **with_other_task("one-hot", Dataset(recipes.one_hot, 20, REGRESSOR, max_features=67)),
    **with_other_task("skewed", RACES["skewed"]),
    **with_other_task("missing", RACES["missing"]),
    **with_other_task("weighted", RACES["weighted"]),
    "100-classes": RACES["100-classes"],
    **MAIN_SHAPES,
    **with_other_task("2m-rows", RACES["2m-rows"]),
}


def classifier(trees: int = 30, **fields: Any) -> Variant:
    return replace(Variant(labelled, trees), **fields)


def regressor(trees: int = 10, **fields: Any) -> Variant:
    """With all features at each split, as is scikit-learn's default."""
    return replace(Variant(numeric, trees, REGRESSOR, max_features=20), **fields)


few_draws = Variant(million, 100, options={"max_samples": 1_000})

OPTIONS: dict[str, Dataset] = {
    "extra": classifier(60, estimator="ExtraTreesClassifier"),
    "extra-regression": regressor(20, estimator="ExtraTreesRegressor"),
    "exact": classifier(ours="gapforest-exact"),
    "exact-regression": regressor(ours="gapforest-exact"),
    "entropy": RACES["entropy"],
    "absolute-error": regressor(4, criterion="absolute_error"),
    "poisson": regressor(make=partial(as_counts, numeric), criterion="poisson"),
    "monotonic": classifier(make=partial(as_classes, numeric), options=RISING),
    "monotonic-regression": regressor(options=RISING),
    "3-outputs": classifier(make=partial(recipes.three_outputs, 3)),
    "3-outputs-regression": regressor(make=recipes.three_outputs),
    **with_other_task("few-draws", replace(few_draws, ours="gapforest-lean")),
    "few-draws-leaf-samples": few_draws,
    **with_other_task("two-trees", Dataset(partial(clusters, 200_000), 2)),
}

# Where a search that skips cuts is most likely to lose accuracy.
LIMITED: dict[str, Dataset] = {
    name + suffix: kind(trees, **fields)
    for name, trees, fields in [
        ("depth-4", 20, {"options": {"max_depth": 4}}),
        ("leaves-of-50", 10, {"options": {"min_samples_leaf": 50}}),
        ("one-feature", 40, {"max_features": 1}),
    ]
    for suffix, kind in [("", classifier), ("-regression", regressor)]
} | {"150-cycles": regressor(make=recipes.cycles, max_features=6)}

MIXED = with_other_task(
    "mixed", Mixed(recipes.mixed, 50, REGRESSOR, max_features=5, categorical=(10, 11, 12, 13))
)

DATASETS = {
    **RACES,
    **SHAPES,
    **OPTIONS,
    **LIMITED,
    **MIXED,
    "200k-rows": Dataset(partial(clusters, 200_000), 10),
    "isolation": Dataset(partial(recipes.anomalies, 500_000), 100, "IsolationForest"),
    "embedding": Dataset(partial(recipes.anomalies, 200_000), 100, "RandomTreesEmbedding"),
}
