"""The level of the test where few units or degrees of freedom are left."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from ..cases import importance

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
N_SETS = 40


def pvalues(draw, features):
    """Over data sets, for a linear model on held-out rows."""
    found = []
    for rng in map(np.random.default_rng, range(N_SETS)):
        model = LinearRegression().fit(*draw(rng)[:2])
        X, y, options = draw(rng)
        result = importance(
            model, X, y, oob=False, n_repeats=1, features=features, **options
        )
        found += list(result.pvalues)
    return np.array(found)


def many_outputs(rng):
    return rng.normal(size=(16, 4)), rng.normal(size=(16, 9)), {}


def one_treated_subject(rng):
    groups = np.arange(300) // 10
    X = np.c_[rng.normal(size=300), np.eye(30)[groups, :3]]
    y = X[:, 0] + rng.normal(size=30)[groups] + rng.normal(size=300)
    return X, y, {"groups": groups}


def subjects_in_strata(rng):
    groups = np.arange(300) // 5
    X = np.c_[rng.normal(size=300), rng.normal(size=(60, 3))[groups]]
    y = X[:, 0] + rng.normal(size=60)[groups] + rng.normal(size=300)
    return X, y, {"groups": groups, "strata": groups // 2}


def one_flagged_row(rng):
    X = np.c_[rng.normal(size=200), np.eye(200)[:, :3]]
    return X, 1.0 * (rng.random(200) < 0.15), {}


def proxies_of_an_extreme_amount(rng):
    amount = rng.lognormal(0, 2, size=(400, 1))
    X = np.c_[amount, amount * rng.lognormal(0, 0.3, size=(400, 3))]
    return X, X[:, 0] + rng.normal(size=400), {}


def strata_across_a_series(rng):
    series = lfilter([1], [1, -0.9], rng.normal(size=(300, 5)), axis=0)
    options = {"time_ordered": True, "strata": rng.integers(30, size=300)}
    return series[:, :4], series[:, 0] + series[:, 4], options


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [
        many_outputs,
        one_treated_subject,
        subjects_in_strata,
        one_flagged_row,
        proxies_of_an_extreme_amount,
        strata_across_a_series,
    ],
)
def test_useless_features_are_significant_at_the_level(draw):
    found = pvalues(draw, [1, 2, 3])
    assert np.mean(found < 0.05) <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / len(found))


@pytest.mark.slow
def test_amounts_with_proportional_noise_have_about_the_errors_of_hc3():
    """A few rows have most of the leverage and of the noise."""
    ratios, found = [], []
    for rng in map(np.random.default_rng, range(N_SETS)):
        X = proxies_of_an_extreme_amount(rng)[0]
        y, other = X[:, 0] * rng.lognormal(0, 0.4, size=(2, len(X)))
        result = importance(LinearRegression().fit(X, other), X, y, oob=False)
        expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3").bse[1:]
        ratios += list(result.effects.standard_errors[:, 0] / expected)
        found += list(result.pvalues[1:])
    assert np.median(ratios) == pytest.approx(1, abs=0.2)
    assert np.mean(np.array(found) < 0.05) < 0.2  # see the limits


def test_a_wild_value_of_any_size_is_clipped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + rng.normal(size=300)
    model = LinearRegression().fit(X + 1, y + 1)
    mild, wild = (
        importance(model, X, np.r_[size, y[1:]], oob=False).pvalues[0]
        for size in (1e2, 1e14)
    )
    assert np.log(wild) == pytest.approx(np.log(mild), rel=0.01)
    assert wild < 1e-10


def test_a_cause_is_found_in_matched_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400)
    model, pairs = LinearRegression().fit(X[:200], y[:200]), np.arange(200) // 2
    result = importance(model, X[200:], y[200:], oob=False, strata=pairs)
    assert result.pvalues[0] < 1e-6


@pytest.mark.parametrize("n_columns", [30, 45, 52, 60, 68, 80])
@pytest.mark.parametrize("kind", ["skewed", "pairs", "half unweighted"])
def test_a_strong_cause_is_found_at_any_width(kind, n_columns):
    """Each kind leaves least squares fewer rows per column than the table seems to."""
    rng = np.random.default_rng([n_columns, *kind.encode()])
    X = rng.normal(size=(100, n_columns))
    X = np.exp(1.2 * X) if kind == "skewed" else X
    y = 5 * X[:, 0] + rng.normal(size=100)
    rows = {
        "pairs": {"strata": np.arange(100) // 2},
        "half unweighted": {"sample_weight": np.arange(100) % 2},
    }
    model = LinearRegression().fit(X, y)
    result = importance(model, X, y, oob=False, features=[0], **rows.get(kind, {}))
    assert result.pvalues[0] < 0.001


def test_a_named_feature_of_a_wide_table_is_tested_though_no_tree_uses_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 1001))
    y = 3 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=150)
    stumps = RandomForestRegressor(20, max_depth=1, random_state=0).fit(X, y)
    assert stumps.feature_importances_[1] == 0
    assert (importance(stumps, X, y, features=[0, 1]).pvalues < 0.001).all()
