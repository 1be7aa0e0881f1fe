"""The level of the test where few units or degrees of freedom are left."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from ..cases import importance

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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
@pytest.mark.parametrize(
    "draw", [many_outputs, one_treated_subject, subjects_in_strata, one_flagged_row]
)
def test_useless_features_are_significant_at_the_level(draw):
    found = pvalues(draw, [1, 2, 3])
    assert np.mean(found < 0.05) <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / len(found))


@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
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
