"""Small models and tables whose answers are known."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sklearn_condimp import ConditionalPermutationImportance

SKLEARN = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

needs_polars_names = pytest.mark.skipif(
    SKLEARN < (1, 9), reason="scikit-learn reads no column names from polars 2"
)
allows_copies = pytest.mark.filterwarnings(
    "ignore:.*all but determined:sklearn_condimp.ImportanceWarning"
)


def regressor(n_estimators=10, **options):
    return RandomForestRegressor(n_estimators, **options)


def classifier(n_estimators=10, **options):
    return RandomForestClassifier(n_estimators, **options)


def wrap(estimator=None, **options):
    estimator = regressor() if estimator is None else estimator
    return ConditionalPermutationImportance(estimator, **{"random_state": 0} | options)


def wrap_plainly(estimator=None, **options):
    """At the least cost, for a test of the fits and not of the importances."""
    return wrap(estimator, **{"conditioning": "none", "n_repeats": 1} | options)


def linear(n_rows=200, seed=0):
    """Five independent columns, of which "b" and "d" matter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n_rows, 5)), columns=list("abcde"))
    return X, (3 * X["b"] + 2 * X["d"] + 0.3 * rng.standard_normal(n_rows)).to_numpy()


def mixed(n_rows=240, seed=0):
    """Text and numbers, of which "colour" and "size" matter."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "noise": rng.standard_normal(n_rows),
            "town": rng.choice(list("pqr"), n_rows),
            "colour": rng.choice(["blue", "green", "red"], n_rows),
            "other": rng.standard_normal(n_rows),
            "size": rng.standard_normal(n_rows),
        }
    )
    y = 5 * (X["colour"] == "green") + 2 * X["size"] + 0.3 * rng.standard_normal(n_rows)
    return X, y.to_numpy()


def kept(selector):
    return selector.get_feature_names_out().tolist()


def leaders(selector, n):
    result = selector.result_
    return set(result.feature_names[np.argsort(-result.importances_mean)[:n]])
