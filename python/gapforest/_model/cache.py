"""What is derived from a fitted model on first use."""

from collections.abc import Callable
from threading import RLock
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class Cache(dict[str, Any]):
    """Threads that ask for one value together wait for a single build of it."""

    def __init__(self) -> None:
        super().__init__()
        self._locks: dict[str, RLock] = {}

    def get_or_build(self, key: str, build: Callable[[], _Value], variant: Any = None) -> _Value:
        """The value under `key`. Only the latest `variant` of a key is kept."""
        with self._locks.setdefault(key, RLock()):
            entry = self.get(key)
            if entry is None or entry[0] != variant:
                entry = self[key] = variant, build()
        value: _Value = entry[1]
        return value

    def peek(self, key: str) -> Any:
        """The value under `key`, or None if it has not been built."""
        return self[key][1] if key in self else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty."""
        return type(self), ()
