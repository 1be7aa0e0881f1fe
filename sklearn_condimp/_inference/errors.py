"""The standard error of an importance."""

from dataclasses import dataclass

import numpy as np

from .._core.records import Sums
from .._evaluation.per_tree import Changes
from .._holdout.study import Study
from .units import Units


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
        """A segment's totals must have been divided by its share of the weight."""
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
        """For an importance of 0 or less. Any error in the conditioning lowers it."""
        error = self.errors[slot]
        if np.isnan(error):
            return np.nan
        return float(self.units.upper_tail(self.importances[slot], error, self.degrees))


def _from_rows(
    sums: Sums, importances: np.ndarray, units: Units, segment: int | None
) -> np.ndarray:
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


def refit_variance(study: Study, parts: np.ndarray, error: float) -> float:
    """What other training rows would add to an importance's variance, under `cv`.

    Folds share most of those rows, so their spread counts by the ratio of held-out to
    training rows, and not by 1 over their number (Nadeau and Bengio 2003).
    """
    if len(study.splits) < 2:
        return 0.0
    weights = np.array(
        [study.weights[fold.rows.held_out].sum() for fold in study.folds]
    )
    ratio = np.mean([len(test) / len(train) for train, test in study.splits])
    # The parts were scaled by their folds' weights.
    deviations = parts - parts.mean() * weights / weights.mean()
    # So few may agree by chance, but each has at least the `error` of its own rows.
    least = error**2 * study.weights[study.coverage > 0].sum() / weights.mean()
    return float(ratio * max(deviations.var(ddof=1), least))
