"""One feature's p-value, on all rows and on a segment of them, and any doubt."""

from dataclasses import dataclass, replace

import numpy as np

from .._lazy import lazy
from .._samplers.sampler import Conditioning
from .adjustment import Adjustment
from .evidence import MOST_MISSED, Bend, Evidence, Slopes
from .neighbours import Doubt, Retest, retest
from .pairs import Neighbours
from .units import Units

_NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
_STRIKING = 0.001  # that of an importance which would mislead even if not significant
# Where neighbours in other columns show that structure was missed: how much of the
# residual it may be, and the correlation that alone inflates an importance by a fifth.
_MISSED_IF_SEEN, _PLAINLY_MISSED = 0.75, 0.15
_SET_APART = 3  # a z score. Reached by chance, it only costs a segment some power.


@dataclass(frozen=True)
class FeatureTest:
    """In its methods, `first` is the p-value of an importance over its error."""

    evidence: Evidence
    feature: int
    conditioning: Conditioning
    curved: np.ndarray  # the bend in the learner's prediction of the feature
    adjustment: Adjustment
    neighbours: Neighbours
    caution: float
    holds_out_runs: bool  # the judged rows' neighbours in order were not in the fit

    def overall(self, first: float) -> tuple[float, Doubt | None]:
        pvalue = max(first, self.evidence.effect_pvalue(self.caution))
        if not (self.conditioning.covers_all or len(self.conditioning.conditioned_on)):
            # Nothing is given, so a proxy counts. This test uses little of its level.
            marginal = self.evidence.marginal_pvalue(self.caution)
            return max(first, min(pvalue, marginal)), None
        if (mean := self.conditioning.mean) is None or not self.conditioning.covers_all:
            return pvalue, None
        hopeful = min(pvalue, self._slopes.pvalue())
        if hopeful > _NOTABLE and first > _STRIKING:
            return hopeful, None
        # What a learner misses grows with how much it had to fit.
        missed = min(
            np.sqrt(mean.degrees / len(self.evidence.units.weights)), MOST_MISSED
        )
        pvalue = min(pvalue, self._slopes.pvalue(self._bend, missed))
        return self._checked(pvalue, first)

    def within(
        self, units: Units, first: float, overall: float, output: int | None
    ) -> tuple[float, Doubt | None]:
        """For the rows of `units`. `output` is their class, if they share one.

        The regressions are those of all rows, which a segment may be too small for.
        """
        evidence = self.evidence
        pvalue = max(first, replace(evidence, units=units).effect_pvalue(self.caution))
        # Where the segment tells about y, its residuals do not cancel, and any bias of
        # the exchanges would pass for an effect. Over all rows they do cancel.
        if output is not None:
            scales = np.eye(len(evidence.scales))[output]
            one_class = replace(evidence, scales=scales)
            pvalue = max(pvalue, one_class.effect_pvalue(self.caution))
        elif pvalue < overall:
            means, errors = units.mean(evidence.left)
            if (np.abs(means) > _SET_APART * errors).any():
                pvalue = overall
        if self.conditioning.mean is None or not self.conditioning.covers_all:
            return pvalue, None
        return self._checked(pvalue, first)

    def _checked(self, pvalue: float, first: float) -> tuple[float, Doubt | None]:
        if pvalue > _NOTABLE and first > _STRIKING:
            return pvalue, None
        missed = MOST_MISSED
        for outcome in self._retests:
            pvalue = max(pvalue, outcome.pvalue or 0)
            if self._casts_doubt(outcome):
                return pvalue, outcome.kind
            missed = _MISSED_IF_SEEN if outcome.kind is Doubt.SPACE else missed
        is_suspect = self._slopes.may_be_proxy(self._bend, missed)
        return pvalue, Doubt.STRUCTURE if is_suspect else None

    def _casts_doubt(self, outcome: Retest) -> bool:
        if outcome.pvalue is None:
            return False
        if outcome.kind is Doubt.ORDER:
            return outcome.pvalue > _NOTABLE and not self.holds_out_runs
        is_plain = outcome.kind is Doubt.SPACE and outcome.correlation > _PLAINLY_MISSED
        return outcome.pvalue > _NOTABLE or is_plain

    @lazy
    def _slopes(self) -> Slopes:
        return self.evidence.slopes()

    @lazy
    def _bend(self) -> Bend:
        index, encoding = self.conditioning.index, self.adjustment.context.encoding
        used = np.arange(0) if index is None else index.columns
        lines = encoding.read(encoding.terms_of(used), slice(None))
        return self.evidence.bend(self.curved, lines)

    @lazy
    def _retests(self) -> list[Retest]:
        """Among dependent neighbours, up to the first that casts doubt."""
        context, found = self.adjustment.context, []
        if not context.has_groups:
            columns = self.adjustment.other_columns(self.feature, self.conditioning)
            for outcome in retest(self.evidence, self.neighbours, columns):
                found.append(outcome)
                if self._casts_doubt(outcome):
                    break
        return found
