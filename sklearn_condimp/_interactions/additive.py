"""A sum of terms fitted to y: by least squares, or on the log-odds of a class."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Partition
from .._inference.adjustment import Adjustment
from .._inference.series import follows_recent_rows, is_sort_key
from .._regression.design import Design
from .._regression.logistic import class_variances, fit_logistic
from .._regression.solver import ROUNDING, Regression, Rows, orthonormal, stack
from .._runtime.parallel import lazy
from .terms import Blocks

# The rows' summed variances, per term. At even odds it is about one row for each.
_LEAST_INFORMATION = 0.25


class Outcome(NamedTuple):
    """A standardized number, or one class against another. Arrays are (n_rows,)."""

    y: np.ndarray
    weights: np.ndarray  # 0 in the rows of other classes
    is_binary: bool
    factors: tuple[Partition, ...] = ()  # fixed effects


@dataclass(frozen=True)
class Fit:
    """Weighted least squares of `working` on some blocks, without a penalty.

    For a class, `working` and the weights linearize the logistic fit at `predictor`.
    """

    design: Design
    outcome: Outcome
    blocks: Blocks
    regression: Regression
    working: np.ndarray  # (n_rows, 1)
    predictor: np.ndarray  # (n_rows,): the log-odds. It is unused for a number.

    @classmethod
    def of(
        cls,
        design: Design,
        outcome: Outcome,
        blocks: Blocks,
        start: np.ndarray | None = None,
    ) -> "Fit":
        """Fit the blocks, for a class from the log-odds `start`."""
        y, n_rows = outcome.y, design.n_rows
        predictor = np.zeros(n_rows) if start is None else start
        if not outcome.is_binary:
            weights = outcome.weights if np.ptp(outcome.weights) else None
            rows = Rows(weights, outcome.factors)
            regression = Regression.linear(list(blocks.values()), n_rows, rows)
            return cls(design, outcome, blocks, regression, y[:, np.newaxis], predictor)
        fit = fit_logistic(list(blocks.values()), y, outcome.weights, predictor)
        return cls(design, outcome, blocks, *fit)

    def plus(self, blocks: Blocks, refit: bool = False) -> "Fit":
        """Add blocks. A class keeps its weights unless it is to be `refit`."""
        if not (new := {k: v for k, v in blocks.items() if k not in self.blocks}):
            return self
        if refit and self.outcome.is_binary:
            return self.of(self.design, self.outcome, self.blocks | new, self.predictor)
        wider = self.regression.with_linear(list(new.values()))
        return replace(self, blocks=self.blocks | new, regression=wider)

    def only(self, blocks: Blocks, freed: Collection[Any] = ()) -> "Fit":
        """Regress on these blocks instead, and not on the `freed` fixed effects."""
        terms, rows = list(blocks.values()), self.regression.rows
        rows = replace(rows, factors=tuple(f for f in rows.factors if f not in freed))
        regression = Regression.linear(terms, self.design.n_rows, rows)
        return replace(self, blocks=blocks, regression=regression)

    @property
    def variances(self) -> np.ndarray:
        """Each row's, by its chance of the class. For a number they are 1."""
        if self.outcome.is_binary:
            return class_variances(self.predictor)
        return np.ones(len(self.predictor))

    @property
    def is_separated(self) -> bool:
        """Whether the classes overlap too little for their log-odds to be known."""
        information = self.variances[self.outcome.weights > 0].sum()
        return self.outcome.is_binary and bool(
            information < _LEAST_INFORMATION * self.regression.n_linear
        )

    @lazy
    def residuals(self) -> np.ndarray:
        """Those of `working` (n_rows, 1), times the roots of the weights."""
        return self.regression.rows.scale(self.regression.residuals(self.working))

    @lazy
    def leverages(self) -> np.ndarray:
        """Each row's share in its own fitted value, apart from any fixed effects."""
        terms = self.regression.rows.scale(stack(self.regression.blocks))
        return np.square(orthonormal(terms, ROUNDING * len(terms))).sum(axis=1)

    @lazy
    def adjustment(self) -> Adjustment:
        """The regression, with what is assumed of its errors."""
        # The residuals of a table that is sorted by y follow each other too.
        y = self.outcome.y[self.outcome.weights > 0]
        is_sorted = min(np.diff(y).max(), -np.diff(y).min()) <= 0 or is_sort_key(y)
        is_serial = (
            not self.design.is_clustered
            and follows_recent_rows(self.residuals)
            and not is_sorted
        )
        return Adjustment(
            self.design, self.regression, np.inf, self.outcome.is_binary, is_serial
        )
