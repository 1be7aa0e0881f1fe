"""False positives and power where some rows of a table are copies of others.

    python benchmarks/copies.py [--seeds 8] [--designs normal coins ...]

Column 0 is a cause, and the last five are noise. A share is that of the rows which
were entered once more; "join" draws them with replacement.
"""

import argparse
import warnings
from collections.abc import Callable

import learned
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sklearn_condimp import ConditionalPermutationImportance, ImportanceWarning

N_ROWS, N_NOISE = 500, 5
SHARES = (0, 0.02, 0.1, 0.25, 0.5)
Data = tuple[np.ndarray, np.ndarray]


def _with_target(X: np.ndarray, rng: np.random.Generator) -> Data:
    return X, (X[:, 0] - X[:, 0].mean()) / X[:, 0].std() + rng.normal(size=len(X))


def normal(rng: np.random.Generator) -> Data:
    return _with_target(rng.normal(size=(N_ROWS, 9)), rng)


def classes(rng: np.random.Generator) -> Data:
    X, y = normal(rng)
    return X, y > 0.7


def grades(rng: np.random.Generator) -> Data:
    """Rows often agree by chance in X, but never in y."""
    return _with_target(rng.integers(3, size=(N_ROWS, 6)) * 1.0, rng)


def coins(rng: np.random.Generator) -> Data:
    """Rows often agree by chance in both, so no one copy can be told."""
    X, y = _with_target(rng.integers(2, size=(N_ROWS, 10)) * 1.0, rng)
    return X, y > 0


def join(rng: np.random.Generator) -> Data:
    """Skewed counts and rounded amounts."""
    X = np.c_[rng.poisson(3, (N_ROWS, 4)), rng.lognormal(size=(N_ROWS, 3)).round(1)]
    X, y = _with_target(X, rng)
    return X, y.round()


def cars(rng: np.random.Generator) -> Data:
    """A real table, with its own columns shuffled for noise. The cause is the year."""
    X, y = learned.load("Auto")
    return np.c_[X[:, 5], X[:, 3], rng.permuted(X[:, :N_NOISE], axis=0)], y


# The last two had no part in setting any constant.
DESIGNS = {each.__name__: each for each in (normal, classes, grades, coins, join, cars)}


def measure(design: Callable, share: float, cv: int | None, seed: int) -> dict:
    rng = np.random.default_rng([seed, round(100 * share)])
    X, y = design(rng)
    copied = rng.choice(len(X), round(share * len(X)), replace=design is join)
    rows = rng.permutation(np.r_[np.arange(len(X)), copied])
    forest = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
    model = ConditionalPermutationImportance(forest(50), cv=cv, random_state=seed)
    result = model.fit(X[rows], y[rows]).result_
    return {
        "noise with p < 0.05": np.mean(result.pvalues[-N_NOISE:] < 0.05),
        "cause found": result.pvalues[0] < 0.05 and result.is_reliable[0],
        "marked": np.mean(~result.is_reliable),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", ImportanceWarning)
    table = pd.DataFrame(
        {"design": name, "share": share, "rows": "cv=5" if cv else "out-of-bag"}
        | measure(DESIGNS[name], share, cv, seed)
        for name in options.designs
        for share in SHARES
        for cv in (None, 5)
        for seed in range(options.seeds)
    )
    for key, some in ("share", table), ("design", table[table["share"] > 0]):
        means = some.groupby(["rows", key]).mean(numeric_only=True)
        print(means.iloc[:, -3:].round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
