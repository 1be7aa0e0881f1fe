"""Strobl et al. (2007) with scikit-learn's trees, and Loecher's χ² test."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from sklearn_condimp import oob_impurity_importance
from sklearn_condimp.datasets import make_mixed_cardinality

from ..cases import importances_alone

pytestmark = pytest.mark.slow

N_DATA_SETS = 30
FORESTS = {
    "bootstrap": RandomForestClassifier(20),
    "subsampling": BaggingClassifier(
        DecisionTreeClassifier(max_features="sqrt"),
        n_estimators=20,
        bootstrap=False,
        max_samples=0.632,
    ),
    "extra_trees": ExtraTreesClassifier(20, bootstrap=True),
}


@cache
def simulate(name, relevance):
    """By measure, data set and feature. Features go from few values to many."""
    draws = []
    for seed in range(N_DATA_SETS):
        X, y = make_mixed_cardinality(120, relevance=relevance, random_state=seed)
        X = X[:, [1, 2, 3, 4, 0]]
        forest = clone(FORESTS[name]).set_params(random_state=seed).fit(X, y)
        impurity = np.mean([t.feature_importances_ for t in forest.estimators_], axis=0)
        permutation = importances_alone(
            forest, X, y, conditioning="none", random_state=seed
        )
        corrected = oob_impurity_importance(forest, X, y)
        draws.append([impurity, permutation, corrected.importances_mean])
    return np.swapaxes(draws, 0, 1)


@pytest.mark.parametrize("name", FORESTS)
def test_on_noise_only_impurity_favours_many_values(name):
    impurity, *others = simulate(name, 0)
    assert (np.diff(impurity.mean(axis=0)) > 0).all()
    assert impurity[:, -1].mean() > 3 * impurity[:, 0].mean()
    for scores in others:
        standard_errors = scores.std(axis=0, ddof=1) / np.sqrt(N_DATA_SETS)
        assert (np.abs(scores.mean(axis=0)) < 4 * standard_errors).all()
        assert standard_errors.max() < 0.01


def test_subsampling_does_not_cure_impurity_and_extra_trees_only_ease_it():
    bootstrap, subsampling, extra = (simulate(n, 0)[0].mean(axis=0) for n in FORESTS)
    assert_allclose(subsampling, bootstrap, atol=0.025)
    assert extra[-1] < bootstrap[-1] - 0.025


@pytest.mark.parametrize("name", FORESTS)
def test_impurity_misses_the_binary_feature_that_the_others_find(name):
    impurity, *others = (simulate(name, 0.15).argmax(axis=2) == 0).mean(axis=1)
    assert impurity < 0.1
    assert min(others) > 0.45  # a guess gets 0.2


def test_a_bootstrap_sample_skews_a_chi_squared_test():
    rng = np.random.default_rng(0)
    pvalues = np.empty((200, 2, 4))
    for seed in range(200):
        X, y = make_mixed_cardinality(120, random_state=seed)
        samples = rng.choice(120, 120), rng.choice(120, 76, replace=False)
        for k, rows in enumerate(samples):
            tables = [crosstab(X[rows, j], y[rows]).count for j in range(1, 5)]
            pvalues[seed, k] = [chi2_contingency(t, False).pvalue for t in tables]
    bootstrap, subsampling = np.mean(pvalues < 0.05, axis=0)
    assert (np.diff(bootstrap) > 0).all()
    # Repeats double the statistic, and P(2 χ²(1) > 3.84) is 0.17.
    assert abs(bootstrap[0] - 0.17) < 0.08
    assert bootstrap[-1] > 0.5
    assert subsampling.max() < 0.1
