"""False findings, power and time of `interaction_importance`, and of its peers.

    python benchmarks/interactions.py [rates | peers | known | speed | segments]

`rates` and `peers` simulate y on the columns of real tables; `--noise` sets its law.
`segments` gives the level and the power of `heterogeneity_pvalues`.
Needs the `test` extra; `peers` adds SHAP interaction values if shap is installed.
"""

import argparse
import importlib.util
import time
import warnings
import zlib
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import learned
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, SplineTransformer

from sklearn_condimp import (
    ImportanceWarning,
    conditional_permutation_importance,
    interaction_importance,
)

MAX_ROWS, MAX_COLUMNS = 1000, 10  # H² predicts a grid for every pair
NOISES = ("normal", "uneven", "classes")
# Of a column's standardized values and its normal scores.
CURVES = (
    lambda x, z: x**2,
    lambda x, z: z**2,
    lambda x, z: np.abs(z),
    lambda x, z: np.sin(2 * z),
    lambda x, z: np.exp(z),
    lambda x, z: np.tanh(2 * x),
    lambda x, z: 1.0 * (z > np.quantile(z, 0.7)),
)
GRID_ROWS = 40  # on which H² and the SHAP values are computed


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    pair: tuple[int, int] | None  # the planted one
    seed: int

    def forest(self) -> Any:
        kind = RandomForestClassifier if self.y.dtype == bool else RandomForestRegressor
        forest = kind(30, min_samples_leaf=5, random_state=self.seed)
        return forest.fit(self.X, self.y)


def standardized(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12)


def make_case(table: str, noise: str, size: float, number: int) -> Case:
    """Curves in a random number and the three most like it, and maybe a product.

    The curves have four times the noise's variance, and the product a quarter of it.
    For classes, their deviations in the log-odds are 1.5 and 1. `size` multiplies the
    product.
    """
    is_planted = size > 0
    seed = zlib.crc32(repr((table, noise, is_planted, number)).encode())
    rng = np.random.default_rng(seed)
    X = rng.permutation(learned.load(table)[0])[:MAX_ROWS]
    X = rng.permutation(X[:, X.std(axis=0) > 0], axis=1)[:, :MAX_COLUMNS]
    x, z = standardized(X), standardized(learned.normal_scores(X))
    first = int(rng.choice([j for j, v in enumerate(X.T) if len(set(v)) > 2]))
    curved = np.argsort(-np.abs(z.T @ z[:, first]))[:4]
    parts = [CURVES[rng.integers(len(CURVES))](x[:, j], z[:, j]) for j in curved]
    signal = standardized(standardized(np.transpose(parts)).sum(axis=1))
    second = int(rng.choice(np.delete(np.arange(X.shape[1]), first)))
    product = size * standardized(x[:, first] * x[:, second])
    if noise == "classes":
        y = 1.5 * signal + product + rng.logistic(size=len(X)) > 0
    else:
        errors = rng.normal(size=len(X))
        if noise == "uneven":  # heavy tails, and a spread that grows with a feature
            errors = standardized(rng.standard_t(5, len(X)) * np.exp(z[:, first] / 2))
        y = 2 * signal + product / 2 + errors
    pair = min(first, second), max(first, second)
    return Case(X, y, pair if is_planted else None, seed)


def cases(tables: Any, noise: str, n_cases: int, size: float) -> Iterator[Case]:
    for table in tables:
        for number in range(n_cases):
            yield from (make_case(table, noise, one, number) for one in (0, size))


# Each method gives a score per pair, and the pairs that it finds, if it has a test.


def ours(case: Case, forest: Any, by_importance: bool = False) -> tuple[dict, Any]:
    """It ranks the pairs as its table does, or else by their importances alone."""
    result = interaction_importance(forest, case.X, case.y)
    pairs = [
        (int(a[1:]), int(b[1:]))
        for a, b in zip(result.first, result.second, strict=True)
    ]
    found = [p for p, v in zip(pairs, result.pvalues_adjusted, strict=True) if v < 0.05]
    if by_importance:
        return dict(zip(pairs, result.importances_mean, strict=True)), None
    return {pair: -place for place, pair in enumerate(pairs)}, found


def t_test(case: Case, forest: Any) -> tuple[dict, list | None]:
    """The classical t test of each product after additive splines, with Bonferroni."""
    x = standardized(case.X)
    splines = SplineTransformer(5, knots="quantile").fit_transform(x)
    axes, sizes, _ = np.linalg.svd(np.c_[np.ones(len(x)), x, splines], False)
    basis = axes[:, sizes > 1e-8 * sizes[0]]
    pairs = list(combinations(range(x.shape[1]), 2))
    both = np.column_stack([case.y, *(x[:, a] * x[:, b] for a, b in pairs)])
    both = standardized(both - basis @ (basis.T @ both))
    r, degrees = both[:, 1:].T @ both[:, 0] / len(x), len(x) - basis.shape[1] - 1
    t = np.abs(r) * np.sqrt(degrees / (1 - r**2))
    is_found = 2 * stats.t.sf(t, degrees) * len(pairs) < 0.05
    found = [pair for pair, kept in zip(pairs, is_found, strict=True) if kept]
    return dict(zip(pairs, t, strict=True)), found


def h_squared(case: Case, forest: Any, normalized: bool) -> tuple[dict, list | None]:
    """Friedman and Popescu's statistic, from partial dependence on some rows."""
    rows = case.X[:GRID_ROWS]

    def dependence(columns: list[int]) -> np.ndarray:
        grid = np.tile(rows, (len(rows), 1))
        grid[:, columns] = np.repeat(rows[:, columns], len(rows), axis=0)
        means = forest.predict(grid).reshape(len(rows), -1).mean(axis=1)
        return means - means.mean()

    alone, scores = [dependence([j]) for j in range(rows.shape[1])], {}
    for a, b in combinations(range(rows.shape[1]), 2):
        joint = dependence([a, b])
        scores[a, b] = np.mean((joint - alone[a] - alone[b]) ** 2)
        scores[a, b] /= np.mean(joint**2) + 1e-12 if normalized else 1
    return scores, None


def shap_values(case: Case, forest: Any) -> tuple[dict, list | None]:
    import shap

    values = shap.TreeExplainer(forest).shap_interaction_values(case.X[:GRID_ROWS])
    sizes = np.abs(values).mean(axis=0)
    return {pair: sizes[pair] for pair in combinations(range(len(sizes)), 2)}, None


def compare(methods: dict, all_cases: Iterator[Case]) -> pd.DataFrame:
    rows = []
    for case in all_cases:
        forest = case.forest()
        for name, method in methods.items():
            if case.pair is None and method not in (ours, t_test):
                continue  # without a test, there is no finding to count
            start = time.perf_counter()
            scores, found = method(case, forest)
            row = {"method": name, "seconds": time.perf_counter() - start}
            if case.pair:
                row["ranked first"] = max(scores, key=scores.get) == case.pair
            if found is not None and case.pair:
                others = bool(set(found) - {case.pair})
                row["found"], row["another found"] = case.pair in found, others
                row["in its place"] = others and case.pair not in found
            elif found is not None:
                row["additive: any finding"] = bool(found)
            rows.append(row)
    return pd.DataFrame(rows).groupby("method").mean().astype(float).round(3)


def known() -> None:
    """Interactions that the literature reports, and two that curves explain."""
    n_alone = 0
    for seed in range(20):
        X, y = make_friedman1(1000, noise=1, random_state=seed)
        forest = RandomForestRegressor(30, random_state=seed).fit(X, y)
        n_alone += interaction_importance(forest, X, y).significant() == [("x0", "x1")]
    print(f"Friedman 1 gives its pair and no other in {n_alone} of 20 draws")
    for package, name, target, dropped, pair in [
        ("carData", "TitanicSurvival", "survived", [], ("sex", "passengerClass")),
        ("wooldridge", "k401ksubs", "nettfa", ["incsq", "agesq"], ("inc", "age")),
        ("datasets", "airquality", "Ozone", [], ("Wind", "Temp")),
        ("MASS", "Boston", "medv", [], ("rm", "lstat")),
    ]:
        X = learned.complete_rows(package, name, dropped)
        y, texts = X.pop(target), list(X.select_dtypes(exclude="number"))
        kind = RandomForestClassifier if texts else RandomForestRegressor
        model = make_pipeline(
            make_column_transformer((OrdinalEncoder(), texts), remainder="passthrough"),
            kind(min_samples_leaf=5, random_state=0),
        ).fit(X, y)
        print(f"\n{name}\n{interaction_importance(model, X, y)}")
        named = interaction_importance(model, X, y, pairs=[pair])
        print(f"{pair} when named: p = {named.pvalues[0]:.2g} {named.reasons[0]}")


def speed() -> None:
    """The time in fits of a default forest, on 5,000 rows of 20 features."""
    X, y = make_friedman1(5000, 20, noise=1, random_state=0)
    classes = y + np.random.default_rng(0).logistic(0, 3, len(y)) > y.mean()
    for forest, target in [
        (RandomForestRegressor(random_state=0), y),
        (RandomForestRegressor(max_features=1 / 3, random_state=0), y),
        (RandomForestClassifier(random_state=0), classes),
    ]:
        start = time.perf_counter()
        forest.fit(X, target)
        fit = time.perf_counter() - start
        interaction_importance(forest, X, target)
        call = time.perf_counter() - start - fit
        print(f"{forest}: {call:.1f} s, {call / fit:.1f} fits")


SEGMENT_DESIGNS = (
    "two segments",
    "ten segments of 40",
    "uneven noise",
    "neighbour's slope differs",
    "neighbour curved and shifted",
    "subjects in both",
    "category",
    "own curve, shifted",
    "classes, other base rate",
)


def segment_case(design: str, gap: float, number: int) -> tuple[float, float]:
    """Return x0's p-value, and that of the F test of its product with the segments.

    There are 400 rows and four features that correlate at 0.7. The slope of x0 is
    larger by `gap` in every other segment.
    """
    rng = np.random.default_rng(zlib.crc32(repr((design, gap, number)).encode()))
    labels = np.arange(400) % (10 if design.startswith("ten") else 2)
    X = rng.multivariate_normal(np.zeros(4), 0.7 + 0.3 * np.eye(4), 400)
    odd, noise, groups = labels % 2, rng.normal(size=400), None
    if design.endswith("shifted"):
        X += odd[:, np.newaxis]
    elif design == "subjects in both":
        X = X[groups := np.arange(400) // 8] + 0.3 * rng.normal(size=X.shape)
        noise += rng.normal(size=50)[groups]
    elif design == "uneven noise":
        noise = rng.standard_t(5, 400) * np.exp(X[:, 0] * (odd + 1) / 3) / 2
    elif design == "category":
        X[:, 0] = np.digitize(X[:, 0], [-0.7, 0, 0.7])
    y = (1 + gap * odd) * X[:, 0] + X[:, 1] + odd + noise
    y += {
        "neighbour's slope differs": odd * X[:, 1],
        "neighbour curved and shifted": X[:, 1] ** 2,
        "own curve, shifted": X[:, 0] ** 2 / 2,
    }.get(design, 0)
    if design.startswith("classes"):
        y = 1.0 * (y + 2 * odd > 0)
    table = pd.DataFrame(X).astype({0: "category" if design == "category" else float})
    result = conditional_permutation_importance(
        LinearRegression().fit(table, y),
        table,
        y,
        oob=False,
        features=[0],
        segments=labels,
        groups=groups,
        n_repeats=1,
        random_state=0,
    )
    null = np.c_[X, dummies := np.eye(labels.max() + 1)[labels]]
    without, given = (
        np.linalg.lstsq(terms, y, rcond=None)[1][0]
        for terms in (null, np.c_[null, dummies[:, 1:] * X[:, :1]])
    )
    degrees = labels.max(), 400 - null.shape[1] - labels.max()
    ratio = (without / given - 1) * degrees[1] / degrees[0]
    return result.heterogeneity_pvalues[0], stats.f.sf(ratio, *degrees)


def segments(n_cases: int) -> None:
    print("Share under 0.05: ours; the product's F test. Equal slopes, and 0.5 apart.")
    for design in SEGMENT_DESIGNS:
        rates = [
            np.mean([np.less(segment_case(design, gap, k), 0.05) for k in range(n)], 0)
            for gap, n in [(0, n_cases), (0.5, n_cases // 2)]
        ]
        print(f"{design:30}", *(f"{a:6.1%}; {b:6.1%}   " for a, b in rates), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=["rates", "peers", "known", "speed", "segments"]
    )
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--noise", choices=NOISES, default="normal")
    parser.add_argument("--cases", type=int, default=8, help="per kind and table")
    parser.add_argument("--size", type=float, default=1, help="of the product")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ImportanceWarning)
    if arguments.part == "segments":
        segments(25 * arguments.cases)
    elif arguments.part in ("known", "speed"):
        {"known": known, "speed": speed}[arguments.part]()
    else:
        methods: dict = {"interaction_importance": ours, "t test": t_test}
        if arguments.part == "peers":
            methods["importance alone"] = lambda *both: ours(*both, by_importance=True)
            methods["H2"] = lambda *both: h_squared(*both, normalized=True)
            methods["H2, unnormalized"] = lambda *both: h_squared(*both, False)
            if importlib.util.find_spec("shap"):
                methods["SHAP"] = shap_values
        tables = learned.TUNING if arguments.tuning else learned.HELD_OUT
        found = compare(
            methods, cases(tables, arguments.noise, arguments.cases, arguments.size)
        )
        print(found.to_string())
