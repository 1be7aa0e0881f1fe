"""The table to publish: its head, ranks, and plain beside conditional importance."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import (
    d2_absolute_error_score,
    get_scorer,
    make_scorer,
    mean_pinball_loss,
)
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_condimp import (
    ConditionalPermutationImportance,
    compare_importances,
    linear,
    relative_importance,
)

from ..cases import assert_same_result, importance, make_data, out_of_bag_masks

REGRESSION = [
    *(
        "r2",
        "explained_variance",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
    ),
    *("neg_mean_absolute_error", "neg_median_absolute_error"),
    make_scorer(d2_absolute_error_score),
    make_scorer(mean_pinball_loss, alpha=0.2, greater_is_better=False),
]
CLASSIFICATION = [
    *("accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision"),
    *("neg_log_loss", "neg_brier_score"),
]


@pytest.mark.parametrize("scoring", REGRESSION + CLASSIFICATION, ids=str)
def test_the_baseline_is_the_scorers_own(scoring):
    is_class = scoring in CLASSIFICATION
    model = LogisticRegression() if is_class else LinearRegression()
    model.fit(*make_data(n_classes=2 * is_class))
    X, y = make_data(n_classes=2 * is_class, seed=1)
    result = importance(
        model, X, y, oob=False, scoring=scoring, n_repeats=2, features=[0]
    )
    assert_allclose(result.baseline_score, get_scorer(scoring)(model, X, y))


@pytest.mark.filterwarnings("ignore:The scorer")
def test_the_baseline_of_any_function():
    model, (X, y) = LinearRegression().fit(*make_data()), make_data(seed=1)
    result = importance(
        model, X, y, oob=False, scoring=lambda m, X, y: m.score(X, y) + X[0, 0]
    )
    assert_allclose(result.baseline_score, model.score(X, y) + X[0, 0])


def test_the_baseline_out_of_bag(regression):
    forest, X, y = regression
    masks = np.array(out_of_bag_masks(forest, len(y)))
    predictions = np.array([tree.predict(X) for tree in forest.estimators_])
    result = importance(*regression, segments=y > 0, n_repeats=2, aggregate="tree")
    errors = np.average((predictions - y) ** 2, axis=1, weights=masks)
    assert_allclose(result.baseline_score, -errors.mean())
    judged = masks.any(axis=0)
    assert result.n_rows == judged.sum()
    shares = masks / masks.sum(axis=1, keepdims=True) * (y > 0)
    assert_allclose(
        result.segments[True].baseline_score,
        -np.average((predictions - y) ** 2, weights=shares),
    )
    mean = np.average(predictions[:, judged], axis=0, weights=masks[:, judged])
    whole = importance(*regression, scoring="r2", aggregate="forest")
    assert_allclose(
        whole.baseline_score, 1 - np.mean((y[judged] - mean) ** 2) / y.var()
    )


@pytest.mark.parametrize("kind", ["regression", "classification"])
def test_the_models_score_is_the_forests_own_beside_a_constants(kind, request):
    forest, X, y = request.getfixturevalue(kind)
    forest = clone(forest).set_params(n_estimators=40, oob_score=True).fit(X, y)
    scoring = "r2" if kind == "regression" else "accuracy"
    result = importance(forest, X, y, scoring=scoring, features=[0])
    dummy = DummyRegressor() if kind == "regression" else DummyClassifier()
    assert_allclose(result.model_score, forest.oob_score_)
    assert_allclose(result.constant_score, dummy.fit(X, y).score(X, y), atol=1e-12)
    assert result.baseline_score < result.model_score
    assert f"is {forest.oob_score_:.3f} on {len(y)} out-of-bag rows" in repr(result)
    assert "no better" not in repr(result)


@pytest.mark.parametrize(
    ("scoring", "dummy"),
    [
        ("neg_mean_absolute_error", DummyRegressor(strategy="median")),
        ("neg_root_mean_squared_error", DummyRegressor()),
        ("neg_log_loss", DummyClassifier()),
        ("balanced_accuracy", DummyClassifier()),
        ("roc_auc", DummyClassifier()),
        ("f1", DummyClassifier(strategy="constant", constant=1)),
    ],
)
def test_the_constant_is_the_best_for_its_scoring(scoring, dummy):
    is_class = scoring in CLASSIFICATION
    model = LogisticRegression() if is_class else LinearRegression()
    model.fit(*make_data(n_classes=2 * is_class))
    X, y = make_data(n_classes=2 * is_class, seed=1)
    result = importance(model, X, y, oob=False, scoring=scoring, features=[0])
    assert_allclose(result.constant_score, get_scorer(scoring)(dummy.fit(X, y), X, y))


def test_notes_explain_only_what_would_surprise(regression):
    result = replace(
        importance(*regression),
        importances_mean=np.array([4.0, 1, 0.5, 0]),
        pvalues=np.array([0.001, 0.001, 0.5, 0.5]),
        together=[],
    )
    assert len(repr(result).splitlines()) == 3 + 4
    for changes, note in [
        ({"pvalues": np.array([0.001, 0.5, 0.001, 0.5])}, "large p ('x1')"),
        ({"pvalues": np.full(4, 0.5)}, "large p ('x0')"),
        ({"importances_mean": np.array([4.0, 1, -3, 0])}, "Negative importance ('x2')"),
        ({"constant_score": result.model_score}, "no better than a constant"),
    ]:
        assert note in repr(replace(result, **changes)).splitlines()[7]


def test_effects_are_printed_in_the_users_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": rng.choice(["drug", "none"], 2000, p=[0.3, 0.7])})
    X["flag"], X["dose"] = rng.integers(2, size=2000), rng.normal(size=2000)
    X["u"] = np.tile([-1.0, 0, 1, 0], 500)
    y = 200 * (X["arm"] == "drug") - 300 * X["flag"] + 400 * X["dose"] + X["u"] ** 2
    y = (y + rng.normal(size=2000) / 10).rename("pain")
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encode, LinearRegression()).fit(X, y)
    titles, *rows = repr(importance(model, X, y, oob=False)).splitlines()[2:7]
    assert [row[titles.index("effect on pain") :] for row in rows] == [
        "+400 per unit",
        "-300 for 1 vs 0",
        "+200 for drug vs none",
        "no clear direction",
    ]


def test_the_description_tells_what_was_done_and_nothing_else():
    model, (X, y) = LinearRegression().fit(*make_data()), make_data(200, seed=1)
    plain = importance(model, X, y, oob=False).describe_method()
    assert "LinearRegression" in plain
    assert "on 200 held-out rows" in plain
    for options, words in [
        ({"conditioning": "none"}, "Breiman, L. (2001)"),
        ({"scoring": "neg_mean_absolute_error"}, "mean absolute error"),
        ({"sample_weight": 1 + np.arange(200) % 2}, "Sample weights"),
        ({"groups": np.arange(200) // 4}, "clustered by group (50 clusters"),
        ({"strata": np.arange(200) % 3}, "within 3 strata"),
        ({"time_ordered": True}, "Prais-Winsten"),
        ({"feature_groups": {"pair": [0, 1]}}, "each group ('pair')"),
        ({"segments": X[:, 0] > 0}, "Welch, B. L. (1951)"),
        ({"conditioning_estimator": LinearRegression()}, "cross-fitted Linear"),
    ]:
        text = importance(model, X, y, oob=False, **options).describe_method()
        assert words in text
        assert words not in plain
        assert text.isascii()
        paragraph, _, *references = text.splitlines()
        cited = set(re.findall(r" (\d{4})\)", paragraph))
        assert cited == {re.search(r"\((\d{4})\)", line)[1] for line in references}
    shocks = np.random.default_rng(0).normal(size=(500, 5))
    waves = signal.lfilter([1], [1, -0.7], shocks, axis=0)
    outcome = model.predict(waves[:, :4]) + waves[:, 4]
    series = importance(model, waves[:, :4], outcome, oob=False)
    assert "residuals followed the order" in series.describe_method()
    assert "autocorrelation" not in plain
    folds = ConditionalPermutationImportance(model, cv=KFold(3)).fit(X, y).result_
    assert "200 held-out rows of 3 folds" in folds.describe_method()
    search = GridSearchCV(model, {}, cv=2).fit(X, y)
    tuned = importance(search, X, y, oob=False)
    assert "fitted LinearRegression" in tuned.describe_method()


def test_print_and_the_notebook_show_one_table(regression):
    result = importance(*regression)
    marks = np.array(["", "", "a <cause>", ""], dtype=object)
    names = np.array(["x0", "x1", "x2", "<b>$x$"], dtype=object)
    result = replace(
        result, feature_names=names, reasons=marks, is_reliable=marks == ""
    )
    text, html = repr(result), result._repr_html_()
    head, baseline, titles, first, second, *_ = text.splitlines()
    assert "mean squared error" in head
    assert f"on {result.n_rows} out-of-bag rows" in baseline
    assert re.split(r"  +", titles.strip()) == [
        *("importance", "95% interval", "p", "adjusted p"),
        *("effect on y", "unreliable because"),
    ]
    assert first.startswith("x0")
    assert first.endswith("per unit")
    assert second.endswith("a <cause>")
    assert "+" not in second
    assert "<b>" not in html
    assert "<td>a &lt;cause&gt;</td>" in html
    assert html.count("<tr>") == 5


def test_ranks_are_single_where_the_gaps_are_clear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 5))
    y = X @ [1, 3, 2, 0, 0] + rng.normal(size=4000)
    result = importance(
        LinearRegression().fit(X[:50], y[:50]), X[50:], y[50:], oob=False
    )
    assert_array_equal(result.rank_intervals(), [[3, 1, 2, 4, 4], [3, 1, 2, 5, 5]])
    marked = replace(result, is_reliable=np.arange(5) != 4)
    assert_array_equal(marked.rank_intervals(), [[3, 1, 2, 4, 1], [4, 2, 3, 5, 5]])


def test_rank_intervals_cover_close_ranks_together():
    slopes, rng = np.array([1.2, 1.1, 1.0, 0.9, 0.5]), np.random.default_rng(0)
    model, covered = (
        LinearRegression().fit(X := rng.normal(size=(9, 5)), X @ slopes),
        [],
    )
    for X in rng.normal(size=(20, 300, 5)):
        result = importance(
            model, X, X @ slopes + rng.normal(size=300), oob=False, conditioning="none"
        )
        (best, worst), ranks = result.rank_intervals(), np.arange(1, 6)
        covered.append(((best <= ranks) & (ranks <= worst)).all())
        assert best[4] > 1
    assert np.mean(covered) >= 0.9


@pytest.mark.slow
def test_with_cv_errors_are_as_large_as_the_spread_over_data_sets():
    model = ConditionalPermutationImportance(
        LinearRegression(),
        cv=KFold(5),
        conditioning="none",
        n_repeats=3,
        random_state=0,
    )
    found = []
    for X in np.random.default_rng(0).normal(size=(60, 200, 2)):
        result = model.fit(X[:, :1], X @ [0.4, 1]).result_
        found.append([result.importances_mean[0], result.standard_errors[0]])
    importances, errors = np.transpose(found)
    assert_allclose(np.sqrt(np.mean(errors**2)), importances.std(), rtol=0.25)


def test_plain_beside_conditional(regression):
    both = compare_importances(*regression, scoring="r2", random_state=0)
    assert_same_result(both.conditional, importance(*regression, scoring="r2"))
    plain = importance(*regression, scoring="r2", conditioning="none")
    assert_array_equal(both.to_frame()["plain"], plain.importances_mean)
    assert_array_equal(
        both.to_frame()["conditional"], both.conditional.importances_mean
    )
    assert repr(both).splitlines()[2].split()[:3] == ["plain", "conditional", "p"]
    assert [ax.get_title() for ax in both.plot().ax_] == ["Plain", "Given the others"]
    with pytest.raises(TypeError, match="n_repeat"):
        compare_importances(*regression, n_repeat=2)


def test_the_members_of_a_group_can_be_found(regression):
    result = importance(*regression, feature_groups={"pair": [0, 1], "x2 & x3": [2, 3]})
    assert "pair: 'x0', 'x1'" in repr(result).splitlines()
    (note,) = result.plot().figure_.texts
    assert note.get_text() == "pair: 'x0', 'x1'"


def test_printed_results_are_ascii_which_every_code_page_has(regression):
    forest, X, y = regression
    result = importance(*regression, scoring="r2")
    assert "decrease in R^2" in repr(result)
    others = [
        result.effects,
        compare_importances(*regression, scoring="r2", random_state=0),
        relative_importance(forest, X, y, random_state=0),
        linear.relative_importance(X, y),
        linear.dominance_analysis(X, y),
        linear.hierarchical_partitioning(X, y),
    ]
    assert all(repr(one).isascii() for one in [result, *others])
