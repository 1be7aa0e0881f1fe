"""Totals, differences, ratios and products: laws that hold on the raw scale only."""

from dataclasses import dataclass

import numpy as np

from .basis import Basis

_MAX_ROWS = 2048


@dataclass(frozen=True)
class Total:
    """A linear prediction from raw values or their logs, as a score of the target."""

    columns: list[int]
    in_logs: bool
    means: np.ndarray
    slopes: np.ndarray
    knots: np.ndarray
    scores: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        total = np.zeros(len(values))
        for column, mean, slope in zip(
            self.columns, self.means, self.slopes, strict=True
        ):
            raw = values[:, column].astype(np.float64)
            if self.in_logs:
                raw = np.log(np.where(raw > 0, raw, np.nan))
            total += slope * np.where(np.isfinite(raw), raw - mean, 0)
        return np.interp(total, self.knots, self.scores).astype(np.float32)


def find_total(
    basis: Basis, column: int, others: list[int], unexplained: float
) -> Total | None:
    """A raw-scale law for `column`, if it clearly beats the regression on scores."""
    columns = [column] + [j for j in others if not basis.table.unordered[j]]
    if len(columns) < 3 or not any(j in basis.skewed for j in columns):
        return None
    rows = np.arange(basis.n_rows)[basis.sample]
    step = slice(None, None, 1 + len(rows) // _MAX_ROWS)
    raw = basis.table.values[np.ix_(rows[step], columns)].astype(np.float64)
    complete = np.isfinite(raw).all(axis=1)
    if complete.sum() < 5 * len(columns):
        return None
    raw, scores = raw[complete], basis.terms[basis.starts[column], step][complete]
    best, least = None, 0.8 * unexplained
    for in_logs in (False, True):
        usable = (raw > 0).all(axis=0) | (not in_logs)
        if not usable[0] or usable.sum() < 3:
            continue
        values = np.log(raw[:, usable]) if in_logs else raw
        means, spreads = values.mean(axis=0), values.std(axis=0)
        spreads[spreads == 0] = 1
        values = (values - means) / spreads
        gram = values.T @ values
        slopes = np.linalg.solve(
            gram[1:, 1:] + 1e-8 * np.eye(len(gram) - 1), gram[1:, 0]
        )
        knots, first = np.unique(values[:, 0], return_index=True)
        errors = scores - np.interp(values[:, 1:] @ slopes, knots, scores[first])
        error = np.mean(errors**2) / (1 - len(slopes) / len(raw)) ** 2
        if error < least:
            used = np.array(columns)[usable][1:].tolist()
            best = Total(
                used, in_logs, means[1:], slopes / spreads[1:], knots, scores[first]
            )
            least = error
    return best
