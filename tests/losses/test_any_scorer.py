"""Every scorer, and `loss=`, gets the right importance, an error and a test."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from sklearn_condimp import ConditionalPermutationImportance, ImportanceWarning
from sklearn_condimp._evaluation import whole
from sklearn_condimp._losses import resolve_loss
from sklearn_condimp._models.response import read_target

from ..cases import (
    assert_same_result,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
)

loss_scorer = partial(make_scorer, greater_is_better=False)
of_chances = partial(make_scorer, response_method="predict_proba")
PINBALL = loss_scorer(metrics.mean_pinball_loss, alpha=0.9)
OF_AMOUNTS = "error", "deviance", "r2", "variance"


def cost(y, predicted, sample_weight=1):
    return np.sum(sample_weight * np.where(y > predicted, 5, y < predicted))


COST = make_scorer(cost, greater_is_better=False)


def case(n_classes, n_rows=120):
    """A model whose predictions have no ties, with its X and y."""
    X, y = make_data(n_rows, n_classes=n_classes)
    if n_classes:
        return LogisticRegression().fit(X, y), X, y
    return LinearRegression().fit(X, y + 15), X, y + 15


def classes_for(name):
    if any(word in name for word in OF_AMOUNTS):
        return 0
    return (
        3 if any(w in name for w in ("macro", "micro", "weighted", "ov", "top")) else 2
    )


@pytest.mark.parametrize("name", sorted(set(get_scorer_names()) - {"max_error"}))
def test_every_named_scorer(name, monkeypatch):
    monkeypatch.setattr(whole, "_N_BATCHES", 5)
    model, X, y = case(classes_for(name))
    if name.endswith("_samples"):
        y = np.column_stack([y, 1 - y, X[:, 2] > 0])
        model = RandomForestClassifier(1, max_depth=3, random_state=0).fit(X, y)
    options = {"oob": False, "aggregate": "forest", "n_repeats": 1, "features": [0]}
    result, scorer = in_pairs(model, X, y, scoring=name, **options), get_scorer(name)
    expected = drops_in_score(lambda X: scorer(model, X, y), X, [[0]])
    assert_allclose(result.importances_mean, expected, atol=1e-9)
    assert result.standard_errors > 0
    assert 0 <= result.pvalues <= 1


@pytest.mark.parametrize("name", ["r2", "accuracy", "f1_micro", "average_precision"])
def test_an_object_gives_what_its_name_gives(name, regression, classification):
    data = regression if name == "r2" else classification
    assert_same_result(
        importance(*data, scoring=get_scorer(name), n_repeats=1),
        importance(*data, scoring=name, n_repeats=1),
    )


def loss_of(scoring, model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    target = read_target(y, len(y), model)
    return resolve_loss(scoring, model, target, weights, None, lambda rows: X[rows])


def mean_squared_error(y, predicted):
    """It bears scikit-learn's name, and differs only for large errors."""
    return np.mean(np.minimum((y - predicted) ** 2, 1000))


@pytest.mark.parametrize(
    ("scoring", "n_classes", "kind"),
    [
        (lambda m, X, y: -np.mean((m.predict(X) - y) ** 2), 0, "StoredScore"),
        (PINBALL, 0, "Pinball"),
        (make_scorer(metrics.d2_pinball_score, alpha=0.2), 0, "ScaledLoss"),
        (make_scorer(mean_squared_error, greater_is_better=False), 0, "StoredScore"),
        (make_scorer(metrics.mean_pinball_loss, alpha=0.9), 0, "StoredScore"),
        (make_scorer(metrics.d2_tweedie_score, power=1), 0, "ScaledLoss"),
        (make_scorer(metrics.d2_tweedie_score, power=1.5), 0, "StoredScore"),
        (get_scorer("d2_absolute_error_score"), 0, "ScaledLoss"),
        (loss_scorer(metrics.mean_tweedie_deviance, power=2), 0, "GammaDeviance"),
        (loss_scorer(metrics.mean_squared_error), 0, "MeanSquaredError"),
        (of_chances(metrics.d2_log_loss_score), 2, "ScaledLoss"),
        # The model has margins too, which may rank the rows otherwise.
        (of_chances(metrics.roc_auc_score), 2, "StoredScore"),
        (make_scorer(metrics.roc_auc_score), 2, "LabelScore"),
        (COST, 2, "LabelScore"),
        (lambda m, X, y: np.mean(m.decision_function(X) * y), 2, "StoredScore"),
        # These read X, the model, the rows' order, or an array of their own.
        (lambda m, X, y: np.mean(m.predict(X) * X[:, 0]), 0, "ScorerLoss"),
        (
            lambda m, X, y: m.score(X, y) * len(getattr(m, "coef_", "1")),
            0,
            "ScorerLoss",
        ),
        (lambda m, X, y: np.diff(m.predict(X)) @ np.diff(y), 0, "ScorerLoss"),
        (lambda m, X, y: m.predict(X) @ np.ones(120), 0, "ScorerLoss"),
    ],
)
@pytest.mark.filterwarnings("ignore:The scorer .* gives no errors")
def test_what_a_scorer_is_taken_for(scoring, n_classes, kind):
    model, X, y = case(n_classes)
    assert type(loss_of(scoring, model, X, y)).__name__ == kind
    result = in_pairs(model, X, y, oob=False, scoring=scoring, n_repeats=1)
    expected = drops_in_score(lambda X: scoring(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)
    assert np.isnan(result.pvalues).all() == (kind == "ScorerLoss")


@pytest.mark.parametrize(
    ("scoring", "n_classes", "tolerance"),
    [
        ("neg_root_mean_squared_error", 0, 1e-4),
        ("neg_root_mean_squared_log_error", 0, 1e-4),
        ("explained_variance", 0, 1e-4),
        ("average_precision", 2, 1e-4),
        ("roc_auc_ovr", 3, 1e-4),
        ("roc_auc_ovr_weighted", 3, 1e-4),
        ("roc_auc_ovo_weighted", 3, 1e-4),
        # A jackknife takes a step of one row in a class of about 50.
        ("f1", 2, 0.03),
        ("matthews_corrcoef", 2, 0.03),
    ],
)
def test_a_rows_influence_is_the_derivative_by_its_weight(
    scoring, n_classes, tolerance
):
    model, X, y = case(n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    loss = loss_of(scoring, model, X, y, weights)
    predicted = model.predict_proba(X) if n_classes else model.predict(X)[:, None]

    def value(weights):
        return np.average(loss.among(loss.target, predicted, weights), weights=weights)

    found = loss.among(loss.target, predicted, weights) - value(weights)
    rows, step = np.arange(0, len(y), 15), 1e-5
    slopes = [value(weights + step * np.eye(len(y))[i]) - value(weights) for i in rows]
    expected = np.array(slopes) / step * weights.sum()
    assert_allclose(found[rows], expected, atol=tolerance * np.abs(found).max())


def squared(y, predicted):
    return (y - predicted) ** 2


def test_a_function_gives_what_the_named_loss_gives(regression):
    named = importance(*regression)
    own = importance(*regression, loss=squared, aggregate="tree")
    assert own.label == "Increase in squared"
    assert_allclose(own.importances, named.importances, atol=1e-12)
    assert_allclose(own.standard_errors, named.standard_errors)
    # Its slope is one-sided at the two most extreme predictions.
    assert_allclose(np.log(own.pvalues), np.log(named.pvalues), rtol=0.05, atol=0.02)


@pytest.mark.parametrize("aggregate", ["tree", "forest"])
def test_a_classifiers_function_gets_labels_and_probabilities(aggregate):
    X, y = make_data(n_classes=2)
    y = np.array(["no", "yes"])[y]
    forest = RandomForestClassifier(8, random_state=0).fit(X, y)

    def brier(y, chances):
        chances[:, 1] -= y == "yes"  # writing into its argument must do no harm
        return chances[:, 1] ** 2

    own = importance(forest, X, y, loss=brier, aggregate=aggregate)
    named = importance(forest, X, y, scoring="neg_brier_score", aggregate=aggregate)
    assert_allclose(own.importances, named.importances, atol=1e-12)
    assert_allclose(own.pvalues, named.pvalues, rtol=1e-4)


def test_a_total_cost_has_the_error_of_its_rows():
    model, X, y = case(2)
    total = importance(model, X, y, oob=False, scoring=COST, n_repeats=2)
    each = importance(
        model,
        X,
        y,
        oob=False,
        loss=lambda y, p: np.where(y > p.argmax(1), 5, y < p.argmax(1)),
        n_repeats=2,
    )
    assert_allclose(total.importances_mean, 120 * each.importances_mean, atol=1e-9)
    assert_allclose(total.standard_errors, 120 * each.standard_errors, rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("n_copies", [1, 4])
def test_resampling_finds_about_the_error_that_the_rows_give(n_copies):
    model, X, y = case(0, 300)
    X, y, groups = (np.repeat(a, n_copies, axis=0) for a in (X, y, np.arange(300)))
    options = {"oob": False, "groups": groups, "conditioning": "none"}
    exact = importance(model, X, y, loss=lambda y, p: abs(y - p) ** 1.5, **options)
    resampled = importance(
        model,
        X,
        y,
        scoring=lambda m, X, y: -np.mean(abs(y - m.predict(X)) ** 1.5),
        **options,
    )
    assert resampled.degrees_of_freedom == 19
    # With 19 degrees of freedom, the log of an error has a spread of 1 / sqrt(38).
    ratios = np.log(resampled.standard_errors / exact.standard_errors)
    assert np.abs(ratios).max() < 3 / np.sqrt(38)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        ("neg_mean_poisson_deviance", 0),
        (PINBALL, 0),
        ("neg_root_mean_squared_error", 0),
        (COST, 2),
        ("average_precision", 2),
        ("f1", 2),
        ("matthews_corrcoef", 2),
        ("roc_auc_ovr", 3),
    ],
)
def test_agrees_with_permutation_importance(scoring, n_classes):
    options = {"scoring": scoring, "n_repeats": 25, "random_state": 0}
    ours = importance(*case(n_classes), oob=False, conditioning="none", **options)
    theirs = permutation_importance(*case(n_classes), **options)
    error = np.hypot(ours.importances_std, theirs.importances_std) / np.sqrt(24)
    assert (np.abs(ours.importances_mean - theirs.importances_mean) <= 4 * error).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The scorer .* gives no errors")
@pytest.mark.parametrize("oob", [True, False])
@pytest.mark.parametrize("is_forest", [True, False])
def test_several_scorers_give_what_separate_calls_give(classification, oob, is_forest):
    data = classification if is_forest or oob else case(2)
    scoring = {name: name for name in ["accuracy", "roc_auc", "neg_log_loss"]}
    scoring |= {
        "cost": COST,
        "order": lambda m, X, y: np.diff(m.predict(X)) @ np.diff(y),
    }
    options = {"oob": oob, "n_repeats": 2}
    if not is_forest:
        options["segments"] = data[1][:, 3] > 0
    together = importance(*data, scoring=scoring, **options)
    assert list(together) == list(scoring)
    for name, scorer in scoring.items():
        assert_same_result(together[name], importance(*data, scoring=scorer, **options))


def test_several_scorers_share_the_predictions():
    class Counting(LinearRegression):
        n_rows = 0

        def predict(self, X):
            Counting.n_rows += len(X)
            return super().predict(X)

    _, X, y = case(0)
    names = ["r2", "neg_mean_absolute_error", "explained_variance"]
    model = Counting().fit(X, y)
    importance(model, X, y, oob=False, scoring="r2")
    for_one, Counting.n_rows = Counting.n_rows, 0
    assert list(importance(model, X, y, oob=False, scoring=names)) == names
    assert Counting.n_rows == for_one


def test_some_features_alone_get_what_they_get_among_all(regression):
    everything, some = (
        importance(*regression),
        importance(*regression, features=[2, "x1"]),
    )
    assert some.conditioned_on == {
        n: everything.conditioned_on[n] for n in ("x1", "x2")
    }
    for name in "importances", "standard_errors", "pvalues", "redundancy":
        assert_allclose(getattr(some, name), getattr(everything, name)[1:3], rtol=1e-12)


def test_a_score_that_cannot_be_resampled_says_so():
    def needs_every_group(y, predicted):
        return np.nan if len(y) < 110 else -np.median(abs(y - predicted))

    with pytest.warns(ImportanceWarning, match="rows are left out"):
        result = importance(*case(0), oob=False, scoring=make_scorer(needs_every_group))
    assert np.isnan(result.standard_errors).all()


def test_a_scorer_is_read_anew_for_each_round_of_selection():
    def accuracy(model, X, y):
        return np.mean(model.predict(X) == y)

    selector = ConditionalPermutationImportance(
        LogisticRegression(),
        scoring=accuracy,
        cv=2,
        n_features_to_select="auto",
        random_state=0,
    ).fit(*make_data(n_classes=2))
    assert selector.get_support()[0]


def test_the_estimator_selects_by_a_function():
    selector = ConditionalPermutationImportance(
        RandomForestRegressor(20), loss=squared, n_features_to_select=2, random_state=0
    ).fit(*make_data())
    assert selector.get_support(indices=True).tolist() == [0, 2]
    assert selector.result_.scoring == "neg_squared"


def trimmed_error(model, X, y):
    """It leaves out the worst row in 550, so on fewer it is the squared error."""
    return -np.sort((model.predict(X) - y) ** 2)[: len(y) - len(y) // 550].mean()


def error_of_known_targets(model, X, y):
    return -np.mean((model.predict(X) - y) ** 2 * (y != -999))


@pytest.mark.parametrize(
    ("scoring", "n_rows"), [(trimmed_error, 600), (error_of_known_targets, 120)]
)
def test_a_scorer_that_differs_from_a_known_loss_in_one_row(scoring, n_rows):
    model, X, y = case(0, n_rows)
    y[7] = -999
    result = in_pairs(model, X, y, oob=False, scoring=scoring, n_repeats=1)
    expected = drops_in_score(lambda X: scoring(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)


def surcharge_at_zero(y, predicted):
    return np.mean((y - predicted) ** 2 + 100 * ((predicted == 0) & (y > 0)))


def surcharge_at_five(y, predicted):
    return np.mean(abs(y - predicted) + 100 * (predicted == 5) * (y != 5))


@pytest.mark.parametrize("is_function", [False, True])
@pytest.mark.parametrize("metric", [surcharge_at_zero, surcharge_at_five])
def test_a_rule_that_only_the_models_own_predictions_reach(metric, is_function):
    X = make_data(120)[0]
    y = 5.0 * (X[:, 0] > 0)
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    X, y = X[:60], y[:60]

    def function(model, X, y):
        return -metric(y, model.predict(X))

    scoring = function if is_function else loss_scorer(metric)
    result = in_pairs(model, X, y, oob=False, scoring=scoring, n_repeats=1)
    expected = drops_in_score(lambda X: function(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)


def test_a_scorer_stays_known_with_a_request_or_a_forests_one_response(classification):
    with config_context(enable_metadata_routing=True):
        asking = get_scorer("accuracy").set_score_request(sample_weight=True)
    assert loss_of(asking, *classification).name == "accuracy"
    assert_allclose(
        importance(*classification, scoring=of_chances(metrics.roc_auc_score)).pvalues,
        importance(*classification, scoring="roc_auc").pvalues,
    )


def test_a_log_loss_keeps_its_own_clipping():
    def scoring(model, X, y):
        return np.log(model.predict_proba(X)[np.arange(len(y)), y].clip(1e-12)).mean()

    X, y = make_data(120, n_classes=2)
    model = RandomForestClassifier(3, random_state=0).fit(X[:60], y[:60])
    X, y = X[60:], y[60:]
    result = in_pairs(model, X, y, oob=False, scoring=scoring, n_repeats=1)
    expected = drops_in_score(lambda X: scoring(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)
