"""Simulated designs in which each column's conditional distribution is known.

The exact importance redraws a column from it, where the library must make do with
exchanging rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit, ndtri
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

Rng = np.random.Generator


@dataclass(frozen=True)
class Design:
    """y uses the dependent columns in `used`, and not those in `proxies`."""

    draw: Callable[[int, Rng], tuple[np.ndarray, np.ndarray]]
    redraw: Callable[[np.ndarray, int, Rng], np.ndarray]
    used: list[int]
    proxies: list[int]
    n_rows: int = 1000
    forest: dict[str, Any] = field(default_factory=dict)
    observe: Callable[[np.ndarray], np.ndarray] = np.asarray
    classify: bool = False

    def fit(self, X: np.ndarray, y: np.ndarray, n_trees: int, seed: int) -> Any:
        kind = RandomForestClassifier if self.classify else RandomForestRegressor
        return kind(n_trees, random_state=seed, **self.forest).fit(X, y)


def gaussian(
    correlation: np.ndarray, slopes: np.ndarray, missing: float = 0, **rest: Any
) -> Design:
    """y is linear in normal columns, of which a share is then missing at random."""
    root, precision = np.linalg.cholesky(correlation), np.linalg.inv(correlation)

    def draw(n: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        X = rng.normal(size=(n, len(slopes))) @ root.T
        y = X @ slopes + rng.normal(size=n)
        X[rng.random(X.shape) < missing] = np.nan
        return X, (y > 0) if rest.get("classify") else y

    def redraw(X: np.ndarray, j: int, rng: Rng) -> np.ndarray:
        noise = rng.normal(size=len(X))
        if not missing:
            mean = X[:, j] - X @ precision[j] / precision[j, j]
            return mean + noise / np.sqrt(precision[j, j])
        seen = ~np.isnan(X) & (correlation[j] != 0)
        seen[:, j] = False
        patterns, pattern = np.unique(seen, axis=0, return_inverse=True)
        for k, given in enumerate(patterns):
            rows = pattern.ravel() == k
            beta = np.linalg.solve(correlation[given][:, given], correlation[given, j])
            spread = np.sqrt(1 - correlation[j, given] @ beta)
            noise[rows] = X[rows][:, given] @ beta + spread * noise[rows]
        return np.where(rng.random(len(X)) < missing, np.nan, noise)

    return Design(draw, redraw, **rest)


def block(**rest: Any) -> Design:
    correlation = np.eye(12)
    correlation[:6, :6] += 0.9 * (1 - np.eye(6))
    slopes = np.array([10, 10, 7, 7, 0, 0] * 2)
    return gaussian(correlation, slopes, used=[0, 1, 2, 3], proxies=[4, 5], **rest)


def chain(n_columns: int = 50, **rest: Any) -> Design:
    lags = np.abs(np.subtract.outer(np.arange(n_columns), np.arange(n_columns)))
    used = [2, 7, 12, 17]
    proxies = [j + step for j in used for step in (-1, 1)]
    slopes = np.isin(np.arange(n_columns), used).astype(float)
    rest.setdefault("forest", {"max_features": 1 / 3})
    return gaussian(0.8**lags, slopes, used=used, proxies=proxies, **rest)


def clusters(n_clusters: int, n_columns: int, **rest: Any) -> Design:
    """Rows scatter round a few centres, and y adds up the first two columns."""
    centres = np.random.default_rng(0).normal(size=(n_clusters, n_columns))
    spread = 0.3

    def draw(n: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        X = rng.normal(centres[rng.integers(n_clusters, size=n)], spread)
        return X, 2 * (X[:, 0] + X[:, 1]) + 0.5 * rng.normal(size=n)

    def redraw(X: np.ndarray, j: int, rng: Rng) -> np.ndarray:
        offsets = np.delete(X[:, np.newaxis] - centres, j, axis=2) / spread
        log_odds = -0.5 * np.sum(offsets**2, axis=2)
        chosen = np.argmax(log_odds + rng.gumbel(size=log_odds.shape), axis=1)
        return rng.normal(centres[chosen, j], spread)

    return Design(draw, redraw, [0, 1], list(range(2, n_columns)), **rest)


@dataclass(frozen=True)
class Root:
    """An independent column, as equally likely values."""

    values: np.ndarray


@dataclass(frozen=True)
class Child:
    """A column that is normal, or else 0 or 1, given the roots before it."""

    mean: Callable[[np.ndarray], np.ndarray]
    spread: Callable[[np.ndarray], Any] | None

    def draw(self, x: np.ndarray, rng: Rng) -> np.ndarray:
        if self.spread is None:
            return rng.random(x.shape[1:]) < self.mean(x)
        return self.mean(x) + self.spread(x) * rng.normal(size=x.shape[1:])

    def log_density(self, value: np.ndarray, x: Any) -> np.ndarray:
        if self.spread is None:
            return np.log(np.where(value, self.mean(x), 1 - self.mean(x)))
        return -0.5 * ((value - self.mean(x)) / self.spread(x)) ** 2 - np.log(
            self.spread(x)
        )


@dataclass(frozen=True)
class Gapped(Child):
    """A positive child, recorded with a `chance` and otherwise given as `fill`."""

    chance: Callable[[np.ndarray], np.ndarray]
    fill: float

    def draw(self, x: np.ndarray, rng: Rng) -> np.ndarray:
        is_recorded = rng.random(x.shape[1:]) < self.chance(x)
        return np.where(is_recorded, super().draw(x, rng), self.fill)

    def log_density(self, value: np.ndarray, x: Any) -> np.ndarray:
        recorded = np.log(self.chance(x)) + super().log_density(value, x)
        return np.where(value > 0, recorded, np.log1p(-self.chance(x)))


def network(
    roots: list[Root], children: list[Child], signal: Callable, **rest: Any
) -> Design:
    """Roots, then their children, and y = signal + noise of spread 0.5."""

    def draw(n: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        x = np.array([rng.choice(root.values, n) for root in roots], dtype=float)
        x = np.vstack([x, *(child.draw(x, rng) for child in children)])
        return x.T.copy(), signal(x) + 0.5 * rng.normal(size=n)

    def redraw(X: np.ndarray, j: int, rng: Rng) -> np.ndarray:
        if j >= len(roots):
            return children[j - len(roots)].draw(X.T, rng)
        x = list(X.T[:, :, np.newaxis])
        x[j] = roots[j].values[np.newaxis]
        log_odds = np.zeros((len(X), len(roots[j].values)))
        for child, value in zip(children, x[len(roots) :], strict=True):
            log_odds += child.log_density(value, x)
        mass = np.exp(log_odds - log_odds.max(axis=1, keepdims=True)).cumsum(axis=1)
        chosen = (mass < rng.random((len(X), 1)) * mass[:, -1:]).sum(axis=1)
        return roots[j].values[chosen]

    return Design(draw, redraw, **rest)


def noisy(mean: Callable, spread: float = 0.3) -> Child:
    return Child(mean, lambda x: spread)


NORMAL = Root(ndtri((np.arange(2000) + 0.5) / 2000))
LOGNORMAL = Root(np.exp(0.7 * NORMAL.values))
ORDER = np.array([0, 3, 1, 4, 2])
SHUFFLED = np.array([5, 0, 9, 3, 11, 7, 1, 8, 4, 10, 2, 6]) / 3
OFFSETS = np.random.default_rng(0).normal(size=100)
FEW = {"forest": {"max_features": 1}, "n_rows": 2000}


def gapped(fill: float) -> Design:
    """One root sets two children's values, and the other whether they are recorded."""
    child = Gapped(lambda x: 6 + x[0], lambda x: 0.3, lambda x: expit(3 * x[1]), fill)
    return network(
        [NORMAL] * 2,
        [child] * 2,
        lambda x: x[0] + 2 * x[1] + np.where(x[2] > 0, x[2] - 5, 0),
        used=[0, 1, 2],
        proxies=[3],
        **FEW,
    )


def long_totals(n_parts: int, **rest: Any) -> Design:
    """Columns 0 and 1 are noisy sums of all the others, and y uses column 0 alone."""
    correlation = np.eye(n_parts + 2)
    correlation[:2, 2:] = correlation[2:, :2] = np.sqrt(0.9 / n_parts)
    correlation[0, 1] = correlation[1, 0] = 0.9
    slopes = 3.0 * (np.arange(n_parts + 2) == 0)
    forest = {"max_features": 1 / 3}
    return gaussian(correlation, slopes, used=[0], proxies=[1], forest=forest, **rest)


def levels_of(count: int) -> Root:
    return Root(np.arange(count))


def _tariff(x: np.ndarray) -> np.ndarray:
    return np.where(x[0] > 0, np.where(x[1] > 0, 2, -1), x[2] > 0.5)


def _distort(X: np.ndarray) -> np.ndarray:
    X = X.copy()
    X[:, ::2] = np.exp(1.5 * X[:, ::2])
    X[:, 1::2] = np.sinh(2 * X[:, 1::2])
    return X


SHALLOW = {"min_samples_leaf": 20, "max_features": 4}
STATED = {
    "block, n=300": block(n_rows=300),
    "block, n=1000": block(),
    "block, n=10000": block(n_rows=10_000),
    "block, n=300, leaves of 20": block(n_rows=300, forest=SHALLOW),
    "block, n=1000, leaves of 20": block(forest=SHALLOW),
    "block, n=10000, leaves of 20": block(n_rows=10_000, forest=SHALLOW),
    "curved": network(
        [NORMAL] * 4,
        [
            noisy(lambda x: x[0] ** 2),
            noisy(lambda x: np.sin(2 * x[1])),
            noisy(lambda x: x[2] * x[3]),
            noisy(lambda x: np.abs(x[1])),
        ],
        lambda x: x[0] ** 2 + 2 * np.sin(2 * x[1]) + 1.5 * x[2] * x[3] + 2 * x[7],
        used=[7],
        proxies=[4, 5, 6],
        n_rows=3000,
    ),
    "total": network(
        [NORMAL] * 2,
        [noisy(lambda x: x[0] + x[1])],
        lambda x: x[0],
        used=[0],
        proxies=[1, 2],
        **FEW,
    ),
    "levels": network(
        [levels_of(2), levels_of(5)],
        [noisy(lambda x: 2 * x[0], 0.5), noisy(lambda x: ORDER[x[1].astype(int)], 0.5)],
        lambda x: 2 * x[0] + ORDER[x[1].astype(int)] + 2 * x[2],
        used=[2],
        proxies=[3],
    ),
    "chain": chain(),
}
HARDER = {
    "skewed, heavy tails": replace(block(), observe=_distort),
    "missing values": block(missing=0.15),
    "classification": block(classify=True),
    "more columns than rows": chain(400, n_rows=200),
    "binary columns": network(
        [NORMAL] * 2,
        [Child(lambda x, k=k: expit(3 * x[0] + k * x[1]), None) for k in (-2, 0, 2)],
        lambda x: x[0] + x[1] + 2 * x[2],
        used=[0, 1, 2],
        proxies=[3, 4],
        **FEW,
    ),
    "unordered levels": network(
        [levels_of(12)] * 2,
        [noisy(lambda x, j=j: SHUFFLED[x[j].astype(int)], 0.5) for j in (0, 1)],
        lambda x: SHUFFLED[x[0].astype(int)] + x[3],
        used=[0, 3],
        proxies=[1, 2],
        **FEW,
    ),
    "dependent spread": network(
        [NORMAL] * 2,
        [Child(lambda x: 0 * x[0], lambda x, j=j: np.exp(0.8 * x[j])) for j in (0, 1)],
        lambda x: 2 * x[0] + np.log(np.abs(x[3]) + 0.1),
        used=[0, 3],
        proxies=[1, 2],
        **FEW,
    ),
    "skewed total": network(
        [LOGNORMAL] * 3,
        [noisy(lambda x: x[0] + x[1] + x[2])],
        lambda x: 2 * np.log(x[0]),
        used=[0],
        proxies=[1, 2, 3],
        **FEW,
    ),
    "ratio": network(
        [LOGNORMAL] * 2,
        [Child(lambda x: x[0] / x[1], lambda x: 0.2 * x[0] / x[1])],
        lambda x: 2 * np.log(x[0]),
        used=[0],
        proxies=[1, 2],
        **FEW,
    ),
    "useless factors of a product": network(
        [NORMAL] * 2,
        [noisy(lambda x: x[0] * x[1])],
        lambda x: 2 * x[2],
        used=[2],
        proxies=[0, 1],
        **FEW,
    ),
    "useless product of factors": network(
        [NORMAL] * 2,
        [noisy(lambda x: x[0] * x[1])],
        lambda x: x[0] + x[1] + x[0] * x[1],
        used=[0, 1],
        proxies=[2],
        **FEW,
    ),
    "step interaction": network(
        [NORMAL] * 3,
        [noisy(lambda x: np.where(x[2] > 0.5, x[0], x[1]))] * 2,
        lambda x: np.where(x[2] > 0.5, x[0], x[1]) + x[3],
        used=[3],
        proxies=[4],
        **FEW,
    ),
    "tariff": network(
        [NORMAL] * 6,
        [noisy(_tariff), noisy(lambda x: _tariff(x[3:]))],
        lambda x: 2 * _tariff(x) + 2 * x[7],
        used=[7],
        proxies=[6],
        forest={"max_features": 3},
        n_rows=2000,
    ),
    "exclusive or": network(
        [levels_of(2)] * 2 + [NORMAL],
        [noisy(lambda x: 1.0 * (x[0] != x[1]) + 0.5 * x[2])] * 2,
        lambda x: 2.0 * (x[0] != x[1]) + 2 * x[3],
        used=[3],
        proxies=[2, 4],
        **FEW,
    ),
    "maximum": network(
        [NORMAL] * 3,
        [noisy(lambda x: np.maximum(np.maximum(x[0], x[1]), x[2]))] * 2,
        lambda x: np.maximum(np.maximum(x[0], x[1]), x[2]) + x[3],
        used=[3],
        proxies=[4],
        **FEW,
    ),
    "narrow stripes": network(
        [NORMAL],
        [noisy(lambda x: np.floor(4 * x[0]) % 2 + x[0])] * 2,
        lambda x: 2 * (np.floor(4 * x[0]) % 2) + 2 * x[1],
        used=[1],
        proxies=[2],
        **FEW,
    ),
    "offsets of 100 sites": network(
        [levels_of(100)],
        [noisy(lambda x: OFFSETS[x[0].astype(int)])] * 2,
        lambda x: 2 * OFFSETS[x[0].astype(int)] + 2 * x[1],
        used=[1],
        proxies=[2],
        **FEW,
    ),
    "seasons": network(
        [levels_of(1000)],
        [noisy(lambda x: np.sin(x[0] / 16))] * 2,
        lambda x: 2 * np.sin(x[0] / 16) + 2 * x[1],
        used=[1],
        proxies=[2],
        **FEW,
    ),
    "surface over a map": network(
        [NORMAL] * 2,
        [noisy(lambda x: np.sin(3 * x[0]) * np.cos(3 * x[1]), 0.2)] * 2,
        lambda x: 2 * np.sin(3 * x[0]) * np.cos(3 * x[1]) + 2 * x[2],
        used=[2],
        proxies=[3],
        **FEW,
    ),
    "absolute difference": network(
        [NORMAL] * 2,
        [noisy(lambda x: np.abs(x[0] - x[1]), 0.2)] * 2,
        lambda x: 2 * np.abs(x[0] - x[1]) + 2 * x[2],
        used=[2],
        proxies=[3],
        **FEW,
    ),
    "one factor, 80 columns": gaussian(
        0.4 * np.eye(80) + 0.6,
        2.0 * (np.arange(80) < 3),
        used=[0, 1, 2],
        proxies=list(range(3, 15)),
        forest={"max_features": "sqrt"},
    ),
    "zeros set by another column": gapped(0),
    "gaps set by another column": gapped(np.nan),
    "totals of 100, n=400": long_totals(100, n_rows=400),
    "totals of 100, n=2000": long_totals(100, n_rows=2000),
    "8 clusters": clusters(8, 6, forest={"max_features": 2}),
    "30 clusters": clusters(30, 8, forest={"max_features": 3}, n_rows=2000),
}
DESIGNS = STATED | HARDER


def exact_importances(
    design: Design,
    forest: Any,
    latent: np.ndarray,
    y: np.ndarray,
    rng: Rng,
    held_out: bool = False,
) -> np.ndarray:
    """The per-tree importance of the used columns and proxies; 0 for the others."""
    X = design.observe(latent).astype(np.float32)
    importances = np.zeros(X.shape[1])
    bags = [
        held_out | (np.bincount(bag, minlength=len(X)) == 0)
        for bag in forest.estimators_samples_
    ]
    for j in design.used + design.proxies:
        versions = []
        for _ in range(4):
            redrawn = latent.copy()
            redrawn[:, j] = design.redraw(latent, j, rng)
            versions.append(design.observe(redrawn).astype(np.float32))
        for t, (tree, rows) in enumerate(zip(forest.estimators_, bags, strict=True)):
            # With labels 0 and 1, the squared error is the misclassification rate.
            after, before = (
                np.mean((tree.predict(data[rows], check_input=False) - y[rows]) ** 2)
                for data in (versions[t % 4], X)
            )
            importances[j] += (after - before) / len(bags)
    return importances
