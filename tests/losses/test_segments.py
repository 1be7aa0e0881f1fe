"""Importances per segment and per row, against their definitions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import KFold

from sklearn_condimp import ConditionalPermutationImportance, ImportanceWarning

from ..cases import (
    assert_same_result,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
    out_of_bag_masks,
    swapped,
)
from .test_any_scorer import case

THIRDS = np.arange(200) % 3  # so that a row's partner is in another segment


def by_position(model, X, y):
    return model.score(X[:], y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The scorer by_position")
@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        ("neg_mean_absolute_error", 0),
        ("neg_root_mean_squared_error", 0),
        ("roc_auc", 2),
        ("f1", 2),
        (by_position, 0),
    ],
)
def test_a_segment_is_judged_alone_with_donors_from_all(scoring, n_classes):
    (model, X, y), scorer = case(n_classes, 200), get_scorer(scoring)
    options = {"oob": False, "scoring": scoring, "n_repeats": 1}
    result = in_pairs(model, X, y, segments=THIRDS, **options)
    assert list(result.segments) == [0, 1, 2]
    for label, own in result.segments.items():
        at = label == THIRDS
        expected = drops_in_score(lambda X, at=at: scorer(model, X[at], y[at]), X)
        assert_allclose(own.importances_mean, expected, atol=1e-9)


def test_rows_and_segments_out_of_bag(regression):
    forest, X, y = regression
    weights = np.exp(X[:, 3] / 2)
    result = in_pairs(
        forest,
        X,
        y,
        segments=THIRDS,
        per_row=True,
        sample_weight=weights,
        aggregate="tree",
    )
    masks = np.array(out_of_bag_masks(forest, len(y)), dtype=float)
    masks[masks == 0] = np.nan

    def losses(X):
        each = np.array([(tree.predict(X) - y) ** 2 for tree in forest.estimators_])
        return np.ma.masked_invalid(each * masks).mean(axis=0)

    rows = np.ma.array([losses(swapped(X, [j])) - losses(X) for j in range(4)])
    assert_allclose(result.row_importances, rows.filled(np.nan), atol=1e-9)
    for label, own in result.segments.items():
        expected = np.ma.average(rows, 1, weights * (label == THIRDS))
        assert_allclose(own.importances_mean, expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scoring", "aggregate"),
    [("accuracy", "tree"), ("balanced_accuracy", "tree"), ("roc_auc", None)],
)
def test_rows_average_to_the_total_which_they_leave_alone(
    classification, scoring, aggregate
):
    options = {"scoring": scoring, "aggregate": aggregate, "n_repeats": 1}
    plain = importance(*classification, **options)
    result = importance(*classification, per_row=True, segments=THIRDS, **options)
    assert (plain.segments, plain.row_importances) == (None, None)
    assert_allclose(
        np.nanmean(result.row_importances, 1), plain.importances_mean, atol=1e-12
    )
    vars(result).update(segments=None, heterogeneity_pvalues=None, row_importances=None)
    assert_same_result(result, plain)


@pytest.mark.parametrize("scoring", [None, "explained_variance", "neg_max_error"])
def test_one_segment_of_all_rows_is_the_whole(regression, scoring):
    options = {"scoring": scoring, "features": [0], "n_repeats": 1}
    result = importance(*regression, segments=["all"] * 200, **options)
    for name in "importances", "standard_errors", "degrees_of_freedom":
        assert_allclose(getattr(result.segments["all"], name), getattr(result, name))


def test_a_segments_error_is_that_of_weighing_its_rows_alone(regression):
    at, options = (
        THIRDS == 0,
        {"oob": False, "conditioning": "none", "aggregate": "tree"},
    )
    own = importance(*regression, segments=at, **options).segments[True]
    weighed = importance(*regression, sample_weight=at + 1e-12, **options)
    assert_allclose(own.importances, weighed.importances, atol=1e-9)
    fewer = np.sqrt((1 - 1 / 200) / (1 - 1 / at.sum()))
    assert_allclose(own.standard_errors, fewer * weighed.standard_errors)


def test_a_feature_is_found_in_the_segment_where_it_acts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    X[:, 0] = X[:, 0] > 0.5
    y = 2 * X[:, 0] * (1 + X[:, 1]) + rng.normal(size=800)
    forest = RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X, y)
    found = importance(forest, X, y, segments=X[:, 0]).segments
    assert (found[0].pvalues < 0.001).tolist() == [True, False, False]
    assert (found[1].pvalues < 0.001).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["b", "a", "b", "a"], ["a", "b"]),
        (np.array([2.5, np.nan, 1, 1]), [None, 1, 2.5]),
        (
            pd.Series([2**60 + 1, None, 2**60, 2**60], dtype="Int64"),
            [None, 2**60, 2**60 + 1],
        ),
        (pl.Series(["b", None, "a", "a"]), [None, "a", "b"]),
    ],
)
def test_the_labels_are_the_users(regression, labels, expected):
    rows = np.arange(200) % 4
    labels = [labels[i] for i in rows] if isinstance(labels, list) else labels[rows]
    found = importance(*regression, oob=False, segments=labels, n_repeats=1).segments
    assert set(found) == set(expected)
    assert sum(own.degrees_of_freedom + 1 for own in found.values()) == 200


@pytest.mark.parametrize("scoring", ["roc_auc", "f1"])
def test_a_scoring_that_needs_both_classes_says_so(classification, scoring):
    with pytest.warns(ImportanceWarning, match="segments '0'.* have NaN"):
        result = importance(
            *classification, scoring=scoring, segments=classification[2], n_repeats=1
        )
    assert np.isnan(
        [result.segments[0].importances_mean, result.segments[0].pvalues]
    ).all()


def test_segments_without_weight_or_of_one_row(regression):
    labels = np.r_[0, 1, np.full(198, 2)]
    with pytest.warns(ImportanceWarning) as caught:
        result = importance(
            *regression,
            oob=False,
            segments=labels,
            sample_weight=labels > 0,
            per_row=True,
        )
    messages = " ".join(str(each.message) for each in caught)
    assert "'0' have NaN" in messages
    assert "'1' have too few rows for" in messages
    assert np.isnan(result.row_importances[:, 0]).all()
    assert_allclose(result.row_importances[:, 1], result.segments[1].importances_mean)


def test_a_continuous_column_is_refused():
    model, X, y = case(0, 300)
    with pytest.raises(ValueError, match="into bins"):
        importance(model, X, y, oob=False, segments=y)


def test_the_estimator_pools_a_segment_over_folds():
    X, y = make_data()
    halves = np.arange(200) // 100
    model = ConditionalPermutationImportance(
        RandomForestRegressor(8), cv=KFold(2), random_state=0
    )
    result = model.fit(X, y, segments=halves).result_
    for fold, own in result.segments.items():
        assert_allclose(own.importances_mean, result.importances[:, fold])


def test_a_total_cost_keeps_weights_that_are_equal_within_a_segment():
    def cost(y, predicted, sample_weight=1):
        return np.sum(sample_weight * (y != predicted))

    X, y = make_data(60, n_classes=2)
    model, weights = LogisticRegression().fit(X, y), np.where(y, 5.0, 1.0)
    result = in_pairs(
        model,
        X,
        y,
        oob=False,
        scoring=make_scorer(cost, greater_is_better=False),
        sample_weight=weights,
        segments=y,
        n_repeats=1,
    )
    expected = drops_in_score(lambda X: -5 * np.sum(model.predict(X[y == 1]) != 1), X)
    assert_allclose(result.segments[1].importances_mean, expected, atol=1e-9)


def test_equal_weights_suit_a_scorer_that_takes_none():
    model, X, y = case(0, 40)
    options = {"oob": False, "scoring": "neg_max_error", "n_repeats": 1}
    result = in_pairs(model, X, y, sample_weight=np.full(40, 2), **options)
    expected = drops_in_score(lambda X: -np.abs(model.predict(X) - y).max(), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_cause_helps_in_the_segment_whose_noise_it_raises(kind):
    # The flag raises a risk from 0.1 to 0.3, or a Poisson mean from 0.1 to 0.5. By
    # Brier score or squared error, any other prediction of the flagged rows is worse.
    rng = np.random.default_rng(0)
    flag = rng.random(4000) < 0.2
    X = np.c_[flag, rng.normal(size=(4000, 2))]
    if kind is RandomForestClassifier:
        y = rng.random(4000) < 0.1 + 0.2 * flag
    else:
        y = rng.poisson(0.1 + 0.4 * flag)
    forest = kind(40, max_features=1, random_state=0).fit(X, y)
    by_tree, default = (
        importance(forest, X, y, segments=flag, features=[0], aggregate=aggregate)
        for aggregate in ("tree", None)
    )
    assert by_tree.segments[True].confidence_interval()[1][0] < 0
    assert default.segments[True].confidence_interval()[1][0] > 0


def test_segments_make_the_default_the_brier_score_of_the_whole_model(classification):
    forest, X, y = classification
    named = importance(forest, X, y, scoring="neg_brier_score", segments=THIRDS)
    assert_same_result(importance(forest, X, y, segments=THIRDS), named)
    model = ConditionalPermutationImportance(forest, n_repeats=1)
    result = model.fit(X, y, segments=THIRDS).result_
    assert (result.scoring, result.aggregate) == ("neg_brier_score", "forest")
    published = importance(
        forest, X, y, segments=THIRDS, conditioning="permimp", association_threshold=1
    )
    assert published.aggregate == "tree"
