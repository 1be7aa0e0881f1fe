"""How often the 95% interval of an importance covers it, by the shape of the features.

    python benchmarks/intervals.py [--sets 100] [--first-seed 0] [--only lognormal]

The truth is the fitted model's importance on many new rows, whose features are redrawn
from their exact conditional law. Data set k of each row is drawn with seed k.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression

from sklearn_condimp import ImportanceWarning, conditional_permutation_importance

SLOPES = np.array([1.0, 0.6, 0.3])
N_NEW = 100_000  # many times the rows that an estimate rests on
N_TREES = 20


class Design(NamedTuple):
    """y is linear in the features, which are a `shape` of equicorrelated normals."""

    shape: Callable[[np.ndarray], np.ndarray]
    model: str = "forest"  # judged out-of-bag, and the others on as many new rows
    n_rows: int = 500
    correlation: float = 0.0


DESIGNS = {
    "normal": Design(np.positive),
    "exponential": Design(lambda z: -log_ndtr(z)),
    "lognormal": Design(np.exp),
    "lognormal, 200 rows": Design(np.exp, n_rows=200),
    "lognormal, 2000 rows": Design(np.exp, n_rows=2000),
    "lognormal, correlated": Design(np.exp, correlation=0.5),
    "lognormal, boosting": Design(np.exp, "boosting"),
    "lognormal, least squares": Design(np.exp, "linear"),
    "lognormal, sigma 1.5": Design(lambda z: np.exp(1.5 * z)),
    "the same, least squares": Design(lambda z: np.exp(1.5 * z), "linear"),
}


def draw(
    design: Design, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The normals behind the features, and y."""
    common, own = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, len(SLOPES)))
    z = np.sqrt(design.correlation) * common + np.sqrt(1 - design.correlation) * own
    return z, design.shape(z) @ SLOPES + rng.normal(size=n_rows)


def exact(design: Design, members: list[Any], rng: np.random.Generator) -> np.ndarray:
    """The members' mean rise in squared error. Each gets a share of the new rows."""
    rho, n_others = design.correlation, len(SLOPES) - 1
    slope = rho / (1 + (n_others - 1) * rho)
    spread = np.sqrt(1 - n_others * slope * rho)
    rises = np.zeros(len(SLOPES))
    for member in members:
        z, y = draw(design, N_NEW // len(members), rng)
        before = np.mean((member.predict(design.shape(z)) - y) ** 2)
        for j in range(len(SLOPES)):
            new = z.copy()
            new[:, j] = rng.normal(slope * (z.sum(axis=1) - z[:, j]), spread)
            rises[j] += np.mean((member.predict(design.shape(new)) - y) ** 2) - before
    return rises / len(members)


def run(design: Design, seed: int) -> tuple[Any, np.ndarray]:
    """The result on one data set, and the truth."""
    rng = np.random.default_rng(seed)
    model = {
        "forest": RandomForestRegressor(N_TREES, random_state=seed),
        "boosting": HistGradientBoostingRegressor(learning_rate=0.3, max_iter=15),
        "linear": LinearRegression(),
    }[design.model]
    z, y = draw(design, design.n_rows, rng)
    model.fit(design.shape(z), y)
    if not (oob := design.model == "forest"):
        z, y = draw(design, design.n_rows, rng)
    with warnings.catch_warnings(action="ignore", category=ImportanceWarning):
        result = conditional_permutation_importance(
            model, design.shape(z), y, oob=oob, random_state=seed
        )
    return result, exact(design, model.estimators_ if oob else [model], rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="data sets per row")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="rows whose name has this text")
    args = parser.parse_args()
    print(f"{'':26} covered  too low  too high  width  within 1.96 errors")
    for name, design in DESIGNS.items():
        if args.only not in name:
            continue
        found = []
        for seed in range(args.first_seed, args.first_seed + args.sets):
            result, truth = run(design, seed)
            low, high = result.confidence_interval()
            margin = 1.96 * result.standard_errors
            is_near = np.abs(result.importances_mean - truth) <= margin
            found.append(
                [high < truth, low > truth, (high - low) / 2 / margin, is_near]
            )
        too_low, too_high, width, plain = np.mean(found, axis=(0, 2))
        print(
            f"{name:26} {1 - too_low - too_high:7.1%} {too_low:8.1%} {too_high:9.1%}"
            f" {width:6.2f} {plain:19.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
