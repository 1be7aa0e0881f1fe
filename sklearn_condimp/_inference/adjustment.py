"""What the test and the effects take out of a variable: the matrix M of the method."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._data.dataset import Partition
from .._regression.design import Design
from .._regression.solver import Regression
from .._runtime.parallel import lazy
from .variance import Noise

# Vectors of random signs, which measure the subjects' degrees of freedom to about 3%:
# as many as give this many signs, within these bounds.
_N_SIGNS, _N_PROBES = 4096, (4, 64)


@dataclass(frozen=True)
class Adjustment:
    """The regression at one penalty, with what is assumed of y's errors."""

    design: Design
    regression: Regression
    alpha: float
    is_discrete: bool
    is_serial: bool = False
    cells: Partition | None = None  # of a map, if the feature has a pattern on one
    credence: float = 1.0  # from 0 to 1: that the slopes' fall is more than noise

    def ols_residuals(self, values: np.ndarray) -> np.ndarray:
        """Return the residuals of least squares alone, times the weights' roots."""
        return self.regression.rows.scale(
            self.regression.residuals(self._filter(values))
        )

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """Return the residuals, times the weights' roots."""
        return self.regression.rows.scale(
            self.regression.residuals(self._filter(values), self.alpha)
        )

    def residuals_twice(self, values: np.ndarray) -> list[np.ndarray]:
        """Return M v and M M v, whose product with y is that of M v with M y."""
        both = self.regression.residuals_twice(self._filter(values), self.alpha)
        return list(map(self.regression.rows.scale, both))

    def _filter(self, values: np.ndarray) -> np.ndarray:
        rows = self.regression.rows
        return rows.filter(values.copy()) if rows.autocorrelation else values

    def noise(self, residuals: np.ndarray, n_fitted: int) -> Noise:
        """Describe y's errors, by its `residuals` after `n_fitted` further terms."""
        return Noise(
            residuals,
            self.degrees - n_fitted,
            self.n_rows,
            self.design.subjects,
            self._subject_degrees,
            self._excess_leverages,
            self.is_discrete,
            self.is_serial,
            self.cells,
            self.credence,
        )

    @lazy
    def n_rows(self) -> int:
        """The number of those with weight."""
        weights = self.regression.rows.weights_of(self.design.n_rows)
        return int(np.count_nonzero(weights))

    @lazy
    def degrees(self) -> float:
        """The residual degrees of freedom, which is the trace of M²."""
        return self.n_rows - self.regression.n_effective(self.alpha)

    @lazy
    def _excess_leverages(self) -> np.ndarray:
        """How far each row's leverage in least squares is beyond the mean one."""
        fit = self.regression
        return np.maximum(fit.leverages - fit.n_linear / self.n_rows, 0)

    @lazy
    def _subject_degrees(self) -> float:
        """Those between subjects: what is left of noise that their rows have alike."""
        design, subjects = self.design, self.design.subjects
        n_subjects = len(subjects.sizes) if subjects else self.n_rows
        if subjects is None or not design.is_clustered:
            return max(self.degrees * n_subjects / self.n_rows, 1)
        size = int(np.clip(_N_SIGNS // n_subjects, *_N_PROBES))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_subjects, size))
        # Numbered in the design's order, and so not in the table's.
        ordered = subjects.labels[design.order]
        numbers = np.empty(design.n_rows, dtype=np.intp)
        numbers[design.order] = np.append(0, np.cumsum(ordered[1:] != ordered[:-1]))
        left = self.regression.rows.scale(
            self.regression.residuals(signs[numbers], self.alpha)
        )
        return max(np.square(left).sum() / size / self.n_rows * n_subjects, 1)


class Fits(NamedTuple):
    """The adjustment for a feature's slopes, and others for their intervals."""

    chosen: Adjustment
    flexible: Adjustment | None = None  # the test's, if that takes out more
    filtered: Adjustment | None = None  # in what looks like a series
