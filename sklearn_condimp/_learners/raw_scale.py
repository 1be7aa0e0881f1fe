"""Totals, differences, ratios and products: laws that hold on the raw scale only."""

from collections.abc import Iterator

import numpy as np

from .encoding import Rows
from .regression import Fit, Terms

_MAX_ERROR = 0.5  # a weaker law is fitted as well from the scores
_SCORES_ERROR = 0.02  # what even normal columns lose by being ranked


def whiten(values: np.ndarray) -> np.ndarray:
    """A matrix that turns centred variables into orthonormal ones, less any copies."""
    spreads = np.sqrt(np.einsum("ij,ij->i", values, values)).clip(1e-300)
    scaled = values / spreads[:, np.newaxis]
    variances, axes = np.linalg.eigh(scaled @ scaled.T)
    kept = variances > 1e-12  # the table holds 7 digits
    return (axes[:, kept] / np.sqrt(variances[kept])).T / spreads


def raw_scale(fit: Fit, own: np.ndarray) -> Iterator[Fit]:
    """Least squares of the `own` columns on those in use, as they are and in logs."""
    encoding = fit.problem.encoding
    own, others = (c[~encoding.table.unordered[c]] for c in (own, fit.columns))
    if not len(own) or len(others) < 2 or fit.error > _MAX_ERROR:
        return
    columns = np.concatenate([own, others])
    if encoding.is_normal[columns].all() and fit.error > _SCORES_ERROR:
        return
    raw = encoding.raw(columns)
    complete = np.isfinite(raw).all(axis=0)
    if complete.sum() < 2 * len(others):
        return
    raw, scores = raw[:, complete], encoding.read(encoding.starts[own])[:, complete]
    is_positive = raw.min(axis=1) > 0
    yield from _propose(fit, columns[len(own) :], raw, scores, in_logs=False)
    if is_positive[: len(own)].all() and is_positive.sum() > len(own) + 1:
        others = columns[is_positive][len(own) :]
        yield from _propose(fit, others, np.log(raw[is_positive]), scores, in_logs=True)


def _propose(
    fit: Fit, others: np.ndarray, raw: np.ndarray, scores: np.ndarray, in_logs: bool
) -> Iterator[Fit]:
    """`raw` holds the own columns and then the `others`; `scores` the own columns."""
    means = raw.mean(axis=1, keepdims=True)
    own, inputs = np.split(raw - means, [len(scores)])
    matrix = whiten(inputs)
    slopes = own @ inputs.T @ matrix.T @ matrix
    # The fit's own error is in scores. Far worse on the raw scale, it cannot win.
    if (
        np.mean(np.var(own - slopes @ inputs, axis=1) / own.var(axis=1).clip(1e-300))
        > 0.9 * fit.error
    ):
        return
    knots = list(zip(np.sort(own, axis=1), np.sort(scores, axis=1), strict=True))

    def read(rows: Rows) -> np.ndarray:
        values = fit.problem.encoding.raw(others, rows)
        if in_logs:
            values = np.log(np.where(values > 0, values, np.nan))
        totals = slopes @ np.nan_to_num(values - means[len(scores) :])
        as_scores = [np.interp(t, *k) for t, k in zip(totals, knots, strict=True)]
        return np.array(as_scores, dtype=np.float32)

    terms = Terms(read, np.tile(others, (len(own), 1)), degrees=len(others) - len(own))
    values = read(None)
    yield fit.plus(terms, values)
    yield Fit.empty(fit.problem).plus(terms, values)
