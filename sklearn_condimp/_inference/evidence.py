"""Does what is a feature's own go with what the other features leave of y?"""

from dataclasses import dataclass, replace

import numpy as np

from .._data.partition import Partition
from .._learners.scores import standardize
from .units import Pairs, Units

# On learned laws, the learner missed less than this share of a feature's residual in
# nine cases of ten.
MOST_MISSED = 0.4
_MISSED_PER_FOUND = 4  # nor did it miss more times the variance of the bend it found
# The effect's test rejects about 1% at a nominal 5%. The slope's gets the rest.
_SLOPE_SHARE = 0.8
_REVEALING = 0.003  # the p-value of a sign that the model sees what the learner did not


@dataclass(frozen=True)
class Bend:
    """How y follows the part of the feature that others predict, but not in a line."""

    slopes: np.ndarray  # (n_outputs, n_terms)
    errors: np.ndarray  # their standard errors
    variances: np.ndarray  # (n_terms,): of that part


@dataclass(frozen=True)
class Evidence:
    """One feature's arrays. Those of y are (n_outputs, n), its own (n_terms, n)."""

    units: Units
    scales: np.ndarray  # (n_outputs,): what each counts for
    y: np.ndarray
    feature: np.ndarray
    unadjusted: np.ndarray  # y less its regression on the others, without the model
    unadjusted_effect: np.ndarray  # the same of `effect`
    seen: np.ndarray  # what the model's other knowledge predicts of the residual
    terms: np.ndarray  # all that is known of the others. The rest are residuals on it:
    left: np.ndarray  # y
    effect: np.ndarray  # the prediction, less its mean after the exchanges
    own: np.ndarray  # the feature

    @classmethod
    def gather(
        cls,
        units: Units,
        scales: np.ndarray,
        y: np.ndarray,
        effect: np.ndarray,
        without: np.ndarray,
        feature: np.ndarray,
        residual: np.ndarray,
        terms: np.ndarray,
    ) -> "Evidence":
        """`without` is the mean prediction after the exchanges."""
        y = y - (y @ units.weights)[:, np.newaxis]  # keeps a far offset out of float32
        *adjusted, known = units.residuals([y, effect, residual, without], terms)
        # The model may know more of the other features than those terms do.
        left, effect, own = units.residuals(adjusted, known)
        terms = np.concatenate(
            [terms, standardize(known / np.abs(known).max(initial=1e-300))]
        )
        return cls(
            units,
            scales,
            y,
            feature,
            adjusted[0],
            adjusted[1],
            adjusted[2] - own,
            terms,
            left,
            effect,
            own,
        )

    def between(self, pairs: Pairs) -> "Evidence":
        """The differences within pairs of rows, which are free of what those share."""
        first, second = pairs.rows
        *arrays, terms = (
            values.take(first, axis=1) - values.take(second, axis=1)
            for values in (self.left, self.effect, self.own, self.terms)
        )
        # Slopes that were fitted to what neighbours share do not hold between them.
        left, effect, own = pairs.residuals(arrays, terms)
        return replace(self, units=pairs, left=left, effect=effect, own=own)

    def by_runs(self, n_runs: int) -> "Evidence":
        """With runs of successive rows as the units, and no help from the model."""
        weights = self.units.weights
        runs = (
            (np.cumsum(weights > 0) - 1).clip(0) * n_runs // np.count_nonzero(weights)
        )
        units = replace(self.units, subjects=Partition(runs))
        return replace(
            self, units=units, left=self.unadjusted, own=self.own + self.seen
        )

    def bend(self, curved: np.ndarray, lines: np.ndarray) -> Bend:
        """`curved` is the learner's bend, and `lines` the terms that it is not."""
        units = self.units
        seen = units.upper_tail(*units.mean(self.seen * (self.seen + self.own)))
        curved = (
            curved + self.seen * (seen < _REVEALING / 2 / len(self.y))[:, np.newaxis]
        )
        y, bend = units.residuals([self.y, curved], lines)
        variances = np.maximum(bend**2 @ units.weights, 1e-30)
        slopes = (y * units.weights) @ bend.T / variances
        errors = units.mean((y[:, np.newaxis] - slopes[..., np.newaxis] * bend) * bend)[
            1
        ]
        return Bend(slopes, errors / variances, variances)

    def effect_pvalue(self, caution: float) -> float:
        """For any shape of effect. At a `caution` of 1, of the squared error saved."""
        gains = self.scales @ (self.effect * (2 * self.left - caution * self.effect))
        return float(self.units.upper_tail(*self.units.mean(gains)))

    def marginal_pvalue(self, caution: float) -> float:
        """The same, without holding fixed what the model makes of other features."""
        plain = replace(self, left=self.unadjusted, effect=self.unadjusted_effect)
        return plain.effect_pvalue(caution)

    def slopes(self) -> "Slopes":
        weights = self.units.weights
        variances = np.maximum(self.own**2 @ weights, 1e-30)
        products, errors = self.units.mean(self.left[:, np.newaxis] * self.own)
        # By itself, that error is too small where rare values happen not to meet.
        pooled = np.outer(self.left**2 @ weights**2, variances)
        is_used = products * ((self.effect * weights) @ self.own.T) > 0
        # Residuals are smaller than the noise by the share of the rows that was fitted.
        free = max(1 - len(self.terms) / np.count_nonzero(weights), 0.1)
        errors = np.maximum(errors, np.sqrt(pooled)) / np.sqrt(free)
        return Slopes(
            self.units,
            products / variances,
            errors / variances,
            variances,
            self.left**2 @ weights,
            is_used,
        )


@dataclass(frozen=True)
class Slopes:
    """Of y on the feature's residual. Arrays are (n_outputs, n_terms)."""

    units: Units
    values: np.ndarray
    errors: np.ndarray
    variances: np.ndarray  # (n_terms,): of the residual
    unexplained: np.ndarray  # (n_outputs,): the variance of what is left of y
    is_used: np.ndarray  # the model's effect has the same sign

    def pvalue(self, bend: Bend | None = None, missed: float = 0) -> float:
        """Two-sided, beyond what a `missed` share of the residual could explain."""
        if not self.is_used.any():
            return 1.0
        beyond = np.abs(self.values) - self._allowance(bend, missed) * self._follows(
            bend
        )
        tails = self.units.upper_tail(beyond, self.errors)[self.is_used]
        return min(1.0, 2 * self.values.size * float(tails.min()) / _SLOPE_SHARE)

    def may_be_proxy(self, bend: Bend, missed: float) -> bool:
        """Whether y follows the bend, and the residual only as a missed bend would."""
        allowance = self._allowance(bend, missed)
        beyond = np.abs(self.values) - allowance * self._follows(bend)
        at = np.argmax(np.abs(self.values) / self.errors.clip(1e-300))
        return bool(allowance.flat[at] > 0 and beyond.flat[at] < self.errors.flat[at])

    def _follows(self, bend: Bend | None) -> np.ndarray | bool:
        return bend is not None and self.values * bend.slopes > 0

    def _allowance(self, bend: Bend | None, missed: float) -> np.ndarray:
        """A proxy's slope is the missed share of the bend's; a cause's is all of it."""
        if bend is None:
            return np.zeros_like(self.values)
        share = np.minimum(
            missed,
            _MISSED_PER_FOUND * bend.variances / self.variances,
        )
        # What was missed would be in y too, which has only so much left.
        in_y = np.maximum(bend.slopes**2 * self.variances, 1e-300)
        with np.errstate(over="ignore"):  # without a bend there is no such limit
            share = np.minimum(share, self.unexplained[:, np.newaxis] / in_y)
        # Less a standard error, so that a bend too faint to measure changes nothing.
        gap = (
            np.abs(bend.slopes)
            - np.abs(self.values)
            - np.hypot(bend.errors, self.errors)
        )
        return share / (1 - share) * gap.clip(0)
