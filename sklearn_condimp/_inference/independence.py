"""The test that a feature tells nothing about y beyond the covariates.

Take out of both whatever the covariates explain, and ask whether the rest is
correlated. ``doc/method.rst`` has the derivation.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from .._runtime.lazy import lazy
from .bases import flexible_bases
from .linear import LinearFit, fit_lines
from .neighbours import missed_sum
from .regression import ROUNDING, Residuals, less, whitening
from .sample import Sample, Terms
from .score import Noise

NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
# Of the level, for the line, the curve and the effect. Most effects have a slope, which
# so needs a z of 2.1 in place of 2.0.
SHARES = (0.65, 0.25, 0.1)
# The penalty is SCALE over the chi-squared of the structure that x and y share, as a
# fit at the PILOT penalty shows it. Less loses real effects in small tables, and more
# credits proxies. Below the LEAST, rounding errors would show.
SCALE, PILOT, LEAST_PENALTY = 20, 3, 0.1
# Of a sum's fall under the ridge regression: the bias that it is taken to leave. With
# less, over a tenth of the proxies whose laws were learned from real tables pass.
ALLOWANCE = 0.1
# The bases take most of the time. They are spared where they would not change the
# verdict: above this p-value, or so many standard errors beyond the shared structure.
PROMISING, SETTLED = 0.15, 5
# A sum of over STRONG standard errors that has fallen by FALLEN times itself is more
# often a proxy's than a cause's. Among weaker ones, it is the other way round.
STRONG, FALLEN = 5.5, 0.5
_SURVIVING = 0.1  # of a residual's squares, regressed again. Of noise, most survives.


class Evidence(NamedTuple):
    pvalue: float = 1.0
    is_serial: bool = False  # the feature and y both depend on earlier rows
    may_be_proxy: bool = False  # structure that was missed could explain the finding


def independence_test(sample: Sample) -> Evidence:
    if (linear := fit_lines(sample)) is None:
        return Evidence()
    covariates = sample.covariates
    scores, shared = _regress(linear, covariates.predictions.astype(np.float32))
    is_settled = scores.z > SETTLED + 2 * np.sqrt(shared)
    if scores.pvalue < PROMISING and not is_settled and len(covariates.bins):
        del scores  # and with it the memory of its arrays
        bases = flexible_bases(covariates, linear.terms.line)
        scores, _ = _regress(linear, bases)
    return Evidence(
        scores.pvalue,
        linear.transform.by_lag is not None,
        scores.pvalue < NOTABLE and scores.may_be_proxy(),
    )


def _regress(linear: LinearFit, bases: np.ndarray) -> tuple["_Scores", float]:
    """Take out the more, the more structure x and y are seen to share."""
    ridge = linear.ridge(bases)
    shared = _Scores(linear, ridge.at(PILOT)).shared_structure()
    penalty = max(SCALE / max(shared, 1), LEAST_PENALTY)
    return _Scores(linear, ridge.at(penalty)), shared


class _Scores:
    """The sums of the feature's residuals times y's, under one ridge regression."""

    def __init__(self, linear: LinearFit, residuals: Residuals) -> None:
        self.linear, self._residuals = linear, residuals
        y, line, curve, effect, without = residuals(
            linear.y, *linear.terms, linear.without
        )
        # The effect holds the same donors' noise, which would show as a link with y.
        without = _basis(without)
        self.terms = Terms(less(line, without), less(curve, without), effect)
        self.y = [less(y, without)] * 2 + [y]  # like `noises`, per family
        # The sum of residuals of x times residuals of y is that of these times y.
        twice = residuals(*self.terms)
        line, curve = map(_undetermined, self.terms[:2], twice)
        self.twice = Terms(line, curve, twice[2])
        own = _basis(np.concatenate(self.terms[:2]))
        adjusted = self._noise(self.y[0], own, len(without))
        self.noises = [adjusted] * 2 + [self._noise(y, own, 0)]

    def _noise(self, y: np.ndarray, own: np.ndarray, n_fitted: int) -> Noise:
        sample, left = self.linear.sample, less(y, own)
        return Noise(
            self.linear.y,
            left,
            # A class that occurs once among a flag's few rows is no sure thing.
            None if sample.is_numeric else y,
            sample.weights,
            self._residuals.degrees - len(own) - n_fitted,
            sample.subjects,
            self._residuals.between,
        )

    @lazy
    def _fallen(self) -> list[np.ndarray]:
        """Per family: y as least squares fits it, less y. With `twice`, its sums are
        by how much the ridge regression has lowered those of y.
        """
        y = self.linear.y
        return [-less(y, _basis(own)) for own in self.linear.terms]

    @lazy
    def _pvalues(self) -> np.ndarray:
        """Per family, after Bonferroni's correction."""
        line, curve, effect = (ALLOWANCE * own for own in self._fallen)
        # Two rows' products each hold the other's y, which may double the variance.
        inflation = 1 + self.linear.sample.is_cross_fitted
        pvalues = [
            self.noises[0].pvalue(self.twice.line, line),
            self.noises[1].pvalue(self.twice.curve, curve),
            self.noises[2].one_sided(self.twice.effect, effect, inflation),
        ]
        shares = np.array(SHARES)
        if not len(self.terms.curve):
            shares[0] += shares[1]
        return pvalues / shares

    @property
    def pvalue(self) -> float:
        return min(1.0, float(self._pvalues.min()))

    @property
    def z(self) -> float:
        """The p-value in standard errors. Beyond 37 it is too small for a float."""
        return float(np.sqrt(chdtri(1, max(self.pvalue, 1e-300))))

    def shared_structure(self) -> float:
        """Hausman's chi-squared: how far the slopes are from those of least squares."""
        pvalues = []
        for plain, twice in zip(self.linear.terms[:2], self.twice[:2], strict=True):
            inverse = np.linalg.pinv(twice @ plain.T, ROUNDING, hermitian=True)
            pvalues.append(self.noises[0].pvalue(plain - inverse @ twice))
        return float(chdtri(1, min(pvalues)))

    def may_be_proxy(self) -> bool:
        """For the directions of the feature and of y in which the finding lies."""
        family = int(self._pvalues.argmin())
        own = self.terms[family]
        white = whitening(own @ own.T, ROUNDING)
        along_x, (found, *_), along_y = np.linalg.svd(white @ own @ self.y[family].T)
        weights, output = along_x[:, 0] @ white, along_y[0]
        x = weights @ own
        left = less(output @ self.noises[family].residuals, x[np.newaxis])
        fall = (weights @ self.twice[family]) @ (output @ self._fallen[family])
        if self.z > STRONG and fall > FALLEN * found:
            return True
        missed = missed_sum(self.linear.sample, _basis(self.terms.line), x, left, found)
        return bool(missed and (1 - missed / found) * self.z < 2)


def _undetermined(once: np.ndarray, twice: np.ndarray) -> np.ndarray:
    """`twice`, less the directions in which only the penalty leaves a residual."""
    white = whitening(once @ once.T, ROUNDING)
    axes = whitening((own := white @ twice) @ own.T, _SURVIVING)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return np.linalg.pinv(white) @ axes.T @ axes @ own


def _basis(values: np.ndarray) -> np.ndarray:
    """An orthonormal one, for variables whose squares add up to about 1 or less."""
    return whitening(values @ values.T, ROUNDING) @ values
