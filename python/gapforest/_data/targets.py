"""Users' labels and numeric targets, as the rows x outputs of numbers that the core takes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from gapforest._data.cells import Coded
from gapforest._data.features import refuse_lazy_frame

# By output, its labels in rising order.
Classes: TypeAlias = list[NDArray[Any]]

# Within this, weighted sums of squares stay far from overflow.
MAX_TARGET = 1e100


def require_complete(values: Any, name: str) -> None:
    """Refuse the missing cells that a conversion to NumPy could turn into values.

    It drops a mask, and gives the nulls of a chunked Arrow dictionary the last of its values.
    """
    refuse_lazy_frame(values, name)
    if n_missing := _count_missing(values):
        raise ValueError(
            f"{name} has missing values: it contains NaN or null in {n_missing:,} of its cells. "
            "Drop those rows, or fill them in."
        )


def _count_missing(values: Any) -> int:
    if hasattr(values, "isna"):
        return int(np.count_nonzero(values.isna()))
    if isinstance(values, np.ma.MaskedArray):
        return int(np.count_nonzero(values.mask))
    if hasattr(values, "column_names"):
        return sum(map(_count_missing, values.columns))
    if hasattr(values, "get_columns"):
        return sum(map(_count_missing, values.get_columns()))
    # An attribute in pyarrow, and a method in polars.
    count = getattr(values, "null_count", 0)
    return int(count() if callable(count) else count)


def as_target_table(y: Any, n_rows: int, who: str, dtype: Any = None) -> NDArray[Any]:
    """Labels or numbers with one or two dimensions, none of them missing."""
    if y is None:
        raise ValueError(
            f"{who} learns from targets, so it requires y to be passed, but the target y is None."
        )
    if issparse(y):
        raise ValueError("Pass y.toarray(): a sparse multilabel-indicator for y is not supported.")
    if getattr(y, "ndim", None) == 0 or np.isscalar(y):
        raise ValueError(f"y must hold one target a row, not the single value {y!r}.")
    require_complete(y, "y")
    table: NDArray[Any] = check_array(
        y, ensure_2d=False, dtype=dtype, estimator=who, input_name="y"
    )
    if len(table) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows and y has {len(table):,}: inconsistent numbers of samples."
        )
    return table if table.dtype.isnative else table.astype(table.dtype.newbyteorder("="))


def as_numbers(y: Any, n_rows: int, who: str) -> NDArray[np.float64]:
    numbers = as_target_table(y, n_rows, who, np.float64)
    if np.abs(numbers).max() > MAX_TARGET:
        raise ValueError(f"y must be at most {MAX_TARGET:g} in magnitude; rescale it.")
    return numbers


def as_labels(y: Any, n_rows: int, who: str) -> NDArray[Any]:
    labels = as_target_table(y, n_rows, who)
    try:
        check_classification_targets(_text_as_codes(without_bytes(labels)))
    except TypeError as error:
        raise ValueError(f"y has missing labels, or labels of mixed types: {error}") from error
    return labels


def _text_as_codes(labels: NDArray[Any]) -> NDArray[Any]:
    """Spares scikit-learn's check, which only counts distinct texts, from sorting them."""
    if labels.dtype != object or set(map(type, labels.flat)) != {str}:
        return labels
    return Coded.of(labels.ravel()).codes.reshape(labels.shape)


def without_bytes(labels: Any) -> Any:
    """scikit-learn refuses labels of type bytes; Latin-1 gives each a text of its own."""
    cells = np.asarray(labels)
    if cells.dtype == object and all(isinstance(cell, bytes) for cell in cells.flat):
        cells = cells.astype(bytes)
    return np.char.decode(cells, "latin-1") if cells.dtype.kind == "S" else labels


def find_classes(labels: NDArray[Any]) -> Classes:
    return [_unique(column)[0] for column in labels.reshape(len(labels), -1).T]


def _unique(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct labels in rising order, and each row's place among them."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Hashing objects is far quicker than sorting them.
    coded = Coded.of(labels)
    distinct, places = np.unique(np.fromiter(coded.values, object), return_inverse=True)
    return distinct, places[coded.codes]


def encode(y: NDArray[Any], classes: Classes | None) -> NDArray[np.float64]:
    """A new array of rows x outputs: class numbers or, without `classes`, the targets."""
    table = y.reshape(len(y), -1)
    if classes is None:
        return np.array(table, np.float64, order="C")
    numbers = np.empty(table.shape)
    for output, known in enumerate(classes):
        number_of = {label: number for number, label in enumerate(known.tolist())}
        labels, places = _unique(table[:, output])
        try:
            numbers[:, output] = np.take([number_of[each] for each in labels.tolist()], places)
        except KeyError as error:
            raise ValueError(
                f"y has the class {error}, which is not in the forest's training data."
            ) from None
    return numbers
