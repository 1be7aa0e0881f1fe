"""How often the effects' intervals and bands cover the truth, and what they cost.

    python benchmarks/effects.py [slopes | curves | linear | cost] [--tuning]

Needs the `test` extra. Every case has its own seed. See `learned.py`.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import learned
import numpy as np
import pandas as pd
import speed_tables
from joblib import Parallel, delayed
from recovery import importance
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp._inference.effects import EffectFitter

CURVES: dict[str, Callable] = {
    "line": lambda x: x,
    "U": lambda x: x**2 / 2,
    "step": lambda x: 1.0 * (x > 0.3),
    "saturation": lambda x: np.tanh(2 * x),
    "flat": np.zeros_like,
}


def effects(X: np.ndarray, y: np.ndarray, seed: int, **options: Any) -> Any:
    forest = RandomForestRegressor(30, max_features=1 / 3, random_state=seed).fit(X, y)
    return importance(forest, X, y, random_state=seed, **options).effects


def learned_case(name: str, seed: int, shape: Callable) -> tuple[Any, np.ndarray]:
    """y follows a curve in a learned column, and what the others predict of that."""
    case = learned.learned_proxy(name, seed)
    (j,), (mean, _) = case.useless, case.law
    X, rng = case.X, np.random.default_rng([seed, *name.encode(), 2])
    x = X[:, j] = (X[:, j] - X[:, j].mean()) / X[:, j].std()
    y = shape(x) + mean / mean.std() + 0.5 * rng.normal(size=len(x))
    return effects(X, y, seed, features=[j]), x


def _slope(name: str, seed: int) -> dict:
    slope = [0, 0.2, 1][seed % 3]
    row = learned_case(name, seed, lambda x: slope * x)[0].to_frame().iloc[0]
    covers = row.ci_low <= slope <= row.ci_high
    z = (row.estimate - slope) / row.standard_error
    return {"table": name, "slope": slope, "covers": covers, "z": z}


def slopes(tables: dict) -> None:
    calls = (delayed(_slope)(name, seed) for name in tables for seed in range(24))
    found = pd.DataFrame(Parallel(-1)(calls))
    for key in "table", "slope":
        print(found.groupby(key)[["covers", "z"]].mean().round(2))
    print(f"all: {found.covers.mean():.3f} of {len(found)}")


def _band(name: str, seed: int, kind: str) -> dict:
    found, x = learned_case(name, seed, shape := CURVES[kind])
    curve = found.curve(found.features[0])
    truth = shape(curve["values"]) - shape(x).mean()
    covers = (curve.ci_low <= truth) & (truth <= curve.ci_high)
    width = np.mean(curve.ci_high - curve.ci_low)
    return {"curve": kind, "covers": covers.mean(), "width": width}


def curves(tables: dict) -> None:
    cases = ((n, s, kind) for n in tables for s in range(6) for kind in CURVES)
    found = pd.DataFrame(Parallel(-1)(delayed(_band)(*case) for case in cases))
    print(found.groupby("curve").mean().round(3))


def _beside_least_squares(n_rows: int, seed: int) -> np.ndarray:
    """Six columns that all correlate at 0.9, of which the first three are causes."""
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(6), 0.9 + 0.1 * np.eye(6), n_rows)
    y = X[:, :3].sum(axis=1) + rng.normal(size=n_rows)
    design = np.c_[X, np.ones(n_rows)]
    slopes, (squares,), *_ = np.linalg.lstsq(design, y, rcond=None)
    errors = np.sqrt(
        np.linalg.inv(design.T @ design).diagonal() * squares / (n_rows - 7)
    )
    table = effects(X, y, seed).to_frame()
    gaps = (table.estimate - slopes[:6]).abs()
    return np.array(
        [table.estimate, gaps / errors[:6], table.standard_error / errors[:6]]
    )


def linear(tables: dict) -> None:
    for n_rows in 200, 2000:
        calls = (delayed(_beside_least_squares)(n_rows, seed) for seed in range(15))
        estimates, gaps, ratios = np.stack(Parallel(-1)(calls), axis=1)
        print(
            f"{n_rows} rows: causes {estimates[:, :3].mean():.3f}, proxies",
            f"{estimates[:, 3:].mean():.3f}; {gaps.mean():.2f} errors from least",
            f"squares; errors {ratios.mean():.2f} times as large",
            f"(at most {ratios.max():.2f})",
        )


def cost(tables: dict) -> None:
    seconds, shares, fit = [], {}, EffectFitter.of

    def timed(*arguments: Any) -> Any:
        start = time.process_time()
        found = fit(*arguments)
        seconds.append(time.process_time() - start)
        return found

    for name in speed_tables.TABLES:
        forest, X, y = speed_tables.load(name)
        forest.fit(X, y)
        seconds.clear()
        start = time.process_time()
        with patch.object(EffectFitter, "of", timed):
            importance(forest, X, y, random_state=0)
        shares[name] = sum(seconds) / (time.process_time() - start - sum(seconds))
    print(pd.Series(shares).round(3), f"median: {np.median([*shares.values()]):.3f}")


def main() -> None:
    parts = {f.__name__: f for f in (slopes, curves, linear, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    for part in [parts[arguments.part]] if arguments.part else parts.values():
        part(learned.TUNING if arguments.tuning else learned.HELD_OUT)


if __name__ == "__main__":
    main()
