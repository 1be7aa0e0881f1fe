"""Standard errors and p-values, with the row (or the subject) as the unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr

from ._adjustment import Adjustment, neutral_weights
from ._core.records import Sums
from ._evaluation.evaluate import Evaluation
from ._evaluation.per_tree import Outcome
from ._losses import Loss
from ._samplers.sampler import Conditioning, Context

# Averaging over M donors leaves the second test unbiased at 2 / (M + 1). Taking M = 2,
# fewer than there are, leaves a margin for an inexact index. Where a row does have
# only two, M is taken as 1.
_CAUTION = 2 / 3


@dataclass(frozen=True)
class Verdict:
    error: float = 0.0
    pvalue: float = 1.0


@dataclass(frozen=True)
class Units:
    """The independent units among the rows that were judged."""

    judged: np.ndarray
    subjects: np.ndarray | None

    @cached_property
    def count(self) -> int:
        if self.subjects is None:
            return int(self.judged.sum())
        return len(np.unique(self.subjects[self.judged]))

    def variance(self, influence: np.ndarray) -> float:
        """Of a sum, given what each row adds to its error."""
        if self.subjects is not None:
            influence = np.bincount(self.subjects, influence)
        return float(influence @ influence * self.count / (self.count - 1))

    def upper_tail(self, estimate: float, error: float) -> float:
        if error == 0:
            return float(estimate <= 0)
        return float(stdtr(self.count - 1, -estimate / error))

    def test_mean(self, values: np.ndarray, weights: np.ndarray) -> float:
        mean = weights @ values
        return self.upper_tail(mean, np.sqrt(self.variance(weights * (values - mean))))


@dataclass(frozen=True)
class Inference:
    evaluation: Evaluation
    context: Context

    def run(
        self, outcome: Outcome, features: np.ndarray, conditionings: list[Conditioning]
    ) -> tuple[int, list[Verdict]]:
        """The number of units, and a verdict per feature."""
        sums, loss = outcome.sums, self.evaluation.loss
        units = Units(sums.n_judged > 0, self.context.subjects)
        if units.count < 2 or not isinstance(loss, Loss):
            return units.count, [Verdict()] * len(features)
        verdicts = []
        for slot, importance in enumerate(outcome.totals.mean(axis=1)):
            # A row weighs on the importance both as receiver and as donor.
            influence = sums.changes[slot, :, :2] - importance * sums.shares
            variance = units.variance(influence[:, 0] + influence[:, 1])
            # So each single change is in there twice, which is once too often.
            error = float(np.sqrt(max(variance - sums.squares[slot], variance / 2)))
            pvalue = units.upper_tail(importance, error)
            if pvalue < 0.5:
                own = features[slot], conditionings[slot]
                pvalue = max(pvalue, self._second_test(loss, sums, units, slot, *own))
            verdicts.append(Verdict(error, pvalue))
        return units.count, verdicts

    def _second_test(
        self,
        loss: Loss,
        sums: Sums,
        units: Units,
        slot: int,
        feature: int,
        conditioning: Conditioning,
    ) -> float:
        """Does the feature's own effect go with what the others leave of y?"""
        counts = np.maximum(sums.n_judged, 1)
        effect = -sums.changes[slot, :, 2:].T / counts
        without = sums.predictions.T / counts - effect
        weights = self._weights * units.judged
        weights /= weights.sum()
        left = self._adjustment.residuals(
            loss.target.values.T - without, weights, feature, conditioning
        )
        evaluation = self.evaluation
        has_fixed_pool = (
            evaluation.folds[0].rows.has_fixed_pool or not evaluation.per_tree
        )
        has_few_draws = not evaluation.per_tree and evaluation.n_repeats <= 2
        has_two_donors = has_few_draws or (has_fixed_pool and conditioning.is_paired)
        # With a factor of 1, this is the squared error that the feature saves.
        factor = 1 if has_two_donors else _CAUTION
        return units.test_mean(
            loss.scales @ (2 * left * effect - factor * effect**2), weights
        )

    @cached_property
    def _weights(self) -> np.ndarray:
        return neutral_weights(self.evaluation.weights, self.evaluation.loss.target)

    @cached_property
    def _adjustment(self) -> Adjustment:
        return Adjustment.fit(self.context, self.evaluation.loss.target)
