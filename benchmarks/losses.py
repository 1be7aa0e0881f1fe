"""Level and power under each kind of loss, per class and for survival, and the costs.

python benchmarks/losses.py [level poisson spread classes survival cost] [--sets 40]
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from scipy.special import expit, softmax
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import make_scorer, mean_pinball_loss

from sklearn_condimp import ImportanceWarning, conditional_permutation_importance

N_ROWS, N_TREES = 500, 60
CAUSES, PROXIES, USELESS = [0, 1], [2, 3], [4, 5]
PINBALL = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)


def make_table(rng, n_rows=N_ROWS):
    """Two causes, a proxy of each at a correlation of 0.8, and two noise columns."""
    X = rng.normal(size=(n_rows, 6))
    X[:, PROXIES] = 0.8 * X[:, CAUSES] + 0.6 * X[:, PROXIES]
    return X, X[:, 0] + 0.6 * X[:, 1]


def cost(y, predicted):
    return 5 * np.sum((y == 1) & (predicted == 0)) + np.sum((y == 0) & (predicted == 1))


def asymmetric_error(y, predicted):
    return np.where(y > predicted, 4, 1) * (y - predicted) ** 2


def forest(kind, seed, X, y, **parameters):
    parameters = {"max_features": 2, "min_samples_leaf": 5} | parameters
    return kind(N_TREES, random_state=seed, **parameters).fit(X, y)


def importance(model, X, y, seed, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportanceWarning)
        return conditional_permutation_importance(
            model, X, y, random_state=seed, **options
        )


def counts(seed):
    rng = np.random.default_rng(seed)
    X, signal = make_table(rng)
    y = rng.poisson(np.exp(0.5 + 0.5 * signal))
    model = forest(RandomForestRegressor, seed, X, y)
    scoring = {
        "squared error": "neg_mean_squared_error",
        "Poisson deviance": "neg_mean_poisson_deviance",
        "RMSE": "neg_root_mean_squared_error",
        "median error (resampled)": "neg_median_absolute_error",
    }
    found = importance(model, X, y, seed, scoring=scoring)
    return found | {
        "loss= of amounts": importance(model, X, y, seed, loss=asymmetric_error)
    }


def poisson(seed):
    """A part of `counts` that is quick enough for many more sets."""
    rng = np.random.default_rng(seed)
    X, signal = make_table(rng)
    y = rng.poisson(np.exp(0.5 + 0.5 * signal))
    model = forest(RandomForestRegressor, seed, X, y)
    scoring = ["neg_mean_squared_error", "neg_mean_poisson_deviance"]
    return importance(model, X, y, seed, scoring=scoring)


def quantile_model(seed, X, y):
    return HistGradientBoostingRegressor(
        loss="quantile", quantile=0.9, max_iter=50, max_depth=3, random_state=seed
    ).fit(X, y)


def quantiles(seed):
    rng = np.random.default_rng(seed)
    X, signal = make_table(rng, 2 * N_ROWS)
    y = signal + rng.normal(size=len(X))
    model = quantile_model(seed, X[N_ROWS:], y[N_ROWS:])
    held_out = X[:N_ROWS], y[:N_ROWS]
    return {"pinball": importance(model, *held_out, seed, oob=False, scoring=PINBALL)}


def two_classes(seed):
    rng = np.random.default_rng(seed)
    X, signal = make_table(rng)
    y = (rng.random(len(X)) < expit(1.5 * signal - 1)).astype(int)
    scoring = {
        "accuracy": "accuracy",
        "a cost of labels": make_scorer(cost, greater_is_better=False),
        "average precision": "average_precision",
        "F1": "f1",
        "Matthews' correlation": "matthews_corrcoef",
    }
    model = forest(RandomForestClassifier, seed, X, y)
    return importance(model, X, y, seed, scoring=scoring)


def three_classes(seed):
    rng = np.random.default_rng(seed)
    X, _ = make_table(rng)
    chances = softmax(np.column_stack([1.5 * X[:, 0], X[:, 1], 0 * X[:, 0]]), axis=1)
    y = (rng.random((len(X), 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    model = forest(RandomForestClassifier, seed, X, y)
    by_class = importance(model, X, y, seed, segments=y).segments
    return {
        "multiclass AUC": importance(model, X, y, seed, scoring="roc_auc_ovr"),
        **{f"class {label}": result for label, result in by_class.items()},
    }


def segments(seed):
    """Segments that y, or a cause, decides."""
    rng = np.random.default_rng(seed)
    X, signal = make_table(rng)
    y = signal + rng.normal(size=len(X))
    model = forest(RandomForestRegressor, seed, X, y)
    tops = {"top fifth of y": y, "top fifth of a cause": X[:, 0]}
    return {
        name: importance(model, X, y, seed, segments=v > np.quantile(v, 0.8)).segments[
            True
        ]
        for name, v in tops.items()
    }


def spread(seed):
    """The first cause moves the mean, and the second the spread alone."""
    rng = np.random.default_rng(seed)
    X, _ = make_table(rng, 4 * N_ROWS)
    y = X[:, 0] + np.exp(0.5 * X[:, 1]) * rng.normal(size=len(X))
    model = quantile_model(seed, X[::2], y[::2])
    scoring = {"pinball": PINBALL, "squared error": "neg_mean_squared_error"}
    return importance(model, X[1::2], y[1::2], seed, oob=False, scoring=scoring)


def make_survival(rng, n_rows=N_ROWS):
    """The first proxy drives the censoring, which must not earn it credit."""
    X, signal = make_table(rng, n_rows)
    death, end = rng.exponential(np.exp([-0.8 * signal, 0.7 - 0.7 * X[:, 2]]))
    y = np.empty(n_rows, dtype=[("event", bool), ("time", float)])
    y["event"], y["time"] = death <= end, np.minimum(death, end)
    return X, y


def survival(seed):
    from sksurv.ensemble import RandomSurvivalForest

    X, y = make_survival(np.random.default_rng(seed), 2 * N_ROWS)
    first, second = (X[:N_ROWS], y[:N_ROWS]), (X[N_ROWS:], y[N_ROWS:])
    model = forest(RandomSurvivalForest, seed, *first, low_memory=True)
    return {
        "survival, out-of-bag": importance(model, *first, seed),
        "survival, held-out": importance(model, *second, seed, oob=False),
    }


def steps(seed, n_rows=2000):
    """Class 0 where x0 > 0.4; the sign of x1 splits the rest. x2 and x3 are noise."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 4))
    y = np.where(X[:, 0] > 0.4, 0, 1 + (X[:, 1] > 0))
    options = {"max_features": None, "min_samples_leaf": 1}
    model = forest(RandomForestClassifier, seed, X, y, **options)
    return importance(model, X, y, seed, segments=y, scoring="accuracy").segments


def flag_rates(design, n_sets):
    """For each result of the design, the share of p < 0.05 by feature."""
    runs = [design(seed) for seed in range(n_sets)]
    return {
        name: np.mean([run[name].pvalues < 0.05 for run in runs], axis=0)
        for name in runs[0]
    }


def print_rates(designs, n_sets):
    print(f"{'':28}useless  proxies  cause 1  cause 2")
    for design in designs:
        for name, rates in flag_rates(design, n_sets).items():
            shown = rates[USELESS].mean(), rates[PROXIES].mean(), *rates[CAUSES]
            print(f"{name:26}", *(f"{rate:8.1%}" for rate in shown), flush=True)


def print_classes(n_sets):
    runs = [steps(seed) for seed in range(n_sets)]
    for label in runs[0]:
        means = np.mean([run[label].importances_mean for run in runs], axis=0)
        rates = np.mean([run[label].pvalues < 0.05 for run in runs], axis=0)
        print(f"class {label}: importances {means.round(3)}, flagged {rates.round(3)}")


def print_cost():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 20))
    X[:, 10:] = 0.8 * X[:, :10] + 0.6 * X[:, 10:]
    y = np.digitize(X[:, :5].sum(axis=1) + rng.normal(size=len(X)), [-1, 1])
    model = RandomForestClassifier(100, random_state=0).fit(X, y)
    three = ["neg_log_loss", "neg_brier_score", "roc_auc_ovr"]
    calls = {
        "plain": {},
        "3 segments": {"segments": y},
        "6 segments": {"segments": np.arange(len(y)) % 6},
        "20 segments": {"segments": np.arange(len(y)) % 20},
        "per_row": {"per_row": True},
        "2 of 20 features": {"features": [0, 10]},
        "log loss": {"scoring": "neg_log_loss"},
        "log loss, 3 segments": {"scoring": "neg_log_loss", "segments": y},
        "3 scorers": {"scoring": three},
    }
    seconds = {name: [] for name in calls}
    for _ in range(5):
        for name, options in calls.items():
            start = time.process_time()
            importance(model, X, y, 0, **options)
            seconds[name].append(time.process_time() - start)
    for name, options in calls.items():
        tracemalloc.start()
        importance(model, X, y, 0, **options)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{name:22}{min(seconds[name]):6.2f} s{peak:7.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--sets", type=int, default=40)
    arguments = parser.parse_args()
    n_sets = arguments.sets
    level = [counts, quantiles, two_classes, three_classes, segments]
    parts = {
        "level": lambda: print_rates(level, n_sets),
        "poisson": lambda: print_rates([poisson], 6 * n_sets),
        "spread": lambda: print_rates([spread], n_sets),
        "classes": lambda: print_classes(n_sets),
        "survival": lambda: print_rates([survival], n_sets),
        "cost": print_cost,
    }
    for part in arguments.parts or parts:
        parts[part]()
