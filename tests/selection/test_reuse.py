"""A round of selection fits again only the conditioning that lost a column."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sklearn_condimp._selection import reuse

from ..estimator.cases import allows_copies, regressor, wrap


@pytest.fixture
def rounds(monkeypatch):
    """Each later round's names, what it was handed, and its result with and without."""
    found, measure = [], reuse.measure

    def noting(studies, request, context):
        (reused,), (afresh,) = (
            measure(studies, request, context),
            measure(studies, request),
        )
        names = list(studies[0].features.names)
        found.append((names, context.known, reused.result, afresh.result))
        return [reused]

    monkeypatch.setattr(reuse, "measure", noting)
    return found


def pairs(n_rows=1000):
    """Two useless columns first, so that positions shift. y rests on a, b and c."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=["p", "q", *"abcd"])
    X["b"] += X["a"]
    X["p"] += X["c"]
    return X, X[[*"abcd"]] @ [2, 2, 2, 1] + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "model",
    [regressor(10), LinearRegression(), make_pipeline(PCA(), LinearRegression())],
    ids=["forest", "line", "pipeline"],
)
def test_a_conditioning_whose_columns_stay_is_kept(rounds, model):
    wrap(model, n_features_to_select=2, cv=2).fit(*pairs())
    names, known, result, afresh = rounds[0]
    assert names == [*"abcd"]
    assert {names[j] for j in known} == {"a", "b", "d"}  # c has lost p
    assert dict(result.conditioned_on) == {"a": ["b"], "b": ["a"], "c": [], "d": []}
    np.testing.assert_allclose(
        result.importances_mean, afresh.importances_mean, rtol=0.05
    )


@allows_copies
@pytest.mark.filterwarnings("ignore:The results for")
def test_what_a_wide_round_missed_is_learned_in_a_narrow_one(rounds):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    X[:, 2] = X[:, 0] * X[:, 1] + 0.1 * X[:, 2]
    X[:, 3] = np.sin(4 * X[:, 0]) + 0.1 * X[:, 3]
    y = X[:, :4].sum(axis=1) + 0.3 * rng.normal(size=300)
    wrap(regressor(max_features=0.3), n_features_to_select=24).fit(X, y)
    _, known, result, afresh = next(one for one in rounds if len(one[0]) <= 32)
    assert not known
    np.testing.assert_array_equal(result.redundancy, afresh.redundancy)


@allows_copies
@pytest.mark.filterwarnings("ignore:.*may be mere proxies")  # y has no noise
def test_a_group_that_exchanges_residuals_is_kept_as_it_was_learned(rounds):
    X, _ = pairs()
    X["p"], X["q"] = np.exp(X[["a", "c"]].values + 0.03 * X[["p", "q"]].values).T
    y = X.sum(axis=1)
    X[["u", "v"]] = np.random.default_rng(1).normal(size=(len(X), 2))
    groups = {"both": ["p", "q"]}
    wrap(LinearRegression(), n_features_to_select=3, cv=2, feature_groups=groups).fit(
        X, y
    )
    names, known, result, afresh = rounds[0]
    group = names.index("both")
    assert group in known
    assert result.importances_mean[group] == pytest.approx(
        afresh.importances_mean[group], rel=0.01
    )
