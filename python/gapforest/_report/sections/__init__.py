"""What each section of the page shows. It is drawn by the template of its name."""

from collections.abc import Callable
from typing import NamedTuple

from gapforest._report.sections import features, performance, rows, survival
from gapforest._report.sections.subject import Origin, Section, Subject
from gapforest._report.tasks import Classification, Regression, Survival, Task, TwoClasses

__all__ = ["SECTIONS", "Origin", "Subject"]


class Entry(NamedTuple):
    name: str
    build: Callable[[Subject], Section]
    # The section is tried only for a task of this type.
    task: type = object


# In the order of the page.
SECTIONS = (
    Entry("ranking", performance.ranking, TwoClasses),
    Entry("reliability", performance.reliability, TwoClasses),
    Entry("residuals", performance.residuals, Regression),
    Entry("risk-groups", survival.risk_groups, Survival),
    Entry("later", performance.later, Task),
    Entry("importances", features.importances),
    Entry("contributions", features.contributions),
    Entry("effects", features.effects, Task),
    Entry("score", performance.score),
    Entry("confusion", performance.confusion, Classification),
    Entry("label-issues", rows.label_issues, Classification),
    Entry("outliers", rows.outliers),
    Entry("map", rows.proximity_map),
    Entry("columns", features.columns),
)
