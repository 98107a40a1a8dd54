"""The page, and the function that users call for it."""

import html
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from gapforest import IsolationForest, __version__
from gapforest._analysis.labels import UnauditedClassesWarning
from gapforest._estimators.supervised import SupervisedForest
from gapforest._report.charts import SHADES
from gapforest._report.checks import Checks
from gapforest._report.findings import Findings, ambiguities, with_leaf_samples
from gapforest._report.sections import SECTIONS, Origin, Subject
from gapforest._report.tasks import Figure
from gapforest._report.warning_log import WarningLog, holding_warnings
from gapforest._report.wording import percent, shortened
from gapforest._system import replacing
from gapforest._tuning.climb import PARAMETERS

__all__ = ["Origin", "Report", "Subject", "render", "report"]


@dataclass(frozen=True)
class Report:
    """A page of HTML that needs no network and runs no script. A notebook shows it in place."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file, whole or not at all."""
        with replacing(path) as file:
            file.write(self.html.encode(errors="backslashreplace"))

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="gapforest report" sandbox srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 80vh; border: 0"></iframe>'
        )


def report(forest: Any, X: Any, y: Any = None) -> Report:
    """Describe a fitted forest and its training data in one page of HTML.

    The page shows the out-of-bag scores and errors, which columns matter and how they act, suspect
    labels, outliers, a map, and the columns as they were read. It says so if the forest has learnt
    nothing, or if one column gives the target away. If X has dates, a copy of the forest is fitted
    on the earlier four fifths of the rows, and scored on the rest.

    A section that does not apply to the forest is left out. The costly sections use a sample of the
    rows, and say so. The page quotes some rows of the data.

    Parameters
    ----------
    forest : estimator
        Any fitted forest of this package. It is not changed. For the curve of the error against
        the number of trees, fit it with ``oob_score=True``.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The training data.
    y : array-like, optional
        The training targets of a supervised forest.

    Returns
    -------
    Report
        Has ``save(path)``, and shows itself in a notebook.
    """
    if not (hasattr(forest, "proximity") or isinstance(forest, IsolationForest)):
        raise TypeError(
            f"A report needs one of gapforest's forests, not a {type(forest).__name__}."
        )
    check_is_fitted(forest)
    is_supervised = isinstance(forest, SupervisedForest)
    if is_supervised and y is None:
        raise ValueError(f"A report on a {type(forest).__name__} needs its training targets as y.")
    twin = with_leaf_samples(forest, X, y if is_supervised else None).set_params(verbose=0)
    findings = Findings(twin, X, y)
    doubts = [(str(each.column), str(each)) for each in ambiguities(X, forest.categorical_features)]
    name = getattr(y, "name", None) if is_supervised else None
    origin = Origin(None, str(name) if name else None, np.arange(len(findings.table)), doubts)
    with holding_warnings() as log:
        subject = Subject(findings, Checks(findings), origin)
        page = render(subject, log, show_progress=bool(forest.verbose))
    log.release()
    return page


def render(subject: Subject, log: WarningLog, *, show_progress: bool) -> Report:
    """`log` must be recording: the page shows what the forest warns of while it is asked."""
    findings, origin = subject.findings, subject.origin
    entries = [entry for entry in SECTIONS if isinstance(findings.task, entry.task)]
    steps = tqdm(entries, "Reporting", unit=" sections", leave=False, disable=not show_progress)
    sections = {name: section for name, build, _ in steps if (section := build(subject))}
    environment = Environment(
        loader=PackageLoader("gapforest._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": percent, "short": shortened}
    page = environment.get_template("page.html").render(
        sections=sections,
        figures=_figures(findings),
        verdicts=subject.checks.verdicts,
        origin=origin,
        caveats=_caveats(log, origin),
        target=origin.target or ("time" if findings.is_survival else "target"),
        estimator=type(findings.forest).__name__,
        settings={k: v for k, v in findings.forest.get_params().items() if k in PARAMETERS},
        n_trees=findings.forest.n_estimators_,
        n_rows=len(findings.table),
        n_columns=len(findings.table.names),
        n_counted=len(findings.counted),
        is_weighted=findings.sample_weight is not None,
        is_grouped=findings.groups is not None,
        n_judged=len(findings.judged),
        is_classifier=findings.is_classifier,
        is_supervised=findings.is_supervised,
        is_survival=findings.is_survival,
        n_shades=SHADES,
        version=__version__,
    )
    return Report(page)


def _figures(findings: Findings) -> list[Figure]:
    if findings.task is not None and findings.oob is not None:
        return findings.task.figures(findings.oob)
    score = getattr(findings.forest, "oob_score_", np.nan)
    meaning = "" if findings.is_supervised else "near 0.5 if the columns are unrelated"
    is_unknown = np.isnan(score) or findings.judges_one_class
    return [] if is_unknown else [Figure("score", score, f"{score:.3f}", meaning)]


def _caveats(log: WarningLog, origin: Origin) -> list[str]:
    """The warnings that no section shows. Where several figures warn of one cause, the first."""
    shown = {message for _, message in origin.warnings}
    by_cause: dict[str, str] = {}
    for message, warning in log.so_far().items():
        is_shown = message in shown or isinstance(warning, UnauditedClassesWarning)
        if isinstance(warning, UserWarning) and not is_shown:
            by_cause.setdefault(message.partition(", so ")[0], message)
    return list(by_cause.values())
