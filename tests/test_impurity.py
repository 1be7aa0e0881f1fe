"""oob_impurity_importance against a literal reading of its definition."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp import oob_impurity_importance
from sklearn_condimp.datasets import make_mixed_cardinality

N_ROWS = 80


def impurity(y_in, w_in, y_out, classifier):
    """One node's impurity, as seen by each out-of-bag row."""
    if classifier:
        shares = [np.average(y_in == row, axis=0, weights=w_in) for row in y_out]
        return 1 - np.mean(shares, axis=1)
    mean = np.average(y_in, axis=0, weights=w_in)
    in_bag = np.average((y_in - mean) ** 2, axis=0, weights=w_in)
    return np.mean(in_bag + (y_out - mean) ** 2, axis=1)


def rows_in_nodes(nodes, X):
    """A mask of rows per node. In older versions `decision_path` misroutes NaN."""
    paths = np.arange(nodes.node_count)[:, None] == nodes.apply(X.astype(np.float32))
    for node in np.flatnonzero(nodes.children_left >= 0)[::-1]:
        paths[node] = (
            paths[nodes.children_left[node]] | paths[nodes.children_right[node]]
        )
    return paths


def reference(forest, X, y, weights=None):
    """Split by split and row by row, without the trees' stored values."""
    y = np.reshape(y, (len(y), -1))
    counts = [np.bincount(bag, minlength=len(y)) for bag in forest.estimators_samples_]
    times_out = np.maximum(np.sum(np.equal(counts, 0), axis=0), 1)
    w_out = np.ones(len(y)) if weights is None else weights / times_out
    importances = np.zeros((X.shape[1], len(counts)))
    for t, (tree, w_in) in enumerate(zip(forest.estimators_, counts, strict=True)):
        columns = np.arange(X.shape[1])
        if hasattr(forest, "estimators_features_"):
            columns = forest.estimators_features_[t]
        nodes, out = tree.tree_, (w_in == 0) & (w_out > 0)
        if not np.isclose(nodes.weighted_n_node_samples[0], w_in.sum()):
            w_in = w_in * weights
        paths = rows_in_nodes(nodes, X[:, columns])
        for node in np.flatnonzero(nodes.children_left >= 0):
            children = [nodes.children_left[node], nodes.children_right[node]]
            if not all((paths[child] & out).any() for child in children):
                continue
            rows = paths[node] & out
            for at, sign in zip([node, *children], [1, -1, -1], strict=True):
                inside = paths[at][rows]
                share = w_in[paths[at]].sum() / w_in[paths[node]].sum()
                losses = impurity(
                    y[paths[at]], w_in[paths[at]], y[rows], is_classifier(forest)
                )
                if weights is None:
                    loss = losses[inside].mean()
                else:
                    w = w_out[rows] / w_out[rows].sum()
                    loss = w @ losses + (w * inside) @ (losses - w @ losses) / share
                importances[columns[nodes.feature[node]], t] += (
                    sign * loss * w_in[paths[at]].sum() / w_in.sum()
                )
    return importances


def make_data(forest, n_outputs=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 4)).round(1)
    y = X[:, :n_outputs] + X[:, [2]] ** 2 + rng.normal(size=(N_ROWS, n_outputs))
    if is_classifier(forest):
        # The second output has fewer classes than the first.
        binary = forest.get_params().get("monotonic_cst") is not None
        y = np.minimum(np.digitize(y, [0.5, 2]), [1 if binary else 2, 1][:n_outputs])
    return X, y.squeeze()


def fit(forest, X, y, **options):
    forest = clone(forest).set_params(n_estimators=4, random_state=0)
    return forest.fit(X, y, **options)


def assert_matches(result, expected):
    assert np.abs(expected).max() > 0.01
    assert_allclose(result.importances, expected, atol=1e-10)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-10)


PLAIN = [RandomForestClassifier(), RandomForestRegressor()]
RECOMPUTED = [
    RandomForestRegressor(criterion="absolute_error", min_samples_leaf=3),
    RandomForestRegressor(monotonic_cst=[1, 0, 1, 0]),
    RandomForestClassifier(monotonic_cst=[1, 0, 1, 0]),
    BaggingRegressor(DecisionTreeRegressor(criterion="absolute_error"), max_features=3),
]
OTHERS = [
    RandomForestClassifier(criterion="entropy", max_samples=0.5),
    RandomForestRegressor(max_leaf_nodes=8),
    RandomForestRegressor(ccp_alpha=0.05),
    ExtraTreesClassifier(bootstrap=True),
    ExtraTreesRegressor(bootstrap=True),
    BaggingClassifier(max_features=3, bootstrap=False, max_samples=0.632),
    BaggingRegressor(bootstrap_features=True),
]


@pytest.mark.parametrize("forest", PLAIN + RECOMPUTED + OTHERS, ids=repr)
def test_follows_the_definition(forest):
    X, y = make_data(forest)
    forest = fit(forest, X, y)
    assert_matches(oob_impurity_importance(forest, X, y), reference(forest, X, y))


@pytest.mark.parametrize("forest", [*PLAIN, RECOMPUTED[0]], ids=repr)
def test_outputs_are_averaged(forest):
    X, y = make_data(forest, n_outputs=2)
    forest = fit(forest, X, y)
    assert_matches(oob_impurity_importance(forest, X, y), reference(forest, X, y))


def test_poisson_trees_are_judged_by_squared_error():
    X, y = make_data(RandomForestRegressor())
    y = np.round(np.abs(y))
    forest = fit(RandomForestRegressor(criterion="poisson"), X, y)
    assert_matches(oob_impurity_importance(forest, X, y), reference(forest, X, y))


@pytest.mark.parametrize("forest", PLAIN + RECOMPUTED, ids=repr)
def test_follows_the_definition_with_weights(forest):
    X, y = make_data(forest)
    weights = np.random.default_rng(1).uniform(1, 2, N_ROWS)
    weights[::9] = 0
    forest = fit(forest, X, y, sample_weight=weights)
    result = oob_impurity_importance(forest, X, y, sample_weight=weights)
    assert_matches(result, reference(forest, X, y, weights))


@pytest.mark.parametrize("forest", PLAIN, ids=repr)
def test_missing_values_out_of_bag(forest):
    X, y = make_data(forest)
    # Before 1.8, fit and predict can send a row with NaN different ways, and no
    # reference can then rebuild the nodes. So a single tree has NaN out-of-bag only.
    forest = clone(forest).set_params(n_estimators=1, random_state=0)
    out = np.setdiff1d(np.arange(N_ROWS), forest.fit(X, y).estimators_samples_[0])
    X[out[::2], 0] = X[out[::3], 2] = np.nan
    forest.fit(X, y)
    assert_matches(oob_impurity_importance(forest, X, y), reference(forest, X, y))


@pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8),
    reason="The reference needs fit and predict to agree on rows with NaN.",
)
@pytest.mark.parametrize("forest", PLAIN, ids=repr)
def test_missing_values_anywhere(forest):
    X, y = make_data(forest)
    X[np.random.default_rng(1).uniform(size=X.shape) < 0.2] = np.nan
    forest = fit(forest, X, y)
    assert_matches(oob_impurity_importance(forest, X, y), reference(forest, X, y))


def test_missingness_that_carries_the_signal():
    X, _ = make_data(RandomForestRegressor())
    y = np.arange(N_ROWS) % 2 * 1.0
    X[y == 1, 1] = np.nan
    result = oob_impurity_importance(fit(RandomForestRegressor(), X, y), X, y)
    # One split explains all of y's variance, and so scores twice that.
    assert_allclose(result.importances_mean, [0, 2 * y.var(), 0, 0], atol=0.05)


def test_sparse_rows_and_text_labels():
    X, y = make_data(RandomForestClassifier())
    X[X < 0] = 0
    labels = np.array(["c", "a", "b"])[y]
    forest = fit(RandomForestClassifier(), sparse.csr_array(X), labels)
    result = oob_impurity_importance(forest, sparse.csr_array(X), labels)
    assert_matches(result, reference(forest, X, labels))


def test_a_large_mean_costs_no_precision():
    X, y = make_data(RandomForestRegressor())
    forest = fit(RandomForestRegressor(max_depth=3), X, y + 1e6)
    result = oob_impurity_importance(forest, X, y + 1e6)
    assert_allclose(result.importances, reference(forest, X, y), atol=1e-7)


def test_a_pipeline_sums_the_dummies_of_a_column():
    X, y = make_data(RandomForestRegressor())
    table = pd.DataFrame({"size": X[:, 0], "unused": X[:, 1], "kind": X[:, 2]})
    table["kind"] = np.array(["low", "middle", "high"])[np.digitize(X[:, 2], [-1, 1])]
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["kind"]), (StandardScaler(), ["size"])
    )
    model = make_pipeline(encoder, RandomForestRegressor(4, random_state=0))
    result = oob_impurity_importance(model.fit(table, y), table, y)
    parts = reference(model[-1], model[0].transform(table), y)
    assert list(result.feature_names) == ["size", "unused", "kind"]
    assert_matches(result, np.array([parts[3], np.zeros(4), parts[:3].sum(axis=0)]))


@pytest.mark.skipif(
    "categorical_features" not in RandomForestRegressor().get_params(),
    reason="Categorical splits came with scikit-learn 1.10.",
)
def test_categorical_splits():
    X, y = make_data(RandomForestRegressor())
    X[:, 2] = np.digitize(X[:, 2], [-1, -0.5, 0, 0.5, 1])
    forest = fit(RandomForestRegressor(categorical_features=[2]), X, y)
    assert_matches(oob_impurity_importance(forest, X, y), reference(forest, X, y))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forest", "weight_of_ones"),
    [
        (RandomForestClassifier(), None),
        (RandomForestRegressor(), None),
        (RandomForestClassifier(), 3),
        (RandomForestRegressor(), 3),
        (RandomForestClassifier(class_weight="balanced"), None),
        (RandomForestRegressor(criterion="absolute_error"), None),
    ],
    ids=repr,
)
def test_noise_averages_zero(forest, weight_of_ones):
    totals = []
    for seed in range(24):
        X, _ = make_mixed_cardinality(200, random_state=seed)
        y = (np.random.default_rng(seed).uniform(size=200) < 0.3).astype(int)
        weights = weight_of_ones and np.where(y, weight_of_ones, 1.0)
        model = clone(forest).set_params(n_estimators=30, random_state=seed)
        model.fit(X, y, sample_weight=weights)
        result = oob_impurity_importance(model, X, y, sample_weight=weights)
        totals.append(result.importances_mean.sum())
    # Data sets are the independent units. The uncorrected total is 0.2 or more.
    standard_error = np.std(totals, ddof=1) / np.sqrt(len(totals))
    assert abs(np.mean(totals)) < 3.5 * standard_error < 0.03


@pytest.mark.parametrize("weighted", [False, True])
def test_an_effect_scores_twice_the_variance_that_it_explains(weighted):
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], size=(8000, 3))
    heavy = X[:, 2] > 0
    y = np.where(heavy, X[:, 0], X[:, 1]) + 10 * X[:, 2]
    weights = np.where(heavy, 3.0, 1.0) if weighted else None
    forest = RandomForestRegressor(40, random_state=0).fit(X, y, sample_weight=weights)
    result = oob_impurity_importance(forest, X, y, sample_weight=weights)
    share = np.average(heavy, weights=weights)
    explained = [share, 1 - share, 400 * share * (1 - share)]
    assert_allclose(result.importances_mean, 2 * np.array(explained), rtol=0.05)


def test_trees_without_a_split_score_zero():
    X, _ = make_data(RandomForestRegressor())
    forest = fit(RandomForestRegressor(), X, np.ones(N_ROWS))
    assert not oob_impurity_importance(forest, X, np.ones(N_ROWS)).importances.any()


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (ExtraTreesRegressor(3), ValueError, "no out-of-bag rows"),
        (GradientBoostingRegressor(n_estimators=3), TypeError, "no out-of-bag rows"),
        (make_pipeline(PCA(), RandomForestRegressor(3)), ValueError, "mixes columns"),
        (
            RandomForestClassifier(
                3, monotonic_cst=[1, 0, 0, 0], class_weight="balanced_subsample"
            ),
            ValueError,
            "grown with other weights",
        ),
    ],
)
def test_models_that_are_refused(model, error, message):
    X, y = make_data(model)
    with pytest.raises(error, match=message):
        oob_impurity_importance(model.fit(X, y), X, y)


def test_other_rows_are_refused():
    X, y = make_data(RandomForestRegressor())
    forest = fit(RandomForestRegressor(), X, y)
    with pytest.raises(ValueError, match="training rows"):
        oob_impurity_importance(forest, X[::-1], y[::-1])
