"""How often a useless feature is credited, in designs that the rule was not tuned on.

    python benchmarks/hard_proxies.py

In each, column 0 is useless given the others. These were written once the rule was
settled; do not tune on them, or else write new ones.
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
    own, error = rng.normal(size=(2, len(Z)))
    return np.c_[hidden + noise * own, Z], hidden + 0.5 * error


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


DESIGNS = [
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
    seeds = range(parser.parse_args().sets)
    print(f"{'':20} significant credited")
    for design in DESIGNS:
        shares = np.mean(Parallel(-1)(delayed(once)(design, s) for s in seeds), axis=0)
        print(f"{design.__name__:20}{shares[0]:12.2f}{shares[1]:9.2f}", flush=True)


if __name__ == "__main__":
    main()
