import warnings

import numpy as np
import pytest
from designs import DESIGNS
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import ImportanceWarning, conditional_permutation_importance
from sklearn_condimp.datasets import make_correlated_regression


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def describe(X, y=None, n_trees=2, **options):
    y = np.nan_to_num(X[:, 0]) if y is None else y
    forest = RandomForestRegressor(n_trees, max_features=1, random_state=0).fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportanceWarning)
        return conditional_permutation_importance(
            forest, X, y, random_state=0, **options
        )


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [2000, 12_000])
@pytest.mark.parametrize("rule", ["matched", "party"])
def test_redundancy_is_the_squared_multiple_correlation(n_rows, rule):
    X, y = make_correlated_regression(n_rows, random_state=0)
    result = describe(X, y, conditioning=rule)
    # For k others that all correlate r: k r² / (1 + (k - 1) r).
    assert_allclose(result.redundancy, [5 * 0.81 / 4.6] * 6 + [0] * 6, atol=0.02)
    assert {"x1", "x2", "x3", "x4", "x5"} <= set(result.conditioned_on["x0"])


def test_a_monotone_change_of_a_column_changes_no_conditioning():
    X, y = make_correlated_regression(500, random_state=0)
    plain, bent = describe(X, y), describe(np.exp(X), y)
    assert plain.conditioned_on == bent.conditioned_on
    # One of the bases is the least squares fit on the raw scale.
    assert_allclose(plain.redundancy, bent.redundancy, atol=0.01)


@pytest.mark.slow
def test_independent_columns_are_seldom_conditioned_on(rng):
    sets = describe(rng.normal(size=(400, 200))).conditioned_on.values()
    assert np.mean([bool(others) for others in sets]) < 0.2


def test_thresholds_of_0_and_1_condition_on_all_and_on_nothing(rng):
    X = rng.normal(size=(300, 3))
    X[:, 1] += X[:, 0]
    assert describe(X, association_threshold=0).conditioned_on["x0"] == ["x1", "x2"]
    assert describe(X, association_threshold=1).conditioned_on["x0"] == []


def test_dummies_that_add_up_to_one_are_determined_though_no_pair_shows_it(rng):
    dummies = np.eye(30)[rng.integers(30, size=900)]
    result = describe(np.column_stack([dummies, rng.normal(size=900)]))
    assert result.redundancy[:30].min() > 0.999
    assert result.redundancy[30] < 0.05


def test_a_skewed_total_and_a_ratio_are_determined(rng):
    a, b, c, d = rng.lognormal(size=(4, 1000))
    redundancy = describe(np.column_stack([a, b, a + b, c, d, c / d])).redundancy
    assert redundancy[:3].min() > 0.999
    assert redundancy[3:].min() > 0.99  # as far as normal scores are logarithms


@pytest.mark.slow
def test_rare_values_that_meet_by_chance_are_no_association(rng):
    X = (rng.random((2000, 150)) < 0.002).astype(float)
    assert describe(X).redundancy.max() < 0.05


def test_narrow_stripes_leave_their_proxy_little_and_no_credit(rng):
    x = rng.uniform(size=4000)
    stripes = (x * 24).astype(int) % 2
    X = np.column_stack([x, stripes + 2 * x**3 + 0.1 * rng.normal(size=4000)])
    y = stripes + 0.1 * rng.normal(size=4000)
    plain = describe(X, y, 20, conditioning="none").importances_mean[1]
    result = describe(X, y, 20)
    # A seventh of the rows lie where smooth bases round off an edge.
    assert result.importances_mean[1] < plain / 7
    assert result.pvalues[1] > 0.05 or not result.is_reliable[1]


def test_a_surface_is_found_though_neither_coordinate_shows_it_alone(rng):
    east, north, *others = rng.uniform(size=(5, 3000))
    surface = np.sin(4 * np.pi * east) * np.sin(6 * np.pi * north)  # variance 1/4
    X = np.column_stack([surface + rng.normal(0, 0.25, 3000), east, north, *others])
    result = describe(X)
    assert {"x1", "x2"} <= set(result.conditioned_on["x0"])
    assert result.redundancy[0] == pytest.approx(0.25 / (0.25 + 0.25**2), abs=0.04)


def test_clusters_are_found_for_useless_columns_too(rng):
    design = DESIGNS["30 clusters"]
    X, y = design.draw(design.n_rows, rng)
    redrawn = np.transpose([design.redraw(X, j, rng) for j in range(X.shape[1])])
    explained = 1 - np.mean((X - redrawn) ** 2, axis=0) / (2 * X.var(axis=0))
    assert_allclose(describe(X, y, 10).redundancy, explained, atol=0.08)


SPARSE_AND_WILD = {
    "mostly zeros": lambda rng, size: (rng.random(size) < 0.02) * rng.random(size),
    "rare flags": lambda rng, size: 1.0 * (rng.random(size) < 0.01),
    "counts": lambda rng, size: 1.0 * rng.poisson(0.05, size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "Pareto": lambda rng, size: rng.pareto(0.8, size),
}


@pytest.mark.slow
@pytest.mark.parametrize("law", SPARSE_AND_WILD)
def test_independent_columns_of_any_law_are_seldom_conditioned_on(rng, law):
    X = SPARSE_AND_WILD[law](rng, (1000, 150))
    sets = describe(X, rng.normal(size=1000)).conditioned_on.values()
    assert np.mean([bool(others) for others in sets]) < 0.15


@pytest.mark.parametrize("outlier", [-3.4e38, 1e12])
def test_one_outlier_does_not_erase_a_column(outlier):
    X, y = make_correlated_regression(500, random_state=0)
    expected = describe(X, y).redundancy
    X[X[:, 0].argmax() if outlier > 0 else X[:, 0].argmin(), 0] = outlier
    assert_allclose(describe(X, y).redundancy, expected, atol=0.01)


@pytest.mark.parametrize("n_columns", [30, 60, 80])
def test_a_near_copy_is_redundant_however_many_columns_are_forced(rng, n_columns):
    X = rng.normal(size=(100, n_columns))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    # Least squares leaves 0.01 n / (n - p) on new rows; normal scores, more.
    assert 0.75 < describe(X, condition_on="all", features=["x1"]).redundancy[0] < 1
