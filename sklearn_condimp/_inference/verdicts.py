"""Each feature's standard error and p-value, and whether to doubt them."""

from dataclasses import dataclass

import numpy as np

from .._core.records import Sums
from .._data.partition import Partition
from .._evaluation.evaluate import Evaluation
from .._evaluation.per_tree import Outcome
from .._lazy import lazy
from .._losses import Loss
from .._parallel import deal, in_threads, one_blas_thread, workers_for
from .._samplers.sampler import Conditioning, Context
from .adjustment import Adjustment, neutral_weights
from .errors import Estimate
from .evidence import Evidence
from .feature import FeatureTest
from .neighbours import Doubt
from .pairs import Neighbours
from .units import Units

# Averaging over M donors leaves the effect's test unbiased at a caution of 2 / (M + 1).
# Counting no more than these leaves a margin for an inexact index.
_MAX_DONORS = 3
_MAX_TERMS = 8  # with more, a test of each would pay too much for their number


@dataclass(frozen=True)
class Verdict:
    error: float = 0.0
    pvalue: float = 1.0
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Inference:
    evaluation: Evaluation
    context: Context

    @one_blas_thread()
    def run(
        self, outcome: Outcome, features: np.ndarray, conditionings: list[Conditioning]
    ) -> tuple[list[int], list[list[Verdict]]]:
        """The degrees of freedom, and per feature the verdicts.

        Both are for all rows, and then for each segment.
        """
        sums, loss, segments = (
            outcome.sums,
            self.evaluation.loss,
            self.evaluation.segments,
        )
        weights = self._weights * (sums.n_judged > 0)
        units = Units(weights / (weights.sum() or 1), *self.context.partitions)
        n_estimates = 1 + len(sums.segment_shares)
        is_untested = loss.is_resampled and not sums.resampled.size
        if units.count < 2 or not isinstance(loss, Loss) or is_untested:
            return [0] * n_estimates, [[Verdict()] * n_estimates] * len(features)
        estimates = [Estimate.of(outcome, units, units, None)]
        for k in range(n_estimates - 1):
            assert segments is not None
            own = units.only(segments.codes == k)
            estimates.append(Estimate.of(outcome, units, own, k))
        firsts = [
            [estimate.first(slot) for estimate in estimates]
            for slot in range(len(features))
        ]
        found: list[list[tuple[float, Doubt | None]]] = [
            [(first, None) for first in own] for own in firsts
        ]
        if tested := [k for k, own in enumerate(firsts) if any(p < 0.5 for p in own)]:
            shared = self._adjustment, Neighbours(self.context.encoding, units)

            def test_each(slots: list[int]) -> None:
                for slot in slots:
                    feature = features[slot], conditionings[slot]
                    test = self._test(loss, sums, units, slot, *feature, *shared)
                    self._decide(test, estimates, firsts[slot], found[slot])

            n_jobs = workers_for(self.evaluation.n_jobs, len(weights))
            in_threads(test_each, deal(tested), n_jobs)
        verdicts = [
            [
                Verdict(float(estimate.errors[slot]), *verdict)
                for estimate, verdict in zip(estimates, own, strict=True)
            ]
            for slot, own in enumerate(found)
        ]
        return [estimate.degrees for estimate in estimates], verdicts

    def _decide(
        self,
        test: FeatureTest,
        estimates: list[Estimate],
        firsts: list[float],
        found: list[tuple[float, Doubt | None]],
    ) -> None:
        """Replace what is `found` for each estimate that is above 0."""
        if firsts[0] < 0.5:
            found[0] = test.overall(firsts[0])
        for k, first in enumerate(firsts[1:], 1):
            if first < 0.5:
                units, output = estimates[k].units, self._classes[k - 1]
                found[k] = test.within(units, first, found[0][0], output)

    def _test(
        self,
        loss: Loss,
        sums: Sums,
        units: Units,
        slot: int,
        feature: int,
        conditioning: Conditioning,
        adjustment: Adjustment,
        neighbours: Neighbours,
    ) -> FeatureTest:
        # Of two classes, one says it all.
        outputs = slice(1, None, 2) if loss.target.n_classes == 2 else slice(None)
        counts = np.maximum(sums.n_judged, 1)[:, np.newaxis]
        effect = -sums.changes[slot, :, 2:] / counts
        without = sums.predictions / counts - effect
        y, scales = loss.working_target(without, effect, units.weights)
        values, residual, curved = _own_parts(conditioning)
        evidence = Evidence.gather(
            units,
            scales[outputs],
            y.T[outputs],
            effect.T[outputs],
            without.T[outputs],
            values,
            residual,
            adjustment.terms(feature, conditioning),
        )
        return FeatureTest(
            evidence,
            feature,
            conditioning,
            curved,
            adjustment,
            neighbours,
            2 / (1 + self._n_donors(conditioning)),
            self._holds_out_runs,
        )

    @lazy
    def _classes(self) -> list[int | None]:
        """For each segment, the one of several classes that all its rows are of."""
        target, segments = self.evaluation.loss.target, self.evaluation.segments
        assert segments is not None
        if len(target.classes) != 1 or target.n_classes == 2:
            return [None] * len(segments.labels)
        counts = Partition(segments.codes, len(segments.labels)).sums(target.values.T)
        return [int(own.argmax()) if (own > 0).sum() == 1 else None for own in counts.T]

    def _n_donors(self, conditioning: Conditioning) -> int:
        """The least number of independent donors behind a row's mean prediction."""
        evaluation = self.evaluation
        if evaluation.per_tree and not evaluation.folds[0].rows.has_fixed_pool:
            return _MAX_DONORS
        n_draws = (
            _MAX_DONORS if evaluation.per_tree else (evaluation.n_repeats + 1) // 2
        )
        return 1 if conditioning.is_paired else min(n_draws, _MAX_DONORS)

    @lazy
    def _holds_out_runs(self) -> bool:
        """Whether the judged rows' neighbours in order were kept out of the fit."""
        judged = [fold.rows.held_out for fold in self.evaluation.folds]
        return all(rows is not None and np.ptp(rows) < len(rows) for rows in judged)

    @lazy
    def _weights(self) -> np.ndarray:
        return neutral_weights(self.evaluation.weights, self.evaluation.loss.target)

    @lazy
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
