"""The cost of a whole public call, as ratios to other work within the same run.

    python benchmarks/speed.py [part]

Run it on an idle machine. The first two parts use real tables. `tables` and `peers`
also time hidimstat and R's ranger, and `peers` R's party, if they are installed.
"""

import argparse
import importlib.util
import warnings
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import speed_tables
from designs import block, chain
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from timing import (
    Shape,
    fitted,
    hidimstat_cfi,
    medians,
    ours,
    peak_bytes,
    time_in_r,
)

from sklearn_condimp import (
    ConditionalPermutationImportance,
    ImportanceWarning,
    make_importance_scorer,
)

RULES = ("matched", "none", "permimp", "party")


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
        seconds = dict(zip(calls, medians(*calls.values(), repeats=3), strict=True))
        seconds |= time_in_r(forest, X, y, party=n_rows <= 1000)
        print(f"block, n = {n_rows}: ms per tree")
        for name, value in seconds.items():
            print(f"  {name:32}{1000 * value / len(forest):9.2f}")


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


def in_searches() -> None:
    """The scorer beside its fold's fit, and searches over the number of features."""
    ratios = {}
    for name in speed_tables.TABLES:
        forest, X, y = speed_tables.load(name)
        train, X, y_train, y = train_test_split(X, y, test_size=0.2, random_state=0)
        scorer = partial(make_importance_scorer(random_state=0), forest, X, y)
        fit, call = medians(partial(forest.fit, train, y_train), scorer, repeats=3)
        ratios[name] = round(call / fit, 2)
    print("The scorer, in fits:", ratios, f"median {np.median([*ratios.values()]):.2f}")
    for name in "College", "breast_cancer":
        forest, X, y = speed_tables.load(name)
        by_impurity = make_pipeline(SelectFromModel(forest, threshold=-np.inf), forest)
        searches = [
            GridSearchCV(model, {key: [3, 6, 12]}, cv=3)
            for model, key in [
                (by_impurity, "selectfrommodel__max_features"),
                (ConditionalPermutationImportance(forest), "n_features_to_select"),
            ]
        ]
        theirs, own = medians(*(partial(s.fit, X, y) for s in searches), repeats=1)
        print(f"{name}: a search takes {own / theirs:.1f} times as long as by impurity")


def threads() -> None:
    for name, unfitted in main_shapes().items():
        forest, X, y = fitted(*unfitted)
        calls = [partial(ours, forest, X, y, n_jobs=n) for n in (1, 2)]
        # The gain of `predict` shows how much of a second core the host really gives.
        calls += [partial(copy(forest).set_params(n_jobs=n).predict, X) for n in (1, 2)]
        one, two, predict_one, predict_two = medians(*calls, repeats=9)
        print(
            f"{name}: two threads are {one / two:.2f} times as fast as one;",
            f"for predict, {predict_one / predict_two:.2f}",
        )


def scale() -> None:
    seconds = []
    for n_rows in 100_000, 1_000_000:
        forest, X, y = fitted(*shape(chain(20), n_rows, 8, 4))
        seconds += medians(call := partial(ours, forest, X, y), repeats=1)
    print(
        f"chain, from 100,000 to a million rows: {seconds[1] / seconds[0]:.1f} times",
        f"the time ({seconds[1]:.0f} s), and {peak_bytes(call) / 1e9:.2f} GB",
    )


def wide() -> None:
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 2000)), 10, axis=1)
    X += rng.normal(0, 0.5, X.shape)
    y = X[:, 0] + X[:, 10] + rng.normal(size=100)
    forest = RandomForestRegressor(500, max_features="sqrt", random_state=0)
    calls = partial(forest.fit, X, y), partial(ours, forest, X, y)
    fit, call = medians(*calls, repeats=1)
    print(f"100 x 20,000: {call:.0f} s, which is {call / fit:.0f} fits")


def main() -> None:
    parts = {
        "tables": speed_tables.beside_fit,
        "growth": speed_tables.growth,
        "predict": against_predict,
        "peers": against_peers,
        "fit": against_fit,
        "searches": in_searches,
        "threads": threads,
        "scale": scale,
        "wide": wide,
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
