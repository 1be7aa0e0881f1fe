"""Totals, differences, ratios and products: what holds on the raw scale only."""

from collections.abc import Callable, Iterator

import numpy as np

from .encoding import Rows
from .regression import Fit, Terms
from .scores import combine

_MAX_ERROR = 0.5  # a weaker relation is fitted as well from the scores
_SCORES_ERROR = 0.02  # what even normal columns lose by being ranked


def raw_scale(fit: Fit, feature: np.ndarray) -> Iterator[Fit]:
    """Least squares of the `feature`'s columns on those in use, plain and in logs."""
    if fit.error > _MAX_ERROR:
        return
    encoding = fit.problem.encoding
    feature, others = (c[~encoding.table.unordered[c]] for c in (feature, fit.columns))
    if not len(feature) or len(others) < 2:
        return
    columns = np.concatenate([feature, others])
    if encoding.is_normal[columns].all() and fit.error > _SCORES_ERROR:
        return
    values = encoding.raw(columns)
    yield from _propose(fit, feature, others, values, np.asarray)
    is_positive = np.count_nonzero(values <= 0, axis=1) == 0
    others = others[is_positive[len(feature) :]]
    if is_positive[: len(feature)].all() and len(others) > 1:
        yield from _propose(fit, feature, others, values[is_positive], _log)


def _log(values: np.ndarray) -> np.ndarray:
    """Rows outside the sample need not be positive."""
    return np.log(values, out=np.full_like(values, np.nan), where=values > 0)


def _propose(
    fit: Fit,
    feature: np.ndarray,
    others: np.ndarray,
    values: np.ndarray,
    transform: Callable,
) -> Iterator[Fit]:
    """A new fit, whose only terms are the fitted values, taken back to scores."""
    encoding, size = fit.problem.encoding, len(feature)
    values = transform(values)
    is_complete = np.isfinite(values.sum(axis=0))
    if is_complete.sum() < 2 * len(others):
        return
    values = values if is_complete.all() else values[:, is_complete]
    means = values.mean(axis=1, keepdims=True)
    values = values - means
    gram = values @ values.T
    spreads = np.sqrt(gram.diagonal()).clip(1e-150)
    gram /= np.outer(spreads, spreads)
    # The penalty is for exact copies. The table holds 7 digits.
    penalized = gram[size:, size:] + 1e-12 * np.eye(len(others))
    slopes = np.linalg.solve(penalized, gram[size:, :size])
    # The fit's error is in scores. What is no better on the raw scale cannot win.
    if 1 - np.vdot(slopes, gram[size:, :size]) / size > 0.9 * fit.error:
        return
    slopes = spreads[:size, np.newaxis] * slopes.T / spreads[size:]
    scores = encoding.read(encoding.starts[feature])[:, is_complete]
    knots = list(zip(np.sort(values[:size]), np.sort(scores), strict=True))

    def read(rows: Rows) -> np.ndarray:
        inputs = transform(encoding.raw(others, rows)) - means[size:]
        inputs[~np.isfinite(inputs)] = 0
        totals = combine(slopes, inputs)
        as_scores = [np.interp(t, *k) for t, k in zip(totals, knots, strict=True)]
        return np.array(as_scores, dtype=np.float32)

    terms = Terms(read, np.tile(others, (size, 1)), degrees=len(others) - size)
    yield Fit.empty(fit.problem).plus(terms)
