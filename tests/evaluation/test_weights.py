"""Weights weigh the loss, however they have shaped the bags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import make_scorer, mean_squared_error

from sklearn_condimp import ImportanceWarning

from ..cases import assert_same_result, importance, make_data, needs_weighted_bootstrap


def two_regimes(n_rows, heavy, seed):
    """x0 drives the light rows. x1 drives a fifth of the rows, which are heavy."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [rng.choice([-1.0, 1.0], (n_rows, 2)), rng.random(n_rows) < 0.2]
    )
    y = np.where(X[:, 2], X[:, 1], X[:, 0]) + 0.1 * rng.normal(size=n_rows)
    return X, y, np.where(X[:, 2], heavy, 1.0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aggregate": "forest"},
        {
            "aggregate": "tree",
            "scoring": make_scorer(mean_squared_error, greater_is_better=False),
        },
    ],
    ids=["tree", "forest", "scorer per tree"],
)
def test_out_of_bag_agrees_with_the_law_and_with_held_out_rows(options):
    X, y, weights = two_regimes(2000, heavy=4, seed=0)
    forest = RandomForestRegressor(50, random_state=0).fit(X, y, sample_weight=weights)
    for oob, (table, target, w) in [
        (True, (X, y, weights)),
        (False, two_regimes(2000, 4, seed=1)),
    ]:
        result = importance(forest, table, target, oob=oob, sample_weight=w, **options)
        # A sign flips half of the time and then costs 4, on its regime's weight.
        share = np.average(table[:, 2], weights=w)
        assert_allclose(
            result.importances_mean[:2], [2 * (1 - share), 2 * share], atol=0.12
        )


@needs_weighted_bootstrap
def test_weight_that_is_never_out_of_bag_is_refused():
    X, y, weights = two_regimes(500, heavy=100, seed=0)
    forest = RandomForestRegressor(30, random_state=0).fit(X, y, sample_weight=weights)
    with pytest.raises(ValueError, match=r"of the weight are never out-of-bag.*cv="):
        importance(forest, X, y, sample_weight=weights)


@needs_weighted_bootstrap
def test_one_heavy_row_that_is_never_out_of_bag_is_left_out_with_a_warning():
    X, y, weights = two_regimes(500, heavy=1, seed=0)
    weights[0] = 499
    forest = RandomForestRegressor(50, random_state=0).fit(X, y, sample_weight=weights)
    with pytest.warns(ImportanceWarning, match="One row has 50% of the weight"):
        result = importance(forest, X, y, sample_weight=weights)
    share = X[1:, 2].mean()
    assert_allclose(result.importances_mean[:2], [2 - 2 * share, 2 * share], atol=0.2)


@pytest.mark.parametrize(
    "options", [{}, {"aggregate": "forest"}, {"scoring": "explained_variance"}]
)
def test_rows_of_zero_weight_are_as_good_as_absent(regression, options):
    X, y = make_data(seed=1)
    weights, strata = np.arange(200.0) % 3, np.arange(200) % 2
    kept = weights > 0
    options = {"oob": False, **options}
    assert_same_result(
        importance(
            regression[0], X, y, sample_weight=weights, strata=strata, **options
        ),
        importance(
            regression[0],
            X[kept],
            y[kept],
            sample_weight=weights[kept],
            strata=strata[kept],
            **options,
        ),
    )


@pytest.mark.parametrize("aggregate", ["tree", "forest"])
def test_out_of_bag_rows_of_zero_weight_are_neither_judged_nor_donors(aggregate):
    X, y = make_data(300)
    weights = (np.arange(300) % 3 > 0) * 1.0
    forest = RandomForestRegressor(10, random_state=0).fit(X, y, sample_weight=weights)
    options = {"sample_weight": weights, "aggregate": aggregate}
    expected = importance(forest, X, y, **options)
    X[weights == 0], y[weights == 0] = 9, -9
    assert_same_result(importance(forest, X, y, **options), expected)


@pytest.mark.parametrize("scoring", [None, "r2", "explained_variance"])
def test_neither_their_unit_nor_metadata_routing_matters(regression, scoring):
    weights = 1 + np.arange(200) % 4
    expected = importance(*regression, sample_weight=weights, scoring=scoring)
    with config_context(enable_metadata_routing=True):
        found = importance(
            *regression, sample_weight=list(weights * 1e-9), scoring=scoring
        )
    assert_same_result(found, expected, rtol=1e-6)


def test_equal_weights_are_no_weights(regression):
    found = importance(*regression, sample_weight=np.full(200, 3))
    assert_same_result(found, importance(*regression), rtol=1e-9)
