"""The test beside least squares, under other seeds, and on dependent rows.

    python benchmarks/significance.py [part]

Needs the `test` extra.
"""

import argparse
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import learned
import numpy as np
import pandas as pd
import speed_tables
from joblib import Parallel, delayed
from recovery import importance
from scipy import stats
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from sklearn_condimp import conditional_permutation_importance

Rng = np.random.Generator
Data = tuple[np.ndarray, np.ndarray]

# Package, target, and the features of a usual analysis.
SMALL = {
    "stackloss": ("datasets", "stack.loss", "Air.Flow Water.Temp Acid.Conc."),
    "Leinhardt": ("carData", "infant", "income region oil"),
    "Highway1": ("carData", "rate", "len adt trks slim acpt"),
    "Angell": ("carData", "moral", "hetero mobility region"),
    "Chirot": ("carData", "intensity", "commerce tradition midpeasant inequality"),
    "Journals": ("AER", "subs", "price pages citations foundingyear society"),
    "MurderRates": ("AER", "rate", "convictions executions time income southern"),
    "CollegeDistance": ("AER", "education", "score gender fcollege distance income"),
    "wage2": ("wooldridge", "lwage", "educ exper tenure married black south urban IQ"),
    "bwght": ("wooldridge", "bwght", "cigs parity faminc male white motheduc"),
    "vote1": ("wooldridge", "voteA", "lexpendA lexpendB prtystrA democA"),
    "attend": ("wooldridge", "stndfnl", "atndrte priGPA ACT frosh soph"),
    "lawsch85": ("wooldridge", "lsalary", "LSAT GPA llibvol lcost rank"),
    "nbasal": ("wooldridge", "lwage", "points exper age coll rebounds assists"),
}


def small_table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    package, target, features = SMALL[name]
    frame = learned.rdatasets.data(package, name)[[target, *features.split()]].dropna()
    frame = frame.iloc[:: 1 + len(frame) // 1000]
    return frame.drop(columns=target), frame[target].to_numpy(float)


def measure(X: Any, y: np.ndarray, seed: int, **forest: Any) -> Any:
    model = RandomForestRegressor(random_state=seed, **forest)
    if isinstance(X, pd.DataFrame):
        text = OrdinalEncoder(), make_column_selector(dtype_exclude="number")
        encode = make_column_transformer(text, remainder="passthrough")
        model = make_pipeline(encode, model)
    return importance(model.fit(X, y), X, y, random_state=seed)


def detected(result: Any) -> np.ndarray:
    return (result.pvalues < 0.05) & result.is_reliable


def least_squares(X: pd.DataFrame, y: np.ndarray, is_robust: bool) -> np.ndarray:
    """Each column's F test, with MacKinnon and White's HC3 errors if it `is_robust`."""
    parts = [pd.get_dummies(X[[c]], drop_first=True).to_numpy(float) for c in X]
    design = np.column_stack([*parts, np.ones(len(y))])
    inverse, degrees = np.linalg.pinv(design), len(y) - design.shape[1]
    slopes = inverse @ y
    squares = (y - design @ slopes) ** 2
    if is_robust:
        squares /= (1 - np.einsum("ij,ji->i", design, inverse)) ** 2
    else:
        squares[:] = squares.sum() / degrees
    covariance = inverse * squares @ inverse.T
    owner = np.repeat(range(len(parts)), [part.shape[1] for part in parts])
    pvalues = []
    for at in (np.flatnonzero(owner == j) for j in range(len(parts))):
        wald = slopes[at] @ np.linalg.solve(covariance[np.ix_(at, at)], slopes[at])
        pvalues.append(stats.f.sf(wald / len(at), len(at), degrees))
    return np.array(pvalues)


def small() -> None:
    n_found = n_terms = 0
    for name in SMALL:
        X, y = small_table(name)
        is_clear = least_squares(X, y, is_robust=True) < 0.005
        is_found = detected(measure(X, y, 0))
        n_found += np.sum(is_clear & is_found)
        n_terms += is_clear.sum()
        print(
            f"{name:16}{is_clear.sum():2} terms, missed:",
            *X.columns[is_clear & ~is_found],
        )
    print(f"{n_found} of {n_terms} terms with a robust p < 0.005 are found")


def _proxy_in_few_rows(name: str, seed: int, n_rows: int) -> bool:
    case = learned.learned_proxy(name, seed)
    rows = np.random.default_rng(seed).permutation(len(case.y))[:n_rows]
    result = measure(case.X[rows], 1.0 * case.y[rows], seed, n_estimators=50)
    return detected(result)[case.useless[0]]


def few_rows() -> None:
    for n_rows in 50, 150:
        cases = itertools.product(learned.HELD_OUT, range(16), [n_rows])
        found = Parallel(-1)(delayed(_proxy_in_few_rows)(*case) for case in cases)
        print(f"In {n_rows} rows, {np.mean(found):.1%} of proxies are detected")


def mutations(rng: Rng) -> np.ndarray:
    """Flags of 0.5% to 20%, which go together in 25 lineages."""
    latent = 0.7 * rng.normal(size=(750, 25))[:, rng.integers(25, size=200)]
    latent += 0.7 * rng.normal(size=latent.shape)
    return latent > stats.norm.isf(np.geomspace(0.005, 0.2, 200))


def policies(rng: Rng) -> np.ndarray:
    """Whether each count in ISLR's Caravan is at one of its rarer values."""
    X = speed_tables.load("Caravan")[1][rng.permutation(5000)[:1000]]
    X = np.column_stack([x == v for x in X.T for v in np.unique(x)])
    X = X[:, (X.mean(axis=0) > 0.005) & (X.mean(axis=0) < 0.1)]
    X = X[:, rng.permutation(X.shape[1])[:150]]
    # Least squares needs columns that the earlier ones do not determine.
    return X[:, np.abs(np.linalg.qr(X - X.mean(axis=0), "r").diagonal()) > 1]


def _discoveries(make: Callable[[Rng], np.ndarray], seed: int) -> list[int]:
    rng = np.random.default_rng(seed)
    X = make(rng).astype(float)
    X = X[:, X.sum(axis=0) > 2]
    is_cause = rng.permutation(X.shape[1]) < 30
    y = X @ (is_cause * rng.normal(0, 1.5, X.shape[1])) + rng.normal(size=len(X))
    result = measure(X, y, seed, max_features=1 / 3)
    ours = np.where(result.is_reliable, result.pvalues, 1)
    theirs = least_squares(pd.DataFrame(X), y, is_robust=False)
    found = (stats.false_discovery_control(p) < 0.1 for p in (ours, theirs))
    return [
        np.sum(flagged & kind) for flagged in found for kind in (is_cause, ~is_cause)
    ]


def wide() -> None:
    print("True and false discoveries at a rate of 0.1: ours, and least squares'")
    for make in mutations, policies:
        runs = Parallel(-1)(delayed(_discoveries)(make, seed) for seed in range(10))
        print(f"{make.__name__:12}", *np.sum(runs, axis=0))


def _under_seeds(name: str) -> np.ndarray:
    if name in SMALL:
        return np.array([measure(*small_table(name), s).pvalues for s in range(4)])
    forest, X, y = speed_tables.load(name, 1500)
    fits = (forest.set_params(random_state=seed).fit(X, y) for seed in range(4))
    results = (importance(f, X, y, random_state=f.random_state) for f in fits)
    return np.array([result.pvalues for result in results])


def seeds() -> None:
    names = [*SMALL, *learned.TUNING]
    pvalues = np.hstack(Parallel(-1)(map(delayed(_under_seeds), names)))
    first, second = np.hstack(list(itertools.permutations(pvalues, 2)))
    moved = second[first < 0.01] > 0.1
    print(f"{moved.sum()} of {len(moved)} findings move from p < 0.01 to p > 0.1")


def fields(rng: Rng, reach: float) -> Data:
    """Independent fields with an exponential covariance, beside the coordinates."""
    places = rng.uniform(size=(800, 2))
    root = np.linalg.cholesky(np.exp(-cdist(places, places) / reach))
    *X, y = (root @ rng.normal(size=(800, 4)) + 0.3 * rng.normal(size=(800, 4))).T
    return np.column_stack([*X, places]), y


def series(rng: Rng, memory: float) -> Data:
    """Independent autoregressive series, under noise."""
    values = lfilter([1], [1, -memory], rng.normal(size=(4, 700)))[:, 200:]
    *X, y = values + 0.5 * rng.normal(size=values.shape)
    return np.transpose(X), y


def _rates(make: Callable, size: float, seed: int) -> tuple[float, float]:
    X, y = make(np.random.default_rng(seed), size)
    result = measure(X, y, seed, n_estimators=50)
    return np.mean(result.pvalues[:3] < 0.05), np.mean(detected(result)[:3])


def dependent() -> None:
    print(f"{'':14} significant, and unmarked")
    for make, sizes in (fields, (0.03, 0.1, 0.4)), (series, (0.5, 0.9, 1.0)):
        for size in sizes:
            runs = Parallel(-1)(delayed(_rates)(make, size, s) for s in range(30))
            print(f"{make.__name__:8}{size:6}", *np.mean(runs, axis=0).round(3))


def warned() -> None:
    for name in speed_tables.TABLES:
        forest, X, y = speed_tables.load(name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            conditional_permutation_importance(forest.fit(X, y), X, y, random_state=0)
        print(f"{name:14}", *(str(each.message)[:60] for each in caught), sep=" | ")


def main() -> None:
    parts = {f.__name__: f for f in (small, few_rows, wide, seeds, dependent)}
    parts["warnings"] = warned
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for part in [parts[chosen]] if chosen else parts.values():
        part()


if __name__ == "__main__":
    main()
