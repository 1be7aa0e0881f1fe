"""Standard errors and p-values, with the row (or the subject) as the unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr
from sklearn.utils import gen_batches

from .._conditioning.regression import Regression, grow
from .._conditioning.rule import Rule
from .._conditioning.scores import standardize
from .._losses import Loss
from .sums import Sums

# Averaging over M donors leaves the second test unbiased at 2 / (M + 1). Taking M = 2,
# fewer than there are, leaves a margin for an inexact index. Where a row does have
# only two, M is taken as 1.
_CAUTION = 2 / 3
_CHUNK_ROWS = 8192
_SCREENED_OUTPUTS = 8
_SCREEN_THRESHOLD = 0.5  # a needless term costs little here, and a missed one much


@dataclass
class Inference:
    rule: Rule
    loss: Loss
    weights: np.ndarray
    subjects: np.ndarray | None
    has_fixed_pool: bool  # whether all exchanges draw on the same rows
    has_few_draws: bool

    def n_units(self, judged: np.ndarray) -> int:
        if self.subjects is None:
            return int(judged.sum())
        return len(np.unique(self.subjects[judged]))

    def run(
        self, sums: Sums, importances: np.ndarray, conditioned_on: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The standard error and the p-value of each importance in the rule's block."""
        judged = sums.n_judged > 0
        n_units = self.n_units(judged)
        errors, pvalues = np.full((2, len(importances)), np.nan)
        if n_units < 2:
            return errors, pvalues
        counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]
        weights = self.weights * judged / self.weights[judged].sum()
        residuals = self.loss.target.values - sums.predictions / counts
        adjustment = None
        for slot, feature in enumerate(self.rule.block):
            # A row weighs on the importance both as receiver and as donor.
            influence = sums.changes[slot, :, 0] - importances[slot] * sums.shares
            variance = self._variance(influence, n_units)
            # So each single change is in there twice, which is once too often.
            errors[slot] = np.sqrt(max(variance - sums.squares[slot], variance / 2))
            pvalues[slot] = _upper_tail(importances[slot], errors[slot], n_units)
            if pvalues[slot] >= 0.5:
                continue
            shift = sums.changes[slot, :, 1:] / counts
            left_out = residuals - shift
            given = self.rule.given(feature, conditioned_on[slot])
            left_out = self.rule.basis.within_strata(left_out.T, judged).T
            if len(given):
                adjustment = adjustment or _Adjustment(self._target_regression, weights)
                is_given = np.zeros(len(self.rule.basis.features), dtype=bool)
                is_given[given], is_given[feature] = True, False
                left_out -= adjustment.fit(left_out, is_given)
            # With a factor of 1, this is the squared error that the feature saves.
            factor = 1 if self._has_two_donors(slot) else _CAUTION
            gains = (-2 * left_out * shift - factor * shift**2) @ self.loss.scales
            gain = weights @ gains
            error = np.sqrt(self._variance(weights * (gains - gain), n_units))
            pvalues[slot] = max(pvalues[slot], _upper_tail(gain, error, n_units))
        return errors, pvalues

    def _has_two_donors(self, slot: int) -> bool:
        in_pairs = self.rule.lineups.is_paired[slot]
        return self.has_few_draws or (self.has_fixed_pool and bool(in_pairs))

    def _variance(self, influence: np.ndarray, n_units: int) -> float:
        if self.subjects is not None:
            influence = np.bincount(self.subjects, influence)
        return float(np.sum(influence**2) * n_units / (n_units - 1))

    @cached_property
    def _target_regression(self) -> Regression:
        """Chooses the terms that predict y."""
        basis, target = self.rule.basis, self.loss.target
        values = target.values[basis.sample].T[int(target.n_classes == 2) :]
        values = values[np.argsort(-values.var(axis=1))[:_SCREENED_OUTPUTS]]
        values = values / np.maximum(np.ptp(values, axis=1, keepdims=True), 1e-300)
        everything = np.ones(len(basis.features), dtype=bool)
        regression = Regression(
            basis, standardize(values), everything, _SCREEN_THRESHOLD
        )
        grow([regression])
        return regression


class _Adjustment:
    """Weighted least squares on whichever terms rest on the given features alone."""

    def __init__(self, regression: Regression, weights: np.ndarray) -> None:
        self.regression = regression
        # The two features behind each term but the constant: one twice, or a product's.
        self.owners = regression.basis.features.of_column[regression.term_columns()]
        self.has_gaps = regression.basis.has_gaps(regression.blocks)
        self.weights = (weights * len(weights)).astype(np.float32)
        self.shared = self._design_and_gram(regression.allowed)

    def _design_and_gram(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_rows = len(self.weights)
        design = np.ones((1, n_rows), dtype=np.float32)
        if self.regression.n_terms:
            design = np.concatenate([design, self.regression.design(True, sources)])
        gram = 1e-5 * n_rows * np.eye(len(design))
        for rows in gen_batches(n_rows, _CHUNK_ROWS):
            gram += (design[:, rows] * self.weights[rows]) @ design[:, rows].T
        return design, gram

    def fit(self, values: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        is_usable = is_given[self.owners].all(axis=1)
        design, gram = self.shared
        if self.has_gaps and not is_usable.all():
            # Gaps that were filled from the tested feature would explain it away.
            design, gram = self._design_and_gram(is_given)
        terms = np.flatnonzero([True, *is_usable])
        size = np.abs(values).max() or 1.0  # keeps any unit of y within float32
        moments = design @ ((values / size).astype(np.float32) * self.weights[:, None])
        slopes = np.zeros_like(moments)
        slopes[terms] = np.linalg.solve(gram[np.ix_(terms, terms)], moments[terms])
        return size * (design.T @ slopes).astype(np.float64)


def _upper_tail(estimate: float, error: float, n_units: int) -> float:
    if error == 0:
        return float(estimate <= 0)
    return float(stdtr(n_units - 1, -estimate / error))
