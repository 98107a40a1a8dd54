"""What a section is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapforest._report.checks import Checks
from gapforest._report.findings import Findings

# The variables of a section's template, or None if the section does not apply.
Section: TypeAlias = dict[str, Any] | None


@dataclass(frozen=True)
class Origin:
    """What the forest cannot know about its data."""

    name: str | None
    target: str | None
    # The number by which the user knows each row.
    rows: NDArray[np.intp]
    # (column, message), with None for the table as a whole.
    warnings: Sequence[tuple[str | None, str]]


@dataclass(frozen=True)
class Subject:
    findings: Findings
    checks: Checks
    origin: Origin
