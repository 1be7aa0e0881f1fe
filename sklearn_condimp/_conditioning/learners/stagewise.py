"""The default learner: a ridge regression on normal scores, grown stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from .columns import block_terms, curves, joint_columns, straight_columns
from .encoding import Encoding
from .learner import Prediction, Task
from .local import local_detail
from .problem import Problem, centre
from .products import products
from .radial import radial_bases
from .raw_scale import raw_scale
from .regression import Fit, Stage, grow
from .scores import MAX_DUMMIES

_MIN_PRESENT = 30  # rows with a value; with fewer, the flag is most of the column
# Each stage sees what the earlier ones left, so the cheap ones get a second look.
ADDITIVE: tuple[Stage, ...] = (straight_columns, curves, straight_columns)
STEPWISE: tuple[Stage, ...] = (*ADDITIVE, joint_columns, products, *ADDITIVE, products)
_LINES: tuple[Stage, ...] = (straight_columns, joint_columns, straight_columns)
_DETAIL: tuple[Stage, ...] = (local_detail, radial_bases, local_detail)


def own_terms(
    encoding: Encoding, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """A feature as targets on all rows, and the rows that have a value (None: all)."""
    terms = encoding.terms_of(own)
    targets = encoding.read(
        terms[:: 1 + (len(terms) - 1) // (MAX_DUMMIES + 1)], slice(None)
    )
    if len(own) == 1 and encoding.has_gaps(own)[0] and own[0] in encoding.curves:
        present = targets[1] <= 0
        if present[encoding.sample].sum() >= _MIN_PRESENT:
            return targets[:1], present
    return targets, None


def regress(
    encoding: Encoding,
    task: Task,
    targets: np.ndarray,
    present: np.ndarray | None,
    stages: Sequence[Stage],
) -> Prediction:
    """Fit standardized `targets` (n_targets, n_rows) on the sample, and predict all."""
    sample, varies = encoding.sample, targets.any()
    problem = Problem.pose(
        encoding,
        targets[:, sample],
        None if present is None else present[sample],
        task.allowed,
        task.threshold or 0.95,  # forced columns' curves are still tested
        task.strengths,
    )
    fit = Fit.empty(problem)
    if not task.threshold and task.allowed.any():
        fit = fit.plus(block_terms(encoding, np.flatnonzero(task.allowed)))
    if task.allowed.any():
        fit = grow(fit, stages)
    targets = centre(targets, encoding.strata, present)
    line, bend = fit.predict()
    predicted = centre(line + bend, encoding.strata, present)
    n_varying = int(problem.targets.any(axis=1).sum())
    error = min(1.0, fit.error * len(targets) / max(n_varying, 1))
    return Prediction(
        targets if present is None else targets * present,
        predicted,
        present,
        fit.columns,
        error if varies and (len(fit.columns) or encoding.strata) else 1.0,
        fit.degrees,
        None if fit.is_linear else bend,
    )


class Effort(IntEnum):
    """How far a learner looks."""

    SUMS = 0  # straight lines, in the scores or on the raw scale
    SMOOTH = 1  # curves and products too
    FULL = 2


@dataclass(frozen=True)
class StagewiseLearner:
    effort: Effort = Effort.FULL

    def fit(self, encoding: Encoding, task: Task) -> Prediction:
        first = _LINES if self.effort == Effort.SUMS else STEPWISE
        last = _DETAIL if self.effort == Effort.FULL else ()
        exact: Stage = partial(raw_scale, own=task.own)
        stages = (*first, exact, *last)
        return regress(encoding, task, *own_terms(encoding, task.own), stages)
