"""`conditioning_estimator`: the user's regressor in place of the default learner."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from sklearn_condimp import ConditionalPermutationImportance, make_importance_scorer

from ..cases import assert_same_result, importance, make_data


def forest(n_trees=20):
    return RandomForestRegressor(n_trees, max_features=2, random_state=0)


def polynomial():
    return make_pipeline(PolynomialFeatures(3), LinearRegression())


def product(seed=0):
    """y is the product of x0, x1 and x2. x3 is a noisy copy of that, and useless."""
    *factors, own, error = np.random.default_rng(seed).normal(size=(5, 2000))
    signal = np.prod(factors, axis=0)
    return np.column_stack([*factors, signal + 0.3 * own]), signal + 0.5 * error


def by_function(X, y, **options):
    return importance(forest().fit(X, y), X, y, **options).importances_mean[3]


def by_estimator(X, y, **options):
    model = ConditionalPermutationImportance(forest(), random_state=0, **options)
    return model.fit(X, y).result_.importances_mean[3]


def by_scorer(X, y, **options):
    scorer = make_importance_scorer(random_state=0, **options)
    return scorer(forest().fit(*product(seed=1)), X, y)["importance_x3"]


every_entry = pytest.mark.parametrize("entry", [by_function, by_estimator, by_scorer])


# A factor is no polynomial in the others.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*marked unreliable")
@every_entry
def test_a_polynomial_leaves_the_proxy_of_a_product_no_credit(entry):
    X, y = product()
    plain = entry(X, y, conditioning="none")
    assert abs(entry(X, y, conditioning_estimator=polynomial())) < 0.05 * plain
    # A regressor that cannot see the product shows that the option is heeded.
    assert entry(X, y, conditioning_estimator=LinearRegression()) > 0.25 * plain


def conditioned(X, y, regressor=None, model=None, **options):
    regressor = LinearRegression() if regressor is None else regressor
    model = (forest() if model is None else model).fit(X, y)
    return importance(model, X, y, conditioning_estimator=regressor, **options)


def test_redundancy_is_the_regressors_r2_on_new_rows():
    X, y = make_data(2000)
    assert_allclose(conditioned(X, y).redundancy, [0.64, 0.64, 0, 0], atol=0.03)
    # One neighbour fits its own rows exactly, which must not count.
    assert conditioned(X, y, DecisionTreeRegressor()).redundancy[2:].max() < 0.03


@pytest.mark.parametrize("gapped", [0, 1], ids=["the cause", "the proxy"])
@pytest.mark.parametrize(
    "regressor",
    [LinearRegression(), HistGradientBoostingRegressor(max_iter=30, max_depth=2)],
    ids=["refuses NaN", "takes NaN"],
)
def test_missing_values(regressor, gapped):
    X, y = make_data(2000)
    X[::5, gapped] = np.nan
    result = conditioned(X, y, regressor)
    # A column is explained where it has a value, and explains where it has one.
    assert result.redundancy[gapped] == pytest.approx(0.64, abs=0.06)
    assert result.redundancy[1 - gapped] == pytest.approx(0.8 * 0.64, abs=0.06)
    assert result.pvalues[[0, 2]].max() < 0.001


@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
@pytest.mark.parametrize("strata", [None, np.arange(200) // 2], ids=["all", "pairs"])
def test_constant_and_empty_columns(strata):
    X, y = make_data()
    X[:, 2], X[:, 3] = 7, np.nan
    result = conditioned(X, y, strata=strata)
    assert not result.importances[2:].any()
    assert not result.redundancy[2:].any()
    assert result.importances_mean[0] > 0.5


@pytest.mark.parametrize("cause", ["town", "height"])
def test_a_category_conditions_and_is_conditioned(cause):
    rng = np.random.default_rng(0)
    town = rng.integers(4, size=1500)
    mean = np.array([2, 0, 3, 1])[town]
    height = mean + 0.5 * rng.normal(size=1500)
    X = pd.DataFrame({"town": np.array(list("abcd"))[town], "height": height})
    y = (mean if cause == "town" else height) + 0.3 * rng.normal(size=1500)
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encode, forest().set_params(max_features=1))
    result = conditioned(X, y, DecisionTreeRegressor(min_samples_leaf=30), model)
    plain = importance(model, X, y, conditioning="none").importances_mean
    proxy = int(cause == "town")
    assert result.importances_mean[proxy] < 0.05 * plain[proxy]
    assert result.pvalues[1 - proxy] < 0.001
    assert result.redundancy[1] == pytest.approx(1.25 / 1.5, abs=0.03)


def test_a_group_is_predicted_from_the_columns_outside_it():
    X, y = make_data(2000)
    result = conditioned(X, y, feature_groups={"both": [0, 1]})
    assert result.conditioned_on["both"] == ["x2", "x3"]
    assert result.redundancy[0] < 0.02
    result = conditioned(X, y, feature_groups={"half": [1, 3]})
    half = result.feature_names.tolist().index("half")
    assert result.redundancy[half] == pytest.approx(0.64 / 2, abs=0.03)


def test_condition_on_chooses_the_regressors_columns():
    X, y = make_data(2000)
    result = conditioned(X, y, condition_on={"x1": ["x2"], "x0": ["x1"], "x2": []})
    assert list(result.conditioned_on.values())[:3] == [["x1"], ["x2"], []]
    assert_allclose(result.redundancy[:3], [0.64, 0, 0], atol=0.03)


def test_no_value_crosses_strata():
    X, y = make_data(1000)
    X[:, 2] = X[:, 2] > 0
    with pytest.warns(UserWarning, match="'x2' are all but determined"):
        result = conditioned(X, y, strata=X[:, 2])
    assert not result.importances[2].any()
    assert result.pvalues[0] < 0.001


def test_what_the_strata_explain_does_not_bend_the_regression():
    # Over all rows the proxy falls with the cause, and within a stratum it rises.
    rng = np.random.default_rng(0)
    site, (a, b, own, error) = np.arange(2000) % 2, rng.normal(size=(4, 2000))
    X = np.column_stack([a + 4 * site, b, a + b + 0.3 * own - 4 * site])
    y = a + b + 0.5 * error
    model = forest().set_params(max_features=1)
    result = conditioned(X, y, model=model, strata=site)
    plain = importance(model, X, y, strata=site, conditioning="none")
    assert result.importances_mean[2] < 0.05 * plain.importances_mean[2]


class Spy(RegressorMixin, BaseEstimator):
    """Notes the values of its first column that it was both fitted on and asked of."""

    overlaps: ClassVar[list] = []

    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return self

    def predict(self, X):
        self.overlaps.append(self.seen_ & set(X[:, 0]))
        return X[:, 0]


@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
def test_a_subject_is_never_predicted_from_its_own_rows(monkeypatch):
    X, y = make_data()
    subjects = np.arange(200) // 10
    X = X[subjects]
    for groups in (np.arange(200), subjects):
        monkeypatch.setattr(Spy, "overlaps", [])
        conditioned(X, y, Spy(), oob=False, groups=groups)
        assert Spy.overlaps
        assert any(Spy.overlaps) == (groups is not subjects)


@every_entry
def test_the_regressor_is_left_alone_and_the_result_repeats(entry):
    X, y = make_data()
    regressor = make_pipeline(
        StandardScaler(copy=False), ExtraTreeRegressor(min_samples_leaf=10)
    )
    before, table = pickle.dumps(regressor), X.copy()
    first = entry(X, y, conditioning_estimator=regressor)
    assert entry(X, y, conditioning_estimator=regressor, n_jobs=2) == first
    assert pickle.dumps(regressor) == before
    assert_array_equal(X, table)


def test_the_estimator_takes_the_regressors_parameters():
    X, y = make_data()
    nested, direct = (
        ConditionalPermutationImportance(
            forest(), conditioning_estimator=tree, random_state=0
        )
        for tree in (DecisionTreeRegressor(), DecisionTreeRegressor(max_depth=3))
    )
    nested.set_params(conditioning_estimator__max_depth=3)
    assert_same_result(nested.fit(X, y).result_, direct.fit(X, y).result_)


@every_entry
@pytest.mark.parametrize(
    "value",
    [LogisticRegression(), LinearRegression, StandardScaler(), "ridge"],
    ids=str,
)
def test_only_a_regressor_will_do(entry, value):
    with pytest.raises(TypeError, match="conditioning_estimator must be a regressor"):
        entry(*make_data(), conditioning_estimator=value)


@every_entry
@pytest.mark.parametrize("rule", ["none", "party", "permimp"])
def test_only_the_matched_rule_takes_one(entry, rule):
    with pytest.raises(ValueError, match="cannot take a conditioning_estimator"):
        entry(*make_data(), conditioning_estimator=Spy(), conditioning=rule)


def test_a_prediction_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setattr(Spy, "predict", lambda self, X: np.full(len(X), np.nan))
    with pytest.raises(ValueError, match="conditioning_estimator predicted NaN"):
        conditioned(*make_data(), Spy())


def test_a_table_too_large_to_be_dense_is_refused(monkeypatch):
    monkeypatch.setattr("sklearn_condimp._conditioning.estimator._MAX_CELLS", 599)
    with pytest.raises(ValueError, match=r"got 200 x 3.*condition_on"):
        conditioned(*make_data())
