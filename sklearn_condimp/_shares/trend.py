"""A ridge regression on any subset of the features, for each projected tree.

Cell means are flat, so they miss a part of every slope, and the more so the more
features are known. That would shift shares from features that act jointly to those
that act alone. So the cells average only what this trend leaves.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from .._data.table import Table

# The trend is solved for each tree and subset, at the cube of this.
_MAX_TERMS, _MAX_PRODUCTS = 128, 32
# A product's t-value must pass this. Few of thousands do by chance, so choosing them on
# all rows does not flatter the out-of-bag error.
_MIN_T = 4.0
# Cosines of a column's ranks follow steps and waves. Each needs rows to pay its way.
_MAX_COSINES, _ROWS_PER_COSINE = 5, 75
# In standard deviations. A normal column loses nothing, and an outlier its leverage.
_CLIP = 4.0
# In rows. It settles collinear terms, and tames a trend on few rows.
_RIDGE = 2.0
# The scale of a number's other terms. Being less likely than a line, they shrink more.
_CURVE = 0.3
# A column of so few values may hold an OrdinalEncoder's codes, which follow no curve.
# Each gets a term, if there are enough rows to learn it from.
_MAX_CODES, _ROWS_PER_CODE = 20, 30

# Each tree's donors, their values and their weights.
Samples = Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]


class Trend:
    def __init__(
        self,
        table: Table,
        feature_of: np.ndarray,
        samples: Samples,
    ) -> None:
        terms, features = _make_terms(table, feature_of)
        first, second = _choose_products(terms, samples)
        self._terms = np.vstack([terms, terms[first] * terms[second]])
        # The two features that each term needs, which are the same but for a product.
        self._needs = np.hstack([[features] * 2, features[np.array([first, second])]])
        grams, moments = [], []
        for donors, values, weights in samples:
            terms = self._terms[:, donors].astype(np.float64)
            grams.append((terms * weights) @ terms.T)
            moments.append((terms * weights) @ values)
        self._grams = np.array(grams) + _RIDGE * np.eye(len(self._terms))
        self._moments = np.array(moments)

    def predict(self, known: np.ndarray, strength: float) -> Iterator[np.ndarray]:
        """Each tree's trend (n_rows, n_outputs) in the `known` features."""
        is_usable = np.append(known & (strength > 0), True)
        used = np.flatnonzero(is_usable[self._needs].all(axis=0))
        grams, terms = self._grams[:, used[:, None], used], self._terms[used].T
        slopes = np.linalg.solve(grams, self._moments[:, used])
        # The intercept stays whole: the cells' means are shrunk towards the trend.
        slopes[:, 1:] *= strength
        return (terms @ each for each in slopes.astype(np.float32))


def _choose_products(terms: np.ndarray, samples: Samples) -> tuple[np.ndarray, ...]:
    """The pairs of terms whose product follows what the additive trend leaves.

    Each is tested alone, so that a copy or a proxy gets the products of its original.
    """
    weights = np.zeros(terms.shape[1])
    totals = np.zeros((len(weights), samples[0][1].shape[1]))
    for donors, values, donor_weights in samples:
        weights[donors] += donor_weights / len(samples)
        totals[donors] += donor_weights[:, None] * values / len(samples)
    gram = (terms * weights) @ terms.T + _RIDGE * np.eye(len(terms))
    fitted = terms.T @ np.linalg.solve(gram, terms @ totals)
    squares, t_values = terms**2, np.zeros_like(gram)
    for residuals in (totals - weights[:, None] * fitted).T:
        errors = np.sqrt((squares * residuals**2) @ squares.T)
        scores = np.abs((terms * residuals) @ terms.T)
        t_values = np.maximum(t_values, scores / np.maximum(errors, 1e-300))
    first, second = np.nonzero(np.triu(t_values > _MIN_T))
    best = np.argsort(-t_values[first, second], kind="stable")[:_MAX_PRODUCTS]
    return first[best], second[best]


def _make_terms(table: Table, feature_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms (n_terms, n_rows) and the feature of each. The intercept's is -1."""
    values = table.values
    values = values.tocsc() if sparse.issparse(values) else values
    n_cosines = min(
        values.shape[0] // (_ROWS_PER_COSINE * values.shape[1]), _MAX_COSINES
    )
    by_feature = []
    for feature in np.unique(feature_of):
        columns = np.flatnonzero(feature_of == feature)
        if sparse.issparse(values):
            columns = columns[
                np.argsort(-np.diff(values.indptr)[columns], kind="stable")
            ]
        by_feature.append(
            (feature, _feature_terms(values, table.unordered, columns, n_cosines))
        )
    terms, features = [np.ones(values.shape[0], dtype=np.float32)], [-1]
    # In turns, so that a feature of many levels leaves room for the others.
    while by_feature and len(terms) < _MAX_TERMS:
        feature, source = by_feature.pop(0)
        if (term := next(source, None)) is not None:
            terms.append(term.astype(np.float32))
            features.append(feature)
            by_feature.append((feature, source))
    return np.array(terms), np.array(features)


def _feature_terms(
    values: Any, unordered: np.ndarray, columns: np.ndarray, n_cosines: int
) -> Iterator[np.ndarray]:
    for j in columns:
        column = values[:, [j]].toarray() if sparse.issparse(values) else values[:, j]
        column = column.ravel().astype(np.float64)
        is_gap = ~np.isfinite(column)
        levels, counts = np.unique(column[~is_gap], return_counts=True)
        if len(levels) > 1 and not unordered[j]:
            line = _standardize(np.where(is_gap, column[~is_gap].mean(), column))
            line = _standardize(line.clip(-_CLIP, _CLIP))
            yield line
            if len(levels) > 2:
                # Like a square near the mean, but straight in the tails.
                yield _CURVE * _standardize(np.hypot(1, line))
            if len(levels) > _MAX_CODES:
                angles = np.pi * (rankdata(line) - 0.5) / len(line)
                # The first cosine would be nearly the line, and the second the curve.
                for k in range(3, 3 + n_cosines):
                    yield _CURVE * _standardize(np.cos(k * angles))
        may_be_codes = 3 < len(levels) <= min(_MAX_CODES, len(column) / _ROWS_PER_CODE)
        if unordered[j] or may_be_codes:
            order = np.argsort(-counts, kind="stable")
            for level in levels[order[counts[order] > 1]]:
                yield (1 if unordered[j] else _CURVE) * _standardize(column == level)
        if len(levels) and is_gap.any():
            yield _standardize(is_gap)


def _standardize(term: np.ndarray) -> np.ndarray:
    return (term - term.mean()) / (term.std() or 1)
