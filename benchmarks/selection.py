"""What "auto" loses on held-out rows of real tables, beside other selectors.

    python benchmarks/selection.py [--splits 3] [--only auto ...] [--tables swiss ...]

Boruta is included if the package of that name is installed.
"""

import argparse
import importlib.util
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from learned import as_arrays, complete_rows
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, train_test_split

from sklearn_condimp import ConditionalPermutationImportance, ImportanceWarning

# Package, target, and columns that are names or restate the target.
TUNING = {
    "ad_data": ("modeldata", "Class", []),
    "diabetes": ("sklearn", "target", []),
    "breast_cancer": ("sklearn", "target", []),
    "Hitters": ("ISLR", "Salary", []),
    "swiss": ("datasets", "Fertility", []),
}
HELD_OUT = {
    "College": ("ISLR", "Grad.Rate", []),
    "cells": ("modeldata", "class", ["case"]),
    "mlc_churn": ("modeldata", "churn", []),
    "Boston": ("MASS", "medv", []),
    "OJ": ("ISLR", "Purchase", []),
    "CASchools": ("AER", "read", ["district", "school", "math"]),
}
MAX_ROWS = 800  # keeps Boruta and RFECV within minutes


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Some of a table's complete rows and its target, with text as ordinal codes."""
    package, target, dropped = (TUNING | HELD_OUT)[name]
    frame = complete_rows(package, name, dropped).sample(frac=1, random_state=0)
    return as_arrays(frame[:MAX_ROWS], target)


def select(method: str, forest: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    seed = forest.random_state
    if method == "Boruta":
        from boruta import BorutaPy

        # The depth is what its authors advise. Undecided features are kept.
        shallow = clone(forest).set_params(max_depth=5)
        boruta = BorutaPy(shallow, 100, max_iter=20, random_state=seed).fit(X, y)
        return (
            boruta.support_
            | boruta.support_weak_
            | (boruta.ranking_ == boruta.ranking_.min())
        )
    selector = {
        "auto": ConditionalPermutationImportance(
            forest, n_features_to_select="auto", random_state=seed
        ),
        "SelectFromModel": SelectFromModel(forest),
        "RFECV": RFECV(
            forest,
            step=max(1, round(X.shape[1] / 8)),
            cv=KFold(3),
            scoring=metric(forest),
        ),
    }[method]
    return selector.fit(X, y).get_support()


def metric(forest: Any) -> str:
    return "roc_auc" if is_classifier(forest) else "r2"


def run(name: str, seed: int, methods: list[str]) -> list[dict[str, Any]]:
    X, y = load(name)
    if is_binary := len(np.unique(y)) == 2:
        forest = RandomForestClassifier(random_state=seed)
    else:
        forest = RandomForestRegressor(max_features=1 / 3, random_state=seed)
    X, X_new, y, y_new = train_test_split(
        X, y, test_size=0.3, stratify=y if is_binary else None, random_state=seed
    )

    def score(keep: np.ndarray) -> float:
        model = clone(forest).fit(X[:, keep], y)
        return get_scorer(metric(forest))(model, X_new[:, keep], y_new)

    full, rows = score(np.ones(X.shape[1], dtype=bool)), []
    for method in methods:
        start = time.process_time()
        keep = select(method, forest, X, y)
        seconds = time.process_time() - start
        lost = full - score(keep)
        row = {"lost": lost, "kept": keep.mean(), "seconds": seconds}
        rows.append({"table": name, "method": method, **row})
    return rows


def main() -> None:
    methods = ["auto", "SelectFromModel", "RFECV"]
    methods += ["Boruta"] if importlib.util.find_spec("boruta") else []
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=methods, default=methods)
    parser.add_argument("--tables", nargs="+", default=list(TUNING | HELD_OUT))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ImportanceWarning)
    rows = [
        row
        for name in args.tables
        for seed in range(args.splits)
        for row in run(name, seed, args.only)
    ]
    table = pd.DataFrame(rows).groupby(["table", "method"], sort=False).mean().unstack()
    table = table.loc[args.tables]
    table.loc["median"] = table.median()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
