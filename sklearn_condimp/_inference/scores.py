"""The sums of a feature's residuals times y's, and the statistics made of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr

from .._regression.solver import ROUNDING, orthonormal, residualize, stack, whitening
from .adjustment import Adjustment
from .variance import Noise, bias_allowance

# Of the level, for the line, the curve and the contribution. Most effects have a slope,
# which so needs a z of 2.1 in place of 2.0.
SHARES = (0.65, 0.25, 0.1)
# A finding is marked if its z beyond the first of STRONG and up to the second, times
# the share by which its slope fell, times the odds of the feature's variance that the
# bases explained, is over REMNANT. With less, as many weak effects as proxies are.
STRONG, REMNANT = (3, 7), 0.5
# What the bases miss seldom gives a z beyond this, so the doubt falls with z² there.
DECISIVE = 10


class Variables(NamedTuple):
    """The three families of a feature's terms, and y. Each is (n_rows, k)."""

    line: np.ndarray
    curve: np.ndarray
    contribution: np.ndarray
    y: np.ndarray

    def split(self, stacked: np.ndarray) -> "Variables":
        """Undo `stack(self)`, on any array of that shape."""
        end = 0
        return Variables(*(stacked[:, end : (end := end + v.shape[1])] for v in self))

    @property
    def own(self) -> np.ndarray:
        """The line and the curve, which are the feature's own effect."""
        return stack([self.line, self.curve])


class Scores(NamedTuple):
    """The variables' residuals under one adjustment, times the roots of the weights."""

    ols: Variables  # the residuals of least squares
    # By family: the vector whose score is the fall that the bases have caused. With T
    # for the terms and b for their slopes in least squares, it is T b - y, both after
    # least squares. With slopes of b, y's score would be higher by this vector's.
    falls: list[np.ndarray]
    residuals: Variables
    weights: Variables  # M M T: a family's score is the product of these with y
    noise: Noise

    @classmethod
    def of(
        cls, adjustment: Adjustment, variables: Variables, ols: Variables
    ) -> "Scores":
        """Adjust the `variables`, whose residuals of least squares are `ols`."""
        falls = [-residualize(ols.y, orthonormal(terms)) for terms in ols[:3]]
        return cls(ols, falls, *_adjust(adjustment, variables, ols))

    def under(self, adjustment: Adjustment, variables: Variables) -> "Scores":
        """Return the scores of the same `variables` after other bases."""
        return Scores(self.ols, self.falls, *_adjust(adjustment, variables, self.ols))

    def pvalues(self, contribution_variance: float) -> np.ndarray:
        """Return each family's, after Bonferroni's correction.

        The contribution's variance is multiplied by the given factor.
        """
        line, curve = (
            self.noise.pvalue(self.weights[k], self.ols.y, self.falls[k])
            for k in range(2)
        )
        shares = np.array(SHARES)
        shares[0] += shares[1] * (not self.ols.curve.size)
        return np.array([line, curve, self._one_sided(contribution_variance)]) / shares

    def _one_sided(self, factor: float) -> float:
        """Test the one sum in which each output of y has its own contribution."""
        weights, y = self.weights.contribution, self.ols.y
        if (
            np.vdot(weights, weights) <= ROUNDING
            or self.noise.degrees < 2
            or factor == np.inf
        ):
            return 1.0
        variance, degrees = self.noise.variance(weights)
        error = np.sqrt(factor * variance / y.shape[1])
        bias = bias_allowance(np.vdot(weights, self.falls[2]).clip(0), error)
        bias *= self.noise.credence
        return float(stdtr(degrees, (bias - np.vdot(weights, y)) / error))

    def hausman(self, rest: np.ndarray) -> float:
        """Return the chi-squared by which the slopes have left those of least squares.

        `rest` is what least squares leaves of y, given the feature's own effect too.
        """
        pvalues = []
        for terms, weights in zip(self.ols[:2], self.weights[:2], strict=True):
            white = whitening(weights.T @ terms, ROUNDING)
            pvalues.append(self.noise.pvalue(terms - weights @ white @ white.T, rest))
        return _chi_squared(min(pvalues))

    def curvature(self, linear: Noise, n_units: float) -> float:
        """Return the chi-squared by which the bases fit y better than they would noise.

        `linear` is what least squares leaves, and is worth `n_units` independent rows.
        """
        rest, left = linear.residuals, self.noise.residuals
        before, degrees = (
            n_units / one.inflation(rest) for one in (linear, self.noise)
        )
        gain = np.vdot(rest, rest) / max(np.vdot(left, left), ROUNDING**2) - 1
        z = (gain * degrees - before + degrees) / np.sqrt(2 * max(before - degrees, 1))
        return max(z, 1) ** 2 - 1

    def may_be_confounded(self, family: int, pvalue: float) -> bool:
        """Tell whether a finding may be what the bases left of shared structure."""
        sums, fall = (
            self.weights[family].T @ v for v in (self.ols.y, self.falls[family])
        )
        z = np.sqrt(_chi_squared(pvalue))
        # As a share of what is left, and beyond one standard error.
        fell = max(np.vdot(sums, fall) / np.vdot(sums, sums) - 1 / z, 0)
        excess = (np.clip(z, *STRONG) - STRONG[0]) * min(DECISIVE / z, 1) ** 2
        return bool(excess * fell * self.odds(family, sums) > REMNANT)

    @property
    def line_odds(self) -> float:
        """The `odds` of the sum of the line's terms."""
        return self.odds(0, np.ones(self.ols.line.shape[1]))

    def odds(self, family: int, direction: np.ndarray) -> float:
        """Return what the bases took of a sum of the family's terms, over what is left.

        What they would take of any noise counts as left.
        """
        before, after = (
            (v[family] @ direction)[:, np.newaxis] for v in (self.ols, self.residuals)
        )
        kept = np.vdot(after, after) / np.vdot(before, before)
        kept = max(kept * self.noise.inflation(before), ROUNDING)
        return (1 - kept) / kept


def _adjust(
    adjustment: Adjustment, variables: Variables, ols: Variables
) -> tuple[Variables, Variables, Noise]:
    """Return the residuals, their own residuals, and the noise."""
    once = twice = ols
    if adjustment.alpha < np.inf:
        once, twice = map(variables.split, adjustment.residuals_twice(stack(variables)))
    own = orthonormal(once.own)
    return once, twice, adjustment.noise(residualize(once.y, own), own.shape[1])


def _chi_squared(pvalue: float) -> float:
    return float(chdtri(1, max(pvalue, 1e-300)))
