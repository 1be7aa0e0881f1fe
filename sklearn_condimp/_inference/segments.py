"""Each segment's own effects, and the test that a feature's slope is the same in all.

A segment is taken as a table of its own. So every other feature may act differently in
it too, and such a difference is not put down to a feature that merely goes with it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from .._conditioning.sampler import Conditioning
from .._data.dataset import Segments
from .effects import MIN_ROWS
from .estimates import Effect
from .tester import Hypothesis, Tester

# Of freedom, of a slope that is compared. With fewer, its error is now and then far too
# small, and Welch's approximation fails among many segments.
_MIN_DEGREES = 8


@dataclass(frozen=True)
class SegmentEffects:
    """Both lists have an entry per segment."""

    rows: list[np.ndarray]
    testers: list[Tester | str]  # or why the segment has no effects
    subjects: np.ndarray | None  # each row's group, counting from 0

    @classmethod
    def of(
        cls, tester: Tester, segments: Segments, wholes: Iterable[dict[int, Effect]]
    ) -> "SegmentEffects":
        """Make a tester for each segment, with the reference levels of `wholes`."""
        references = {j: one.reference for found in wholes for j, one in found.items()}
        whole, subjects = tester.context, tester.context.subject_partition

        def within(rows: np.ndarray) -> Tester | str:
            if len(rows) < MIN_ROWS:
                return "the segment has too few rows"
            if not np.ptp(tester.y[rows], axis=0).any():
                return "y is constant in the segment"
            context = replace(
                whole,
                table=whole.table.take(rows),
                strata=None if whole.strata is None else whole.strata[rows],
                subjects=None if whole.subjects is None else whole.subjects[rows],
            )
            return replace(
                tester,
                context=context,
                effects=tester.effects.within(rows, context, references),
                y=tester.y[rows],
                weights=tester.weights[rows],
                is_judged=tester.is_judged[rows],
            )

        rows = [
            np.flatnonzero(segments.codes == k) for k in range(len(segments.labels))
        ]
        labels = subjects.labels if subjects and whole.has_groups else None
        return cls(rows, list(map(within, rows)), labels)

    def compare(
        self, feature: int, conditioning: Conditioning, whole: dict[int, Effect]
    ) -> tuple[list[dict[int, Effect]], float]:
        """Return a feature's effects by segment, and the p-value of their equality.

        Each slope or contrast has a test for each output, and Simes's rule joins them.
        """
        found = [
            dict.fromkeys(whole, Effect(reason=tester))
            if isinstance(tester, str)
            else tester.test(_hypothesis(feature, conditioning, rows))[1]
            for tester, rows in zip(self.testers, self.rows, strict=True)
        ]
        pvalues = np.sort(
            [
                pvalue
                for j, effect in whole.items()
                for pvalue in self._pvalues(effect, [one[j] for one in found])
            ]
        )
        simes = pvalues * len(pvalues) / np.arange(1, len(pvalues) + 1)
        found = [{j: _without_influence(e) for j, e in one.items()} for one in found]
        return found, float(simes.min()) if len(simes) else np.nan

    def _pvalues(self, whole: Effect, effects: Sequence[Effect]) -> Iterable[float]:
        """Test each of a column's entries, among the segments that have an estimate."""
        if whole.numbers is None:
            return
        # A number's gaps are compared with each segment's own mean, and so left out.
        levels = [None] if whole.levels[0] is None else whole.levels
        n_subjects = 0 if self.subjects is None else self.subjects.max() + 1
        for k, output in np.ndindex(len(levels), whole.numbers.shape[2]):
            numbers, influence = [], []
            for effect, rows in zip(effects, self.rows, strict=True):
                slopes, is_alike = effect.slopes, effect.reference == whole.reference
                if slopes is None or not is_alike or levels[k] not in effect.levels:
                    continue
                at = effect.levels.index(levels[k]), output
                assert effect.numbers is not None
                estimate, error = effect.numbers[:2, *at]
                # An unknown slope's error is NaN, and the reference level's is 0.
                if not error > 0 or slopes.degrees[at] < _MIN_DEGREES:
                    continue
                numbers.append((estimate, error, slopes.degrees[at]))
                influence.append(np.zeros(n_subjects))
                if self.subjects is not None:
                    own = np.unique(self.subjects[rows])
                    influence[-1][own] = slopes.influence[:, *at]
            if len(numbers) > 1:
                yield _welch_pvalue(np.transpose(numbers), np.array(influence))


def _hypothesis(
    feature: int, conditioning: Conditioning, rows: np.ndarray
) -> Hypothesis:
    """Ask for the effects on some `rows`, given the same features as on all."""
    if (mean := conditioning.mean) is not None:
        mean = replace(
            mean, predicted=mean.predicted[rows], residuals=mean.residuals[rows]
        )
    return Hypothesis([feature], replace(conditioning, mean=mean), wants_effects=True)


def _without_influence(effect: Effect) -> Effect:
    """Drop the array that grows with the number of subjects."""
    if (slopes := effect.slopes) is None:
        return effect
    empty = np.zeros((0, *slopes.errors.shape))
    return effect._replace(slopes=slopes._replace(influence=empty))


def _welch_pvalue(numbers: np.ndarray, influence: np.ndarray) -> float:
    """Test that the estimates have one mean, by Welch's (1951) analysis of variance.

    `numbers` (3, n_segments) are the estimates, their errors and their degrees. A
    subject with rows in several segments makes their estimates correlate, as its
    `influence` (n_segments, n_subjects) tells. Satterthwaite's rule allows for that.
    """
    estimates, errors, degrees = numbers
    size, axis = len(estimates), errors.min() / errors
    axis /= np.linalg.norm(axis)
    centring = np.eye(size) - np.outer(axis, axis)
    correlations = influence @ influence.T
    np.fill_diagonal(correlations, 1)
    covariance = centring @ correlations @ centring
    expected = max(covariance.trace(), 1e-12)
    doubt = (np.square(1 - axis**2) / degrees).sum() / (size**2 - 1)
    ratio = np.square(centring @ (estimates / errors)).sum() / expected
    denominator = min(1 / (3 * doubt), max(influence.shape[1] - 1, 0) or np.inf)
    numerator = expected**2 / max(np.vdot(covariance, covariance), 1e-24)
    return float(fdtrc(numerator, denominator, ratio / (1 + 2 * (size - 2) * doubt)))
