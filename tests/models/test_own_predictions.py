"""What is measured is what the model predicts, whatever its trees say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from ..cases import drops_in_score, importance, in_pairs, make_data


class Shrunken(RandomForestRegressor):
    def predict(self, X):
        return 0.5 * super().predict(X)


class Capped(RandomForestRegressor):
    def predict(self, X):
        return super().predict(X).clip(max=2)


class Sharpened(RandomForestClassifier):
    def predict_proba(self, X):
        squares = super().predict_proba(X) ** 2
        return squares / squares.sum(axis=1, keepdims=True)


class Cautious(RandomForestClassifier):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.8) * 1]


class Doubling(Pipeline):
    def predict(self, X):
        return 2 * super().predict(X)


def overridden():
    forest = RandomForestRegressor(8, random_state=0)

    def predict(X):
        return 1 + RandomForestRegressor.predict(forest, X) / 2

    forest.predict = predict
    return forest


def doubling():
    forest = RandomForestRegressor(8, random_state=0)
    return Doubling([("scale", StandardScaler()), ("forest", forest)])


MODELS = {
    "predict": (lambda: Shrunken(8, random_state=0), "r2", 0),
    "cap": (lambda: Capped(8, random_state=0), "neg_mean_absolute_error", 0),
    "predict_proba": (lambda: Sharpened(8, random_state=0), "neg_brier_score", 2),
    "threshold": (lambda: Cautious(8, random_state=0), "accuracy", 2),
    "Pipeline": (doubling, "neg_mean_squared_error", 0),
    "instance": (overridden, "neg_mean_squared_error", 0),
}


@pytest.mark.parametrize("name", MODELS)
def test_out_of_bag_rows_and_single_trees_are_refused(name):
    make, scoring, n_classes = MODELS[name]
    X, y = make_data(n_classes=n_classes)
    model = make().fit(X, y)
    with pytest.raises(
        TypeError, match=r"not predict the mean of its trees.*oob=False"
    ):
        importance(model, X, y, scoring=scoring)
    with pytest.raises(ValueError, match="predicts their mean"):
        importance(model, X, y, scoring=scoring, oob=False, aggregate="tree")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_held_out_rows_are_judged_by_the_models_own_prediction(name):
    make, scoring, n_classes = MODELS[name]
    model = make().fit(*make_data(n_classes=n_classes))
    X, y = make_data(n_classes=n_classes, seed=1)
    scorer = get_scorer(scoring)
    assert_allclose(
        in_pairs(model, X, y, oob=False, scoring=scoring).importances_mean,
        drops_in_score(lambda X: scorer(model, X, y), X),
        atol=1e-9,
    )
    named, opaque = (
        importance(model, X, y, oob=False, scoring=own).importances
        for own in (scoring, lambda *arguments: scorer(*arguments))
    )
    assert_allclose(named, opaque, atol=1e-9)


class Surcharged(RandomForestRegressor):
    def predict(self, X):
        return super().predict(X) + 50 * X[:, 3]


def test_a_rule_that_applies_to_few_rows_counts():
    X, y = make_data(4000)
    X[:, 3] = np.arange(4000) % 500 == 7
    model = Surcharged(3, max_depth=2, random_state=0).fit(X, y)
    y = y + 50 * X[:, 3]
    result = in_pairs(model, X, y, oob=False, aggregate="forest")
    scorer = get_scorer(result.scoring)
    expected = drops_in_score(lambda X: scorer(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)


def test_a_column_that_only_boostings_init_reads_counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 1001))
    y = 4 * X[:, 5] + 6 * np.sign(X[:, 0])
    model = GradientBoostingRegressor(
        init=LinearRegression(), n_estimators=1, max_depth=1, max_features=3
    )
    model.set_params(random_state=0).fit(X, y)
    assert 5 not in model.estimators_[0, 0].tree_.feature
    X, y = X[:60], y[:60]
    result = in_pairs(model, X, y, oob=False, n_repeats=1, features=[0, 5])
    scorer = get_scorer(result.scoring)
    expected = drops_in_score(lambda X: scorer(model, X, y), X, [[0], [5]])
    assert_allclose(result.importances_mean, expected, rtol=1e-6)


def test_nodes_that_hold_quantiles_do_not_disown_the_true_target():
    X, y = make_data()
    forest = RandomForestRegressor(8, min_samples_leaf=10, random_state=0).fit(X, y)
    for tree, bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        paths = tree.decision_path(X[bag]).toarray().T > 0
        tree.tree_.value[:, 0, 0] = [np.quantile(y[bag][at], 0.9) for at in paths]
    with pytest.raises(ValueError, match="y is not the target"):
        importance(forest, X, y)
    for model in (forest, *forest.estimators_):
        model.criterion = "quantile"
    assert importance(forest, X, y).importances_mean.argmax() == 0
