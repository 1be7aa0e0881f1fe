"""A regression on any subset of the features, for each projected tree.

Cell means are flat, so they miss a part of every slope, and the more so the more
features are known. That would shift shares from features that act jointly to those
that act alone. So the cells average only what this trend leaves.

The trend is a ridge regression on lines, curves and products, plus a random effect for
the levels of each feature that has many.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtr

from .._core.linalg import factorize, solve
from .._core.records import Nodes
from .._data.dataset import Partition
from .._data.table import Table
from .._regression.design import Column, Design
from .._regression.solver import (
    DETERMINED,
    Regression,
    Rows,
    orthonormal,
    residualize,
    stack,
    standardize,
)

# Of lines and of curves, and half as many products. The trend is solved for each tree
# and subset, at the cube of their number.
_MAX_TERMS = 64
_MAX_COLUMNS = 256  # of one feature. Of a text's words, the rarer seldom earn a term.
# The false discovery rate among curves and levels. They are chosen on all rows, so a
# false one flatters the out-of-bag error of its feature.
_FDR = 0.05
# A product's t-value must pass this. Few of thousands do by chance, so choosing them on
# all rows does not flatter the out-of-bag error.
_MIN_T = 4.0
# Cosines of a column's ranks follow steps and waves. Lower ones are nearly its line and
# its bend, and the cells follow finer detail.
_FREQUENCIES = np.arange(3, 9)
# Of the normal scores. Plain ranks, at 1, crowd the tails, where a wave goes on.
_STRETCH = 1.5
_RIDGE = 2.0  # in rows. It settles collinear terms, and tames a trend on few rows.
_FEW_LEVELS = 5  # unshrunk means of more would fit the noise of the unknown features
_N_SWEEPS = 2  # of backfitting. The cells take up what is left.


class Member(NamedTuple):
    """A tree and its rows. No cut or value depends on the y of a judged row."""

    nodes: Nodes
    donors: np.ndarray  # int32
    values: np.ndarray  # (n_donors, n_outputs): what the tree or the model predicts
    judged: np.ndarray  # int32


class _Terms(NamedTuple):
    """Terms that enter together."""

    values: np.ndarray  # (n_rows, n_terms), standardized
    features: tuple[int, int]  # those that they need, which differ only for a product
    penalty: float = 0.0  # in units of a term's sum of squares


class Trend:
    """The regressions of the `members`' values, with the rows' `weights` as donors.

    `factors` holds the levels of the features that have many.
    """

    def __init__(
        self,
        table: Table,
        feature_of: np.ndarray,
        factors: dict[int, Partition],
        members: Sequence[Member],
        weights: np.ndarray,
    ) -> None:
        # Both have a column per member, which is 0 outside its donors.
        shape = len(weights), len(members), members[0].values.shape[1]
        self._weights = np.zeros((*shape[:2], 1), dtype=np.float32)
        self._values = np.zeros(shape, dtype=np.float32)
        for k, member in enumerate(members):
            self._weights[member.donors, k, 0] = weights[member.donors]
            self._values[member.donors, k] = member.values
        self._is_judged = (self._weights == 0).swapaxes(0, 1).astype(np.float32, "C")
        self._odds = 1 / self._is_judged.mean() - 1  # of being a donor
        weighted = self._weights * self._values
        self._means = weighted.sum(axis=0) / self._weights.sum(axis=0)

        # The terms are chosen on all the members' donors as one sample.
        pooled = self._weights.mean(axis=1, dtype=np.float64)
        blocks, features = _choose_terms(
            *_candidates(table, feature_of),
            factors,
            weighted.mean(axis=1) / pooled.clip(1e-300),
            Rows(pooled[:, 0] / pooled.mean()),
        )
        self._factors = {j: _RandomEffect(factors[j], self._weights) for j in features}
        terms = stack([block.values for block in blocks])
        sizes = [block.values.shape[1] for block in blocks]
        self._needs = np.repeat([block.features for block in blocks], sizes, axis=0)
        penalties = np.repeat([block.penalty for block in blocks], sizes)
        self._terms = terms.T.astype(np.float32)
        self._moments = self._terms @ weighted.reshape(len(weights), -1)
        self._grams = []
        for member in members:
            rows = Rows(weights[member.donors])
            scaled = rows.scale(terms[member.donors])
            products = np.asfortranarray(scaled.T @ scaled)
            ridge = _RIDGE + penalties * products.diagonal()
            self._grams.append(products + np.diag(ridge))

    def predict(self, known: np.ndarray, strength: float) -> np.ndarray:
        """Return each member's trend in the `known` features, a mask.

        It has shape (n_members, n_rows, n_outputs). `strength` scales its departures
        from the member's mean.
        """
        is_known = np.append(known & (strength > 0), True)
        used = np.flatnonzero(is_known[self._needs].all(axis=1))
        terms, moments = self._terms[used], self._moments[used]
        choleskys = [
            factorize(products.T[np.ix_(used, used)].T, np.zeros(len(used)))
            for products in self._grams
        ]

        def fit(moments: np.ndarray) -> np.ndarray:
            pairs = zip(choleskys, np.hsplit(moments, len(choleskys)), strict=True)
            slopes = np.hstack([solve(*pair) for pair in pairs])
            return (terms.T @ slopes.astype(np.float32)).reshape(self._values.shape)

        trend = fit(moments)
        if factors := [f for feature, f in self._factors.items() if is_known[feature]]:
            effects = [np.zeros_like(trend) for _ in factors]
            for _ in range(_N_SWEEPS):
                residuals = self._values - trend
                for k, factor in enumerate(factors):
                    residuals += effects[k]
                    effects[k] = factor.fit(residuals)
                    residuals -= effects[k]
                trend = sum(effects[1:], effects[0])
                taken = terms @ (self._weights * trend).reshape(len(trend), -1)
                trend = trend + fit(moments - taken)
        trend *= np.float32(strength)
        trend += (1 - strength) * self._means
        return np.ascontiguousarray(trend.swapaxes(0, 1))

    def variance(self, trends: np.ndarray) -> np.ndarray:
        """Return each row's sampling variance of the mean of `predict`'s `trends`.

        It is the delete-d jackknife over the members that judge the row, summed over
        the outputs.
        """
        counts = self._is_judged.sum(axis=0)
        means = (trends * self._is_judged).sum(axis=0) / counts.clip(1)
        squares = (np.square(trends - means) * self._is_judged).sum(axis=0)
        return self._odds * (squares / (counts - 1).clip(1)).sum(axis=1)


class _RandomEffect:
    """The shrunk means of a factor's levels. `weights` are (n_rows, n_members, 1)."""

    def __init__(self, factor: Partition, weights: np.ndarray) -> None:
        self._factor, self._weights = factor, weights
        self._sizes = factor.sums(weights[:, :, 0])[:, :, np.newaxis]
        self._n_levels = int(np.count_nonzero(self._sizes))
        self._degrees = max(int(np.count_nonzero(weights) - self._n_levels), 1)

    def fit(self, values: np.ndarray) -> np.ndarray:
        """Return the fitted `values`, which are (n_rows, n_members, n_outputs).

        The variances within and between the levels come from a one-way ANOVA.
        """
        sizes, weighted = self._sizes, (self._weights * values).reshape(len(values), -1)
        totals = self._factor.sums(weighted).reshape(-1, *values.shape[1:])
        between = float(np.sum(totals**2 / sizes.clip(1e-300)))
        noise = max(float(np.vdot(weighted, values)) - between, 0) / self._degrees
        signal = max(between - self._n_levels * noise, 0) / sizes.sum()
        means = signal * totals / (signal * sizes + noise).clip(1e-300)
        return means.astype(np.float32).take(self._factor.labels, axis=0)


def without_unlearned_levels(
    member: Member,
    factors: Iterable[Partition],
    predictions: np.ndarray,
    weights: np.ndarray,
) -> Member:
    """Take from a tree's values the effects of levels that the model has not learned.

    A deep tree holds the y of its bag, and so the mean of every level, though on new
    rows the forest may show little of it. `predictions` (n_rows, n_outputs) are the
    model's on new rows, where `weights` are positive.
    """
    excess, as_donor = np.zeros_like(predictions), np.zeros((len(weights), 1, 1))
    excess[member.donors] = member.values - predictions[member.donors]
    as_donor[member.donors, 0, 0] = weights[member.donors]
    left = excess[:, np.newaxis]
    for factor in factors if as_donor.any() else ():
        left = left - _RandomEffect(factor, as_donor).fit(left)
    return member._replace(values=member.values - (excess - left[:, 0])[member.donors])


def _candidates(table: Table, feature_of: np.ndarray) -> tuple[Design, np.ndarray]:
    """Encode each feature's densest columns, and return their features too."""
    order = np.argsort(-(table.values != 0).sum(axis=0), kind="stable")
    by_feature = [order[feature_of[order] == j] for j in np.unique(feature_of)]
    kept = np.concatenate([columns[:_MAX_COLUMNS] for columns in by_feature])
    table = Table(table.values[:, kept], table.unordered[kept], table.is_float[kept])
    return Design(table, np.ones(len(kept), dtype=bool)), feature_of[kept]


def _choose_terms(
    design: Design,
    feature_of: np.ndarray,
    factors: dict[int, Partition],
    y: np.ndarray,
    rows: Rows,
) -> tuple[list[_Terms], list[int]]:
    """Return the terms and the keys of `factors` that explain `y` (n_rows, n_outputs).

    Each candidate is tested alone, so that a proxy gets the terms of its original. The
    first term is the constant, whose feature is -1.
    """

    def residuals(blocks: list[_Terms]) -> np.ndarray:
        terms = [block.values for block in blocks[1:]]
        return rows.scale(Regression.linear(terms, design.n_rows, rows).residuals(y))

    def lines(j: int) -> np.ndarray:
        return design[j].ranked

    features = feature_of.tolist()
    n_dummies = [
        0 if c.is_number else c.n_levels - 1
        for c in (design[j] for j in range(len(features)))
    ]
    # The random effect stands for a category's dummies, whoever made them.
    replaced = {j for j in factors if (feature_of == j) @ n_dummies >= _FEW_LEVELS}
    columns = [
        j
        for j, feature in enumerate(features)
        if design[j].is_number or (n_dummies[j] and feature not in replaced)
    ]
    blocks = [_Terms(np.ones((design.n_rows, 1)), (-1, -1))]
    kept = columns
    if sum(lines(j).shape[1] for j in columns) > _MAX_TERMS:
        centred = residuals(blocks)
        tests = [_test(orthonormal(lines(j)).T @ centred, centred) for j in columns]
        kept = [columns[k] for k in _discoveries(tests, _MAX_TERMS)]
    blocks += [_Terms(lines(j), (features[j],) * 2) for j in kept]

    left = residuals(blocks)
    bases = [(j, f) for j in columns if design[j].is_number for f in (_bends, _waves)]
    tests = [_test(basis(design[j]).T @ left, left) for j, basis in bases]
    for k in _discoveries(tests, _MAX_TERMS):
        j, basis = bases[k]
        # Empirical Bayes: F, less 1, is the signal's variance over the noise's.
        penalty = 1 / (tests[k].ratio - 1)
        blocks.append(
            _Terms(standardize(basis(design[j])), (features[j],) * 2, penalty)
        )

    # A bend may matter in a product alone, as the spread of another feature's effect.
    bends = [
        _Terms(standardize(design[j].scores[:, np.newaxis] ** 2), (features[j],) * 2)
        for j in kept
        if design[j].is_number
    ]
    blocks += _products(blocks + bends, rows.scale(residuals(blocks)))

    left = residuals(blocks)
    tests = [_test((f.sums(left).T / f.sizes**0.5).T, left) for f in factors.values()]
    clear = _discoveries(tests, np.inf)
    return blocks, [j for k, j in enumerate(factors) if k in clear or j in replaced]


def each_column(table: Table) -> Iterator[np.ndarray]:
    """Iterate over the columns of a dense or sparse table as vectors."""
    if not sparse.issparse(table.values):
        return iter(table.values.T)
    cells = table.values.tocsc()
    return (cells[:, [j]].toarray().ravel() for j in range(cells.shape[1]))


def find_factors(
    table: Table, feature_of: np.ndarray, n_units: int
) -> dict[int, Partition]:
    """Return the levels of each feature that has many, with two units each on average.

    A level is a distinct row of the feature's columns, so any encoding gives the same.
    A unit is a subject, or a row with its copies.
    """
    n_rows = table.values.shape[0]
    labels = dict.fromkeys(feature_of.tolist(), np.zeros(n_rows, dtype=np.int64))
    for feature, column in zip(feature_of.tolist(), each_column(table), strict=True):
        if feature in labels:
            pairs = labels[feature] * n_rows + np.unique(column, return_inverse=True)[1]
            labels[feature] = np.unique(pairs, return_inverse=True)[1]
            if labels[feature].max() >= n_units / 2:
                del labels[feature]
    return {j: Partition(of) for j, of in labels.items() if of.max() >= _FEW_LEVELS}


def _bends(column: Column) -> np.ndarray:
    """Return an orthonormal basis for a parabola and for the column's own scale."""
    return _beyond(column.ranked, stack([column.scores**2, column.linear]))


def _waves(column: Column) -> np.ndarray:
    """Return an orthonormal basis for the cosines of the column's ranks."""
    angles = np.pi * ndtr(column.scores / _STRETCH)
    cosines = np.cos(np.outer(angles, _FREQUENCIES))
    return _beyond(stack([column.ranked, column.scores**2]), cosines)


def _beyond(earlier: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis for what `terms` add to the `earlier` ones."""
    least = DETERMINED * len(terms)
    basis = orthonormal(standardize(earlier), least)
    return orthonormal(residualize(standardize(terms), basis), least)


class _Test(NamedTuple):
    ratio: float  # F: about 1 by chance
    pvalue: float
    n_terms: int


def _test(coordinates: np.ndarray, residuals: np.ndarray) -> _Test:
    """Test the residuals' coordinates (n_terms, n_outputs) in an orthonormal basis."""
    variance = np.mean(residuals**2)
    if not (coordinates.size and variance):
        return _Test(0.0, 1.0, len(coordinates))
    ratio, size = np.mean(coordinates**2) / variance, coordinates.size
    return _Test(ratio, chdtrc(size, ratio * size), len(coordinates))


def _discoveries(tests: list[_Test], max_terms: float) -> list[int]:
    """Return the places of the tests that Benjamini and Hochberg's rule rejects."""
    order = sorted(range(len(tests)), key=lambda k: (tests[k].pvalue, -tests[k].ratio))
    while order and tests[order[-1]].pvalue > _FDR * len(order) / len(tests):
        order.pop()
    n_terms = np.cumsum([tests[k].n_terms for k in order])
    return order[: np.count_nonzero(n_terms <= max_terms)]


def _products(blocks: list[_Terms], residuals: np.ndarray) -> list[_Terms]:
    """Return the products of two terms that follow `residuals` (n_rows, n_outputs)."""
    terms = stack([block.values for block in blocks])
    features = [block.features[0] for block in blocks for _ in block.values.T]
    t_values = np.zeros((len(features), len(features)))
    for column in residuals.T:
        weighted = terms.T * column
        errors = np.sqrt(weighted**2 @ terms**2).clip(1e-300)
        t_values = np.maximum(t_values, np.abs(weighted @ terms) / errors)
    first, second = np.nonzero(np.triu(t_values > _MIN_T))
    best = np.argsort(-t_values[first, second], kind="stable")[: _MAX_TERMS // 2]
    return [
        _Terms(terms[:, [i]] * terms[:, [j]], (features[i], features[j]))
        for i, j in zip(first[best], second[best], strict=True)
    ]
