"""Tables whose clusters are known."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import cluster_importance


def twins(n_rows=300, seed=0):
    """y rests on the copies "a" and "a2", and on "b". "c" and "c2" are idle copies."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    X["a2"], X["c2"] = X["a"], -X["c"]
    return X, (2 * X["a"] + X["b"] + 0.5 * rng.normal(size=n_rows)).to_numpy()


def fitted(X, y, n_trees=15, **options):
    return RandomForestRegressor(n_trees, random_state=0, **options).fit(X, y), X, y


def clusters(model, X, y, **options):
    return cluster_importance(model, X, y, **{"random_state": 0} | options)
