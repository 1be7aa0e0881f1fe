"""The default learner: a ridge regression on normal scores, grown stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .columns import block_terms, curves, joint_columns, linear_columns
from .encoding import Encoding
from .learner import DEFAULT_THRESHOLD, Prediction, Task
from .local import local_detail, surface
from .problem import Problem, centre
from .products import products
from .raw_scale import raw_scale
from .regression import Fit, Stage, grow
from .scores import MAX_DUMMIES

_MIN_PRESENT = 30  # rows with a value; with fewer, the flag is most of the column
ADDITIVE: tuple[Stage, ...] = (linear_columns, curves)
SMOOTH: tuple[Stage, ...] = (linear_columns, joint_columns, curves, products)
# The strongest detail may hide another.
_DETAIL: tuple[Stage, ...] = (local_detail, surface, local_detail)


@dataclass(frozen=True)
class StagewiseLearner:
    def fit(self, encoding: Encoding, task: Task) -> Prediction:
        raw: Stage = partial(raw_scale, feature=task.feature)
        stages = (*SMOOTH, raw, *_DETAIL)
        return regress(encoding, task, *as_targets(encoding, task.feature), stages)


def select_columns(
    encoding: Encoding, targets: np.ndarray, allowed: np.ndarray, threshold: float
) -> np.ndarray:
    """Of the `allowed` columns, those that predict `targets`, the weightiest first.

    The targets are standardized, and (n_targets, n_sample).
    """
    problem = Problem(encoding, targets, allowed, threshold)
    return grow(Fit.empty(problem), SMOOTH).columns


def as_targets(
    encoding: Encoding, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """A feature as targets on all rows, and the rows that have a value (None: all)."""
    terms = encoding.terms_of(columns)
    terms = terms[:: 1 + (len(terms) - 1) // (MAX_DUMMIES + 1)]
    targets = encoding.read(terms, slice(None))
    # A number's second term is its flag for NaN.
    if len(columns) == 1 and columns[0] in encoding.curves and len(terms) == 2:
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
    problem = Problem(
        encoding,
        targets[:, sample],
        task.allowed,
        task.threshold or DEFAULT_THRESHOLD,  # forced columns' curves are still tested
        None if present is None else present[sample],
        task.strengths,
    )
    fit = Fit.empty(problem)
    if problem.n_columns:
        if not task.threshold:
            fit = fit.plus(block_terms(encoding, np.flatnonzero(task.allowed)))
        fit = grow(fit, stages)
    targets = centre(targets, encoding.strata, present)
    linear, nonlinear = fit.predict()
    n_varying = int(problem.targets.any(axis=1).sum())
    error = min(1.0, fit.error * len(targets) / max(n_varying, 1))
    return Prediction(
        targets if present is None else targets * present,
        centre(linear + nonlinear, encoding.strata, present),
        present,
        fit.columns,
        error if varies and (len(fit.columns) or encoding.strata) else 1.0,
        fit.degrees,
        None if fit.is_linear else nonlinear,
    )
