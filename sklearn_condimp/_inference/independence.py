"""The test that a feature tells nothing about y beyond the covariates.

Take out of both whatever the covariates explain, and ask whether the rest is
correlated. ``doc/method.rst`` has the derivation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from .._lazy import lazy
from .bases import flexible_bases
from .neighbours import missed_share
from .regression import ROUNDING, Residuals, Ridge, less, orthonormal, whitening
from .rows import Transform, shared_memory
from .sample import Sample
from .score import Noise

NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
# Of the level. Most effects have a slope, which so needs a z of 2.1 in place of 2.0.
SHARES = {"line": 0.7, "curve": 0.15, "effect": 0.15}
# The penalty is SCALE over the chi-squared of the structure that x and y share. Less
# loses real effects in small tables, and more credits proxies.
SCALE, LEAST_PENALTY, MOST_PENALTY = 30, 0.5, 200
# The bases are dear. They can change little unless the predictions alone leave a
# p-value below the first, and show shared structure with a chi-squared over the second.
PROMISING, SHARED = 0.25, 2
WILD = 2  # times the residuals' ninth decile: 3.3 standard deviations of a normal law
_N_CLIPS = 5  # rounds of Huber's iteration, by which the fit has settled
MAX_OUTPUTS = 16  # principal components of y; the variance of more sums is too noisy


class Outcome(NamedTuple):
    pvalue: float = 1.0
    is_serial: bool = False  # the feature and y both depend on earlier rows
    may_be_proxy: bool = False  # structure that was missed could explain the finding


def independence_test(sample: Sample) -> Outcome:
    if (problem := _Problem.pose(sample)) is None:
        return Outcome()
    covariates = sample.covariates
    bases = covariates.predictions.astype(np.float32)
    ridge = problem.ridge(bases.copy())
    shared = _Fit(problem, ridge.at(LEAST_PENALTY)).shared_structure()
    penalty = float(np.clip(SCALE / max(shared, 1e-9), LEAST_PENALTY, MOST_PENALTY))
    fit = _Fit(problem, ridge.at(penalty))
    if fit.pvalue < PROMISING and shared > SHARED and len(covariates.bins):
        flexible = flexible_bases(covariates, problem.line, problem.y)
        ridge = problem.ridge(np.concatenate([bases, flexible]))
        fit = _Fit(problem, ridge.at(penalty))
    return Outcome(
        fit.pvalue,
        problem.transform.memory is not None,
        fit.pvalue < NOTABLE and fit.may_be_proxy(),
    )


def _clip_wild(y: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Huber's pseudo-observations. They are made without the feature, and so are as
    independent of it as y is.
    """
    fitted = np.median(y, axis=1, keepdims=True)
    decile = y.shape[1] * 9 // 10
    for _ in range(_N_CLIPS):
        residuals = y - fitted
        limit = WILD * np.partition(np.abs(residuals), decile)[:, [decile]]
        limit[limit == 0] = np.inf  # as where nine rows in ten are 0
        clipped = fitted + np.minimum(np.maximum(residuals, -limit), limit)
        fitted = (clipped @ lines.T) @ lines + clipped.mean(axis=1, keepdims=True)
    return clipped


@dataclass(frozen=True)
class _Problem:
    """A sample after least squares on the lines. All but `effect` are orthonormal."""

    sample: Sample
    transform: Transform
    lines: np.ndarray
    y: np.ndarray
    line: np.ndarray
    curve: np.ndarray
    effect: np.ndarray

    @classmethod
    def pose(cls, sample: Sample) -> "_Problem | None":
        """None if the lines leave nothing of the feature or of y."""
        covariates, n_rows = sample.covariates, len(sample.weights)
        lines = orthonormal(covariates.lines - covariates.lines.mean(1, keepdims=True))
        y = sample.y / np.abs(sample.y).max(axis=1, keepdims=True).clip(1e-300)
        scales = np.abs(sample.y).max(axis=1, keepdims=True).clip(1e-300)
        y = _clip_wild(y, lines) if sample.is_numeric else y
        spreads = y.std(axis=1, keepdims=True)
        spreads[spreads < 1e-12] = np.inf
        parts = [y / spreads, sample.line, sample.curve, sample.effect / scales / spreads]
        ends = np.cumsum(list(map(len, parts)))[:-1]

        def under(transform: Transform, lines: np.ndarray) -> "_Problem | None":
            if transform.factors or transform.memory is not None or np.ptp(transform.weights):
                lines = orthonormal(transform(covariates.lines.copy()))
            values = less(transform(np.concatenate(parts, dtype=np.float64)), lines)
            y, line, curve, effect = np.split(values, ends)
            rotation = whitening(y @ y.T, ROUNDING * n_rows)[:MAX_OUTPUTS]
            line, curve = orthonormal(line), orthonormal(curve)
            n_free = n_rows - transform.n_absorbed - len(lines) - len(line)
            if not (len(rotation) and len(line)) or n_free < 2:
                return None
            if transform.memory is not None:
                effect = 0 * effect  # the model has seen the next rows' y
            return cls(sample, transform, lines, rotation @ y, line, curve, rotation @ effect)

        problem = under(Transform(sample.weights, covariates.factors), lines)
        if problem and sample.may_be_series:
            memory = shared_memory(problem.line, problem.y)
            if memory is not None:
                return under(Transform(sample.weights, covariates.factors, memory), lines)
        return problem

    def ridge(self, bases: np.ndarray) -> Ridge:
        """It changes `bases`."""
        lines, bases = self.lines.astype(np.float32), self.transform(bases)
        for own in np.array_split(bases, 1 + bases.size // 2**24):  # bounds the memory
            own -= (own @ lines.T) @ lines
        return Ridge(self.lines, self.transform.n_absorbed, bases, self.sample.subjects)


class _Fit:
    """The three tests under one regression."""

    def __init__(self, problem: _Problem, residuals: Residuals) -> None:
        self.problem = problem
        parts = [problem.y, problem.line, problem.curve, problem.effect]
        ends = np.cumsum(list(map(len, parts)))[:-1]
        once = residuals(np.concatenate(parts))
        self.y, *own = np.split(once, ends)
        self.own = dict(zip(SHARES, own, strict=True))
        # The sum of residuals of x times residuals of y is that of these times y.
        self.terms = dict(zip(SHARES, np.split(residuals(once), ends)[1:], strict=True))
        both = np.concatenate(own[:2])
        basis = whitening(both @ both.T, ROUNDING) @ both
        left, sample = less(self.y, basis), problem.sample
        self._basis = basis
        self.noise = Noise(
            problem.y,
            left,
            # A class that occurs once among a flag's few rows is no sure thing.
            left if sample.is_numeric else self.y,
            sample.weights,
            max(residuals.degrees - len(basis), 1),
            sample.subjects,
            residuals.between,
        )

    @lazy
    def _pvalues(self) -> dict[str, float]:
        # Two rows' products each hold the other's y, which at most doubles the variance.
        inflation = 1 + self.problem.sample.is_cross_fitted
        found = {
            "line": self.noise.pvalue(self.terms["line"]),
            "curve": self.noise.pvalue(self.terms["curve"]),
            "effect": self.noise.one_sided(self.terms["effect"], inflation),
        }
        shares = dict(SHARES)
        if not len(self.terms["curve"]):
            shares["line"] += shares["curve"]
        return {name: found[name] / shares[name] for name in shares}

    @property
    def pvalue(self) -> float:
        return min(1.0, *self._pvalues.values())

    def shared_structure(self) -> float:
        """Hausman's chi-squared: how far the slopes move from those on lines alone."""
        pvalues = []
        for name in "line", "curve":
            plain, terms = getattr(self.problem, name), self.terms[name]
            inverse = np.linalg.pinv(terms @ plain.T, ROUNDING, hermitian=True)
            pvalues.append(self.noise.pvalue(plain - inverse @ terms))
        return float(chdtri(1, min(pvalues)))

    def may_be_proxy(self) -> bool:
        """For the directions of the feature and of y in which the finding lies."""
        name = min(self._pvalues, key=self._pvalues.__getitem__)
        own = self.own[name]
        own = whitening(own @ own.T, ROUNDING) @ own
        along_x, sums, along_y = np.linalg.svd(own @ self.y.T)
        x, left = along_x[:, 0] @ own, along_y[0] @ self.y
        left = left - sums[0] * x
        left = less(left[np.newaxis], self._basis)[0]
        sample = self.problem.sample
        missed = missed_share(sample.covariates, sample.subjects, x, left, sums[0])
        error = np.sqrt(left @ left / self.noise.degrees)
        return bool(missed and sums[0] - missed < 2 * error)
