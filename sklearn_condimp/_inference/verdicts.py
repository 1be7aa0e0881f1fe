"""Each feature's standard error and p-value, and whether to doubt them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.records import Sums
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Outcome
from .._losses import Loss
from .._samplers.sampler import Conditioning, Context
from .adjustment import Adjustment, neutral_weights
from .evidence import Evidence
from .neighbours import Doubt, retest
from .units import Units

# Averaging over M donors leaves the effect's test unbiased at a caution of 2 / (M + 1).
# Counting no more than these leaves a margin for an inexact index.
_MAX_DONORS = 3
_MAX_TERMS = 8  # with more, a test of each would pay too much for their number
_NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
_STRIKING = 0.001  # that of an importance which would mislead even if not significant


@dataclass(frozen=True)
class Verdict:
    error: float = 0.0
    pvalue: float = 1.0
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Inference:
    evaluation: Evaluation
    context: Context

    def run(
        self, outcome: Outcome, features: np.ndarray, conditionings: list[Conditioning]
    ) -> tuple[int, list[Verdict]]:
        """The number of units, and a verdict per feature."""
        sums, loss = outcome.sums, self.evaluation.loss
        weights = self._weights * (sums.n_judged > 0)
        units = Units(weights / (weights.sum() or 1), *self.context.partitions)
        if units.count < 2 or not isinstance(loss, Loss):
            return units.count, [Verdict()] * len(features)
        verdicts = []
        for slot, importance in enumerate(outcome.totals.mean(axis=1)):
            # A row weighs on the importance both as receiver and as donor.
            influence = sums.changes[slot, :, :2] - importance * sums.shares
            variance = units.variance(influence[:, 0] + influence[:, 1])
            # So each single change is in there twice, which is once too often.
            error = np.sqrt(np.maximum(variance - sums.squares[slot], variance / 2))
            pvalue, doubt = float(units.upper_tail(importance, error)), None
            if pvalue < 0.5:
                own = features[slot], conditionings[slot]
                pvalue, doubt = self._test(pvalue, loss, sums, units, slot, *own)
            verdicts.append(Verdict(float(error), pvalue, doubt))
        return units.count, verdicts

    def _test(
        self,
        first: float,
        loss: Loss,
        sums: Sums,
        units: Units,
        slot: int,
        feature: int,
        conditioning: Conditioning,
    ) -> tuple[float, Doubt | None]:
        """`first` is the p-value of the importance over its standard error."""
        # Of two classes, one says it all.
        outputs = slice(1, None, 2) if loss.target.n_classes == 2 else slice(None)
        counts, encoding = np.maximum(sums.n_judged, 1), self.context.encoding
        effect = -sums.changes[slot, :, 2:].T[outputs] / counts
        values, residual, curved = _own_parts(conditioning)
        evidence = Evidence.gather(
            units,
            loss.scales[outputs],
            loss.target.values.T[outputs],
            effect,
            sums.predictions.T[outputs] / counts - effect,
            values,
            residual,
            self._adjustment.terms(feature, conditioning),
        )
        caution = 2 / (1 + self._n_donors(conditioning))
        pvalue = max(first, evidence.effect_pvalue(caution))
        if not conditioning.covers_all or conditioning.mean is None:
            return pvalue, None
        slopes = evidence.slopes()
        if min(pvalue, slopes.pvalue()) > _NOTABLE and first > _STRIKING:
            return min(pvalue, slopes.pvalue()), None

        used = (
            np.arange(0) if conditioning.index is None else conditioning.index.columns
        )
        bend = evidence.bend(
            curved, encoding.read(encoding.terms_of(used), slice(None))
        )
        # What a learner misses grows with how much it had to fit.
        missed = np.sqrt(conditioning.mean.degrees / len(counts))
        pvalue = min(pvalue, slopes.pvalue(bend, missed))
        if pvalue > _NOTABLE and first > _STRIKING:
            return pvalue, None
        doubt = Doubt.STRUCTURE if slopes.may_be_proxy(bend) else None
        if self.context.subjects is not None:
            return pvalue, doubt
        columns = self._adjustment.other_columns(feature, conditioning)
        for cause, within in retest(evidence, encoding, columns):
            pvalue = max(pvalue, within)
            if within > _NOTABLE and not (
                cause is Doubt.ORDER and self._holds_out_runs
            ):
                return pvalue, cause
        return pvalue, doubt

    def _n_donors(self, conditioning: Conditioning) -> int:
        """The least number of independent donors behind a row's mean prediction."""
        evaluation = self.evaluation
        if evaluation.per_tree and not evaluation.folds[0].rows.has_fixed_pool:
            return _MAX_DONORS
        n_draws = (
            _MAX_DONORS if evaluation.per_tree else (evaluation.n_repeats + 1) // 2
        )
        return 1 if conditioning.is_paired else min(n_draws, _MAX_DONORS)

    @cached_property
    def _holds_out_runs(self) -> bool:
        """Whether the judged rows' neighbours in order were kept out of the fit."""
        judged = [fold.rows.held_out for fold in self.evaluation.folds]
        return all(rows is not None and np.ptp(rows) < len(rows) for rows in judged)

    @cached_property
    def _weights(self) -> np.ndarray:
        return neutral_weights(self.evaluation.weights, self.evaluation.loss.target)

    @cached_property
    def _adjustment(self) -> Adjustment:
        return Adjustment.fit(self.context, self.evaluation.loss.target)


def _own_parts(conditioning: Conditioning) -> np.ndarray:
    """The feature, its residual and its prediction's bend: (3, n_terms, n_rows)."""
    if (mean := conditioning.mean) is None:
        return np.empty((3, 0, 0))
    bend = np.zeros_like(mean.predicted) if mean.bend is None else mean.bend
    parts = np.array([mean.targets, mean.residuals, bend])
    if len(bend) <= _MAX_TERMS:
        return parts
    # The best predicted direction is the likeliest to be a proxy.
    return np.linalg.eigh(mean.predicted @ mean.predicted.T)[1][:, -1:].T @ parts
