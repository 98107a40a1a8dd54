"""Text for people to read."""

import shlex
import sys
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from tqdm import tqdm


def printable(value: object) -> str:
    """The value with its control characters spelled out, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flag(name: str, value: str) -> str:
    """An option as it must be typed in a shell."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def print_table(lines: Sequence[Sequence[object]], right: Collection[int] = ()) -> None:
    """Print aligned columns; those numbered in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        pads = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        padded = [pads[i] + cell if i in right else cell + pads[i] for i, cell in enumerate(line)]
        print("  " + "  ".join(padded).rstrip())


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def is_watched() -> bool:
    """Whether progress has a terminal to be shown on."""
    return sys.stderr.isatty()


def progress(label: str, unit: str) -> "tqdm[Any]":
    return tqdm(desc=label, unit=unit, unit_scale=True, leave=False, disable=not is_watched())
