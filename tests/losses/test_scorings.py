"""Each scoring against scikit-learn's own scorer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Perceptron,
    SGDClassifier,
)
from sklearn.metrics import (
    f1_score,
    get_scorer,
    log_loss,
    make_scorer,
    mean_absolute_error,
    r2_score,
    roc_auc_score,
)

from sklearn_condimp import ImportanceWarning

from ..cases import (
    SKLEARN,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
    out_of_bag_masks,
    swapped,
)

REGRESSION = ["neg_mean_squared_error", "neg_mean_absolute_error", "r2"]
BINARY = ["accuracy", "balanced_accuracy", "roc_auc", "neg_brier_score", "neg_log_loss"]
LISTED = [(name, 0) for name in REGRESSION] + [(name, 2) for name in BINARY]
MULTICLASS = [(name, 3) for name in BINARY if name != "roc_auc"]
OTHERS = [
    ("explained_variance", 0),
    ("average_precision", 2),
    ("roc_auc_ovr", 3),
    ("f1_macro", 3),
]


class RoundingForest(RandomForestClassifier):
    """Rounding error in a sum over trees must not break the ties of a ranking."""

    def predict_proba(self, X):
        return super().predict_proba(X).round(12)


def fitted(n_classes, n_trees=8):
    kind = RoundingForest if n_classes else RandomForestRegressor
    X, y = make_data(n_classes=n_classes)
    return kind(n_trees, min_samples_leaf=3, random_state=0).fit(X, y), X, y


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("scoring", "n_classes"), LISTED + MULTICLASS + OTHERS)
def test_equals_the_drop_in_the_scorer(scoring, n_classes, weighted):
    if (scoring, n_classes) == ("neg_brier_score", 3) and SKLEARN < (1, 7):
        pytest.skip("scikit-learn has a multiclass Brier score from 1.7")
    forest = fitted(n_classes)[0]
    X, y = make_data(n_classes=n_classes, seed=1)
    weights = np.exp(X[:, 2]) if weighted else None
    result = in_pairs(
        forest,
        X,
        y,
        oob=False,
        scoring=scoring,
        aggregate="forest",
        sample_weight=weights,
    )
    scorer = get_scorer(scoring)
    expected = drops_in_score(lambda X: scorer(forest, X, y, sample_weight=weights), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)
    assert result.importances.shape == (4, 5)
    for values in (result.pvalues, result.standard_errors):
        assert np.isfinite(values).all()


@pytest.mark.parametrize(("scoring", "n_classes"), LISTED + OTHERS)
def test_per_tree_equals_the_drop_in_each_trees_score(scoring, n_classes):
    forest = fitted(n_classes, n_trees=3)[0]
    X, y = make_data(n_classes=n_classes, seed=1)
    result = in_pairs(
        forest, X, y, oob=False, scoring=scoring, aggregate="tree", n_repeats=2
    )
    scorer = get_scorer(scoring)
    for tree, found in zip(forest.estimators_, result.importances.T, strict=True):
        expected = drops_in_score(lambda X, tree=tree: scorer(tree, X, y), X)
        assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("scoring", "n_classes", "metric"),
    [
        ("r2", 0, r2_score),
        ("neg_mean_absolute_error", 0, lambda y, p: -mean_absolute_error(y, p)),
        ("neg_log_loss", 3, lambda y, p: -log_loss(y, p)),
        ("roc_auc", 2, lambda y, p: roc_auc_score(y, p[:, 1])),
        (make_scorer(f1_score), 2, lambda y, p: f1_score(y, p.argmax(axis=1))),
    ],
)
def test_the_forests_loss_is_that_of_its_out_of_bag_prediction(
    scoring, n_classes, metric
):
    forest, X, y = fitted(n_classes, n_trees=30)
    masks = np.array(out_of_bag_masks(forest, len(y)))
    method = "predict_proba" if n_classes else "predict"

    def score(X):
        each = np.array([getattr(tree, method)(X).T for tree in forest.estimators_])
        weights = masks[:, np.newaxis] if n_classes else masks
        return metric(y, ((each * weights).sum(axis=0) / masks.sum(axis=0)).T.round(12))

    result = in_pairs(forest, X, y, scoring=scoring, aggregate="forest")
    assert_allclose(result.importances_mean, drops_in_score(score, X), atol=1e-9)


@pytest.mark.parametrize(("scoring", "n_classes"), LISTED)
def test_agrees_with_permutation_importance(scoring, n_classes):
    forest = fitted(n_classes, n_trees=4)[0]
    X, y = make_data(n_classes=n_classes, seed=1)
    options = {"scoring": scoring, "n_repeats": 25, "random_state": 0}
    ours = importance(
        forest, X, y, oob=False, conditioning="none", aggregate="forest", **options
    )
    theirs = permutation_importance(forest, X, y, **options)
    error = np.hypot(ours.importances_std, theirs.importances_std) / np.sqrt(24)
    z = (ours.importances_mean - theirs.importances_mean) / error
    assert np.abs(z).max() < 4, z


def test_r2_of_several_outputs():
    X, y = make_data(400)
    y = np.column_stack([y, 100 * X[:, 3]])
    forest = RandomForestRegressor(5, random_state=0).fit(X[:200], y[:200])
    X, y = X[200:], y[200:]
    result = in_pairs(forest, X, y, oob=False, scoring="r2", aggregate="forest")
    assert_allclose(
        result.importances_mean, drops_in_score(lambda X: forest.score(X, y), X)
    )


def test_roc_auc_ranks_by_margins_of_any_size():
    X, y = make_data(n_classes=2)
    X *= 100
    model = Perceptron(random_state=0).fit(X, y)
    result = in_pairs(model, X, y, oob=False, scoring="roc_auc")
    expected = drops_in_score(lambda X: roc_auc_score(y, model.decision_function(X)), X)
    assert_allclose(result.importances_mean, expected, atol=1e-12)


@pytest.mark.parametrize("scoring", [None, *BINARY, "f1"])
def test_the_default_aggregate(classification, scoring):
    per_tree = scoring in (None, "accuracy", "balanced_accuracy")
    result = importance(*classification, scoring=scoring)
    assert result.aggregate == ("tree" if per_tree else "forest")
    assert result.importances.shape == (4, 12 if per_tree else 5)
    assert result.scoring == (scoring or "accuracy")


def test_a_scorer_may_read_held_out_rows_but_not_out_of_bag_ones(regression):
    def in_the_tail(model, X, y):
        tail = X[:, 3] > 0
        return model.score(X[tail], y[tail])

    forest, X, y = regression
    with pytest.warns(ImportanceWarning, match="no errors or p-values") as caught:
        result = in_pairs(forest, X, y, oob=False, scoring=in_the_tail)
    assert sum("p-values" in str(each.message) for each in caught) == 1
    assert np.isnan([result.pvalues, result.standard_errors]).all()
    expected = [
        in_the_tail(forest, X, y) - in_the_tail(forest, swapped(X, [j]), y)
        for j in range(4)
    ]
    assert_allclose(result.importances_mean, expected)
    assert result.label == "Decrease in in_the_tail"
    for scorer in (in_the_tail, lambda model, X, y: model.score(X.copy(), y)):
        with pytest.raises(TypeError, match=r"untouched.*oob=False"):
            importance(forest, X, y, scoring=scorer)


def test_a_scorer_that_cannot_serve_is_refused(regression):
    for returned in (np.nan, {"a": 1.0}, [1.0, 2.0]):
        with pytest.raises(ValueError, match="one finite number"):
            importance(*regression, scoring=lambda *_, value=returned: value)
    with pytest.raises(TypeError, match="takes no sample_weight"):
        importance(*regression, scoring=lambda m, X, y: 0, sample_weight=np.arange(200))


@pytest.mark.parametrize(
    ("model", "scoring", "dtype"),
    [
        # Its probabilities are clipped, and so tie where its margins do not.
        (SGDClassifier(loss="modified_huber", random_state=0), "roc_auc", float),
        (LogisticRegression(), "roc_auc", np.float32),
        (LogisticRegression(), "neg_log_loss", np.float32),
        (LogisticRegression(), "neg_log_loss", float),
        (RandomForestClassifier(3, random_state=0), "neg_log_loss", np.float32),
    ],
)
def test_an_overconfident_model_scores_as_in_scikit_learn(model, scoring, dtype):
    X, y = make_data(n_classes=2)
    X = (100 * X).astype(dtype)  # on which the default penalty is next to none
    model, scorer = clone(model).fit(X, X[:, 0] > 0), get_scorer(scoring)
    result = in_pairs(model, X, y > 0, oob=False, scoring=scoring)
    expected = drops_in_score(lambda X: scorer(model, X, y > 0), X)
    assert_allclose(result.importances_mean, expected, rtol=1e-4, atol=1e-6)


def test_explained_variance_with_a_constant_output():
    X, y = make_data(60)
    y = np.column_stack([y, np.zeros(60)])
    model, scorer = LinearRegression().fit(X, y), get_scorer("explained_variance")
    result = in_pairs(model, X, y, oob=False, scoring="explained_variance", n_repeats=1)
    expected = drops_in_score(lambda X: scorer(model, X, y), X)
    assert_allclose(result.importances_mean, expected, atol=1e-9)
