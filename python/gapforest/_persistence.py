"""Model files and pickles. Both carry the same versioned state; see docs/file-format.md."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sklearn

from gapforest._compat import OUTPUT_CONFIG
from gapforest._data.checks import Entries, require, typed
from gapforest._fit.counts import signs_by_name
from gapforest._io import archive, migrations
from gapforest._io.from_sklearn import import_forest

_Class = TypeVar("_Class", bound=type)

# The classes that a file may name.
CLASSES: dict[str, Any] = {}

# What zipfile, json, NumPy and the core raise for input that is not what it claims to be.
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def register(kind: _Class) -> _Class:
    CLASSES[kind.__name__] = kind
    return kind


def own_class(kind: type) -> Any:
    """The public class that `kind` is, or derives from."""
    return next(base for base in kind.__mro__ if CLASSES.get(base.__name__) is base)


def blank(kind: str | type) -> Any:
    """An estimator without state. Pickles name this function, so it can never be moved."""
    return object.__new__(_class_named(kind) if isinstance(kind, str) else kind)


def reduce(estimator: Any) -> tuple[Any, ...]:
    # By public name, so that old pickles outlive a move between private modules.
    kind = type(estimator)
    return blank, (kind.__name__ if own_class(kind) is kind else kind,), estimator.__getstate__()


def pickled_state(estimator: Any) -> Entries:
    """Adds what a subclass, scikit-learn or the user has attached, which no file can carry."""
    known = {"_model", OUTPUT_CONFIG, *estimator.get_params(deep=False)}
    if estimator.__sklearn_is_fitted__():
        known.update(estimator._attributes(estimator._model))
    other = {name: value for name, value in vars(estimator).items() if name not in known}
    return _state(estimator) | {"other": other}


def unpickle(estimator: Any, state: Entries) -> None:
    with _refusing_damage("this pickle"):
        _restore(estimator, state)
        vars(estimator).update(state["other"])


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    if own_class(type(estimator)) is not type(estimator):
        raise ValueError(
            f"A model file cannot hold the subclass {type(estimator).__name__}, because loading "
            "runs no code. Use pickle."
        )
    # `load` checks them too, and must not refuse what was saved without complaint.
    estimator._options()
    state = _state(estimator) | {"requests": _requests(estimator)}
    if (signs := signs_by_name(state["parameters"].get("monotonic_cst"))) is not None:
        # A Series would be written as an array, without its names.
        state["parameters"]["monotonic_cst"] = signs
    archive.write(path, state)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that its `save` method wrote, in this release or an earlier one.

    No code from the file is run, and every index and length in it is checked before use.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator : fitted estimator
        Of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or has a newer format version.
    """
    data = Path(path).read_bytes()
    with _refusing_damage(repr(os.fspath(path))):
        reader = archive.Reader(data)
        migrations.version_of(reader.header)
        state = reader.decode(reader.header)
        estimator = blank(typed(state, "estimator", str))
        require(state["fitted"] is not None, "fitted")
        restored = _restore(estimator, state)
        require(restored == type(estimator)().get_params().keys(), "parameters")
        estimator._options()
        with sklearn.config_context(enable_metadata_routing=True):
            for method, aliases in state.get("requests", {}).items():
                getattr(estimator, f"set_{method}_request")(**aliases)
    return estimator


def from_sklearn(forest: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None) -> Any:
    """Import a fitted scikit-learn random forest or extra trees, as its namesake here.

    The result has the same trees, and predicts as `forest` does on float32 and float64 input.
    Its nodes are numbered differently.

    Parameters
    ----------
    forest : RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier or \
ExtraTreesRegressor
        Of scikit-learn's, fitted. It is left as it is.
    X, y, sample_weight : optional
        What `forest` was fitted on, in the same order; other data is refused. With it, the result
        also has the bags and leaf samples that the out-of-bag and proximity methods need.

    Returns
    -------
    estimator : fitted estimator

    Raises
    ------
    ValueError
        If `forest` is of another kind, unfitted or damaged, or the data is not its training data.
    """
    name, parameters, model = import_forest(forest, X, y, sample_weight)
    known = parameters.keys() & CLASSES[name]().get_params(deep=False).keys()
    return CLASSES[name](**{each: parameters[each] for each in known})._adopt(model)


def _state(estimator: Any) -> Entries:
    is_fitted = estimator.__sklearn_is_fitted__()
    return {
        "gapforest_format": migrations.FORMAT_VERSION,
        "estimator": type(estimator).__name__,
        "parameters": estimator.get_params(deep=False),
        "output": getattr(estimator, OUTPUT_CONFIG, {}).get("transform"),
        "fitted": estimator._capture(estimator._model) if is_fitted else None,
    }


def _restore(estimator: Any, state: Entries) -> set[str]:
    """Returns the names of the parameters that it set."""
    kind = own_class(type(estimator))
    defaults = kind().get_params(deep=False)
    state = migrations.migrate(state, kind.__name__, defaults)
    model = None if state["fitted"] is None else estimator._restore(state["fitted"])
    vars(estimator).update(state["parameters"])
    if state["output"] is not None:
        setattr(estimator, OUTPUT_CONFIG, {"transform": typed(state, "output", str)})
    if model is not None:
        estimator._adopt(model)
    return set(state["parameters"])


def _requests(estimator: Any) -> dict[str, dict[str, Any]]:
    """By method, the metadata that `set_<method>_request` was told to ask for, or not to."""
    routing, usual = estimator.get_metadata_routing(), type(estimator)().get_metadata_routing()
    setters = (name for name in dir(type(estimator)) if name.endswith("_request"))
    methods = [name[len("set_") : -len("_request")] for name in setters if name.startswith("set_")]
    return {
        method: getattr(routing, method).requests
        for method in methods
        if getattr(routing, method).requests != getattr(usual, method).requests
    }


def _class_named(name: str) -> Any:
    if name not in CLASSES:
        raise ValueError(f"gapforest has no estimator named {name!r}.")
    return CLASSES[name]


@contextmanager
def _refusing_damage(source: str) -> Iterator[None]:
    try:
        yield
    except migrations.NewerFormatError as error:
        raise ValueError(f"Cannot load {source}: {error}") from None
    except _SIGNS_OF_DAMAGE as error:
        cause = f"The entry {error} is missing." if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"Cannot load {source}: it is damaged or is not a gapforest model. {cause}"
        ) from error
