"""Totals, differences, ratios and products: laws that hold on the raw scale only."""

from collections.abc import Iterator

import numpy as np

from .encoding import Rows
from .raw_moments import Moments, raw_moments
from .regression import Fit, Terms

_MAX_ERROR = 0.5  # a weaker law is fitted as well from the scores
_SCORES_ERROR = 0.02  # what even normal columns lose by being ranked


def raw_scale(fit: Fit, own: np.ndarray) -> Iterator[Fit]:
    """Least squares of the `own` columns on those in use, as they are and in logs."""
    if fit.error > _MAX_ERROR:
        return
    encoding = fit.problem.encoding
    own, others = (c[~encoding.table.unordered[c]] for c in (own, fit.columns))
    if not len(own) or len(others) < 2:
        return
    columns = np.concatenate([own, others])
    if encoding.is_normal[columns].all() and fit.error > _SCORES_ERROR:
        return
    shared, at = encoding.raw_moments, columns
    if shared is None or not shared.is_complete[columns].all():
        shared = raw_moments(encoding.raw(columns), drops_rows=True)
        at = np.arange(len(columns))
    if shared.rows.sum() < 2 * len(others):
        return
    yield from _propose(fit, own, others, shared.plain.take(at), shared.rows, False)
    is_positive = shared.is_positive[at]
    if is_positive[: len(own)].all() and is_positive.sum() > len(own) + 1:
        others, logs = others[is_positive[len(own) :]], shared.logs
        yield from _propose(
            fit, own, others, logs.take(at[is_positive]), shared.rows, True
        )


def _propose(
    fit: Fit,
    own: np.ndarray,
    others: np.ndarray,
    moments: Moments,
    complete: np.ndarray,
    in_logs: bool,
) -> Iterator[Fit]:
    """`moments` are of the `own` columns and the `others`, on the `complete` rows."""
    means, spreads, correlations = moments
    encoding, n_own = fit.problem.encoding, len(own)
    gram, products = correlations[n_own:, n_own:], correlations[n_own:, :n_own]
    # The penalty is for exact copies. The table holds 7 digits.
    slopes = np.linalg.solve(gram + 1e-12 * np.eye(len(gram)), products)
    left = (correlations.trace() - gram.trace() - np.vdot(slopes, products)) / n_own
    # The fit's own error is in scores. Far worse on the raw scale, it cannot win.
    if left > 0.9 * fit.error:
        return
    slopes = spreads[:n_own, np.newaxis] * slopes.T / spreads[n_own:]

    def transform(values: np.ndarray, means: np.ndarray) -> np.ndarray:
        if in_logs:
            values = np.log(np.where(values > 0, values, np.nan))
        return values - means[:, np.newaxis]

    values = transform(encoding.raw(own)[:, complete], means[:n_own])
    scores = encoding.read(encoding.starts[own])[:, complete]
    knots = list(zip(np.sort(values, axis=1), np.sort(scores, axis=1), strict=True))

    def read(rows: Rows) -> np.ndarray:
        values = transform(encoding.raw(others, rows), means[n_own:])
        values[~np.isfinite(values)] = 0
        totals = slopes @ values
        as_scores = [np.interp(t, *k) for t, k in zip(totals, knots, strict=True)]
        return np.array(as_scores, dtype=np.float32)

    terms = Terms(read, np.tile(others, (n_own, 1)), degrees=len(others) - n_own)
    values = read(None)
    yield fit.plus(terms, values)
    yield Fit.empty(fit.problem).plus(terms, values)
