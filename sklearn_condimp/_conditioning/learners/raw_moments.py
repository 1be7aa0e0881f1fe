"""The means and correlations of columns on their own scale, and of their logs."""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    means: np.ndarray
    spreads: np.ndarray
    correlations: np.ndarray  # 0 throughout for a constant

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        n_rows = max(values.shape[1], 1)
        means = values.sum(axis=1) / n_rows
        values = values - means[:, np.newaxis]
        products = values @ values.T / n_rows
        spreads = np.sqrt(products.diagonal()).clip(1e-150)
        return cls(means, spreads, products / spreads / spreads[:, np.newaxis])

    def take(self, at: np.ndarray) -> "Moments":
        correlations = self.correlations[at[:, np.newaxis], at]
        return Moments(self.means[at], self.spreads[at], correlations)


class RawMoments(NamedTuple):
    rows: np.ndarray  # a mask of those that they are taken over
    is_complete: np.ndarray  # per column, on those rows; else it has no moments
    is_positive: np.ndarray  # likewise, for its logs
    plain: Moments
    logs: Moments


def raw_moments(values: np.ndarray, drops_rows: bool) -> RawMoments:
    """Of float64 (n_columns, n). A gap rules out its row, or else its column."""
    rows = np.isfinite(values).all(axis=0) | (not drops_rows)
    values = values if rows.all() else values[:, rows]
    is_complete = np.isfinite(values).all(axis=1)
    is_positive = is_complete & (values > 0).all(axis=1)
    logs = np.zeros(values.shape)
    logs[is_positive] = np.log(values[is_positive])
    plain = np.where(is_complete[:, np.newaxis], values, 0)
    return RawMoments(rows, is_complete, is_positive, *map(Moments.of, (plain, logs)))
