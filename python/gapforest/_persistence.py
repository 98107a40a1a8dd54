"""Model files and pickles. Both carry the same versioned state; see docs/file-format.md."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

import gapforest
from gapforest import _archive, _state

FORMAT_VERSION = 1

# What zipfile, json, NumPy and the core raise for input that is not what it claims to be.
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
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


class Persistent:
    """Adds `save` and versioned pickling. Must precede `BaseEstimator` among the bases."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one file, which `gapforest.load` reads.

        The file holds plain arrays and JSON. If saving fails or is interrupted, an earlier file
        at `path` is left whole.

        Parameters
        ----------
        path : str or path-like
            Used as given; no suffix is added.

        Raises
        ------
        ValueError
            If loading would have to run code: for a callable `oob_score`, or a subclass.
        """
        estimator: Any = self
        check_is_fitted(estimator)
        if not _is_own_class(type(self)):
            raise ValueError(
                f"A model file cannot hold the subclass {type(self).__name__}, because loading "
                "runs no code. Use pickle."
            )
        # `load` checks them too, and must not refuse what was saved without complaint.
        estimator._validate_params()
        _archive.write(path, _versioned_state(estimator))

    def __reduce__(self) -> tuple[Any, ...]:
        # By public name, so that old pickles outlive a move between private modules.
        kind = type(self).__name__ if _is_own_class(type(self)) else type(self)
        return blank, (kind,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return _versioned_state(self) | {"other": _state.other_attributes(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _refusing_damage("this pickle"):
            _check_version(state)
            attributes = {**state["other"], **_state.restore(type(self), state)}
        vars(self).update(attributes)


def blank(kind: str | type) -> Any:
    """An estimator without state. Pickles name this function, so it can never be moved."""
    return object.__new__(_own_class(kind) if isinstance(kind, str) else kind)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that its `save` method wrote.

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
        reader = _archive.Reader(data)
        _check_version(reader.header)
        state = reader.decode(reader.header)
        estimator = _own_class(state["estimator"])()
        if state["fitted"] is None or set(state["parameters"]) != set(estimator.get_params()):
            raise ValueError("Its parameters or its fitted state are incomplete.")
        vars(estimator).update(_state.restore(type(estimator), state))
        estimator._validate_params()
    return estimator


def _versioned_state(estimator: Any) -> dict[str, Any]:
    return {
        "gapforest_format": FORMAT_VERSION,
        "estimator": type(estimator).__name__,
        **_state.capture(estimator),
    }


def _check_version(state: Any) -> None:
    version = state.get("gapforest_format") if isinstance(state, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("It states no gapforest format version.")
    if version > FORMAT_VERSION:
        raise _NewerFormatError(
            f"it has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade gapforest."
        )


def _own_class(name: str) -> Any:
    if name not in _state.LAYOUTS:
        raise ValueError(f"gapforest has no estimator named {name!r}.")
    return getattr(gapforest, name)


def _is_own_class(kind: type) -> bool:
    return kind.__name__ in _state.LAYOUTS and kind is _own_class(kind.__name__)


class _NewerFormatError(Exception):
    """Not a sign of damage."""


@contextmanager
def _refusing_damage(source: str) -> Iterator[None]:
    try:
        yield
    except _NewerFormatError as error:
        raise ValueError(f"Cannot load {source}: {error}") from None
    except _SIGNS_OF_DAMAGE as error:
        cause = f"The entry {error} is missing." if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"Cannot load {source}: it is damaged or is not a gapforest model. {cause}"
        ) from error
