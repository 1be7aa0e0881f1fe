from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp._core.accumulator import Accumulator
from sklearn_condimp._core.exchange import Donors
from sklearn_condimp._core.matrix import Matrix
from sklearn_condimp._core.records import Shifts, Sums
from sklearn_condimp._core.subtrees import sum_subtrees
from sklearn_condimp._core.walk import Walk
from sklearn_condimp._losses import LOSSES
from sklearn_condimp._models.trees import Tree

from .. import reference
from .cases import Case, cases, quick

SCORINGS = {
    "SQUARED": "neg_mean_squared_error",
    "ABSOLUTE": "neg_mean_absolute_error",
    "LOG": "neg_log_loss",
    "MISCLASSIFICATION": "accuracy",
}


def walk_of(case, shifts=None):
    nodes = Tree(SimpleNamespace(tree_=case.nodes), []).nodes
    n_features = len(case.feature_of)
    return Walk(case.matrix, nodes, case.feature_of, n_features, case.rows, shifts)


def loss_of(case):
    width = case.targets.shape[1]
    target = SimpleNamespace(values=case.targets, n_classes=width)
    return LOSSES[SCORINGS[case.loss]](target, np.ones(len(case.X))).for_kernel()


def draw_shifts(case):
    """Fitted values for most columns, as a dict and as the kernel takes them."""
    n_rows, n_columns = case.X.shape
    columns = case.rng.permutation(n_columns)[: 1 + 2 * n_columns // 3]
    # Halves land some values right on a threshold.
    values = case.rng.integers(-4, 5, (len(columns), n_rows)) / 2
    fitted_of = np.full(n_columns, -1, dtype=np.int32)
    fitted_of[columns] = np.arange(len(columns))
    return dict(zip(columns, values, strict=True)), Shifts(values, fitted_of)


@quick
@given(cases())
def test_walk_equals_apply(case):
    rows, leaves = walk_of(case).routes
    assert_array_equal(np.sort(rows), case.rows)
    assert_array_equal(leaves, case.nodes.apply(case.X[rows]))
    assert leaves.tolist() == [reference.leaf(case.nodes, case.X[i]) for i in rows]


def check_sums(case, shifted):
    (n_rows, width), n_features = case.targets.shape, len(case.feature_of)
    donors = case.rng.integers(0, n_rows, (n_features, n_rows)).astype(np.int32)
    weights = case.rng.random(n_rows)
    fitted, record = draw_shifts(case) if shifted else ({}, None)
    sums, walk = Sums.zeros(n_features, n_rows, width), walk_of(case, record)
    accumulator = Accumulator(loss_of(case), case.targets, weights, 2, sums)
    values = case.nodes.value.reshape(-1, width)
    accumulator.start_tree(values, *walk.routes, 0.5)
    features = np.arange(n_features, dtype=np.int32)
    totals = accumulator.add_walk(walk, Donors(donors), features, 0, range(2))
    accumulator.count_tree(np.arange(n_rows, dtype=np.int32))

    changes, squares = sums.changes, sums.squares
    is_judged = np.isin(np.arange(n_rows), case.rows)
    assert_array_equal(sums.n_judged, is_judged)
    assert_allclose(sums.shares[:, 0], 0.5 * weights * is_judged)
    assert_allclose(sums.shares[:, 1], np.mean(0.5 * weights * is_judged))
    expected = values[case.nodes.apply(case.X[case.rows])]
    assert_allclose(sums.predictions[case.rows], expected)
    for feature in range(n_features):
        columns = np.flatnonzero(case.feature_of == feature)
        losses, shifts = reference.exchange_effects(
            case.nodes,
            case.X,
            case.targets,
            case.rows,
            columns,
            donors[feature],
            case.loss,
            fitted,
        )
        losses *= 0.5 * weights
        as_donor = np.bincount(donors[feature], losses, n_rows)
        assert_allclose(totals[feature], losses.sum(), atol=1e-10)
        assert_allclose(squares[feature], 2 * np.sum((losses / 2) ** 2), atol=1e-10)
        assert_allclose(changes[feature, :, 0], losses, atol=1e-10)
        assert_allclose(changes[feature, :, 1], as_donor, atol=1e-10)
        assert_allclose(changes[feature, :, 2:], shifts, atol=1e-10)


@pytest.mark.parametrize("shifted", [False, True])
@quick
@given(case=cases())
def test_sums_equal_the_reference_given_the_same_exchanges(case, shifted):
    check_sums(case, shifted)


def large_case():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2)).round(1).astype(np.float32)
    y = X[:, :1] + rng.normal(size=(1500, 1))
    nodes = DecisionTreeRegressor(random_state=0).fit(X[:500], y[:500]).tree_
    columns, rows = np.arange(2, dtype=np.int32), np.arange(1500, dtype=np.int32)
    return Case(X, Matrix(X), y, nodes, "SQUARED", columns, rows, rng)


@pytest.mark.parametrize("shifted", [False, True])
def test_sums_with_more_rows_than_descend_together(shifted):
    check_sums(large_case(), shifted)


@pytest.mark.parametrize(
    ("array", "value"),
    [("children_left", 0), ("children_right", 10**6), ("feature", 2)],
)
def test_a_damaged_tree_is_refused(array, value):
    case = large_case()
    getattr(case.nodes, array)[0] = value
    with pytest.raises(ValueError, match="changed after the fit"):
        walk_of(case)


@quick
@given(cases())
def test_subtree_sums_follow_the_decision_paths(case):
    nodes = case.nodes
    leaves = nodes.apply(case.X).astype(np.int32)
    sums = sum_subtrees(nodes.children_left, nodes.children_right, leaves, case.targets)
    expected = np.zeros_like(sums)
    parent = {
        child: node
        for children in (nodes.children_left, nodes.children_right)
        for node, child in enumerate(children)
        if child >= 0
    }
    for node, target in zip(leaves, case.targets, strict=True):
        while node is not None:
            expected[node] += target
            node = parent.get(node)
    assert_allclose(sums, expected, atol=1e-10)
