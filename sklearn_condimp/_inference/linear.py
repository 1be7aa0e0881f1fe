"""The test's first step: least squares on the covariates' lines."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.lazy import lazy
from .regression import (
    ROUNDING,
    Ridge,
    less,
    n_means,
    orthonormal,
    split_like,
    whitening,
)
from .rows import Transform, in_chunks
from .sample import Sample, Terms

WILD = 2  # times the residuals' ninth decile: 3.3 standard deviations of a normal law
_N_CLIPS = 5  # rounds of Huber's iteration, by which the fit has settled
_N_FILTERS = 3  # the first rests on slopes that are far off, as in any spurious fit
_SORTED_STEPS = 10  # in one direction, as chance gives once in 500
MAX_OUTPUTS = 16  # principal components of y; the variance of more sums is too noisy
_ROWS_PER_OUTPUT = 8  # with fewer, the outputs could all but fit each other


@dataclass(frozen=True)
class LinearFit:
    """What the lines leave of a sample. All but the contribution are orthonormal."""

    sample: Sample
    transform: Transform
    lines: np.ndarray
    y: np.ndarray
    terms: Terms
    without: np.ndarray

    @property
    def is_serial(self) -> bool:
        return self.transform.by_lag is not None

    @property
    def parts(self) -> tuple[np.ndarray, ...]:
        return self.y, *self.terms, self.without

    @lazy
    def variables(self) -> np.ndarray:
        """All the `parts`, so that one pass over the bases serves them."""
        return np.concatenate(self.parts)

    def whitened(self) -> Transform | None:
        """A table's order may follow curves that are no part of y's error."""
        known = self.transform(self.sample.covariates.predictions.astype(np.float64))
        rest = np.concatenate([self.terms.curve, self.without]) * known.shape[1] ** 0.5
        curves = orthonormal(np.concatenate([less(known, self.lines), rest]))
        return self.transform.whitened(self.terms.line, less(self.y, curves))

    def ridge(self, bases: np.ndarray) -> Ridge:
        """The regression on float32 `bases` too. It changes them."""
        lines, bases = self.lines.astype(np.float32), self.transform(bases)
        for chunk in in_chunks(bases):
            chunk -= (chunk @ lines.T) @ lines
        return Ridge(self.lines, self.transform.factors, bases, self.sample.subjects)


def fit_lines(sample: Sample) -> LinearFit | None:
    """None if they leave nothing of the feature or of y."""
    transform = Transform(sample.weights, sample.covariates.factors)
    lines = orthonormal(transform(sample.covariates.lines.copy()))
    unchanged = sample
    # In units that neither an extreme scale nor a wild value can make overflow.
    y = sample.y - np.median(sample.y, axis=1, keepdims=True)
    sizes = _ninth_decile(y)
    sizes = np.where(
        sizes > 0, sizes, np.abs(y).max(axis=1, keepdims=True).clip(1e-300)
    )
    y /= sizes
    if sample.is_numeric:
        y = _clip_wild(y, lines, transform)
    spreads = y.std(axis=1, keepdims=True)
    spreads[spreads < 1e-12] = np.inf
    terms = sample.terms._replace(
        contribution=sample.terms.contribution / sizes / spreads
    )
    sample = replace(sample, y=y / spreads, terms=terms)
    fit = _take_out(sample, transform, lines)
    # In a series, the model has seen the next rows' y, and so in effect this row's.
    sample = replace(sample, terms=terms._replace(contribution=0 * terms.contribution))
    for _ in range(_N_FILTERS * sample.may_be_series):
        if not (fit and (better := fit.whitened())):
            break
        if not fit.is_serial and _is_sorted(unchanged):
            break
        lines = orthonormal(better(sample.covariates.lines.copy()))
        fit = _take_out(sample, better, lines)
    return fit


def _is_sorted(sample: Sample) -> bool:
    """Whether the rows were put in order by the values of y, and so not by time.

    Then each class is one run. Or one of x and y was the key within the other's ties.
    """
    x, y = np.diff(sample.terms.line), np.diff(sample.y)
    if not sample.is_numeric and np.count_nonzero(y, axis=1).max() <= min(2, len(y)):
        return True
    for first, second in (y, x[0]), (x, y[0]):
        signs = np.sign(second[~first.any(axis=0)])
        is_monotone = _SORTED_STEPS <= abs(signs.sum()) == np.count_nonzero(signs)
        # A clock is monotone too, but it does not start again.
        if is_monotone and (second * signs.sum() < 0).any():
            return True
    return False


def _ninth_decile(values: np.ndarray) -> np.ndarray:
    at = values.shape[1] * 9 // 10
    sizes = np.abs(values)
    sizes.partition(at)
    return sizes[:, at : at + 1]


def _clip_wild(y: np.ndarray, lines: np.ndarray, transform: Transform) -> np.ndarray:
    """Huber's pseudo-observations. Made without the feature, they are as independent
    of it as y is.
    """
    fitted, roots = np.zeros(y.shape), np.sqrt(transform.weights)
    for _ in range(_N_CLIPS):
        residuals = y - fitted
        limit = WILD * _ninth_decile(residuals)
        limit[limit < ROUNDING] = np.inf  # as where nine rows in ten are 0
        clipped = fitted + np.minimum(np.maximum(residuals, -limit), limit)
        fitted = clipped - less(transform(clipped.copy()), lines) / roots
    return clipped


def _take_out(
    sample: Sample, transform: Transform, lines: np.ndarray
) -> LinearFit | None:
    parts = sample.y, *sample.terms, sample.covariates.without
    values = less(transform(np.concatenate(parts, dtype=np.float64)), lines)
    y, line, curve, contribution, without = split_like(values, parts)
    n_rows = len(sample.weights)
    line = orthonormal(line)
    n_free = n_rows - n_means(transform.factors) - len(lines) - len(line)
    most = min(MAX_OUTPUTS, n_free // _ROWS_PER_OUTPUT)
    rotation = whitening(y @ y.T, ROUNDING * n_rows)[: max(most, 1)]
    if not (len(rotation) and len(line)) or n_free < 2:
        return None
    terms = Terms(line, orthonormal(curve), rotation @ contribution)
    without = orthonormal(without)[: max(most, 0)]
    return LinearFit(sample, transform, lines, rotation @ y, terms, without)
