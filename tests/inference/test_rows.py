"""Sorted, serial, nested and weighted rows, and targets that are mostly 0."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from ..cases import credited, importance, make_data
from .test_properties import by_line

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")


@pytest.mark.parametrize("n_late", [0, 2, 30])
@pytest.mark.parametrize("is_class", [False, True])
def test_a_table_that_is_nearly_sorted_by_y_keeps_its_slope(is_class, n_late):
    rng = np.random.default_rng([n_late, is_class])
    X = rng.lognormal(0, 0.6, size=(500, 2))
    y = X[:, 0] + rng.normal(size=500)
    y = 1.0 * (y > 1) if is_class else y
    rows = np.r_[n_late + np.argsort(y[n_late:], kind="stable"), :n_late]
    found, expected = by_line(X[rows], y[rows]), by_line(X, y)
    assert credited(found)[0]
    gaps = np.abs(found.effects.estimates - expected.effects.estimates)
    assert (gaps < 0.1 * expected.effects.standard_errors).all()


def walks(seed, slope):
    X = np.random.default_rng(seed).normal(size=(400, 3)).cumsum(axis=0)
    return X[:, :2], X[:, 2] + slope * X[:, 0]


@pytest.mark.slow
@pytest.mark.parametrize("time_ordered", ["auto", True])
def test_random_walks_are_significant_at_the_level_and_a_cause_is(time_ordered):
    results = [by_line(*walks(s, 1), time_ordered=time_ordered) for s in range(30)]
    assert np.sum([one.pvalues[1] < 0.05 for one in results]) <= 5  # Binomial: 99.7%
    assert np.mean([one.pvalues[0] < 0.05 for one in results]) >= 0.8
    covers = [one.effects.ci_low[0] < 1 < one.effects.ci_high[0] for one in results]
    assert np.mean(covers) > 0.85


def test_only_a_declared_series_moves_a_slope():
    X, y = walks(0, 1)
    guessed, denied, declared = (
        by_line(X, y, time_ordered=order).effects for order in ("auto", False, True)
    )
    assert_allclose(guessed.estimates, denied.estimates)
    assert (guessed.standard_errors > 2 * denied.standard_errors).all()
    # The changes from row to row are independent, with a variance of 1.
    assert declared.estimates[0, 0] == pytest.approx(1, abs=3 * 400**-0.5)


def test_time_ordered_takes_no_other_value():
    with pytest.raises(ValueError, match="time_ordered must be True, False or 'auto'"):
        by_line(*make_data(), time_ordered="yes")


def test_a_lag_of_y_has_the_slope_of_its_process():
    slopes = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        drive = lfilter([1], [1, -0.8], rng.normal(size=800))
        y = lfilter([1], [1, -0.7], drive + rng.normal(size=800))
        X = np.c_[y[1:-1], y[:-2], drive[2:]]
        slopes.append(by_line(X, y[2:], features=[0]).effects.estimates[0, 0])
    assert np.mean(slopes) == pytest.approx(0.7, abs=0.025)


def customers(seed, n_customers, size, slope):
    """Columns 0 to 2 are a customer's traits, and column 3 varies by order."""
    rng = np.random.default_rng([seed, n_customers])
    who = rng.permutation(np.arange(n_customers * size) // size)
    X = np.c_[rng.normal(size=(n_customers, 3))[who], rng.normal(size=len(who))]
    errors = 0.5 * rng.normal(size=n_customers)[who] + rng.normal(size=len(who))
    return X, slope * X[:, 0] + X[:, 3] + errors, who


@pytest.mark.parametrize("has_groups", [True, False])
@pytest.mark.parametrize(("n_customers", "size"), [(50, 20), (300, 4)])
def test_a_cause_that_is_constant_within_units_is_not_hidden(
    n_customers, size, has_groups
):
    for seed in range(4):
        X, y, who = customers(seed, n_customers, size, slope=1)
        result = by_line(X, y, groups=who if has_groups else None, features=[0])
        if has_groups:
            assert result.pvalues[0] < 0.01
        else:
            assert result.pvalues[0] < 0.05 or not result.is_reliable[0]


@pytest.mark.slow
def test_useless_traits_of_groups_are_significant_at_the_level():
    cases = (customers(seed, 50, 10, slope=0) for seed in range(25))
    found = [credited(by_line(X, y, groups=g, features=[0, 1, 2])) for X, y, g in cases]
    assert np.sum(found) <= 10  # Binomial(75, 0.05): 99.8%


@pytest.mark.parametrize("share", [0.01, 0.08])
def test_the_amounts_of_a_y_that_is_mostly_zero_count(share):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=20_000), rng.normal(size=20_000)]
    y = (rng.random(20_000) < share) * rng.gamma(4, size=20_000) * (1 + 2 * X[:, 0])
    assert by_line(X, y, features=[0]).pvalues[0] < 1e-4


@pytest.mark.slow
def test_a_feature_that_only_sets_the_exposure_is_significant_at_the_level():
    n_found = 0
    for rng in map(np.random.default_rng, range(30)):
        X = rng.normal(size=(2000, 2))
        exposure = np.exp(X[:, 0])
        rates = rng.poisson(0.2 * exposure * np.exp(0.3 * X[:, 1])) / exposure
        n_found += credited(by_line(X, rates, sample_weight=exposure, features=[0]))[0]
    assert n_found <= 5  # Binomial(30, 0.05): 99.7%


@pytest.mark.parametrize("n_columns", [110, 135, 190, 400])
def test_a_noisy_total_of_many_columns_gets_no_credit(n_columns):
    n_found = 0
    for seed in range(4):
        rng = np.random.default_rng([seed, n_columns])
        X = rng.normal(size=(400, n_columns))
        total = X[:, 1:].mean(axis=1) * np.sqrt(n_columns)
        X[:, 0], y = total + 0.6 * X[:, 0], total + 0.7 * rng.normal(size=400)
        model = LinearRegression().fit(X[:200, :], y[:200])
        result = importance(model, X[200:], y[200:], oob=False, features=[0])
        n_found += credited(result)[0]
    assert n_found <= 1


def test_a_steep_slope_is_as_precise_as_a_flat_one():
    X, y = make_data(200)
    flat, steep = (by_line(X, y + b * X[:, 3]).effects for b in (0, 30))
    assert steep.standard_errors[3, 0] == pytest.approx(
        flat.standard_errors[3, 0], rel=0.1
    )


def test_an_effect_that_a_curve_hides_is_found():
    rng = np.random.default_rng(0)
    z, own, error = rng.normal(size=(3, 1000))
    curve = np.abs(z) - np.abs(z).mean()
    X = np.c_[curve + 0.6 * own, z]
    # Least squares sees a slope of 0, as the curve has the variance of `0.6 * own`.
    y = 0.5 * X[:, 0] - curve + 0.3 * error
    forest = RandomForestRegressor(10, random_state=0).fit(X, y)
    result = importance(forest, X, y, features=[0])
    assert result.pvalues[0] < 1e-6
    assert result.effects.ci_low[0, 0] < 0.5 < result.effects.ci_high[0, 0]


def test_strata_that_interleave_in_a_series_are_taken_out():
    n_found = 0
    for rng in map(np.random.default_rng, range(5)):
        strata = rng.integers(6, size=600)
        means = 2 * rng.normal(size=6)[strata]
        X = np.c_[means, 0 * means] + rng.normal(size=(600, 2))
        y = means + lfilter([1], [1, -0.7], rng.normal(size=600))
        n_found += by_line(X, y, strata=strata, time_ordered=True).pvalues[0] < 0.05
    assert n_found <= 1


@pytest.mark.parametrize("kind", ["groups", "strata"])
def test_sets_without_weight_count_as_little_as_if_they_were_dropped(kind):
    X, y = make_data(400)
    labels, model = np.arange(400) // 4, LinearRegression().fit(X, y)
    found, expected = (
        importance(model, X[k:], y[k:], oob=False, **{kind: labels[k:]}, **more).effects
        for k, more in [(0, {"sample_weight": 1.0 * (labels >= 70)}), (280, {})]
    )
    assert_allclose(found.estimates, expected.estimates, rtol=1e-6)
    assert_allclose(found.standard_errors, expected.standard_errors, rtol=1e-6)


def test_strata_without_a_value_cost_its_slope_no_degree_of_freedom():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 2))
    y = X[:, 0] + 0.5 * rng.normal(size=800)
    X[96:, 0] = np.nan
    forest = RandomForestRegressor(20, random_state=0).fit(X, y)
    effects = importance(forest, X, y, strata=np.arange(800) // 8).effects
    assert effects.standard_errors[0, 0] == pytest.approx(0.5 / 84**0.5, rel=0.4)
    assert effects.ci_low[0, 0] < 1 < effects.ci_high[0, 0]


def test_a_large_group_is_tested_alike_in_any_order_of_its_members():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 23))
    y = 0.7 * X[:, 1] + rng.normal(size=160)
    groups = {"feature_groups": {"most": list(range(22))}}
    first, second = (
        by_line(X[:, order], y, **groups).pvalues[0]
        for order in (np.arange(23), np.r_[1, 0, 2:23])
    )
    assert first < 0.01
    assert np.log(first) == pytest.approx(np.log(second), abs=2)


def test_a_trait_of_schools_that_are_not_declared_is_found_or_marked():
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(60), 20)
    X = rng.normal(size=(60, 5))[school]
    y = X[:, 0] + 0.7 * rng.normal(size=60)[school] + 0.7 * rng.normal(size=1200)
    result = by_line(X, y, features=[0])
    assert result.pvalues[0] < 0.01 or not result.is_reliable[0]


@pytest.mark.slow
@pytest.mark.parametrize("n_schools", [16, 30])
def test_a_trait_of_few_schools_is_found_as_by_clustered_least_squares(n_schools):
    school, found, expected = np.arange(20 * n_schools) // 20, [], []
    for rng in map(np.random.default_rng, range(25)):
        X = np.c_[rng.normal(size=(n_schools, 2))[school], rng.normal(size=len(school))]
        y = X[:, 0] + rng.normal(size=n_schools)[school] + rng.normal(size=len(X))
        found.append(credited(by_line(X, y, groups=school, features=[0]))[0])
        clustered = {"cov_type": "cluster", "cov_kwds": {"groups": school}}
        fit = sm.OLS(y, sm.add_constant(X)).fit(**clustered, use_t=True)
        expected.append(fit.pvalues[1] < 0.05)
    assert np.sum(found) >= 0.8 * np.sum(expected) > 10


def test_counts_that_are_sorted_by_y_and_then_by_a_column_are_no_series():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = 1.0 * rng.poisson(np.exp(1.5 + X @ [0.1, 0.3]))
    rows = np.lexsort((X[:, 0], y))
    found, expected = by_line(X[rows], y[rows]).effects, by_line(X, y).effects
    assert_allclose(found.standard_errors, expected.standard_errors, rtol=0.05)


def test_counts_whose_zeros_come_last_are_no_series():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = 1.0 * rng.poisson(np.exp(X @ [0.3, 0.3] - 1.2))
    rows = np.lexsort((X[:, 0] + rng.normal(size=2000) / 4, y == 0))
    found, expected = by_line(X[rows], y[rows]).effects, by_line(X, y).effects
    assert_allclose(found.standard_errors, expected.standard_errors, rtol=0.05)


@pytest.mark.parametrize("carried", [[1], [1, 1], 0.8 ** np.arange(40)])
def test_a_declared_series_keeps_the_slope_of_an_effect_that_carries_over(carried):
    rng = np.random.default_rng(len(carried))
    X, shocks = rng.normal(size=(2000, 2)), rng.normal(size=2000)
    y = lfilter(carried, [1], X[:, 0]) + lfilter([1], [1, -0.8], shocks)
    effects = by_line(X, y, time_ordered=True).effects
    assert effects.estimates[0, 0] == pytest.approx(1, abs=0.15)
    if len(carried) == 1:  # the filter has the precision of generalized least squares
        expected = (2000 * (1 + 0.8**2)) ** -0.5
        assert effects.standard_errors[0, 0] == pytest.approx(expected, rel=0.15)


def test_a_lag_that_the_filter_hides_is_marked_on_later_rows_too():
    y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=1205))
    X, y = y[:-5, np.newaxis], y[5:]
    model = LinearRegression().fit(X[:600], y[:600])
    result = importance(model, X[600:], y[600:], oob=False, time_ordered=True)
    assert result.pvalues[0] < 0.05 or not result.is_reliable[0]
