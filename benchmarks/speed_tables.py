"""The parts of `speed.py` that run on real tables."""

import importlib.util
from collections.abc import Iterator
from functools import partial

import learned
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from timing import Shape, hidimstat_cfi, medians, ours, peak_bytes, time_in_r

# As in `learned`.
TABLES = {
    **learned.TUNING,
    "Caravan": ("ISLR", "Purchase", []),
    "Hitters": ("ISLR", "Salary", []),
    "OJ": ("ISLR", "Purchase", []),
    "attrition": ("modeldata", "Attrition", []),
}


def load(name: str, n_rows: int = 5000) -> Shape:
    """An unfitted default forest, and some rows of a table with its own target."""
    package, target, dropped = TABLES[name]
    X, y = learned.as_arrays(learned.complete_rows(package, name, dropped), target)
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:n_rows])
    if len(set(y)) < 5:
        return RandomForestClassifier(random_state=0), X[rows], y[rows].astype(int)
    return RandomForestRegressor(random_state=0), X[rows], y[rows]


def beside_fit() -> None:
    """Our call in seconds, fits and predicts; a second thread's gain; peers in fits."""
    rows = {}
    for name in TABLES:
        forest, X, y = data = load(name)
        fit, predict, call, threaded = medians(
            partial(forest.fit, X, y),
            partial(forest.predict, X),
            partial(ours, *data),
            partial(ours, *data, n_jobs=2),
        )
        peers = {"sklearn": permutation_importance}
        if importlib.util.find_spec("hidimstat"):
            peers["CFI"] = hidimstat_cfi
        seconds = medians(*(partial(f, *data) for f in peers.values()), repeats=1)
        others = dict(zip(peers, seconds, strict=True)) | time_in_r(*data, party=False)
        rows[name] = {
            "rows": len(X),
            "columns": X.shape[1],
            "fit seconds": fit,
            "seconds": call,
            "fits": call / fit,
            "predicts": call / predict,
            "2 threads": call / threaded,
        } | {peer: taken / fit for peer, taken in others.items()}
    table = pd.DataFrame(rows).T.sort_values("fits")
    subsets = {
        "all": table,
        "fit under 0.2 s": table[table["fit seconds"] < 0.2],
        "fit over 0.2 s": table[table["fit seconds"] >= 0.2],
        "call over 0.3 s": table[table["seconds"] > 0.3],
    }
    middles = {f"median: {k} ({len(v)})": v.median() for k, v in subsets.items()}
    print(pd.concat([table, pd.DataFrame(middles).T]).round(2).to_string())


def _tenfold() -> Iterator[tuple[str, list[Shape]]]:
    yield "diamonds, 5,000 to 50,000 rows", [load("diamonds", n) for n in (5000, 50000)]
    for name, n_columns in ("cells", 5), ("Caravan", 8):
        some = np.random.default_rng(0).permutation(load(name)[1].shape[1])
        yield (
            f"{name}, {n_columns} to {10 * n_columns} columns",
            [
                (forest, X[:, some[:size]], y)
                for size in (n_columns, 10 * n_columns)
                for forest, X, y in [load(name)]
            ],
        )
    ratings = learned.complete_rows("lme4", "InstEval", ["s"]).sample(
        20_000, random_state=0
    )
    X, y = ratings.drop(columns="y"), ratings["y"].to_numpy(float)
    lecturers = pd.factorize(X["d"])[0]
    yield (
        "InstEval, 100 to 1,000 levels",
        [
            (
                make_pipeline(
                    make_column_transformer(
                        (OrdinalEncoder(), ["d"]), remainder="passthrough"
                    ),
                    RandomForestRegressor(random_state=0),
                ),
                X.assign(d=pd.Categorical(lecturers % n_levels)),
                y,
            )
            for n_levels in (100, 1000)
        ],
    )


def growth() -> None:
    for name, shapes in _tenfold():
        calls = [partial(ours, model.fit(X, y), X, y) for model, X, y in shapes]
        seconds, peaks = medians(*calls, repeats=3), list(map(peak_bytes, calls))
        print(
            f"{name}: {seconds[1] / seconds[0]:.1f} times the time,",
            f"{peaks[1] / peaks[0]:.1f} times the memory ({peaks[1] / 1e6:.0f} MB)",
        )
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1000)) * (rng.random((1000, 1000)) < 0.05)
    y = X[:, :10].sum(axis=1) + 0.3 * rng.normal(size=1000)
    for max_features in "sqrt", 1.0:
        forest = RandomForestRegressor(max_features=max_features, random_state=0)
        calls = [partial(forest.fit, X, y), partial(ours, forest, X, y)]
        fit, call = medians(*calls, repeats=1)
        print(
            f"1,000 x 1,000, 95% zeros, max_features={max_features}:",
            f"{call:.1f} s, {call / fit:.2f} fits",
        )
