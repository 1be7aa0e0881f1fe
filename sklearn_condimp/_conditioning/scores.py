"""One column as regression terms: normal scores, dummies and hinges."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

MAX_DUMMIES = 48  # rarer categories share one level
_MAX_LEVELS = 24  # a numeric column with no more values may be an unordered code
_ROWS_PER_LEVEL = 8


def standardize(terms: np.ndarray) -> np.ndarray:
    """Centre and scale each line. A constant one becomes 0."""
    n_rows = terms.shape[1]
    terms = terms - terms.sum(axis=1, keepdims=True) / n_rows
    spread = np.sqrt(np.einsum("ij,ij->i", terms, terms) / n_rows)
    spread[spread <= 1e-6] = np.inf
    terms /= spread[:, np.newaxis]
    return terms.astype(np.float32, copy=False)


@lru_cache(maxsize=2)
def _score_of_half_rank(n_rows: int) -> np.ndarray:
    return ndtri(np.arange(1, 2 * n_rows + 1) / (2 * n_rows + 2)).astype(np.float32)


def linear_terms(values: np.ndarray, unordered: bool) -> tuple[np.ndarray, int]:
    """Dummies, or normal scores and a missing-value flag; and the number of values."""
    if unordered:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:MAX_DUMMIES]
        # Two levels need one dummy. With more, keeping all treats them alike.
        common = common[: 1 if len(counts) <= 2 else None]
        return standardize((codes == common[:, np.newaxis]).astype(np.float32)), 0
    order = np.argsort(values)
    n_present = len(values) - np.count_nonzero(np.isnan(values))
    ordered = values[order[:n_present]]
    terms = np.zeros((1 + (0 < n_present < len(values)), len(values)), np.float32)
    bounds = np.flatnonzero(
        np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    )
    if len(bounds) > 2:
        scores = _score_of_half_rank(n_present)[bounds[:-1] + bounds[1:]]
        terms[0][order[:n_present]] = np.repeat(scores, np.diff(bounds))
    terms[1:, order[n_present:]] = 1
    return standardize(terms), len(bounds) - 1


def sparse_scores(X: Any) -> Any:
    """A line of rank scores per column of a huge sparse matrix, in which 0 stays 0."""
    lines = sparse.csr_array(X.T, copy=True)
    lines.eliminate_zeros()
    line = np.repeat(np.arange(lines.shape[0]), np.diff(lines.indptr))
    # The bits of a positive float sort as the float does.
    keys = line << 32 | np.abs(lines.data).view(np.int32)
    _, value, counts = np.unique(keys, return_inverse=True, return_counts=True)
    n_larger = lines.indptr[line + 1] - (np.cumsum(counts) - counts / 2)[value]
    scores = -ndtri(n_larger / (2 * X.shape[0]))
    lines.data = np.where(lines.data < 0, -scores, scores)
    mean = lines.sum(axis=1) / X.shape[0]
    variance = lines.power(2).sum(axis=1) / X.shape[0] - mean**2
    lines.data /= np.sqrt(np.where(variance > 1e-9, variance, np.inf))[line]
    return lines.astype(np.float32)


@dataclass(frozen=True)
class Curve:
    """Orthonormal hinges in a column's score, with the straight line taken out."""

    knots: np.ndarray
    weights: np.ndarray  # on 1, the score, and each hinge
    has_levels: bool  # a knot at every value: any pattern of levels can be fitted

    @classmethod
    def fit(cls, scores: np.ndarray, n_values: int) -> "Curve | None":
        n_rows = len(scores)
        has_levels = n_values <= min(_MAX_LEVELS, n_rows // _ROWS_PER_LEVEL)
        if has_levels:
            knots = np.unique(scores)[1:-1]
        else:
            n_knots = 1 + 2 * np.searchsorted([150, 600, 2500], n_rows, side="right")
            knots = np.linspace(-2.2, 2.2, n_knots + 2, dtype=np.float32)[1:-1]
        if n_values < 3 or not len(knots):
            return None
        raw = _hinges(scores, knots).astype(np.float64)
        gram = raw @ raw.T / n_rows
        line = np.linalg.solve(gram[:2, :2] + 1e-12 * np.eye(2), gram[:2, 2:])
        variances, axes = np.linalg.eigh(gram[2:, 2:] - gram[2:, :2] @ line)
        whiten = (axes / np.sqrt(np.maximum(variances, 1e-6)))[:, variances > 1e-6]
        weights = np.vstack([-line @ whiten, whiten]).T.astype(np.float32)
        return cls(knots, weights, has_levels) if len(weights) else None

    @classmethod
    def untied(cls, n_rows: int) -> "Curve | None":
        """The curve that serves every column without ties: their scores are alike."""
        scores = standardize(_score_of_half_rank(n_rows)[np.newaxis, 1::2])
        return cls.fit(scores[0], n_rows)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.weights @ _hinges(scores, self.knots)


def _hinges(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    raw = np.empty((len(knots) + 2, len(scores)), dtype=np.float32)
    raw[0], raw[1] = 1, scores
    np.maximum(scores, knots[:, np.newaxis], out=raw[2:])
    return raw
