from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp._core.exchange import Donors
from sklearn_condimp._core.matrix import Matrix
from sklearn_condimp._core.subtrees import sum_subtrees
from sklearn_condimp._core.tally import Kind, RowLoss, Tally
from sklearn_condimp._core.walk import Walk

from .. import reference
from .cases import Case, cases, quick


def walk_of(case):
    nodes, n_features = case.nodes, len(case.feature_of)
    return Walk(
        case.matrix, nodes, nodes.feature, case.feature_of, n_features, case.rows
    )


@quick
@given(cases())
def test_walk_equals_apply(case):
    rows, leaves = walk_of(case).routes
    assert_array_equal(np.sort(rows), case.rows)
    assert_array_equal(leaves, case.nodes.apply(case.X[rows]))
    assert leaves.tolist() == [reference.leaf(case.nodes, case.X[i]) for i in rows]


def check_tally(case):
    (n_rows, width), n_features = case.targets.shape, len(case.feature_of)
    donors = case.rng.integers(0, n_rows, (n_features, n_rows)).astype(np.int32)
    weights = case.rng.random(n_rows)
    changes = np.zeros((n_features, n_rows, 1 + width))
    predicted, squares = np.zeros((n_rows, width)), np.zeros(n_features)
    per_row = {"n_judged": np.zeros(n_rows), "shares": np.zeros(n_rows)}
    sums = SimpleNamespace(
        changes=changes, predictions=predicted, squares=squares, **per_row
    )
    loss = RowLoss(Kind[case.loss], case.targets, np.full(width, 1 / width), width)
    tally, walk = Tally(loss, sums, weights, 2), walk_of(case)
    values = case.nodes.value.reshape(-1, width)
    tally.start_tree(values, *walk.routes, 0.5)
    totals = tally.add_walk(
        walk, Donors(donors), np.arange(n_features, dtype=np.int32), 0
    )

    assert_allclose(predicted[case.rows], values[case.nodes.apply(case.X[case.rows])])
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
        )
        losses *= 0.5 * weights
        as_donor = np.bincount(donors[feature], losses, n_rows)
        assert_allclose(totals[feature], losses.sum(), atol=1e-10)
        assert_allclose(squares[feature], 2 * np.sum((losses / 2) ** 2), atol=1e-10)
        assert_allclose(changes[feature, :, 0], losses + as_donor, atol=1e-10)
        assert_allclose(changes[feature, :, 1:], shifts, atol=1e-10)


@quick
@given(cases())
def test_tally_equals_the_reference_given_the_same_exchanges(case):
    check_tally(case)


def large_case():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2)).round(1).astype(np.float32)
    y = X[:, :1] + rng.normal(size=(1500, 1))
    nodes = DecisionTreeRegressor(random_state=0).fit(X[:500], y[:500]).tree_
    columns, rows = np.arange(2, dtype=np.int32), np.arange(1500, dtype=np.int32)
    return Case(X, Matrix(X), y, nodes, "SQUARED", columns, rows, rng)


def test_tally_with_more_rows_than_descend_together():
    check_tally(large_case())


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
