"""The sets of columns that an importance is reported for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, identity

from gapforest._data.columns import Columns


@dataclass(frozen=True, eq=False)
class FeatureGroups:
    names: NDArray[np.object_]
    # Groups x features: 1 where the group holds the feature. Groups may overlap.
    members: csr_array

    @classmethod
    def read(cls, groups: Any, columns: Columns) -> Self:
        """A user's `feature_groups`; None makes a group of each feature."""
        n_features = columns.n_features
        if groups is None:
            names = columns.names or (f"x{column}" for column in range(n_features))
            return cls(np.fromiter(names, object, n_features), csr_array(identity(n_features)))
        if not isinstance(groups, Mapping) or not groups:
            raise ValueError(
                "feature_groups must map at least one name to the columns that count as one, as "
                f"in {{'size': ['height', 'width']}} or {{'size': [0, 1]}}; got {groups!r}."
            )
        by_name = {name: column for column, name in enumerate(columns.names or ())}
        held = [_positions(name, given, by_name, n_features) for name, given in groups.items()]
        offsets = np.cumsum([0, *map(len, held)])
        members = (np.ones(offsets[-1]), np.concatenate(held), offsets)
        return cls(
            np.fromiter(groups, object, len(held)), csr_array(members, (len(held), n_features))
        )


def _positions(group: Any, given: Any, by_name: dict[str, int], n_features: int) -> list[int]:
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    found = {_position(each, group, by_name, n_features) for each in ([given] if is_one else given)}
    if not found:
        raise ValueError(f"feature_groups[{group!r}] has no columns.")
    return sorted(found)


def _position(column: Any, group: Any, by_name: dict[str, int], n_features: int) -> int:
    if isinstance(column, str):
        if column in by_name:
            return by_name[column]
        fault = (
            "the forest has no column of that name"
            if by_name
            else "the forest was fitted without column names; give positions"
        )
    elif isinstance(column, Integral) and not isinstance(column, bool):
        if -n_features <= int(column) < n_features:
            return int(column) % n_features
        fault = f"the positions of the columns run from 0 to {n_features - 1}"
    else:
        fault = "a column must be given by its name or its position"
    raise ValueError(f"feature_groups[{group!r}] holds {column!r}, but {fault}.")
