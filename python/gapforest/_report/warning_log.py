"""Warnings that are held back, so that a page or a command can show them with its results."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gapforest._runtime import warn


@dataclass(frozen=True)
class WarningLog:
    _caught: list[warnings.WarningMessage]
    _reword: Callable[[str], str]

    def so_far(self) -> dict[str, Warning]:
        """Each distinct warning, in order, by its message on one line."""
        caught = [each.message for each in self._caught if isinstance(each.message, Warning)]
        return {self._reword(" ".join(str(each).splitlines())): each for each in caught}

    def release(self) -> None:
        """Issue each distinct warning after all. Call it once they are no longer held back."""
        for warning in self.so_far().values():
            warn(warning)


@contextmanager
def holding_warnings(reword: Callable[[str], str] = str) -> Iterator[WarningLog]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield WarningLog(caught, reword)
