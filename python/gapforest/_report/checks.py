"""Whether an OOB score means what it seems to. Some of these checks fit forests of their own."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.base import clone

from gapforest import RandomForestClassifier, RandomForestRegressor
from gapforest._report.findings import Findings, quietly
from gapforest._report.measures import Floats, Scored
from gapforest._report.tasks import Figure, Regression, Task
from gapforest._report.wording import cell, first_few, moment, shortened

# A table of noise passes for more than that about this often.
_FALSE_ALARMS = 0.01
# Ranks overlook a signal that only a few rows carry, but a skill like this shows it.
_EVIDENT_SKILL = 0.3
# A class is overlooked if it is predicted this much less often than it occurs.
_SELDOM = 0.5
# The forest of one column.
_LONE_ROWS, _LONE_TREES, _LONE_LEAF = 20_000, 30, 3
_LATER_SHARE, _MIN_LATER_ROWS = 0.2, 10
# Later rows of known groups are predicted in this many folds, each by a forest of the other groups.
_GROUP_FOLDS = 3
# A headline that falls by this much on later rows, plus 1 / sqrt(rows) for luck, is reported.
_MATERIAL_FALL = 0.05
# The forest of the earlier rows only predicts.
_FOR_EARLIER_ROWS = {
    "oob_score": False,
    "oob_target_error": None,
    "n_iter_no_change": None,
    "store_leaf_samples": False,
    "warm_start": False,
    "verbose": 0,
}


@dataclass(frozen=True)
class Later:
    """The last fifth of the rows in time, predicted by a forest of the earlier ones."""

    column: str
    start: str
    n_earlier: int
    rows: Scored
    figures: list[Figure]
    # Of the same rows, by the whole forest; None unless each of them was out of bag.
    oob_figures: list[Figure] | None


class Checks:
    """Each is computed on first use."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @cached_property
    def verdicts(self) -> list[str]:
        """What a reader must know before trusting the headline, in plain words."""
        task, oob, said = self._findings.task, self._findings.oob, []
        if self._unjudged_classes:
            said.append(
                f"Most rows of {first_few(self._unjudged_classes)} were never out of bag, so the "
                "OOB scores and gains say little about them. Grow more trees, or weigh classes "
                "with class_weight='balanced_subsample'."
            )
        elif task is not None and _is_constant(task.given[self._findings.counted]):
            said.append("The target is the same in every row, so there is nothing to learn.")
        elif self.has_learnt_nothing:
            said.append(
                "The model has learnt nothing: on unseen rows it does no better than chance. It "
                "needs other columns, or more rows."
            )
        elif isinstance(task, Regression) and oob is not None and task.skill(oob) <= 0:
            said.append(
                "The predictions are no closer than the mean, although the columns carry some "
                "signal. A larger min_samples_leaf may help."
            )
        if self.giveaway is not None:
            name, figure = self.giveaway
            said.append(
                f"Column {shortened(name)!r} all but gives the target away: it alone scores "
                f"{figure.name} {figure.text}. If it is not known before the target is, it is a "
                "leak, and the score will not hold in use: fit without it."
            )
        if (later := self.later) is not None and later.oob_figures and not self.has_learnt_nothing:
            new, old = later.figures[0], later.oob_figures[0]
            if old.value - new.value > _MATERIAL_FALL + 1 / math.sqrt(len(later.rows)):
                said.append(
                    f"It does worse on the future: the rows from {later.start} on score {new.name} "
                    f"{new.text} when it is fitted only on earlier ones, and {old.text} out of "
                    "bag. For new rows, expect the lower figure."
                )
        if self._findings.gains is not None and self._findings.forest.splitter == "oblique":
            said.append(
                "The columns of an oblique split share its gain, so an idle column can seem to "
                "beat chance. To rank the columns, fit with the default splitter."
            )
        return said

    @cached_property
    def overlooked(self) -> str | None:
        """A sentence on the classes that are seldom or never predicted out of bag, if any."""
        findings, oob = self._findings, self._findings.oob
        if not findings.is_classifier or oob is None:
            return None
        classes = findings.forest.classes_
        given, predicted = (
            np.bincount(each, minlength=len(classes))
            for each in (oob.given, oob.predicted.argmax(axis=1))
        )
        slots = np.flatnonzero(predicted < _SELDOM * given)
        if not slots.size:
            return None
        names = first_few([repr(cell(label)) for label in classes[slots]])
        said = (
            f"The forest {'seldom' if predicted[slots].any() else 'never'} predicts {names}: out "
            f"of bag it does so for {predicted[slots].sum():,} of the rows, where the table has "
            f"{given[slots].sum():,}."
        )
        advice = " To find such rows, rank them by the probability of the class."
        return said if self.has_learnt_nothing else said + advice

    @cached_property
    def _unjudged_classes(self) -> list[str]:
        """Those that heavy weights put into nearly every bag."""
        findings = self._findings
        if not findings.is_classifier or findings.oob_values is None:
            return []
        classes = findings.forest.classes_
        counted, judged = (
            np.bincount(findings.codes[rows], minlength=len(classes))
            for rows in (findings.counted, findings.judged)
        )
        return [f"class {cell(label)!r}" for label in classes[2 * judged < counted]]

    @cached_property
    def has_learnt_nothing(self) -> bool:
        """Whether neither the OOB predictions nor any column's gain beats chance."""
        task, oob, gains = self._findings.task, self._findings.oob, self._findings.gains
        if task is None or oob is None or gains is None or self._unjudged_classes:
            return False
        if gains.beats_chance.any() or task.skill(oob) > _EVIDENT_SKILL:
            return False
        z_scores = task.evidence(oob)
        return bool(max(z_scores) < norm.isf(_FALSE_ALARMS / len(z_scores)))

    @cached_property
    def giveaway(self) -> tuple[str, Figure] | None:
        """The leading column and its own headline, if a forest of it alone is nearly perfect."""
        findings = self._findings
        if findings.y is None or len(findings.table.names) == 1 or self.has_learnt_nothing:
            return None
        position, rows = findings.ranked_features[0], findings.sample(_LONE_ROWS)
        if findings.lacks_events(rows):
            return None
        y = findings.y[rows]
        trials = [(type(findings.forest), rows, y, "")]
        if findings.is_survival:
            # A copy of only the time, or only the event, leaves the concordance well below 1.
            events = y["event"]
            trials += [
                (RandomForestRegressor, rows[events], y["time"][events], " for the events' times"),
                (RandomForestClassifier, rows, events, " for whether the event happened"),
            ]
        for kind, chosen, targets, subject in trials:
            if figure := self._nearly_perfect_headline(kind, position, chosen, targets):
                return findings.table.names[position], figure._replace(text=figure.text + subject)
        return None

    def _nearly_perfect_headline(
        self, kind: type[Any], position: int, rows: NDArray[np.intp], y: NDArray[Any]
    ) -> Figure | None:
        """Of a small forest of that one column; None if it is not nearly perfect."""
        findings = self._findings
        groups = None if findings.groups is None else findings.groups[rows]
        if groups is not None and not np.ptp(groups):
            return None
        lone = kind(
            _LONE_TREES,
            bootstrap=True,
            min_samples_leaf=_LONE_LEAF,
            categorical_features=[findings.table.kinds[position] == "category"],
            n_jobs=findings.forest.n_jobs,
            random_state=0,
        )
        X = findings.encoded(position, rows)[:, None]
        with quietly():
            alone = Findings(lone.fit(X, y, findings.weights[rows], groups), X, y)
        task, oob = alone.task, alone.oob
        if task is None or oob is None or not task.is_nearly_perfect(oob):
            return None
        return task.figures(oob)[0]

    @cached_property
    def clock(self) -> tuple[int, Floats] | None:
        """The column of dates that orders the rows, and its seconds for the `counted` rows.

        It is the most complete one, and of those the latest: a date of birth dates no record.
        """
        findings = self._findings
        dates = findings.forest._fitted().columns.dates if findings.task else []
        found = [(position, findings.encoded(position, findings.counted)) for position in dates]
        known = [each for each in found if np.isfinite(each[1]).mean() > 0.5]
        return max(
            known,
            key=lambda each: (np.isfinite(each[1]).sum(), np.nanmedian(each[1])),
            default=None,
        )

    @cached_property
    def later(self) -> Later | None:
        """None without dates, or if they leave too little on either side."""
        findings, task = self._findings, self._findings.task
        if self.clock is None or task is None:
            return None
        position, seconds = self.clock
        start = _start_of_last_fifth(seconds[np.isfinite(seconds)])
        earlier, later = findings.counted[seconds < start], findings.counted[seconds >= start]
        if not _MIN_LATER_ROWS <= len(later) <= len(earlier) or findings.lacks_events(later):
            return None
        try:
            predicted = self._forecast(task, earlier, later)
        except ValueError:  # The earlier rows alone do not suit the forest: all counts are 0, say.
            return None
        rows, oob_figures = findings.scored(later, predicted), None
        if findings.oob_values is not None and np.isin(later, findings.judged).all():
            oob_figures = task.figures(findings.scored(later, findings.oob_values[later]))
        name = findings.table.names[position]
        return Later(name, moment(start), len(earlier), rows, task.figures(rows), oob_figures)

    def _forecast(self, task: Task, earlier: NDArray[np.intp], later: NDArray[np.intp]) -> Floats:
        """No row is predicted from its own group, as none is out of bag."""
        groups, n_trees = self._findings.groups, self._findings.forest.n_estimators_
        take = self._findings.table.take
        with quietly():
            if groups is None or not np.isin(groups[later], groups[earlier]).any():
                return task.predict(self._fitted_on(earlier, n_trees), take(later))
            folds, parts = groups % _GROUP_FOLDS, []
            for fold in np.unique(folds[later]):
                others = earlier[folds[earlier] != fold]
                forest = self._fitted_on(others, math.ceil(n_trees / _GROUP_FOLDS))
                parts.append(task.predict(forest, take(later[folds[later] == fold])))
        return np.concatenate(parts)[np.argsort(np.argsort(folds[later], kind="stable"))]

    def _fitted_on(self, rows: NDArray[np.intp], n_trees: int) -> Any:
        findings = self._findings
        assert findings.y is not None
        forest = clone(findings.forest)
        changes = {k: v for k, v in _FOR_EARLIER_ROWS.items() if k in forest.get_params()}
        forest.set_params(n_estimators=n_trees, **changes)
        if forest.random_state is None:
            forest.set_params(random_state=0)
        if isinstance(forest.max_samples, Integral):
            n_units = len(findings.table) if findings.groups is None else findings.groups.max() + 1
            forest.set_params(max_samples=math.ceil(int(forest.max_samples) * len(rows) / n_units))
        weights = None if findings.sample_weight is None else findings.sample_weight[rows]
        return forest.fit(findings.table.take(rows), findings.y[rows], weights)


def _is_constant(values: NDArray[Any]) -> bool:
    return bool((values == values[0]).all())


def _start_of_last_fifth(seconds: Floats) -> float:
    """Rows of one time stay on one side, so the share is as near a fifth as that allows."""
    times, counts = np.unique(seconds, return_counts=True)
    from_here_on = 1 - (np.cumsum(counts) - counts) / len(seconds)
    return float(times[np.abs(from_here_on - _LATER_SHARE).argmin()])
