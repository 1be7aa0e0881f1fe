"""The standard error of an importance, over the independent rows or subjects."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from .._core.records import Sums
from .._data.dataset import Partition
from .._evaluation.per_tree import Changes
from .._holdout.study import Study
from .._runtime.parallel import lazy


@dataclass(frozen=True)
class Units:
    """Rows or subjects. Arrays of values have the rows on their last axis."""

    weights: np.ndarray  # add up to 1; 0 for a row that was never judged
    subjects: Partition | None

    @lazy
    def count(self) -> int:
        if self.subjects is None:
            return int(np.count_nonzero(self.weights))
        return len(np.unique(self.subjects.labels[self.weights > 0]))

    def only(self, mask: np.ndarray) -> "Units":
        weights = self.weights * mask
        return Units(weights / (weights.sum() or 1), self.subjects)

    def variance(self, influence: np.ndarray) -> np.ndarray:
        """Return that of a sum, given what each row adds to its error."""
        if self.subjects is not None:
            influence = self.subjects.sums(influence.T).T
        return np.square(influence).sum(axis=-1) * self.count / (self.count - 1)

    def mean(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean, and its standard error."""
        mean = values @ self.weights
        influence = (values - mean[..., np.newaxis]) * self.weights
        return mean, np.sqrt(self.variance(influence))

    def upper_tail(
        self, estimate: np.ndarray, error: np.ndarray, degrees: int | None = None
    ) -> np.ndarray:
        """Return the one-sided p-value of a t test against 0."""
        ratio = np.divide(estimate, np.where(error > 0, error, 1))
        return np.where(
            error > 0, stdtr(degrees or self.count - 1, -ratio), estimate <= 0
        )


@dataclass(frozen=True)
class StandardErrors:
    """Importances over some rows: all, or a segment's. Arrays are (n_slots,)."""

    units: Units  # those rows
    importances: np.ndarray
    errors: np.ndarray  # NaN where there is none
    degrees: int

    @classmethod
    def of(
        cls, changes: Changes, everyone: Units, units: Units, segment: int | None
    ) -> "StandardErrors":
        """Compute them. A segment's totals must be divided by its share of weight."""
        sums = changes.sums
        totals = (
            changes.totals if segment is None else changes.segment_totals[:, segment]
        )
        importances, degrees = totals.mean(axis=1), max(units.count - 1, 0)
        if not degrees:
            errors = np.full(len(totals), np.nan)
        elif n_batches := sums.resampled.shape[2]:
            resampled = sums.resampled[:, 0 if segment is None else 1 + segment]
            degrees = min(degrees, n_batches - 1)
            errors = np.sqrt((n_batches - 1) * resampled.var(axis=1))
        else:
            errors = _from_rows(sums, importances, everyone, segment)
            # The mean of few rows absorbs some of their spread, as in any variance.
            errors *= np.sqrt((1 - 1 / everyone.count) / (1 - 1 / units.count))
        return cls(units, importances, errors, degrees)

    def pvalue(self, slot: int) -> float:
        """Test for an importance above 0. Any error in the conditioning lowers p."""
        error = self.errors[slot]
        if np.isnan(error):
            return np.nan
        return float(self.units.upper_tail(self.importances[slot], error, self.degrees))


def _from_rows(
    sums: Sums, importances: np.ndarray, units: Units, segment: int | None
) -> np.ndarray:
    """Return each slot's standard error, from the influence of each unit."""
    variances = np.empty(len(importances))
    for slot, importance in enumerate(importances):
        # A row weighs on the importance both as receiver and as donor.
        if segment is None:
            both = sums.changes[slot, :, :2] - importance * sums.shares
            influence = both[:, 0] + both[:, 1]
        else:
            by_row = sums.segment_changes[slot, segment]
            influence = by_row - importance * sums.segment_shares[segment]
        variances[slot] = units.variance(influence)
    # So each single change is in there twice, which is once too often.
    squares = sums.squares if segment is None else sums.segment_squares[:, segment]
    return np.sqrt(np.maximum(variances - squares, variances / 2))


def refit_inflation(study: Study, changes: Changes, slot: int, error: float) -> float:
    """Return the factor by which other training rows would raise a standard `error`.

    Under `cv`, a row's noise moves the importance twice alike: where the row is judged,
    and through the other folds' models. So that part of the variance counts four times.
    """
    if len(study.splits) < 2 or not error > 0:
        return 1.0
    sums, rows = changes.sums, np.flatnonzero(changes.sums.n_judged)
    counts, y = sums.n_judged[rows, np.newaxis], study.loss.target.values[rows]
    added = -sums.changes[slot, rows, 2:] / counts  # by the feature, to the prediction
    # A risk is not on the scale of survival's residual, which is nearly all noise.
    noise = y if study.loss.target.is_survival else y - sums.predictions[rows] / counts
    # The rise in squared error is twice the sum of these two.
    size = max(np.abs(added).max(), np.abs(noise).max(), 1e-300)
    by_x, by_noise = (
        np.sum(added / size * (v / size), axis=1).var() for v in (added, noise)
    )
    inflation = 1 + 3 * by_noise / max(by_x + by_noise, 1e-300)
    # An unstable model shows in the folds' spread. Their parts were scaled by weight.
    weights = np.array([study.weights[f.rows.held_out].sum() for f in study.folds])
    parts = changes.totals[slot] / error
    spread = np.var(parts - parts.mean() * weights / weights.mean(), ddof=1) / len(
        parts
    )
    return float(np.sqrt(max(inflation, spread)))
