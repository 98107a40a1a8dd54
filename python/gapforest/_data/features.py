"""Tables of numbers, in the forms that the core reads."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.utils.validation import check_array

from gapforest import _core

Features: TypeAlias = "NDArray[Any] | csr_array[Any]"

# The types that the core reads in place, narrowest first.
CORE_DTYPES = (np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64))
# The methods by which lazy frames and streams of batches are brought into memory. DuckDB has both
# of the last two, and its `to_table` writes to the database.
_COLLECTORS = ("collect", "compute", "read_all", "to_arrow_table", "to_table")


def is_ready(X: Any, n_features: int) -> bool:
    """Whether the core can read X as it lies, so that no further check is needed."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in CORE_DTYPES
        and X.flags.aligned
        and 0 < X.shape[0] <= _core.MAX_ROWS
        and X.shape[1] == n_features
    )


def check_limits(X: Any) -> None:
    """Refuse a table that is too large, before any conversion allocates for it."""
    shape = getattr(X, "shape", ())
    limits = (("rows", _core.MAX_ROWS), ("features", _core.MAX_FEATURES))
    for size, (name, limit) in zip(shape, limits, strict=False):
        if size > limit:
            raise ValueError(f"X has {size:,} {name}; the limit is {limit:,}.")


def refuse_lazy_frame(given: Any, name: str) -> None:
    # The type is asked, because a lazy frame may run its query to answer for itself.
    kind = type(given)
    method = next((each for each in _COLLECTORS if hasattr(kind, each)), None)
    if method is not None and (hasattr(kind, "columns") or hasattr(kind, "schema")):
        raise TypeError(
            f"{name} is a lazy {kind.__name__}, whose rows are not in memory. Collect them first, "
            f"with {name}.{method}()."
        )


def without_mask(X: Any) -> Any:
    """X with NaN for any cells that NumPy's mask hides, which a conversion would bring back."""
    if not isinstance(X, np.ndarray) or not np.ma.is_masked(X):
        return X
    return X.astype(np.float64 if X.dtype.kind in "biuf" else object).filled(np.nan)  # type: ignore[attr-defined]


def core_dtype(dtype: Any) -> np.dtype[Any]:
    """The narrowest type that the core reads and that holds this one."""
    return next((each for each in CORE_DTYPES if np.can_cast(dtype, each)), CORE_DTYPES[-1])


def narrowed(block: Features) -> Features:
    """Integers as bytes if they all fit, as pixels do. They would otherwise become float64."""
    if not isinstance(block, np.ndarray) or block.dtype.kind not in "iu" or block.itemsize == 1:
        return block
    # Integers all lie in 0..255 if their bitwise or does. One row rules out most tables.
    fits = all(0 <= np.bitwise_or.reduce(part, axis=None) <= 255 for part in (block[:1], block))
    return block.astype(np.uint8) if fits else block


def as_features(X: Any, who: str) -> Features:
    """A numeric table at full precision. Infinity is left for the core, which reads every cell."""
    check_limits(X)
    if _is_float_csr(X):
        # scikit-learn's check would find nothing, and takes far longer than predicting a row.
        return _canonical_csr(X)
    X = without_mask(X)
    dtype: Any
    if issparse(X):
        dtype = None
    elif isinstance(X, np.ndarray):
        dtype = core_dtype(X.dtype)
    else:
        dtype = [np.float64, np.float32, np.uint8]
    X = check_array(
        X,
        accept_sparse=["csr", "csc", "coo"],
        dtype=dtype,
        ensure_all_finite=False,
        estimator=who,
        input_name="X",
    )
    return _canonical_csr(X) if issparse(X) else np.require(X, requirements="A")


def _is_float_csr(X: Any) -> bool:
    is_csr = isinstance(X, csr_array | csr_matrix)
    return is_csr and X.ndim == 2 and 0 not in X.shape and X.dtype in (np.float32, np.float64)


def _canonical_csr(X: Any) -> "csr_array[Any]":
    # A new wrapper, so that SciPy's cached flags are neither trusted nor set on the user's matrix.
    if X.format == "coo":
        X = X.tocsr()
    wrapper = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    wrapper.check_format(full_check=True)
    matrix: csr_array[Any] = csr_array(wrapper)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
