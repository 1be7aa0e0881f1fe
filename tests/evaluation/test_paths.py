"""The routes to a result agree: compiled or general, whole or in blocks."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp import _method
from sklearn_condimp._data.features import group_columns
from sklearn_condimp._holdout import choose
from sklearn_condimp._models.model import read_model
from sklearn_condimp._models.response import read_target

from ..cases import (
    assert_same_result,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
    needs_categorical_splits,
)

pytestmark = pytest.mark.filterwarnings("ignore:The grid is too fine")

OPTIONS = [
    {},
    {"n_repeats": 3},
    {"conditioning": "none", "feature_groups": {"g": [0, 3]}},
    {"conditioning": "party"},
    {"conditioning": "permimp", "n_repeats": 2},
    {"aggregate": "forest"},
    {"aggregate": "forest", "oob": False},
    {"oob": False, "groups": np.arange(200) // 4},
    {"sample_weight": np.arange(200) % 3, "strata": np.arange(200) % 2},
    {"scoring": "explained_variance"},
]


def forbid_the_walk(monkeypatch):
    def unwalkable(*args, **kwargs):
        model, table = read_model(*args, **kwargs)
        assert model.is_walkable
        return replace(model, is_walkable=False), table

    monkeypatch.setattr(choose, "read_model", unwalkable)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize("bagging", [False, True])
def test_the_general_path_equals_the_compiled_one(monkeypatch, bagging, options):
    X, y = make_data(missing=0.05)
    X = X.round(1)
    kind = BaggingRegressor if bagging else RandomForestRegressor
    forest = kind(n_estimators=5, max_features=3, random_state=0).fit(X, y)
    compiled = importance(forest, X, y, **options)

    forbid_the_walk(monkeypatch)
    assert_same_result(importance(forest, X, y, **options), compiled, rtol=1e-6)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize("cells", [1, 900])
def test_blocks_of_features_change_nothing(monkeypatch, regression, cells, options):
    whole = importance(*regression, **options)
    monkeypatch.setattr(_method, "_BLOCK_CELLS", cells)
    assert_same_result(importance(*regression, **options), whole, rtol=1e-6)


def test_skipping_unused_features_changes_no_importance(monkeypatch):
    X, y = make_data()
    forest = RandomForestRegressor(5, max_depth=1, random_state=0).fit(X, y)
    everything = importance(forest, X, y)
    monkeypatch.setattr(_method, "_MAX_IDLE_FEATURES", 1)
    skipped = importance(forest, X, y)
    for name in ("importances", "standard_errors", "permuted_fraction"):
        assert_allclose(getattr(skipped, name), getattr(everything, name))
    is_used = forest.feature_importances_ > 0
    assert_allclose(skipped.pvalues, np.where(is_used, everything.pvalues, 1))


def test_a_threshold_of_nan_is_walked_as_scikit_learn_walks_it():
    # Before 1.8, a fit on few rows with missing values leaves such thresholds.
    X, y = make_data(missing=0.1)
    forest = RandomForestRegressor(1, max_depth=3, random_state=0).fit(X, y)
    forest.estimators_[0].tree_.threshold[0] = np.nan
    result = in_pairs(forest, X, y, oob=False)
    expected = drops_in_score(lambda X: get_scorer(result.scoring)(forest, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-12)


def fit(forest, X, y):
    with warnings.catch_warnings():
        # scikit-learn 1.10's own fit warns so on a frame with categories.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        forest.fit(X, y)


def make_categorical(kind, seed=0):
    """The odd levels raise y, which no single threshold can tell."""
    rng = np.random.default_rng(seed)
    level = rng.integers(12, size=400)
    labels = np.array([f"level {k}" for k in range(12)])
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=400),
            "signal": pd.Categorical(labels[level], labels[::-1]),
            "proxy": level % 2 + 0.5 * rng.normal(size=400),
        }
    )
    X.loc[::25, "signal"] = np.nan
    y = level % 2 + 0.2 * rng.normal(size=400)
    if kind == "bagging":
        X = X.assign(signal=5.0 * level + 3).to_numpy()
        tree = DecisionTreeRegressor(max_depth=3, categorical_features=[1])
        return BaggingRegressor(tree, 8, random_state=0), X, y
    forest = RandomForestClassifier if kind == "classifier" else RandomForestRegressor
    model = forest(
        8,
        max_depth=3,
        max_features=2,
        categorical_features="from_dtype",
        random_state=0,
    )
    return (
        model,
        pl.from_pandas(X) if kind == "polars" else X,
        y > 0.5 if kind == "classifier" else y,
    )


@needs_categorical_splits
@pytest.mark.filterwarnings("ignore:The results for '(proxy|x2)' are marked")
@pytest.mark.parametrize("kind", ["pandas", "polars", "classifier", "bagging"])
def test_categorical_splits(kind):
    forest, X, y = make_categorical(kind)
    fit(forest, X, y)
    assert any(tree.tree_.split_kind.any() for tree in forest.estimators_)
    for rule in ("matched", "permimp", "party", "none"):
        result = importance(forest, X, y, conditioning=rule)
        assert result.importances_mean.argmax() == 1
        assert result.pvalues[1] < 0.01

    target, rows = read_target(y, 400, forest), np.arange(400)
    features = group_columns(list("abc"), None)
    model, _ = read_model(forest, X, features, None, target, "predict")
    assert model.is_walkable == (kind != "bagging")
    routes = [(tree, *model.route(tree, rows)) for tree in model.trees]
    each = [tree.values(target)[at[np.argsort(own)]] for tree, own, at in routes]
    own = (
        forest.predict_proba(X) if kind == "classifier" else forest.predict(X)[:, None]
    )
    assert_allclose(np.mean(each, axis=0), own, atol=1e-12)


@needs_categorical_splits
def test_categorical_splits_tree_by_tree_equal_the_models_own_score():
    forest, X, y = make_categorical("pandas")
    fit(forest.set_params(n_estimators=1), X, y)
    _, X, y = make_categorical("pandas", seed=1)
    result = in_pairs(forest, X, y, oob=False, aggregate="tree", n_repeats=2)
    expected = drops_in_score(lambda X: get_scorer(result.scoring)(forest, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-12)
