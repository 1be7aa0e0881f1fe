"""The scores of the rounds, and the guard of "auto" against a worse model."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    f1_score,
    get_scorer,
    make_scorer,
    mean_pinball_loss,
    r2_score,
    roc_auc_score,
)
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

from sklearn_condimp import ImportanceWarning
from sklearn_condimp._runtime.exceptions import Finding
from sklearn_condimp._selection import elimination

from ..estimator.cases import classifier, kept, linear, regressor, wrap

X, y = linear()


def test_scores_are_those_of_the_out_of_bag_predictions():
    forest = regressor(30, oob_score=True, random_state=0)
    path = wrap(forest, n_features_to_select=2).fit(X, y).selection_path_
    assert path.features[0] == list(X)
    assert path.features[-1] == ["b", "d"]
    for row in path.to_frame().itertuples():
        losses = (forest.fit(X[row.features], y).oob_prediction_ - y) ** 2
        assert_allclose(row.score, -losses.mean())
        assert_allclose(row.standard_error, losses.std(ddof=1) / np.sqrt(len(y)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        (None, lambda y, p: -brier_score_loss(y, p)),
        ("roc_auc", roc_auc_score),
        ("average_precision", average_precision_score),
        ("f1", lambda y, p: f1_score(y, p > 0.5)),
    ],
)
def test_a_classifiers_scores(scoring, metric):
    forest = classifier(30, oob_score=True, random_state=0)
    model = wrap(forest, scoring=scoring, n_features_to_select=4).fit(X, y > 0)
    path, shares = (
        model.selection_path_,
        model.reduced_estimator_.oob_decision_function_,
    )
    assert path.scoring == (scoring or "neg_brier_score")
    assert_allclose(path.scores[-1], metric(y > 0, shares[:, 1]))


@pytest.mark.parametrize(
    "scoring",
    [
        "explained_variance",
        "neg_root_mean_squared_error",
        "neg_median_absolute_error",
        "d2_absolute_error_score",
        make_scorer(mean_pinball_loss, alpha=0.8, greater_is_better=False),
        make_scorer(lambda y, p: 100 - np.mean((y - p) ** 2)),
    ],
)
def test_auto_under_other_scorings(scoring):
    cv = [(np.arange(100), np.arange(100, 200))]
    model = wrap(
        Ridge(), cv=cv, scoring=scoring, n_features_to_select="auto", n_repeats=1
    ).fit(X, y)
    expected = get_scorer(scoring)(Ridge().fit(X[:100], y[:100]), X[100:], y[100:])
    assert_allclose(model.selection_path_.scores[0], expected)
    assert {"b", "d"} <= set(kept(model))


def test_held_out_scores_are_pooled_and_weighed():
    weights = np.arange(len(y)) % 3.0
    model = wrap(Ridge(), cv=KFold(3), scoring="r2", n_features_to_select=2)
    model.fit(X, y, weights)
    predicted = cross_val_predict(
        Ridge(), X[kept(model)], y, cv=KFold(3), params={"sample_weight": weights}
    )
    expected = r2_score(y, predicted, sample_weight=weights)
    assert_allclose(model.selection_path_.scores[-1], expected)


def test_auto_takes_back_a_round_that_loses_the_signal():
    # At this alpha nothing is significant, and d explains 4 / 13 of y.
    model = wrap(n_features_to_select="auto", alpha=1e-300).fit(X, y)
    path = model.selection_path_
    assert kept(model) == ["b", "d"]
    assert path.features[-1] == ["b"]
    assert not path.is_accepted[-1]
    assert "taken back" in repr(path)
    ax = path.plot(ax=Figure().subplots()).ax_
    accepted, taken_back = (bars.lines[0].get_xydata().T for bars in ax.containers)
    points = np.array([path.n_features, path.scores])
    assert_allclose(accepted, points[:, path.is_accepted])
    assert_allclose(taken_back, points[:, ~path.is_accepted])
    assert "selected: 2" in ax.get_legend_handles_labels()[1]


def test_there_is_no_path_without_selection():
    assert wrap().fit(X, y).selection_path_ is None


@pytest.mark.slow
@pytest.mark.parametrize(("marked", "expected"), [(list, ["b"]), (..., ["b", "d"])])
def test_a_marked_feature_stays_only_if_it_is_needed(monkeypatch, marked, expected):
    def measure(studies, *arguments, original=elimination.measure):
        (found,) = original(studies, *arguments)
        features = list(range(len(studies[0].features))) if marked is list else marked
        return [found._replace(findings=[Finding("", features)])]

    monkeypatch.setattr(
        "sklearn_condimp._estimator.estimator.warn_of", lambda findings: None
    )
    monkeypatch.setattr("sklearn_condimp._estimator.estimator.measure", measure)
    monkeypatch.setattr(elimination, "measure", measure)
    # d is plain to see on so many rows, and yet only 1% of the squared error.
    X, _ = linear(10_000)
    y = X["b"] + 0.1 * X["d"] + np.random.default_rng(1).normal(size=len(X))
    model = wrap(Ridge(), cv=2, n_features_to_select="auto", alpha=1e-3).fit(X, y)
    assert kept(model) == expected


@pytest.mark.slow
def test_the_margin_is_a_share_of_a_weak_models_skill():
    # Each cause explains 0.5% of y, which is half of all that can be explained.
    X, _ = linear(40_000)
    y = 0.07 * (X["b"] + X["d"]) + np.random.default_rng(1).normal(size=len(X))
    model = wrap(Ridge(), cv=2, n_features_to_select="auto", alpha=1e-300, n_repeats=1)
    assert kept(model.fit(X, y)) == ["b", "d"]


@pytest.mark.parametrize("cv", [None, KFold(2)])
def test_a_scorer_that_reads_the_order_of_the_rows_scores_each_round(cv):
    def scorer(model, X, y):
        return -np.mean(np.abs(np.diff(model.predict(X) - y)))

    X, y = linear()
    forest = RandomForestRegressor(30, oob_score=cv is None, random_state=0)
    with pytest.warns(ImportanceWarning, match="no errors or p-values"):
        model = wrap(forest, scoring=scorer, cv=cv, n_features_to_select=4).fit(X, y)
    if cv is None:
        expected = -np.mean(np.abs(np.diff(model.estimator_.oob_prediction_ - y)))
    else:
        expected = cross_val_score(forest, X, y, scoring=scorer, cv=cv).mean()
    assert_allclose(model.selection_path_.scores[0], expected)
    assert np.isnan(model.selection_path_.standard_errors).all()
