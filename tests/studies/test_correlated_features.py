"""Strobl's comparison on the block design, and Grömping's properties for forests."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp.datasets import make_correlated_regression
from sklearn_condimp.linear import relative_importance

from ..cases import importances_alone

pytestmark = pytest.mark.slow

USED, PROXIES, INDEPENDENT, NOISE = [0, 1, 2, 3], [4, 5], [6, 7, 8, 9], [10, 11]
SHALLOW, FULLY_GROWN = 20, 1
SEEDS = range(8)
PUBLISHED = ["party", "permimp"]


def draw(seed):
    return make_correlated_regression(500, random_state=seed)


@cache
def grow(leaf, max_features, seed):
    return RandomForestRegressor(
        30, min_samples_leaf=leaf, max_features=max_features, random_state=seed
    ).fit(*draw(seed))


@cache
def forest_scores(rule, leaf, max_features, seeds=SEEDS):
    """Importances by data set and feature."""
    cases = ((grow(leaf, max_features, seed), *draw(seed), seed) for seed in seeds)
    return np.array(
        [
            importances_alone(*case, conditioning=rule, random_state=seed)
            for *case, seed in cases
        ]
    )


def linear_scores(method, **options):
    results = [
        relative_importance(*draw(seed), method=method, random_state=seed, **options)
        for seed in SEEDS[:3]
    ]
    return np.array([result.importances_mean for result in results])


def proxy_ratio(scores):
    return scores[:, PROXIES].mean() / scores[:, USED].mean()


@pytest.mark.parametrize("method", ["lmg", "first"])
def test_marginal_linear_measures_credit_the_proxies(method):
    scores = linear_scores(method)
    assert proxy_ratio(scores) > 0.7
    assert scores[:, PROXIES].min() > scores[:, INDEPENDENT].max()


@pytest.mark.parametrize(
    "method",
    ["pmvd", "last", "standardized_beta", "partial_correlation", "elastic_net"],
)
def test_the_other_linear_measures_do_not(method):
    assert proxy_ratio(np.abs(linear_scores(method))) < 0.1


def test_a_strong_penalty_pulls_correlated_coefficients_together():
    scores = linear_scores("elastic_net", alpha=1, l1_ratio=0.01)
    block = scores[:, USED + PROXIES]
    assert (block.min(axis=1) > 0.7 * block.max(axis=1)).all()
    assert np.abs(scores[:, NOISE]).max() < 0.2 * block.min()


@pytest.mark.parametrize("leaf", [SHALLOW, FULLY_GROWN])
def test_unconditional_importance_credits_proxies_most_with_few_candidates(leaf):
    one, few, many = (proxy_ratio(forest_scores("none", leaf, m)) for m in (1, 3, 12))
    assert one > 0.75
    assert one > few > many > 0.1


@pytest.mark.parametrize("rule", PUBLISHED)
def test_the_published_rules_get_better_with_more_candidates(rule):
    one, few, many = (proxy_ratio(forest_scores(rule, SHALLOW, m)) for m in (1, 3, 12))
    assert one > few > many
    assert many < one / 2


@pytest.mark.parametrize("rule", PUBLISHED)
def test_on_shallow_trees_the_published_rules_only_shrink_the_block(rule):
    scores, plain = forest_scores(rule, SHALLOW, 3), forest_scores("none", SHALLOW, 3)
    assert scores[:, PROXIES].mean() < plain[:, PROXIES].mean() / 2
    assert proxy_ratio(scores) > proxy_ratio(plain) / 2


@pytest.mark.parametrize("rule", PUBLISHED)
def test_on_fully_grown_trees_the_published_rules_lose_the_used_features(rule):
    scores, matched = (forest_scores(r, FULLY_GROWN, 3) for r in (rule, "matched"))
    assert abs(scores[:, USED].mean()) < 0.2 * matched[:, USED].mean()


@pytest.mark.parametrize("leaf", [SHALLOW, FULLY_GROWN])
@pytest.mark.parametrize("max_features", [1, 3, 12])
def test_a_zero_coefficient_scores_about_zero(leaf, max_features):
    # Shallow trees on one column a split score so little that it takes more data sets.
    seeds = range(32) if (leaf, max_features) == (SHALLOW, 1) else SEEDS
    scores = forest_scores("matched", leaf, max_features, seeds)
    plain = forest_scores("none", leaf, max_features, seeds)
    assert abs(scores[:, PROXIES].mean()) < 0.05 * plain[:, PROXIES].mean()
    assert abs(scores[:, PROXIES + NOISE].mean()) < 0.25 * scores[:, USED].mean()


@pytest.mark.parametrize("max_features", [1, 3, 12])
def test_a_non_zero_coefficient_does_not(max_features):
    scores = forest_scores("matched", FULLY_GROWN, max_features)
    # Neighbouring features play the same part, so each pair is pooled.
    pairs = scores[:, USED + INDEPENDENT].reshape(len(SEEDS), -1, 2).mean(axis=2)
    standard_errors = pairs.std(axis=0, ddof=1) / np.sqrt(len(SEEDS))
    assert (pairs.mean(axis=0) > 3 * standard_errors).all()


def test_conditional_importance_can_be_negative():
    assert forest_scores("matched", FULLY_GROWN, 3)[:, PROXIES + NOISE].min() < 0


def test_conditioning_leaves_independent_features_alone():
    matched, plain = (forest_scores(r, FULLY_GROWN, 12) for r in ("matched", "none"))
    assert_allclose(matched[:, INDEPENDENT].mean(), plain[:, INDEPENDENT].mean(), 0.15)
