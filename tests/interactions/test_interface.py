"""What is accepted and refused, and how the result prints, plots and pickles."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import make_scorer, median_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.svm import LinearSVC

from sklearn_condimp import ImportanceWarning, interaction_importance

DOSE, ARM = r"$\dose$", "_arm"


@pytest.fixture(scope="module")
def trial():
    """A dose that acts in one arm, with names that matplotlib would misread."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({DOSE: rng.normal(size=300), "age": rng.normal(size=300)})
    X[ARM] = rng.choice(["_none", r"$\low$", "high"], 300, p=[0.5, 0.25, 0.25])
    X["site"], X["id"] = 1.0, np.arange(300)
    y = 3 * X[DOSE] * (X[ARM] == "high") + rng.normal(size=300)
    steps = make_column_transformer(
        (OrdinalEncoder(), [ARM]), ("passthrough", [DOSE, "age", "site"])
    )
    model = make_pipeline(steps, RandomForestRegressor(20, random_state=0))
    return model.fit(X, y), X, y


@pytest.fixture(scope="module")
def result(trial):
    return interaction_importance(*trial)


def test_the_table_names_the_pair_and_its_contrast(result):
    row = result.to_frame().iloc[0]
    assert (row["first"], row.second, row.contrast) == (DOSE, ARM, "high vs _none")
    assert abs(row.estimate - 3) < row.estimate_high - row.estimate_low
    # A constant and a column that the Pipeline drops are in no pair.
    assert result.n_candidates == 3
    assert (result.pvalues <= result.pvalues_adjusted).all()
    assert repr(result).splitlines()[3].startswith(f"{DOSE} * {ARM}")
    assert repr(result).isascii()


def test_a_pickle_holds_numbers_alone(result):
    stored = pickle.dumps(result)
    assert b"sklearn.ensemble" not in stored
    pd.testing.assert_frame_equal(pickle.loads(stored).to_frame(), result.to_frame())
    pickle.loads(stored).plot_pair(DOSE, ARM)


def test_the_plots_show_the_numbers_and_keep_names_as_text(result):
    display = result.plot()
    display.figure_.canvas.draw()
    assert display.ax_.get_yticklabels()[0].get_text().startswith(DOSE)
    points = [line.get_xdata()[:1] for line in display.ax_.lines]
    assert result.importances_mean[0] in np.concatenate(points)
    for feature, by in (ARM, DOSE), (DOSE, ARM):
        display = result.plot_pair(feature, by)
        display.figure_.canvas.draw()
        drawn = [line.get_ydata() for line in display.ax_.lines]
        np.testing.assert_array_equal(drawn, result.curve(feature, by).estimate)
    labels = {text.get_text() for text in display.ax_.get_legend().get_texts()}
    assert labels == {"_none", r"$\low$", "high"}
    with pytest.raises(ValueError, match="has no pair of 'id'"):
        result.plot_pair("id", ARM)


@pytest.mark.parametrize(
    ("pairs", "error", "message"),
    [
        ([("age", "sex")], ValueError, "unknown feature 'sex'"),
        ([(0, 9)], ValueError, "unknown feature 9"),
        ([("age", 1)], ValueError, "'age' with itself"),
        ([(0, 1), (1, 0)], ValueError, "repeats"),
        ([], ValueError, "pairs is empty"),
        (combinations(range(10**4), 2), ValueError, "at most 100 pairs"),
        (("age", ARM), TypeError, "list of pairs"),
        ([(0, 1, 2)], TypeError, "list of pairs"),
        ("all", TypeError, "list of pairs"),
        ([("age", "id")], ValueError, "the Pipeline drops"),
        ([("age", "site")], ValueError, "constant"),
    ],
)
def test_bad_pairs_are_refused(trial, pairs, error, message):
    with pytest.raises(error, match=message):
        interaction_importance(*trial, pairs=pairs)


def test_what_has_no_answer_is_refused(regression):
    model, X, y = regression
    both, classes = np.c_[y, y], y > np.median(y)
    rare = np.arange(len(y)) < 5
    for arguments, options, message in [
        ((RandomForestRegressor(3).fit(X, both), X, both), {}, "one target"),
        ((LinearSVC().fit(X, classes), X, classes), {}, "need predict_proba"),
        ((RandomForestClassifier(3).fit(X, rare), X, rare), {}, "two classes"),
        ((RandomForestRegressor(3).fit(X[:, :1], y), X[:, :1], y), {}, "no pair"),
        ((model, X[:20], y[:20]), {}, "needs 30 rows"),
        ((model, X, 0 * y), {}, "y is constant"),
        ((model, X, y), {"groups": classes}, "needs 5 groups"),
        ((model, X, y), {"scoring": lambda m, X, y: X[0, 0]}, "reads X or the model"),
    ]:
        with pytest.raises(ValueError, match=message):
            interaction_importance(*arguments, oob=False, **options)


def test_training_rows_and_a_useless_model_are_marked(regression):
    model, X, y = regression
    with pytest.warns(ImportanceWarning, match="rows that the model was fitted on"):
        result = interaction_importance(model, X, y, oob=False, pairs=[(0, 1)])
    assert not result.is_reliable.any()
    with pytest.warns(ImportanceWarning, match="worse than a constant"):
        result = interaction_importance(model, X + 0.01, -y, oob=False, pairs=[(0, 1)])
    assert not result.is_reliable.any()


def test_scorings_change_only_the_importance(trial, result):
    r2 = interaction_importance(*trial, scoring="r2")
    assert r2.importances_mean * np.var(trial[2]) == pytest.approx(
        result.importances_mean
    )
    np.testing.assert_array_equal(r2.pvalues, result.pvalues)
    scorer = make_scorer(median_absolute_error, greater_is_better=False)
    median = interaction_importance(*trial, scoring=scorer)
    assert np.isfinite(median.importances_mean).all()
    median.plot()


@pytest.mark.parametrize("container", [sparse.csr_array, pl.DataFrame])
def test_other_containers_give_the_same_numbers(container):
    X = np.random.default_rng(1).poisson(2, (200, 3)).astype(float)
    y = X[:, 0] * X[:, 1] + np.random.default_rng(2).normal(size=200)
    dense, other = (
        interaction_importance(RandomForestRegressor(9, random_state=0).fit(T, y), T, y)
        for T in (X, container(X))
    )
    assert other.estimates == pytest.approx(dense.estimates)


def test_a_wide_table_is_adjusted_for_all_its_pairs():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(600, 250))
    y = X[:, 7] + X[:, 90] + 2 * X[:, 7] * X[:, 90] + rng.normal(size=600)
    model = HistGradientBoostingRegressor(max_iter=5, max_bins=16).fit(X[:300], y[:300])
    result = interaction_importance(model, X[300:], y[300:], oob=False)
    assert result.n_candidates == 250 * 249 // 2
    assert result.significant() == [("x7", "x90")]


def test_a_category_with_fixed_effects_can_be_drawn():
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"shop": rng.integers(60, size=1500), "x": rng.normal(size=1500)})
    y = X["x"] + X["shop"] + rng.normal(size=1500)
    X["shop"] = X["shop"].astype("category")
    model = RandomForestRegressor(9, random_state=0).fit(X, y)
    curve = interaction_importance(model, X, y).curve("shop", "x")
    shops = curve["values"][:-1].astype(float)  # the last is "all others"
    truth = shops + curve.at[1] - y.mean()
    assert np.nanmax(np.abs(curve.estimate[1, :-1] - truth)) < 1.5


def test_dummies_of_one_category_have_no_product():
    rng = np.random.default_rng(4)
    X, y = np.eye(3)[rng.integers(3, size=200)], rng.normal(size=200)
    model = RandomForestRegressor(9, random_state=0).fit(X, y)
    result = interaction_importance(model, X, y, pairs=[(0, 1)])
    assert result.reasons[0] == "the other terms determine it"
    assert (result.pvalues[0], result.importances_mean[0]) == (1, 0)
    assert np.isnan(result.estimates[0])
