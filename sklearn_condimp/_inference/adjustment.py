"""What the test and the effects take out of a variable: the matrix M of the method."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._data.partition import Partition
from .._regression.design import Design
from .._regression.solver import Regression, stack
from .._runtime.lazy import lazy
from .variance import Noise

# Random signs, which measure the degrees of freedom to about 2%: as many vectors of them
# as give this many signs, within these bounds.
_N_SIGNS, _N_PROBES = 4096, (8, 64)


class Residuals(NamedTuple):
    """Of variables (n, k), times the roots of the weights."""

    once: np.ndarray  # M v
    twice: np.ndarray  # M M v, whose product with y is that of M v with M y


@dataclass(frozen=True)
class Adjustment:
    """The regression at one penalty, with what is assumed of y's errors."""

    design: Design
    regression: Regression
    alpha: float
    is_discrete: bool
    # In a series: the same regression, on rows whose autocorrelation is filtered out.
    filtered: "Adjustment | None" = None
    is_serial: bool = False
    cells: Partition | None = None  # of a map, if the feature has a pattern on one

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Return the residuals of least squares alone, times the weights' roots."""
        return self.regression.rows.scale(self._residuals(values, np.inf))

    def once(self, values: np.ndarray) -> np.ndarray:
        """Return the residuals, times the weights' roots."""
        return self.regression.rows.scale(self._residuals(values, self.alpha))

    def __call__(self, values: np.ndarray) -> Residuals:
        once = self._residuals(values, self.alpha)
        twice = self.regression.residuals(once, self.alpha)
        return Residuals(*map(self.regression.rows.scale, (once, twice)))

    def _residuals(self, values: np.ndarray, alpha: float) -> np.ndarray:
        rows = self.regression.rows
        values = rows.filter(values.copy()) if rows.autocorrelation else values
        return self.regression.residuals(values, alpha)

    def noise(self, residuals: np.ndarray, n_fitted: int) -> Noise:
        """Describe y's errors, by its `residuals` after `n_fitted` further terms."""
        return replace(
            self._noise,
            residuals=residuals,
            degrees=self.degrees - n_fitted,
            is_serial=self.is_serial,
            cells=self.cells,
        )

    @property
    def degrees(self) -> float:
        """The residual degrees of freedom, which is the trace of M²."""
        return self._noise.degrees

    @lazy
    def _noise(self) -> Noise:
        """Measure the degrees of freedom as the share of pure noise that is left."""
        design, rows, subjects = self.design, self.regression.rows, self.design.subjects
        weights = rows.weights_of(design.n_rows)
        n_rows = np.count_nonzero(weights)
        n_units = len(subjects.sizes) if subjects else design.n_rows
        signs = _signs(design.n_rows, int(np.clip(_N_SIGNS // n_units, *_N_PROBES)))
        by_row = np.empty(signs.shape, order="F")
        by_row[design.order] = signs
        # Of one variance once they are weighted, and then alike within each subject.
        probes = [by_row / np.sqrt(np.where(weights > 0, weights, 1))[:, np.newaxis]]
        if subjects:
            one_row = np.zeros(n_units, dtype=np.intp)
            one_row[subjects.labels[design.order]] = design.order
            probes.append(by_row[one_row[subjects.labels]])
        left = rows.scale(self.regression.residuals(stack(probes), self.alpha))
        shares = [
            np.square(part).mean(axis=1).sum() / n_rows
            for part in np.hsplit(left, len(probes))
        ]
        between = max(shares[-1] * n_units, 1)
        return Noise(
            left, shares[0] * n_rows, n_rows, subjects, between, self.is_discrete
        )


@lru_cache(maxsize=2)
def _signs(n_rows: int, size: int) -> np.ndarray:
    return (
        2 * np.random.default_rng(0).integers(2, size=(n_rows, size), dtype=np.int8) - 1
    )
