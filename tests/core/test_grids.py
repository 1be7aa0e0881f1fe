import numpy as np
import pytest
from hypothesis import given

from sklearn_condimp._core.full_grid import FullGrid
from sklearn_condimp._core.greedy_grid import GreedyGrid
from sklearn_condimp._core.matrix import Matrix
from sklearn_condimp._core.records import Search
from sklearn_condimp._core.splits import Cutpoints

from .. import reference
from .cases import cases, quick


def full_grid(case):
    """The grid, and the columns of each feature that the tree splits on."""
    cutpoints = Cutpoints(case.nodes.feature, case.nodes.threshold, case.X.shape[1])
    columns = cutpoints.used_columns
    assert set(columns) == set(case.nodes.feature) - {-2}
    present, owners = np.unique(case.feature_of[columns], return_inverse=True)
    grid = FullGrid(case.matrix, cutpoints, columns, owners, len(present), case.rows)
    return grid, [columns[owners == k].tolist() for k in range(len(present))]


@quick
@given(cases())
def test_cells_are_the_combinations_of_bins(case):
    grid, features = full_grid(case)
    conditions = case.rng.integers(0, 2, (len(features),) * 2).astype(np.uint8)
    grid.condition(np.arange(len(features), dtype=np.int32), conditions)
    for slot, wanted in enumerate(conditions):
        columns = [j for k in np.flatnonzero(wanted) for j in features[k]]
        expected = reference.bins(case.nodes, case.X[case.rows], columns)
        cells = grid.cells(slot, len(case.rows)).tolist()
        assert reference.partition(cells) == reference.partition(expected)


@quick
@given(cases())
def test_chi_squared_equals_that_of_the_dense_table(case):
    grid, features = full_grid(case)
    statistics, degrees = grid.chi_squared()
    bins = [reference.bins(case.nodes, case.X[case.rows], own) for own in features]
    for a, b in zip(*np.triu_indices(len(features), 1), strict=True):
        expected = pytest.approx(reference.pearson(bins[a], bins[b]), abs=1e-9)
        assert (statistics[a, b], degrees[a, b]) == expected
        assert statistics[b, a] == statistics[a, b]


def greedy_cells(matrix, cutpoints, residual, sample, pool, n_columns, min_cell=4.0):
    columns = np.arange(n_columns, dtype=np.int32)
    search = Search(
        values=np.array([[residual, np.zeros_like(residual)]], dtype=np.float32),
        values_of=np.zeros(1, dtype=np.int32),
        columns=columns,
        starts=np.array([0, n_columns], dtype=np.int32),
        candidates=columns,
        min_cell=np.array([min_cell]),
    )
    sample, pool = sample.astype(np.int32), pool.astype(np.int32)
    return GreedyGrid(matrix, cutpoints, sample, pool, search).cells(0, len(pool))


@quick
@given(cases())
def test_greedy_cells_never_part_what_the_tree_cannot(case):
    X, n_columns = case.X, case.X.shape[1]
    cutpoints = Cutpoints(case.nodes.feature, case.nodes.threshold, n_columns)
    residual = np.nan_to_num(X[:, 0] - X[0, 0], nan=3)
    everyone = np.arange(len(X))
    cells = greedy_cells(
        case.matrix, cutpoints, residual, everyone, case.rows, n_columns
    )
    bins = reference.bins(case.nodes, X[case.rows], range(n_columns))
    # Missing or not is the one cut that needs no cutpoint.
    gaps = map(tuple, np.isnan(X[case.rows]))
    for rows in reference.partition(list(zip(bins, gaps, strict=True))):
        assert len(set(cells[list(rows)])) == 1
    assert np.bincount(cells).min() >= min(2, len(cells))


@pytest.fixture
def plane():
    X = np.random.default_rng(0).normal(size=(1200, 2)).astype(np.float32)
    thresholds = np.tile([-1, -0.5, 0, 0.5, 1], 2).astype(float)
    return X, Cutpoints(np.repeat(np.arange(2, dtype=np.intp), 5), thresholds, 2)


def test_greedy_grid_finds_a_corner(plane):
    X, cutpoints = plane
    corner = (X[:, 0] > 0) & (X[:, 1] > -0.5)
    residual = corner + 0.2 * np.random.default_rng(1).normal(size=len(X))
    cells = greedy_cells(
        Matrix(X), cutpoints, residual, *np.split(np.arange(1200), 2), 2
    )
    assert not set(cells[corner[600:]]) & set(cells[~corner[600:]])
    assert cells.max() < 5


def test_greedy_grid_seldom_cuts_on_noise(plane):
    X, cutpoints = plane
    rows = np.split(np.arange(1200), 2)
    noise = np.random.default_rng(1).normal(size=(200, len(X)))
    cut = [greedy_cells(Matrix(X), cutpoints, line, *rows, 2).any() for line in noise]
    assert np.mean(cut) < 0.08
