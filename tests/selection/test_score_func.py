"""scikit-learn's univariate selectors, on the conditional test."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectFdr, SelectFwe, SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from sklearn_condimp import ImportanceWarning, make_score_func

from ..estimator.cases import kept, linear, regressor, wrap

X, y = linear()
X["a"] = X["b"] + 0.5 * X["a"]  # a proxy
SCORE_FUNC = make_score_func(regressor(), random_state=0)


def test_it_gives_the_estimators_importances_and_pvalues():
    result = wrap().fit(X, y).result_
    importances, pvalues = pickle.loads(pickle.dumps(SCORE_FUNC))(X, y)
    assert_array_equal(importances, result.importances_mean)
    assert_array_equal(pvalues, result.pvalues)


@pytest.mark.parametrize(
    "selector", [SelectFdr(alpha=1e-3), SelectFwe(alpha=1e-3), SelectKBest(k=2)]
)
def test_a_proxy_is_dropped_that_a_marginal_test_keeps(selector):
    assert "a" in kept(selector.set_params(score_func=f_regression).fit(X, y))
    selector.set_params(score_func=SCORE_FUNC).fit(X, y)
    assert kept(pickle.loads(pickle.dumps(selector))) == ["b", "d"]


def test_a_marked_feature_gets_a_pvalue_of_one():
    X, y = linear(500)
    order = np.argsort(X["d"].to_numpy())  # so that d hardly varies within a fold
    table, target = X.iloc[order], y[order]
    with pytest.warns(ImportanceWarning, match="vary little"):
        result = wrap(LinearRegression(), cv=KFold(5)).fit(table, target).result_
    assert result.pvalues[3] < 1e-3
    score_func = make_score_func(LinearRegression(), cv=KFold(5), random_state=0)
    with pytest.warns(ImportanceWarning, match="vary little"):
        selector = SelectFdr(score_func, alpha=1e-3).fit(table, target)
    assert selector.pvalues_[3] == 1
    assert kept(selector) == ["b"]


def test_the_columns_of_a_group_share_its_values():
    groups = {"pair": [1, 4]}
    result = wrap(feature_groups=groups).fit(X, y).result_
    found = make_score_func(regressor(), feature_groups=groups, random_state=0)(X, y)
    assert_array_equal(found[0], result.importances_mean[[0, 1, 2, 3, 1]])
    assert found[1][1] == found[1][4]


def test_a_group_counts_as_one_finding():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    y, groups = X[:, :10].sum(axis=1) + rng.normal(size=300), {"ten": list(range(10))}
    options = {"feature_groups": groups, "cv": 2, "random_state": 0}
    result = wrap(LinearRegression(), **options).fit(X, y).result_
    found = make_score_func(LinearRegression(), **options)(X, y)
    by_feature = result.to_frame()["pvalue_adjusted"].to_numpy()
    for alpha in 0.05, 0.2, 0.5, 0.8:
        selector = SelectFdr(lambda X, y: found, alpha=alpha).fit(X, y)
        assert_array_equal(selector.get_support()[9:], by_feature <= alpha)


def test_a_search_sets_the_selector_and_the_model():
    model = make_pipeline(SelectKBest(SCORE_FUNC), LinearRegression())
    grid = {
        "selectkbest__k": [1, 2],
        "selectkbest__score_func__estimator__max_depth": [4],
    }
    best = (
        GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    )
    assert kept(best[0]) == ["b", "d"]
    assert best[0].score_func.estimator.max_depth == 4
    assert SCORE_FUNC.estimator.max_depth is None
    assert not hasattr(SCORE_FUNC.estimator, "estimators_")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("forest", {}, "must be an instance"),
        (regressor(), {"alpha": 0.1}, "parameter of the selector"),
        (regressor(), {"conditioning": "exact"}, "conditioning must be"),
    ],
)
def test_mistakes_are_refused_before_a_search_could_hide_them(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_score_func(model, **options)
