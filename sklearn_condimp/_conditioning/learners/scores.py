"""One column as regression terms: normal scores, dummies and hinges."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import ndtri

MAX_DUMMIES = 48  # keeps a regression small; rarer levels enter by their means
_MAX_KNOTS = 24  # a numeric column with no more values may be an unordered code
ROWS_PER_CELL = 8  # for a knot, a basis or a cell: each then fits little of the noise


def standardize(terms: np.ndarray) -> np.ndarray:
    """Centre and scale each term, as float32. A constant one becomes 0."""
    n_rows = terms.shape[1]
    terms = terms - terms.sum(axis=1, keepdims=True) / n_rows
    spread = np.sqrt(np.einsum("ij,ij->i", terms, terms) / n_rows)
    spread[spread <= 1e-6] = np.inf
    terms /= spread[:, np.newaxis]
    return np.ascontiguousarray(terms, dtype=np.float32)


def combine(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """`weights @ terms`, but not by BLAS, whose rounding would part tied rows."""
    return np.einsum("tk,kn->tn", weights, terms)


def tails_of(terms: np.ndarray) -> np.ndarray:
    """The root of each centred term's excess kurtosis: 1 / sqrt(p) for a rare flag."""
    squares = np.square(terms)
    second = np.maximum(np.einsum("ij->i", squares), 1e-12)
    kurtosis = terms.shape[1] * np.einsum("ij,ij->i", squares, squares) / second**2
    return np.sqrt(np.maximum(kurtosis - 3, 1e-4), dtype=np.float64)


@lru_cache(maxsize=2)
def _score_of_half_rank(n_rows: int) -> np.ndarray:
    return ndtri(np.arange(1, 2 * n_rows + 1) / (2 * n_rows + 2)).astype(np.float32)


def rank(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's level, ascending with NaN last, and the rows in each level."""
    order = np.argsort(values)
    ordered = values[order]
    is_new = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    levels = np.zeros(len(values), dtype=np.int32)
    levels[order[1:]] = np.cumsum(is_new)
    return levels, np.bincount(levels)


def dummies(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    # Two levels need one dummy. With more, keeping all treats them alike.
    common = np.argsort(-counts, kind="stable")[: MAX_DUMMIES if len(counts) > 2 else 1]
    return standardize((levels == common[:, np.newaxis]).astype(np.float32))


def normal_scores(levels: np.ndarray, counts: np.ndarray, has_nan: bool) -> np.ndarray:
    """Normal scores of the ranks, 0 for NaN; then a flag, if only some are NaN."""
    known = counts[: len(counts) - has_nan]
    scores = np.zeros(len(counts), dtype=np.float32)
    if len(known) > 1:
        ends = np.cumsum(known)
        scores[: len(known)] = _score_of_half_rank(int(ends[-1]))[2 * ends - known]
    terms = [scores.take(levels)]
    if has_nan and len(known):
        terms.append(levels == len(known))
    return standardize(np.array(terms, dtype=np.float32))


def sparse_scores(X: sparse.csr_array) -> sparse.csr_array:
    """A term of rank scores per column of a huge sparse matrix, in which 0 stays 0."""
    terms = sparse.csr_array(X.T, copy=True)
    terms.eliminate_zeros()
    term = np.repeat(np.arange(terms.shape[0]), np.diff(terms.indptr))
    # The bits of a positive float sort as the float does.
    keys = term << 32 | np.abs(terms.data).view(np.int32)
    _, value, counts = np.unique(keys, return_inverse=True, return_counts=True)
    n_larger = terms.indptr[term + 1] - (np.cumsum(counts) - counts / 2)[value]
    scores = -ndtri(n_larger / (2 * X.shape[0]))
    terms.data = np.where(terms.data < 0, -scores, scores)
    mean = terms.sum(axis=1) / X.shape[0]
    variance = terms.power(2).sum(axis=1) / X.shape[0] - mean**2
    terms.data /= np.sqrt(np.where(variance > 1e-9, variance, np.inf))[term]
    return terms.astype(np.float32)


@dataclass(frozen=True)
class Curve:
    """Orthonormal hinges in a column's score, with the straight line taken out."""

    knots: np.ndarray
    weights: np.ndarray  # (n_terms, 2 + n_knots): on 1, the score, and each hinge
    has_levels: bool  # a knot at every value: any pattern of levels can be fitted

    @classmethod
    def fit(cls, scores: np.ndarray, n_values: int) -> "Curve | None":
        if n_values < 3:
            return None
        n_rows = len(scores)
        if has_levels := n_values <= min(_MAX_KNOTS, n_rows // ROWS_PER_CELL):
            values, counts = np.unique(scores, return_counts=True)
            # A knot among a few stray values would give each a term of its own.
            below = np.cumsum(counts)
            n_beside = np.minimum(below - counts, n_rows - below)
            knots = values[np.minimum(counts, n_beside) >= ROWS_PER_CELL // 2]
            has_levels = 2 * len(knots) >= n_values - 2
        if not has_levels:
            # The cube root is the usual rate. Beyond 2.2 lie too few rows to bend.
            n_knots = int(np.clip(0.48 * n_rows ** (1 / 3) + 0.5, 1, 7))
            knots = np.linspace(-2.2, 2.2, n_knots + 2, dtype=np.float32)[1:-1]
        if not len(knots):
            return None
        raw = _hinges(scores, knots).astype(np.float64)
        gram = raw @ raw.T / n_rows
        line = np.linalg.solve(gram[:2, :2] + 1e-12 * np.eye(2), gram[:2, 2:])
        variances, axes = np.linalg.eigh(gram[2:, 2:] - gram[2:, :2] @ line)
        whiten = (axes / np.sqrt(np.maximum(variances, 1e-6)))[:, variances > 1e-6]
        weights = np.vstack([-line @ whiten, whiten]).T[::-1].astype(np.float32)
        return cls(knots, weights, has_levels) if len(weights) else None

    @classmethod
    def untied(cls, n_rows: int) -> "Curve | None":
        """The curve that serves every column without ties: their scores are alike."""
        scores = standardize(_score_of_half_rank(n_rows)[np.newaxis, 1::2])
        return cls.fit(scores[0], n_rows)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return combine(self.weights, _hinges(scores, self.knots))


def _hinges(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    raw = np.empty((len(knots) + 2, len(scores)), dtype=np.float32)
    raw[0], raw[1] = 1, scores
    np.maximum(scores, knots[:, np.newaxis], out=raw[2:])
    return raw
