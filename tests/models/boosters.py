"""Boosters of every family, on tables with all that their rules differ on."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import is_classifier

from sklearn_condimp._data.features import group_columns
from sklearn_condimp._models.adapters import as_estimator
from sklearn_condimp._models.estimators import unwrap
from sklearn_condimp._models.model import read_model
from sklearn_condimp._models.response import read_target

FAMILIES = ["gradient", "histogram", "lightgbm", "xgboost"]
TASKS = ["regression", "binary", "multiclass"]
N_LEVELS = 40  # more than one word of a set holds


def make_booster(family, task="regression", **options):
    kind = "Regressor" if task == "regression" else "Classifier"
    if family == "gradient":
        make, own = getattr(ensemble, f"GradientBoosting{kind}"), {"n_estimators": 8}
    elif family == "histogram":
        make = getattr(ensemble, f"HistGradientBoosting{kind}")
        own = {"max_iter": 8, "min_samples_leaf": 5}
    elif family == "lightgbm":
        make = getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")
        own = {"n_estimators": 8, "n_jobs": 1, "verbose": -1, "min_child_samples": 5}
        own |= {"min_data_per_group": 5, "cat_smooth": 1}
    else:
        make = getattr(pytest.importorskip("xgboost"), f"XGB{kind}")
        own = {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True}
    return make(**own | {"random_state": 0} | options)


def make_array(task="regression", missing=0.1, n_rows=600, seed=0):
    """Columns: normal, mostly zeros, codes, and a close proxy of the first."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    X[:, 1] *= rng.random(n_rows) < 0.5
    X[:, 2] = rng.integers(N_LEVELS, size=n_rows)
    X[:, 3] = X[:, 0] + 0.02 * X[:, 3]
    y = X[:, 0] + X[:, 1] + 2 * (X[:, 2] % 3 == 1) + 0.3 * rng.normal(size=n_rows)
    X[:, 1:3][rng.random((n_rows, 2)) < missing] = np.nan
    if task == "regression":
        return X, np.exp(y / 3)
    return X, np.digitize(y, [0.5] if task == "binary" else [0, 1.5])


def make_frame(task="regression", labels=None, **options):
    """The codes are a category, whose levels are not in sorted order."""
    X, y = make_array(task, **options)
    labels = labels or [f"level {k}" for k in range(N_LEVELS)][::-1]
    codes = np.nan_to_num(X[:, 2], nan=-1).astype(int)
    frame = pd.DataFrame(X, columns=["a", "b", "level", "proxy"])
    return frame.assign(level=pd.Categorical.from_codes(codes, labels)), y


def make_case(family, task="regression", **options):
    """The richest table that the family takes."""
    if family == "gradient":
        return make_array(task, missing=0, **options)
    return make_frame(task, **options)


def booster_of(model, X, y):
    """What the library walks, or None where it calls `predict`."""
    model = as_estimator(model)
    features = group_columns([str(j) for j in range(X.shape[1])], None)
    target = read_target(y, X.shape[0], unwrap(model)[1])
    return read_model(model, X, features, None, target, "predict")[0].booster


def own_raw(model, X):
    """The model's own prediction before its link."""
    library = type(model).__module__.split(".")[0]
    if library == "lightgbm":
        raw = model.predict(X, raw_score=True)
    elif library == "xgboost":
        raw = model.predict(X, output_margin=True)
    else:
        raw = model.decision_function(X) if is_classifier(model) else model.predict(X)
    return raw.reshape(X.shape[0], -1)
