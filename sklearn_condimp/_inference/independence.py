"""The test that a feature tells nothing about y beyond the covariates.

Take out of both whatever the covariates explain, and ask whether the rest is
correlated. ``doc/method.rst`` has the derivation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from .._runtime.lazy import lazy
from .bases import flexible_bases
from .linear import LinearFit, fit_lines
from .neighbours import missed_sum
from .regression import ROUNDING, Residuals, less, products, span, split_like, whitening
from .sample import Sample, Terms
from .score import ScoreTest

NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
# Of the level, for the line, the curve and the contribution. Most effects have a slope,
# which so needs a z of 2.1 in place of 2.0.
SHARES = (0.65, 0.25, 0.1)
# The penalty is SCALE over the chi-squared of the structure that x and y share, as a
# fit at the PILOT penalty shows it. Less loses real effects in small tables, and more
# credits proxies. Below the LEAST, rounding errors would show.
SCALE, PILOT, LEAST_PENALTY = 20, 3, 0.1
# Of a sum's fall under the ridge regression: the bias that it is taken to leave. With
# less, over a tenth of the proxies whose laws were learned from real tables pass.
BIAS_SHARE = 0.1
PROMISING = 3  # times the level. Above that, the costly bases would not reach it.
# A sum of over STRONG standard errors that has fallen by FALLEN times itself is more
# often a proxy's than a cause's. Among weaker ones, it is the other way round.
STRONG, FALLEN = 5.5, 0.5
# So is any sum whose relative fall is REMNANT times the share that it has kept of least
# squares' sum. With less, weak effects beside shared structure are marked too.
REMNANT = 70
SURVIVING = 0.1  # of a residual's squares, regressed again. Of noise, most survives.


class Adjustment(NamedTuple):
    """What the test takes out of a variable: the matrix M of the derivation."""

    linear: LinearFit
    ridge: Residuals
    without: np.ndarray  # a basis for what is left of the model's prediction

    def by_lines(self, values: np.ndarray) -> np.ndarray:
        """The residuals of least squares, which the other two methods take."""
        return less(self.linear.transform(values.astype(np.float64)), self.linear.lines)

    def once(self, residuals: np.ndarray) -> np.ndarray:
        return less(self.ridge(residuals), self.without)

    def again(self, residuals: np.ndarray) -> np.ndarray:
        """Given `once(x)`, the weights whose product with y is `once(x) @ once(y)`."""
        return self.ridge(residuals)


@dataclass
class Evidence:
    pvalue: float = 1.0
    is_serial: bool = False  # the feature and y both depend on earlier rows
    may_be_proxy: bool = False  # structure that was missed could explain the finding
    adjustment: Adjustment | None = None  # None if nothing is left of x or of y

    def pop_adjustment(self) -> Adjustment | None:
        """It holds the bases, which are most of the call's memory."""
        adjustment, self.adjustment = self.adjustment, None
        return adjustment


def independence_test(sample: Sample, level: float = NOTABLE) -> Evidence:
    """The costly steps are for a p-value that may be under `level`."""
    if (scores := _fit(sample, level)) is None:
        return Evidence()
    return Evidence(
        scores.pvalue,
        scores.linear.is_serial,
        scores.pvalue < level and scores.may_be_proxy(),
        scores.adjustment,
    )


def fit_adjustment(sample: Sample) -> Adjustment | None:
    scores = _fit(sample, NOTABLE)
    return None if scores is None else scores.adjustment


def _fit(sample: Sample, level: float) -> "_Scores | None":
    if (linear := fit_lines(sample)) is None:
        return None
    covariates = sample.covariates
    scores = _regress(linear, covariates.predictions.astype(np.float32))
    if scores.pvalue >= PROMISING * level or not len(covariates.bins):
        return scores
    del scores  # and with it the memory of its arrays
    return _regress(linear, flexible_bases(covariates, linear.terms.line))


def _regress(linear: LinearFit, bases: np.ndarray) -> "_Scores":
    """Take out the more, the more structure x and y are seen to share."""
    ridge = linear.ridge(bases)
    sums = products(linear.variables, ridge.bases)
    shared = _Scores(linear, ridge.at(PILOT), sums).shared_structure()
    penalty = max(SCALE / max(shared, 1), LEAST_PENALTY)
    return _Scores(linear, ridge.at(penalty), sums)


class _Scores:
    """The sums of the feature's residuals times y's, under one ridge regression."""

    def __init__(
        self, linear: LinearFit, residuals: Residuals, sums: np.ndarray
    ) -> None:
        """`sums` are the products of `linear.variables` with the bases."""
        self.linear, self._residuals = linear, residuals
        # Each of these is a pair: the residuals, and theirs in turn.
        both = residuals.once_and_twice(linear.variables, sums)
        y, line, curve, contribution, without = split_like(both, linear.parts)
        without = whitening(without[0] @ without[0].T, ROUNDING) @ without
        self.adjustment = Adjustment(linear, residuals, without[0])
        # The contribution has the same donors' noise, which would link it with y.
        line, curve = (v - v[0] @ without[0].T @ without for v in (line, curve))
        self.terms = Terms(line[0], curve[0], contribution[0])
        self.y = [less(y[0], without[0])] * 2 + [y[0]]  # like `tests`, per family
        # The sum of residuals of x times residuals of y is that of these times y.
        self.twice = Terms(_undetermined(*line), _undetermined(*curve), contribution[1])
        basis = span(np.concatenate(self.terms[:2]))
        adjusted = self._test(self.y[0], basis, len(without[0]))
        self.tests = [adjusted] * 2 + [self._test(y[0], basis, 0)]

    def _test(self, y: np.ndarray, basis: np.ndarray, n_fitted: int) -> ScoreTest:
        sample, left = self.linear.sample, less(y, basis)
        return ScoreTest(
            self.linear.y,
            left,
            # A class that occurs once among a flag's few rows is no sure thing.
            None if sample.is_numeric else y,
            sample.weights,
            self._residuals.degrees - len(basis) - n_fitted,
            sample.subjects,
            self._residuals.between,
            self.linear.is_serial,
        )

    @lazy
    def _fallen(self) -> list[np.ndarray]:
        """Per family: y as least squares fits it, less y. With `twice`, its sums are
        by how much the ridge regression has lowered those of y.
        """
        y = self.linear.y
        return [-less(y, span(terms)) for terms in self.linear.terms]

    @lazy
    def _pvalues(self) -> np.ndarray:
        """Per family, after Bonferroni's correction."""
        line, curve, contribution = (BIAS_SHARE * fall for fall in self._fallen)
        # Two rows' products each hold the other's y, which may double the variance.
        inflation = 1 + self.linear.sample.is_cross_fitted
        pvalues = [
            self.tests[0].pvalue(self.twice.line, line),
            self.tests[1].pvalue(self.twice.curve, curve),
            self.tests[2].one_sided(self.twice.contribution, contribution, inflation),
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
            gram = twice @ plain.T
            white = whitening(gram, ROUNDING * gram.max(initial=0))
            pvalues.append(self.tests[0].pvalue(plain - white.T @ white @ twice))
        return float(chdtri(1, min(pvalues)))

    def may_be_proxy(self) -> bool:
        """For the directions of the feature and of y in which the finding lies."""
        family = int(self._pvalues.argmin())
        terms = self.terms[family]
        white = whitening(terms @ terms.T, ROUNDING)
        along_x, (found, *_), along_y = np.linalg.svd(white @ terms @ self.y[family].T)
        weights, output = along_x[:, 0] @ white, along_y[0]
        x = weights @ terms
        left = less(output @ self.tests[family].residuals, x[np.newaxis])
        fall = (weights @ self.twice[family]) @ (output @ self._fallen[family])
        plain = abs(weights @ self.linear.terms[family] @ (output @ self.linear.y))
        is_remnant = fall * plain > REMNANT * found**2
        if is_remnant or (self.z > STRONG and fall > FALLEN * found):
            return True
        missed = missed_sum(self.linear.sample, span(self.terms.line), x, left, found)
        return bool(missed and (1 - missed / found) * self.z < 2)


def _undetermined(once: np.ndarray, twice: np.ndarray) -> np.ndarray:
    """`twice`, less the directions in which only the penalty leaves a residual."""
    white = whitening(once @ once.T, ROUNDING)
    axes = whitening((left := white @ twice) @ left.T, SURVIVING)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    inverse = white.T / np.square(white).sum(axis=1)  # as its rows are orthogonal
    return inverse @ axes.T @ axes @ left
