"""Real effects that are easily missed, and proxies that are easily credited."""

import warnings

import calibration
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from sklearn_condimp import ImportanceWarning, cluster_importance

from ..cases import credited, importance, load


def encoded(forest):
    text = make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer((OrdinalEncoder(), text), remainder="passthrough")
    return make_pipeline(encoder, forest)


@pytest.mark.slow
def test_a_pvalue_does_not_jump_with_the_seed():
    X, y = load("ISLR", "Credit", "Balance")
    X = X.drop(columns="ID")
    j = list(X).index("Cards")
    for forest_seed in range(3):
        model = encoded(RandomForestRegressor(random_state=forest_seed)).fit(X, y)
        for seed in range(4):
            assert importance(model, X, y, random_state=seed).pvalues[j] < 0.01


@pytest.mark.slow
def test_a_rare_flag_in_a_small_table():
    """12 of 189 mothers have hypertension. Least squares gives it p = 0.003."""
    X, y = load("MASS", "birthwt", "bwt")
    X = X.drop(columns="low").astype({"race": str})
    j, pvalues = list(X).index("ht"), []
    for seed in range(5):
        model = encoded(RandomForestRegressor(random_state=seed)).fit(X, y)
        pvalues.append(importance(model, X, y).pvalues[j])
    assert np.median(pvalues) < 0.05


def test_clusters_in_a_table_that_is_sorted_by_class():
    X, y = load("palmerpenguins", "penguins", "species")
    X = X.dropna()
    y = y[X.index]
    model = encoded(RandomForestClassifier(random_state=0)).fit(X, y)
    clusters = cluster_importance(model, X, y, random_state=0).clusters
    assert any("bill_length_mm" in cluster for cluster in clusters)


@pytest.mark.slow
def test_the_cause_of_a_rare_class():
    calibration.test_the_cause_of_a_rare_class(n_sets=3)


@pytest.mark.slow
def test_one_wild_target_value():
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 6))
        y = X[:, 0] + rng.normal(size=500)
        y[0] = 999
        forest = RandomForestRegressor(50, random_state=seed).fit(X, y)
        found += importance(forest, X, y, random_state=seed).pvalues[0] < 0.05
    assert found >= 9


@pytest.mark.slow
def test_two_targets_in_different_units():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 6))
        y = (X[:, :2] + rng.normal(size=(500, 2))) * [1000, 1]
        forest = RandomForestRegressor(50, random_state=seed).fit(X, y)
        assert importance(forest, X, y, random_state=seed).pvalues[1] < 0.05


@pytest.mark.slow
def test_a_proxy_for_a_category_with_sixty_levels():
    found = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        codes = rng.permutation(np.repeat(np.arange(60), 10))
        noise, hidden = rng.normal(size=600), rng.normal(size=60)[codes]
        own, error = rng.normal(size=(2, 600))
        site = [f"s{code}" for code in codes]
        X = pd.DataFrame({"proxy": hidden + own, "site": site, "noise": noise})
        y = hidden + 0.5 * error
        model = encoded(RandomForestRegressor(50, max_features=0.5, random_state=seed))
        found += credited(importance(model.fit(X, y), X, y, random_state=seed))[0]
    assert found <= 2


@pytest.mark.slow
def test_a_large_sparse_table_is_conditioned_like_a_small_one():
    a, own, error = np.random.default_rng(0).normal(size=(3, 3000))
    words = sparse.random(3000, 6000, density=0.001, random_state=0)
    X = sparse.hstack([np.c_[a**2 + 0.5 * own, a], words]).tocsr()
    y = a**2 + 0.5 * error
    forest = RandomForestRegressor(
        20, max_features=0.3, min_samples_leaf=5, random_state=0
    ).fit(X, y)
    assert not credited(importance(forest, X, y, features=[0]))[0]


def test_a_proxy_among_thousands_of_columns_is_told_from_its_cause():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2500))
    X[:, 0] = 0.8 * X[:, -1] + 0.6 * X[:, 0]
    y = 2 * X[:, -1] + rng.normal(size=200)
    forest = RandomForestRegressor(20, max_features=0.2, random_state=0).fit(X, y)
    result = importance(forest, X, y, features=[0, 2499])
    assert result.conditioned_on["x0"] == ["x2499"]
    assert result.pvalues[0] > 0.01 > 1e-6 > result.pvalues[1]


@pytest.mark.parametrize(("n_levels", "size"), [(6, 5), (12, 5), (100, 20)])
@pytest.mark.parametrize("position", [0, -1])
def test_a_level_that_stands_out_is_found_whatever_its_name(n_levels, size, position):
    rng = np.random.default_rng([n_levels, position + 1])
    levels = np.arange(n_levels * size) % n_levels
    X = pd.DataFrame(
        {"arm": [f"a{k:03}" for k in levels], "z": rng.random(len(levels))}
    )
    y = 4 * (levels == range(n_levels)[position]) + rng.normal(size=len(X))
    stumps = encoded(RandomForestRegressor(20, max_depth=1, random_state=0)).fit(X, y)
    assert importance(stumps, X, y).pvalues[0] < 0.01  # the level has a t of 8 or more


@pytest.mark.parametrize("kind", ["both of two flags", "step"])
def test_a_column_that_is_made_from_others_has_the_textbooks_slope_and_a_mark(kind):
    rng = np.random.default_rng(len(kind))
    Z = rng.normal(size=(800, 2))
    Z = Z if kind == "step" else 1.0 * (Z > 0)
    X = np.c_[Z[:, 0] > 0.3 if kind == "step" else Z.prod(axis=1), Z]
    y = X @ [1, 0.5, 0.5] + rng.normal(size=800)
    forest = RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X, y)
    with pytest.warns(ImportanceWarning, match="If they are made from other columns"):
        result = importance(forest, X, y)
    assert not result.is_reliable[0]
    slope = np.linalg.lstsq(np.c_[X, np.ones(800)], y, rcond=None)[0][0]
    assert result.effects.estimates[0, 0] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("n_levels", [250, 251, 400])
def test_a_proxy_for_an_id_with_few_rows_a_level_gets_no_credit(n_levels):
    rng = np.random.default_rng(n_levels)
    ids, own = rng.permutation(500) % n_levels, rng.normal(size=n_levels)
    X = pd.DataFrame({"proxy": own[ids] + rng.normal(size=500), "id": ids.astype(str)})
    y = own[ids] + rng.normal(size=500) / 2
    model = encoded(RandomForestRegressor(20, random_state=0)).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ImportanceWarning):
        result = importance(model, X, y)
    assert result.pvalues[0] > 0.01 or not result.is_reliable[0]


def test_an_effect_that_curved_confounding_cancels_is_found_and_covered():
    n_covered = 0
    for rng in map(np.random.default_rng, range(8)):
        Z = rng.normal(size=(600, 4))
        X = np.c_[(product := Z[:, 0] * Z[:, 1]) + 0.4 * rng.normal(size=600), Z]
        # Least squares gives a slope of 0.5 - 0.58 / (1 + 0.4²), which is 0.
        y = 0.5 * X[:, 0] - 0.58 * product + 0.5 * rng.normal(size=600)
        model = LinearRegression().fit(X, y)
        result = importance(model, X, y, oob=False, features=[0])
        assert result.pvalues[0] < 0.01
        effects = result.effects
        n_covered += effects.ci_low[0, 0] < 0.5 < effects.ci_high[0, 0]
    assert n_covered >= 6


def test_a_slope_is_found_where_curves_in_y_would_drown_it_in_least_squares():
    n_found = 0
    for rng in map(np.random.default_rng, range(10)):
        X = rng.normal(size=(600, 5))
        # Its z is 0.2 √600 / 0.5 = 10 without the curve, and 1.1 beside it.
        y = 0.2 * X[:, 0] + 6 * np.sin(3 * X[:, 1]) + 0.5 * rng.normal(size=600)
        model = LinearRegression().fit(X, y)
        n_found += importance(model, X, y, oob=False, features=[0]).pvalues[0] < 0.05
    assert n_found >= 7
