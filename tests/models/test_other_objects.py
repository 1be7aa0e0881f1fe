"""Transformed targets, objects that only a scorer understands, and training rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    IsolationForest,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp import (
    ConditionalPermutationImportance,
    ImportanceWarning,
    make_importance_scorer,
    oob_impurity_importance,
)

from ..cases import drops_in_score, importance, in_pairs, make_data, out_of_bag_masks

X, y = make_data()
AMOUNTS = np.exp(y / 3)


def in_logs(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


@pytest.mark.parametrize("aggregate", [None, "tree"])
@pytest.mark.parametrize("has_step", [False, True])
def test_a_transformed_target_is_judged_on_the_users_scale(aggregate, has_step):
    wrapper = in_logs(RandomForestRegressor(40, max_depth=4, random_state=0))
    model = make_pipeline(StandardScaler() if has_step else None, wrapper)
    forest = model.fit(X, AMOUNTS)[-1].regressor_
    masks = np.array(out_of_bag_masks(forest, len(y)))

    def score(X):
        X = model[0].transform(X) if has_step else X
        logs = np.array([tree.predict(X) for tree in forest.estimators_])
        if aggregate == "tree":
            return -np.average((np.exp(logs) - AMOUNTS) ** 2, 0, masks).mean()
        return -np.mean((np.exp(np.average(logs, 0, masks)) - AMOUNTS) ** 2)

    result = in_pairs(model, X, AMOUNTS, aggregate=aggregate, n_repeats=1)
    assert_allclose(result.importances_mean, drops_in_score(score, X), atol=1e-9)


def test_a_transformed_target_elsewhere():
    model = in_logs(RandomForestRegressor(15, random_state=0))
    fitted = ConditionalPermutationImportance(model, random_state=0).fit(X, AMOUNTS)
    assert fitted.result_.pvalues[0] < 0.01
    with pytest.raises(ValueError, match="not the target"):
        importance(fitted.estimator_, X, np.log1p(AMOUNTS))
    with pytest.raises(TypeError, match="Impurity importance needs"):
        oob_impurity_importance(fitted.estimator_, X, AMOUNTS)
    with pytest.raises(TypeError, match="Ridge has no out-of-bag rows"):
        importance(in_logs(Ridge()).fit(X, AMOUNTS), X, AMOUNTS)


def check_scorer(model, y, scorer):
    with pytest.warns(ImportanceWarning, match="no errors or p-values"):
        result = in_pairs(model, X, y, oob=False, scoring=scorer, n_repeats=1)
    expected = drops_in_score(lambda X: scorer(model, X, y), X)
    assert expected.any()
    assert_allclose(result.importances_mean, expected, atol=1e-9)


def test_an_outlier_detector_needs_a_scorer_but_no_target():
    def normality(model, X, y):
        return model.score_samples(X).mean()

    model = IsolationForest(n_estimators=5, random_state=0).fit(X)
    check_scorer(model, None, normality)
    with pytest.raises(TypeError, match="oob=False and a scorer"):
        importance(model, X, y, oob=False)
    with pytest.raises(NotFittedError):
        importance(IsolationForest(), X, None, oob=False, scoring=normality)
    # It reports no errors, and so has none to miss.
    assert "importance_x0" in make_importance_scorer(scoring=normality)(model, X, None)


def test_a_plain_function_is_a_model():
    check_scorer(lambda X: X[:, 0] * X[:, 2], y, lambda f, X, y: np.mean(f(X) * y))


def test_rankers_and_boosters_reach_a_function_as_they_are():
    lightgbm, xgboost = map(pytest.importorskip, ["lightgbm", "xgboost"])
    grades = np.digitize(y, [-1, 1])
    ranker = lightgbm.LGBMRanker(n_estimators=3, verbose=-1, n_jobs=1)
    ranker.fit(X, grades, group=[20] * 10)

    def agreement(model, X, y):
        return model.predict(X, raw_score=True) @ y

    check_scorer(ranker.booster_, grades, agreement)
    check_scorer(ranker, grades, lambda m, X, y: agreement(m.booster_, X, y))
    booster = xgboost.train(
        {"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, y > 0), 3
    )
    check_scorer(booster, y, lambda m, X, y: m.predict(xgboost.DMatrix(X)) @ y)
    named = importance(booster, X, (y > 0) * 1, oob=False, scoring="average_precision")
    assert named.pvalues[0] < 0.01


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(10, max_depth=1, random_state=0),
        ExtraTreesRegressor(3, random_state=0),
        BaggingRegressor(max_samples=0.5, random_state=0),
        make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)),
    ],
)
@pytest.mark.filterwarnings("error:X holds the rows")
def test_training_rows_are_not_taken_for_held_out_ones(model):
    options = {"oob": False, "conditioning": "none"}
    with pytest.warns(ImportanceWarning, match="fitted on.*Pass other rows"):
        assert not importance(model.fit(X, y), X, y, **options).is_reliable.any()
    other_X, other_y = make_data(seed=1)
    assert importance(model, other_X, other_y, **options).is_reliable.all()
    # An experiment that is repeated at the same X.
    repeated = 2 * X[:, 0] + X[:, 2] + 0.5 * other_X[:, 3]
    assert importance(model, X, repeated, **options).is_reliable.all()


def test_a_transformed_target_in_single_precision():
    amounts = (AMOUNTS + 1000).astype(np.float32)
    model = in_logs(RandomForestRegressor(40, max_depth=3, random_state=0))
    forest = model.set_params(check_inverse=False).fit(X, amounts).regressor_
    masks = np.array(out_of_bag_masks(forest, len(y)))

    def score(X):
        logs = [tree.predict(X) for tree in forest.estimators_]
        return -np.mean((np.exp(np.average(logs, 0, masks)) - amounts) ** 2)

    result = in_pairs(model, X, amounts, n_repeats=1)
    assert_allclose(result.importances_mean, drops_in_score(score, X), atol=1e-9)
