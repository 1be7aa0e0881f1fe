"""False findings and power on designs that were learned from real tables.

    python benchmarks/real_tables.py [targets | columns | effects | peers] [--tuning]

Needs the `test` extra; `peers` adds hidimstat's CFI if that is installed. Every case
has its own seed. See `learned.py` for the designs.
"""

import argparse
import importlib.util
from collections.abc import Callable
from functools import partial

import learned
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from learned import Case
from recovery import importance, quietly
from scipy.stats import norm
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# The peers refit per column, so they test only so many used and useless ones a case.
PEER_COLUMNS = 2


def ours(case: Case) -> pd.DataFrame:
    """A row per column that the case knows the truth about."""
    forest = case.forest().fit(case.X, case.y)
    known = sorted(case.used + case.useless)
    result = importance(forest, case.X, case.y, features=known, random_state=case.seed)
    table = pd.DataFrame(
        {
            "is_used": np.isin(known, case.used),
            "significant": result.pvalues < 0.05,
            "detected": (result.pvalues < 0.05) & result.is_reliable,
            "above 0": result.confidence_interval()[0] > 0,
            "marked": ~result.is_reliable,
        },
        index=known,
    )
    if case.law is not None and case.used:
        exact = learned.exact_importance(case, forest)
        retention = result.importances_mean / exact
        table["retained"] = (retention > 0.8) & (retention < 1.25) | table["marked"]
    return table


def _predict(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    learner = HistGradientBoostingRegressor(
        max_iter=60, max_depth=3, learning_rate=0.15
    )
    return cross_val_predict(learner, X, y, cv=KFold(3, shuffle=True, random_state=0))


def _z(values: np.ndarray) -> float:
    return values.mean() / max(values.std(), 1e-300) * np.sqrt(len(values))


def _cfi(case: Case, columns: list[int]) -> np.ndarray:
    """hidimstat's p-values, for a forest that is judged on a third of the rows."""
    from hidimstat import CFI
    from sklearn.metrics import log_loss

    is_test = np.random.default_rng(0).random(len(case.y)) < 1 / 3
    y = case.y.astype(int) if case.y.dtype == bool else case.y
    forest = clone(case.forest()).fit(case.X[~is_test], y[~is_test])
    classes = (
        {"method": "predict_proba", "loss": log_loss} if case.y.dtype == bool else {}
    )
    cfi = CFI(
        forest,
        imputation_model_continuous=make_pipeline(StandardScaler(), RidgeCV()),
        features_groups={j: [j] for j in columns},
        feature_types="continuous",
        n_permutations=20,
        random_state=0,
        **classes,
    )
    cfi.fit(case.X[~is_test], y[~is_test]).importance(case.X[is_test], y[is_test])
    return np.asarray(cfi.pvalues_)


def peers(case: Case) -> pd.DataFrame:
    """Refitting without the column (LOCO), and the residuals' covariance (GCM)."""
    columns = case.used[:PEER_COLUMNS] + case.useless[:PEER_COLUMNS]
    scores, y = learned.normal_scores(case.X), case.y.astype(float)
    full, rows = _predict(scores, y), []
    for j in columns:
        others = np.delete(scores, j, axis=1)
        of_y = y - _predict(others, y)
        of_x = scores[:, j] - _predict(others, scores[:, j])
        rows.append(
            {
                "LOCO": norm.sf(_z(of_y**2 - (y - full) ** 2)) < 0.05,
                "GCM": 2 * norm.sf(abs(_z(of_y * of_x))) < 0.05,
            }
        )
    table = (
        ours(case)
        .loc[columns, ["is_used", "detected"]]
        .join(pd.DataFrame(rows, columns))
    )
    if importlib.util.find_spec("hidimstat"):
        table["CFI"] = quietly(_cfi, case, columns) < 0.05
    return table


def run(
    method: Callable,
    makers: list[Callable],
    tables: list[str],
    n_cases: int,
    n_rows: int | None,
) -> None:
    def one(make: Callable, name: str, seed: int) -> pd.DataFrame:
        return method(make(name, seed, n_rows=n_rows)).assign(table=name)

    table = pd.concat(
        Parallel(-1)(
            delayed(one)(make, name, seed)
            for make in makers
            for name in tables
            for seed in range(n_cases)
        )
    )
    table = pd.concat([table, table.assign(table="all")]).set_index(
        ["is_used", "table"]
    )
    groups = table.astype(float).groupby(level=[0, 1])
    print(groups.mean().assign(n=groups.size()).round(3).to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=["targets", "columns", "effects", "peers"]
    )
    parser.add_argument("--tuning", action="store_true", help="the tables tuned on")
    parser.add_argument("--cases", type=int, default=18, help="per table")
    parser.add_argument("--rows", type=int, help="of the tables that have so many")
    args = parser.parse_args()
    tables = list(learned.TUNING if args.tuning else learned.HELD_OUT)
    tables = [t for t in tables if len(learned.load(t)[1]) >= (args.rows or 0)]
    targets = [learned.learned_target]
    columns = [learned.learned_proxy, learned.learned_cause]
    for name, makers in {"targets": targets, "columns": columns}.items():
        if args.part in (None, name):
            print(f"Learned {name}")
            run(ours, makers, tables, args.cases, args.rows)
        if args.part in (None, "peers"):
            print(f"Learned {name}, beside the peers")
            run(peers, makers, tables, args.cases // 2, args.rows)
    for kind in ("unrelated", *learned.WEAK_EFFECTS):
        if args.part in (None, "effects"):
            print(f"A learned column, {kind}")
            run(
                ours,
                [partial(learned.weak_design, kind=kind)],
                tables,
                args.cases,
                args.rows,
            )


if __name__ == "__main__":
    main()
