"""Models that lose to a constant, and units that trees or floats cannot bear."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    RidgeClassifier,
)
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_condimp import ImportanceWarning

from ..cases import drops_in_score, importance, in_pairs, load, make_data
from ..estimator.cases import classifier, regressor

X, y = make_data(400)
NEW_X, NEW_Y = make_data(400, seed=1)


@pytest.mark.parametrize(
    "scoring",
    [None, "neg_root_mean_squared_error", "r2", "neg_median_absolute_error"],
)
@pytest.mark.parametrize("change", [lambda y: y + 5, lambda y: y / 10, np.negative])
def test_a_model_on_another_scale(change, scoring):
    model = LinearRegression().fit(X, y)
    with pytest.warns(ImportanceWarning, match="worse than a constant.*offset"):
        result = importance(model, NEW_X, change(NEW_Y), oob=False, scoring=scoring)
    assert not result.is_reliable.any()


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_labels_that_are_reversed(scoring):
    model = LogisticRegression().fit(X, y > 0)
    with pytest.warns(ImportanceWarning, match="worse than a constant"):
        importance(model, NEW_X, NEW_Y < 0, oob=False, scoring=scoring)


def test_a_quantile_is_compared_under_its_own_loss():
    noise = 5 * np.random.default_rng(2).normal(size=(2, 400))
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y + noise[0])
    scoring = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    importance(model, NEW_X, NEW_Y + noise[1], oob=False, scoring=scoring)


@pytest.mark.parametrize(
    "model",
    [
        QuantileRegressor(quantile=0.01, alpha=0),
        HistGradientBoostingRegressor(loss="quantile", quantile=0.95, max_iter=40),
        VotingRegressor(
            [("a", make_pipeline(QuantileRegressor(quantile=0.9, alpha=0)))]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_quantile_may_lose_by_squared_error(model):
    noise = 3 * np.random.default_rng(2).normal(size=(2, 400))
    model.fit(X, y + noise[0])
    assert model.score(NEW_X, NEW_Y + noise[1]) < -0.5
    importance(model, NEW_X, NEW_Y + noise[1], oob=False, conditioning="none")
    with pytest.warns(ImportanceWarning, match="worse than a constant"):
        importance(model, NEW_X, noise[1] - NEW_Y * 5, oob=False, conditioning="none")


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (HistGradientBoostingRegressor(loss="absolute_error", max_iter=10), None),
        (LinearRegression(), "neg_median_absolute_error"),
        (LinearRegression(), "neg_mean_absolute_percentage_error"),
    ],
)
def test_a_median_may_lose_to_the_mean_and_a_mean_to_the_median(model, scoring):
    rng, table = np.random.default_rng(0), make_data(2000)[0]
    claims = 1 + 5 * (table[:, 0] / 3 + rng.normal(size=2000) > 0.5)
    model.fit(table[:1000], claims[:1000])
    options = {"oob": False, "conditioning": "none", "scoring": scoring}
    assert importance(model, table[1000:], claims[1000:], **options).is_reliable.all()


def test_the_default_loss_sees_a_class_that_is_never_predicted():
    is_rare = y + 5 * np.random.default_rng(2).normal(size=400) > 9
    model = LinearDiscriminantAnalysis(priors=[0.999, 0.001]).fit(X, is_rare)
    assert not model.predict(X).any()
    expected = drops_in_score(
        lambda X: -np.mean((model.predict_proba(X)[:, 1] - is_rare) ** 2), X
    )
    result = in_pairs(model, X, is_rare, oob=False)
    assert result.scoring == "neg_brier_score"
    assert_allclose(result.importances_mean, expected)
    margins = RidgeClassifier().fit(X, is_rare)
    assert importance(margins, X, is_rare, oob=False).scoring == "balanced_accuracy"


def test_for_fully_grown_trees_that_loss_is_the_misclassification_rate():
    is_rare = y > np.quantile(y, 0.95)
    case = classifier(random_state=0).fit(X, is_rare), X, is_rare
    errors = importance(*case, scoring="accuracy").importances
    assert_allclose(importance(*case).importances, errors, atol=1e-12)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weak_classifier_of_a_rare_class_is_ordinary(class_weight):
    noise = 5 * np.random.default_rng(2).normal(size=(2, 400))
    model = classifier(class_weight=class_weight, random_state=0)
    model.fit(X, y + noise[0] > 8)
    importance(model, NEW_X, NEW_Y + noise[1] > 8, oob=False, scoring="neg_log_loss")


@pytest.mark.parametrize("seed", range(3))
def test_a_forest_that_barely_beats_a_constant_is_ordinary(seed):
    table, weight = load("MASS", "birthwt", "bwt")
    table = table.drop(columns="low")
    forest = regressor(100, random_state=seed).fit(table, weight)
    assert importance(forest, table, weight, conditioning="none").is_reliable.all()


@pytest.mark.filterwarnings("ignore:overflow encountered:RuntimeWarning")
@pytest.mark.parametrize("unit", [2.0**-400, 2.0**-60, 2.0**60, 2.0**400])
@pytest.mark.parametrize(
    ("scoring", "power"), [(None, 2), ("neg_mean_absolute_error", 1), ("r2", 0)]
)
def test_importances_and_errors_follow_the_unit(unit, scoring, power):
    options = {"oob": False, "scoring": scoring, "per_row": True, "segments": NEW_Y > 0}
    plain, scaled = (
        importance(LinearRegression().fit(X, u * y), NEW_X, u * NEW_Y, **options)
        for u in (1, unit)
    )
    for ours, theirs in (scaled, plain), (scaled.segments[True], plain.segments[True]):
        for name in "importances", "standard_errors":
            found = getattr(ours, name) / unit**power
            assert_allclose(found, getattr(theirs, name), atol=1e-9)
    found = scaled.row_importances / unit**power
    assert_allclose(found, plain.row_importances, atol=1e-9)


@pytest.mark.filterwarnings("ignore:overflow encountered:RuntimeWarning")
def test_a_huge_unit_out_of_bag():
    unit = 2.0**400
    forest = regressor(50, random_state=0)
    plain, scaled = (importance(forest.fit(X, u * y), X, u * y) for u in (1, unit))
    # Rows and not trees are then weighed alike, which differs by chance alone.
    gaps = np.abs(scaled.importances_mean / unit**2 - plain.importances_mean)
    assert (gaps < plain.standard_errors).all()
    assert_allclose(scaled.standard_errors / unit**2, plain.standard_errors, rtol=0.2)


@pytest.mark.parametrize(
    ("model", "unit"),
    [(regressor(), 1e-9), (HistGradientBoostingRegressor(max_iter=5), 1e-60)],
)
def test_a_target_too_small_to_split_on(model, unit):
    with pytest.warns(ImportanceWarning, match="y varies by .*Divide y"):
        result = importance(model.fit(X, unit * y), NEW_X, unit * NEW_Y, oob=False)
    assert not result.is_reliable.any()


def test_a_feature_too_small_to_split_on():
    table = X * [1, 1, 1e-9, 0]
    if regressor(random_state=0).fit(table, y).feature_importances_[2]:
        pytest.skip("this scikit-learn splits between any two values")
    with pytest.warns(ImportanceWarning, match="features 'x2' vary.*StandardScaler"):
        result = importance(regressor(random_state=0).fit(table, y), table, y)
    assert result.is_reliable.tolist() == [True, True, False, True]


def test_a_feature_that_trees_can_split_only_in_its_tails():
    table, target = make_data(3000)
    table[:, 2] *= 3e-6
    forest = regressor(random_state=0).fit(table, target)
    if forest.feature_importances_[2] > 0.17:  # its share of the variance is 0.19
        pytest.skip("this scikit-learn splits between any two values")
    with pytest.warns(ImportanceWarning, match="features 'x2' vary"):
        result = importance(forest, table, target)
    assert result.is_reliable.tolist() == [True, True, False, True]


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
@pytest.mark.parametrize("n_zeros", [0, 20])
def test_a_timestamp_that_float32_blurs_is_marked_and_lends_no_credit(n_zeros, dtype):
    rng = np.random.default_rng(0)
    seconds = rng.uniform(0, 600, 1000)  # float32 has steps of 128 here
    proxy, target = seconds + 30 * rng.normal(size=(2, 1000))
    stamps = np.where(np.arange(1000) < n_zeros, 0, 1.7e9 + seconds)
    table = pd.DataFrame({"proxy": proxy, "stamp": stamps.astype(dtype)})
    forest = regressor(random_state=0).fit(table, target)
    with pytest.warns(ImportanceWarning, match="features 'stamp' vary.*StandardScaler"):
        result = importance(forest, table, target)
    assert not result.is_reliable[1]
    if not n_zeros:  # where the time is lost, the proxy does tell about y
        assert result.pvalues[0] > 0.001
        scaled = make_pipeline(StandardScaler(), forest).fit(table, target)
        assert importance(scaled, table, target).is_reliable[1]


def test_columns_that_trees_do_resolve_are_not_marked():
    rng = np.random.default_rng(0)
    table = np.c_[
        1.7e9 + 3e7 * rng.random(400),  # a year in seconds
        np.where(rng.random(400) < 0.5, 0.1 + 0.2, 0.3) + (rng.random(400) < 0.1),
        rng.random(400) ** 20,  # many values below 1e-7, which hardly count
        np.full(400, 1e12),
        2020 + rng.integers(2, size=400),
    ]
    forest = regressor(random_state=0).fit(table, y)
    assert importance(forest, table, y).is_reliable.all()
    table[:, 0] *= 1e-16
    with pytest.warns(ImportanceWarning, match="features 'x0' vary"):
        result = importance(forest.fit(table, y), table, y)
    assert np.flatnonzero(~result.is_reliable).tolist() == [0]


@pytest.mark.parametrize("place", [2, 4])
def test_a_blurred_column_is_marked_after_others_have_been_joined(place):
    stamps = 1.7e9 + np.random.default_rng(0).uniform(0, 600, len(y))
    table = np.insert(np.c_[X[:, 0], X[:, 0], X[:, 2:]], place, stamps, axis=1)
    forest = regressor(random_state=0).fit(table, y)
    with pytest.warns(ImportanceWarning, match=f"features 'x{place}' vary"):
        result = importance(forest, table, y, feature_groups="auto")
    assert result.feature_names[~result.is_reliable].tolist() == [f"x{place}"]


@pytest.mark.parametrize("model", [regressor(), VotingRegressor([("a", regressor())])])
def test_a_target_too_far_from_0_for_trees(model):
    with pytest.warns(ImportanceWarning, match="Subtract the mean of y"):
        result = importance(model.fit(X, y + 1e8), NEW_X, NEW_Y + 1e8, oob=False)
    assert not result.is_reliable.any()


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        (regressor(), 1e5),
        (LinearRegression(), 1e9),
        (HistGradientBoostingRegressor(max_iter=20), 1e9),
        (TransformedTargetRegressor(regressor(), transformer=StandardScaler()), 1e9),
    ],
)
def test_an_offset_in_y_that_the_model_bears_is_not_marked(model, offset):
    result = importance(model.fit(X, y + offset), NEW_X, NEW_Y + offset, oob=False)
    assert result.is_reliable.all()
