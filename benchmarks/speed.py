"""The cost of a whole public call, as ratios to other work within the same run.

    python benchmarks/speed.py [tables | predict | peers | fit | threads | scale]

Run it on an idle machine. `peers` also times hidimstat, and R's ranger and party,
if they are installed. Everything but `threads` uses one thread.
"""

import argparse
import importlib.util
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import learned
import numpy as np
from designs import block, chain
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

from sklearn_condimp import (
    ConditionalPermutationImportance,
    ImportanceWarning,
    conditional_permutation_importance,
)

RULES = ("matched", "none", "permimp", "party")
Shape = tuple[Any, np.ndarray, np.ndarray]  # a forest, X, y
ours = partial(conditional_permutation_importance, random_state=0)


def medians(*calls: Callable, repeats: int = 5) -> list[float]:
    """Time the calls in turns, so that a slow spell of the machine hits them alike."""
    seconds = np.empty((repeats, len(calls)))
    for repeat, position in np.ndindex(seconds.shape):
        start = time.perf_counter()
        calls[position]()
        seconds[repeat, position] = time.perf_counter() - start
    return np.median(seconds, axis=0).tolist()


def shape(design: Any, n_rows: int, n_trees: int, max_features: Any) -> Shape:
    X, y = design.draw(n_rows, np.random.default_rng(0))
    return (
        RandomForestRegressor(n_trees, max_features=max_features, random_state=0),
        X,
        y,
    )


def main_shapes() -> dict[str, Shape]:
    return {
        "block 20,000 x 12": shape(block(), 20_000, 200, 4),
        "chain 10,000 x 50": shape(chain(), 10_000, 200, 1 / 3),
    }


def fitted(forest: Any, X: np.ndarray, y: np.ndarray) -> Shape:
    return forest.set_params(n_jobs=-1).fit(X, y).set_params(n_jobs=1), X, y


def on_real_tables() -> None:
    """A default forest on up to 5,000 rows of each table, with its own target."""
    ratios = []
    for name in learned.TUNING | learned.HELD_OUT:
        X, y = learned.load(name)
        rows = np.sort(np.random.default_rng(0).permutation(len(X))[:5000])
        X, y = X[rows], y[rows]
        kind = RandomForestClassifier if len(set(y)) < 5 else RandomForestRegressor
        forest = kind(random_state=0)
        calls = partial(forest.fit, X, y), partial(forest.predict, X)
        fit, predict, call = medians(*calls, partial(ours, forest, X, y), repeats=1)
        ratios.append((call / fit, call / predict))
        print(
            f"{name:14} {call:5.2f} s {call / fit:5.2f} fits",
            f"{call / predict:3.0f} predicts",
        )
    print("median: {:.2f} fits, {:.0f} predicts".format(*np.median(ratios, axis=0)))


def against_predict() -> None:
    for name, unfitted in main_shapes().items():
        forest, X, y = fitted(*unfitted)
        calls = [partial(ours, forest, X, y, conditioning=rule) for rule in RULES]
        predict, *seconds = medians(partial(forest.predict, X), *calls)
        ratios = (f"{r} {s / predict:.2f}" for r, s in zip(RULES, seconds, strict=True))
        print(f"{name}: predict {predict:.2f} s; times predict:", ", ".join(ratios))


def against_peers() -> None:
    for n_rows in (1000, 10_000):
        forest, X, y = fitted(*shape(block(), n_rows, 200, 4))
        calls = {rule: partial(ours, forest, X, y, conditioning=rule) for rule in RULES}
        calls["forest.predict"] = partial(forest.predict, X)
        calls["forest.fit"] = partial(clone(forest).fit, X, y)
        calls["permutation_importance"] = partial(permutation_importance, forest, X, y)
        if importlib.util.find_spec("hidimstat"):
            calls["hidimstat CFI"] = partial(hidimstat_cfi, forest, X, y)
        seconds = np.array(medians(*calls.values(), repeats=3))
        per_tree = dict(zip(calls, seconds / forest.n_estimators, strict=True))
        if shutil.which("Rscript"):
            per_tree |= time_in_r(X, y)
        print(f"block, n = {n_rows}: ms per tree")
        for name, value in per_tree.items():
            print(f"  {name:32}{1000 * value:9.2f}")


def hidimstat_cfi(forest: Any, X: np.ndarray, y: np.ndarray) -> None:
    from hidimstat import CFI

    cfi = CFI(forest, imputation_model_continuous=RidgeCV(), n_permutations=5)
    cfi.fit(X, y).importance(X, y)


def time_in_r(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.column_stack([X, y]), delimiter=",")
        script = Path(__file__).with_name("speed.R")
        output = subprocess.check_output(["Rscript", script, file.name], text=True)
    lines = (line.split("\t") for line in output.splitlines())
    return {name: float(seconds) for name, seconds in lines}


def against_fit() -> None:
    cancer = (
        RandomForestClassifier(500, random_state=0),
        *load_breast_cancer(return_X_y=True),
    )
    small = {
        "chain 2,000 x 500": shape(chain(500), 2000, 500, "sqrt"),
        "breast cancer": cancer,
    }
    for name, (forest, X, y) in small.items():
        fit, call = medians(
            partial(forest.fit, X, y), partial(ours, forest, X, y), repeats=3
        )
        print(f"{name}: fit {fit:.2f} s; the function {call / fit:.2f} of it")
    for name, (forest, X, y) in main_shapes().items():
        wrap = partial(ConditionalPermutationImportance, forest, random_state=0)
        models = forest, wrap(), wrap(n_features_to_select="auto")
        fit, plain, auto = medians(*(partial(m.fit, X, y) for m in models), repeats=1)
        print(
            f"{name}: fit {fit:.1f} s; "
            f"estimator {plain / fit:.2f}, auto {auto / fit:.2f}"
        )


def threads() -> None:
    for name, unfitted in main_shapes().items():
        data = fitted(*unfitted)
        one, two = medians(*(partial(ours, *data, n_jobs=n) for n in (1, 2)), repeats=9)
        print(f"{name}: two threads are {one / two:.2f} times as fast as one")


def peak_bytes(call: Callable) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scale() -> None:
    for n_rows in (20_000, 200_000):
        forest, X, y = fitted(*shape(block(), n_rows, 50, 4))
        calls = partial(forest.predict, X), partial(ours, forest, X, y)
        predict, call = medians(*calls, repeats=3)
        print(f"block, n = {n_rows}, 50 trees: {call / predict:.2f} times predict")
    forest, X, y = fitted(*shape(chain(20), 1_000_000, 8, 4))
    peak = peak_bytes(partial(ours, forest, X, y))
    print(f"chain 1,000,000 x 20: peak {peak / (4 * X.size):.1f} times X as float32")

    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 2000)), 10, axis=1) + rng.normal(
        0, 0.5, (100, 20_000)
    )
    forest = RandomForestRegressor(500, max_features="sqrt", random_state=0)
    wide = partial(ours, *fitted(forest, X, X[:, 0] + X[:, 10] + rng.normal(size=100)))
    (seconds,) = medians(wide, repeats=1)
    print(f"100 x 20,000: {seconds:.0f} s, peak {peak_bytes(wide) / 1e6:.0f} MB")


def main() -> None:
    parts = {
        "tables": on_real_tables,
        "predict": against_predict,
        "peers": against_peers,
        "fit": against_fit,
        "threads": threads,
        "scale": scale,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: all")
    chosen = parser.parse_args().part
    warnings.simplefilter("ignore", ImportanceWarning)
    with threadpool_limits(1):
        for name, run in parts.items():
            if chosen in (None, name):
                run()


if __name__ == "__main__":
    main()
