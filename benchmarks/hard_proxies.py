"""How often a useless feature is detected, in designs that are hard to condition on.

    python benchmarks/hard_proxies.py

In each, column 0 is useless given the others. All had a part in tuning the test.
"""

import argparse
from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed
from recovery import importance
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

Rng = np.random.Generator
Data = tuple[np.ndarray, np.ndarray]


def proxy(rng: Rng, Z: np.ndarray, hidden: np.ndarray, noise: float = 0.4) -> Data:
    """Column 0 measures a function of Z, and y follows that function."""
    hidden = (hidden - hidden.mean()) / hidden.std()
    residual, error = rng.normal(size=(2, len(Z)))
    return np.c_[hidden + noise * residual, Z], hidden + 0.5 * error


def spiral(rng: Rng) -> Data:
    Z = rng.normal(size=(1500, 4))
    return proxy(rng, Z, np.sin(np.arctan2(Z[:, 1], Z[:, 0]) + 4 * np.hypot(*Z.T[:2])))


def parity(rng: Rng) -> Data:
    Z = rng.integers(2, size=(1200, 7))
    return proxy(rng, Z, Z[:, :4].sum(axis=1) % 2)


def nearest_shop(rng: Rng) -> Data:
    Z, shops = rng.uniform(size=(1200, 5)), rng.uniform(size=(25, 2))
    return proxy(rng, Z, np.linalg.norm(Z[:, None, :2] - shops, axis=2).min(axis=1))


def spread_of_six(rng: Rng) -> Data:
    Z = rng.normal(size=(1000, 6))
    return proxy(rng, Z, np.ptp(Z, axis=1))


def shift_length(rng: Rng) -> Data:
    Z = rng.uniform(0, 24, size=(1000, 3))
    return proxy(rng, Z, (Z[:, 1] - Z[:, 0]) % 24)


def random_network(rng: Rng) -> Data:
    Z = rng.normal(size=(1000, 10))
    units = np.maximum(Z @ rng.normal(size=(10, 20)), 0)
    return proxy(rng, Z, np.tanh(units @ rng.normal(size=(20, 4)) / 8).sum(axis=1))


def three_codes(rng: Rng) -> Data:
    Z = rng.integers(6, size=(1500, 5))
    return proxy(rng, Z, rng.normal(size=(6, 6, 6))[*Z.T[:3]])


def eligibility(rng: Rng) -> Data:
    """A binary target, from a count of rules on skewed amounts."""
    Z = rng.lognormal(size=(1500, 6))
    X, y = proxy(rng, Z, (Z[:, :3] > Z[:, 3:]).sum(axis=1))
    return X, y > 0


def weekday_with_gaps(rng: Rng) -> Data:
    Z = np.c_[rng.integers(1500, size=1200), rng.normal(size=(1200, 3))]
    X, y = proxy(rng, Z, (Z[:, 0] % 7 > 4) + 0.3 * Z[:, 1])
    X[rng.random(1200) < 0.2, 0] = np.nan
    return X, y


def panel(rng: Rng) -> Data:
    """Forty subjects in order, each with independent, drifting series; no ID."""
    series = lfilter([1], [1, -0.7], rng.normal(size=(5, 40, 20)))
    *X, y = (series + 1.5 * rng.normal(size=(5, 40, 1))).reshape(5, -1)
    return np.transpose(X), y


def checkerboard(rng: Rng) -> Data:
    Z = rng.uniform(size=(1500, 6))
    return proxy(rng, Z, np.floor(5 * Z[:, :2]).sum(axis=1) % 2)


def top_bid(rng: Rng) -> Data:
    """The gap between the highest two of four skewed amounts."""
    Z = rng.lognormal(0, 0.6, size=(1000, 6))
    return proxy(rng, Z, np.diff(np.sort(Z[:, :4])[:, -2:])[:, 0])


def cosine(rng: Rng) -> Data:
    Z = rng.normal(size=(1500, 6))
    a, b = Z[:, :3], Z[:, 3:]
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return proxy(rng, Z, np.sum(a * b, axis=1) / lengths)


def chirp(rng: Rng) -> Data:
    Z = rng.uniform(size=(800, 4))
    return proxy(rng, Z, np.sin(60 * Z[:, 0] ** 2) * (1 + Z[:, 1]))


def random_tree(rng: Rng) -> Data:
    """Sixteen leaves, each split on a column of its own choice."""
    Z, node = rng.normal(size=(1200, 8)), np.ones(1200, dtype=int)
    columns, cuts = rng.integers(8, size=16), rng.normal(0, 0.5, 16)
    for _ in range(4):
        node = 2 * node + (Z[np.arange(1200), columns[node]] > cuts[node])
    return proxy(rng, Z, rng.normal(size=32)[node])


def slopes_by_store(rng: Rng) -> Data:
    store, Z = rng.integers(30, size=1200), rng.normal(size=(1200, 3))
    hidden = np.sum(rng.normal(size=(30, 2))[store] * Z[:, :2], axis=1)
    return proxy(rng, np.c_[store, Z], hidden)


def matches(rng: Rng) -> Data:
    """A binary target, from whether two pairs of codes agree."""
    Z = rng.integers(4, size=(1500, 6))
    X, y = proxy(rng, Z, 1.0 * (Z[:, 0] == Z[:, 1]) + (Z[:, 2] == Z[:, 3]))
    return X, y > 0


def count_of_gaps(rng: Rng) -> Data:
    Z = rng.normal(size=(600, 12))
    Z[rng.random(Z.shape) < 0.25] = np.nan
    return proxy(rng, Z, np.abs(np.isnan(Z).sum(axis=1) - 3.0))


def rounded_price(rng: Rng) -> Data:
    """The cents of a price, beside correlated columns."""
    Z = rng.normal(size=(1500, 1)) + 0.7 * rng.normal(size=(1500, 5))
    Z[:, 0] = np.round(10 + 3 * Z[:, 0], 2)
    return proxy(rng, Z, Z[:, 0] % 1)


def trends(rng: Rng) -> Data:
    """Independent random walks under noise, beside the time itself."""
    walks = rng.normal(0, 0.2, size=(4, 700)).cumsum(axis=1)
    *X, y = walks + rng.normal(0, 0.5, size=(4, 700))
    return np.column_stack([*X, np.arange(700)]), y


def body_mass(rng: Rng) -> Data:
    """A risk that is U-shaped in a ratio of two columns."""
    Z = rng.lognormal(0, 0.15, size=(800, 6))
    return proxy(rng, Z, np.abs(Z[:, 0] / Z[:, 1] ** 2 - 1))


def rush_hour(rng: Rng) -> Data:
    Z = np.c_[rng.integers([24, 7, 12], size=(1500, 3)), rng.normal(size=(1500, 3))]
    return proxy(rng, Z, np.isin(Z[:, 0], [7, 8, 17]) * (Z[:, 1] < 5) + Z[:, 3] / 5)


def tax(rng: Rng) -> Data:
    Z = rng.lognormal(size=(1000, 5))
    return proxy(rng, Z, np.sqrt(np.clip(Z[:, 0] + Z[:, 1] - Z[:, 2], 1, 5)))


def ring(rng: Rng) -> Data:
    """A binary target, from a shell in four columns."""
    Z = rng.normal(size=(1500, 7))
    X, y = proxy(rng, Z, -np.abs(np.linalg.norm(Z[:, :4], axis=1) - 2))
    return X, y > 0


def votes(rng: Rng) -> Data:
    Z = rng.integers(1, 6, size=(900, 9))
    return proxy(rng, Z, 1.0 * ((Z[:, :6] > 3).sum(axis=1) >= 3))


def districts(rng: Rng) -> Data:
    Z, centres = rng.uniform(size=(1200, 6)), rng.uniform(size=(30, 2))
    nearest = np.linalg.norm(Z[:, None, :2] - centres, axis=2).argmin(axis=1)
    return proxy(rng, Z, rng.normal(size=30)[nearest])


def interest(rng: Rng) -> Data:
    Z = rng.uniform(size=(500, 5))
    return proxy(rng, Z, (1 + Z[:, 0]) * (1 + Z[:, 1] / 10) ** (30 * Z[:, 2]))


def weakest_link(rng: Rng) -> Data:
    Z = rng.normal(size=(700, 1)) + rng.normal(size=(700, 8))
    return proxy(rng, Z, Z[:, :3].min(axis=1))


def map_among_many(rng: Rng) -> Data:
    Z = rng.uniform(size=(1000, 25))
    return proxy(rng, Z, np.sin(4 * np.pi * Z[:, 7]) * np.cos(4 * np.pi * Z[:, 19]))


DESIGNS = [
    body_mass,
    rush_hour,
    tax,
    ring,
    votes,
    districts,
    interest,
    weakest_link,
    map_among_many,
    spiral,
    parity,
    nearest_shop,
    spread_of_six,
    shift_length,
    random_network,
    three_codes,
    eligibility,
    weekday_with_gaps,
    panel,
    checkerboard,
    top_bid,
    cosine,
    chirp,
    random_tree,
    slopes_by_store,
    matches,
    count_of_gaps,
    rounded_price,
    trends,
]


def once(design: Callable[[Rng], Data], seed: int) -> tuple[bool, bool]:
    X, y = design(np.random.default_rng(seed))
    kind = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
    forest = kind(50, max_features=0.4, random_state=seed).fit(X, y)
    result = importance(forest, X, y, random_state=seed)
    is_significant = result.pvalues[0] < 0.05
    return is_significant, is_significant and result.is_reliable[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=10, help="data sets per design")
    args = parser.parse_args()
    seeds = range(args.sets)
    print(f"{'':20} significant detected")
    for design in DESIGNS:
        shares = np.mean(Parallel(-1)(delayed(once)(design, s) for s in seeds), axis=0)
        print(f"{design.__name__:20}{shares[0]:12.2f}{shares[1]:9.2f}", flush=True)


if __name__ == "__main__":
    main()
