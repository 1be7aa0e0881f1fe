"""The kernel, on tables whose cells are known whatever cuts it draws."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from sklearn_condimp._core.matrix import Matrix
from sklearn_condimp._core.projection import Projector, squared_errors
from sklearn_condimp._models.trees import Tree

N_ROWS = 900
DONORS, JUDGED = np.split(np.arange(N_ROWS, dtype=np.int32), [600])


def project(X, y, known, weights, penalty, trend=0, unordered=False, n_tree_cuts=2):
    dense = X.toarray() if sparse.issparse(X) else X
    tree = DecisionTreeRegressor(random_state=0).fit(dense[DONORS], y[DONORS])
    projector = Projector(
        Matrix(sparse.csr_array(X.T) if sparse.issparse(X) else X.T.copy()),
        np.full(X.shape[1], unordered, dtype=np.uint8),
        Tree(tree, []).nodes,
        DONORS,
        JUDGED,
        y[DONORS].astype(np.float32),
        weights[DONORS].astype(np.float32),
        min_split=2,
    )
    out = np.zeros((*y.shape, 2, 1), dtype=np.float32)
    projector.add_predictions(
        np.isin(range(X.shape[1]), known).astype(np.uint8),
        np.array(known, dtype=np.int32),
        np.zeros(y.shape, dtype=np.float32) + np.float32(trend),
        np.array([penalty], dtype=float),
        n_tree_cuts,
        seed=0,
        out=out,
    )
    assert_allclose(out[:, :, 1], out[:, :, 0] ** 2, rtol=1e-6)
    assert not out[DONORS].any()
    return out[JUDGED, :, 0, 0]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(N_ROWS, 3)).astype(np.float32)
    y = X[:, :2] * X[:, 2:] + rng.normal(size=(N_ROWS, 2))
    return X, y, rng.uniform(0.2, 2, N_ROWS)


@pytest.mark.parametrize("known", [[], [1], [0, 2]])
@pytest.mark.parametrize("kind", ["numbers", "gaps", "levels", "sparse"])
def test_without_shrinkage_a_row_gets_the_mean_of_the_donors_like_it(
    table, known, kind
):
    X, y, weights = table
    alike = (X[JUDGED, None][..., known] == X[DONORS][:, known]).all(axis=2)
    shares = alike * weights[DONORS]
    expected = shares @ y[DONORS] / shares.sum(axis=1, keepdims=True)
    if kind in ("gaps", "levels"):
        X[X == 1] = np.nan
    X = sparse.csr_array(X) if kind == "sparse" else X
    found = project(X, y, known, weights, 1e-9, unordered=kind == "levels")
    assert_allclose(found, expected, atol=1e-5)


def test_a_cell_is_shrunk_towards_its_parent_and_the_root_towards_the_trend(table):
    X, y, weights = table
    X[:, 0] = X[:, 0] > 0
    trend, penalty = X[:, 1:], 150
    terms = weights[DONORS, None] * (y - trend)[DONORS]
    root = terms.sum(axis=0) / (weights[DONORS].sum() + penalty)
    alike = X[JUDGED, :1] == X[DONORS, 0]
    cells = (alike @ terms + penalty * root) / (alike @ weights[DONORS, None] + penalty)
    found = project(X, y, [0], weights, penalty, trend)
    assert_allclose(found, trend[JUDGED] + cells, atol=1e-5)


def test_the_cuts_of_the_tree_find_a_step_among_many_columns():
    X = np.random.default_rng(0).normal(size=(N_ROWS, 50)).astype(np.float32)
    y, known, weights = np.sign(X[:, 7:8]), list(range(50)), np.ones(N_ROWS)
    guided, blind = (
        np.mean((project(X, y, known, weights, 0.3, n_tree_cuts=n) - y[JUDGED]) ** 2)
        for n in (4, 0)
    )
    assert guided < 0.1 < blind


def test_the_error_of_endless_trees_is_the_mean_product_of_two_trees_errors():
    rng = np.random.default_rng(1)
    predictions, y = rng.normal(size=(4, 5, 2, 3)), rng.normal(size=(5, 2))
    pairs = combinations(predictions - y[:, :, None], 2)
    expected = np.mean([a * b for a, b in pairs], axis=0).sum(axis=1)
    sums = np.stack([predictions, predictions**2], axis=3).sum(axis=0)
    found = squared_errors(sums.astype(np.float32), np.full(5, 4, np.intp), y)
    assert_allclose(found, expected, atol=1e-5)


def test_a_split_of_the_tree_sends_gaps_to_the_side_that_it_chose():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(N_ROWS, 50)).astype(np.float32)
    X[rng.random(N_ROWS) < 0.3, 7] = np.nan
    for y in 1.0 * (X[:, 7:8] > 0), 1.0 * (X[:, 7:8] < 0):
        found = project(X, y, list(range(50)), np.ones(N_ROWS), 0.3, n_tree_cuts=4)
        assert np.mean((found - y[JUDGED]) ** 2) < 0.1 * y.var()
