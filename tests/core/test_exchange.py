from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from sklearn_condimp._conditioning.ordering import Ordering, pack_orderings
from sklearn_condimp._core.exchange import Exchange, Grid

from .cases import cases, quick
from .test_grids import full_grid


def exchange_of(pool, index, strata, window, grid=None):
    n_rows = len(strata)
    own = None
    if index is not None:
        order = np.lexsort((index, strata))
        runs = np.unique(index, return_inverse=True)[1]
        own = Ordering(order, (strata.astype(np.int64) << 32 | runs)[order], window)
    orderings = pack_orderings([own], strata if strata.any() else None, window)
    counts = np.zeros((1, 2), dtype=np.int64)
    pool = np.asarray(pool, dtype=np.int32)
    return Exchange(pool, n_rows, orderings, grid or Grid(), counts), counts


@quick
@given(
    cases(),
    st.sampled_from([0, 2, 3, 6]),
    st.integers(1, 4),
    st.sampled_from([0, 3, 10**9]),
)
def test_an_exchange_permutes_within_cells_and_strata(case, window, n_strata, n_levels):
    n_rows, pool = len(case.X), case.rows
    strata = case.rng.integers(0, n_strata, n_rows)
    index = case.rng.integers(0, n_levels, n_rows) if n_levels and window else None
    grid, features = full_grid(case)
    conditions = case.rng.random((len(features),) * 2) < 0.3
    grid.condition(np.array([len(features) - 1], np.int32), conditions.view(np.uint8))
    exchange, counts = exchange_of(pool, index, strata, window, grid)
    donors = exchange.sample(0, 0, 1, 0)

    assert_array_equal(np.sort(donors), np.arange(n_rows))
    label = -1 - np.arange(n_rows)  # a row outside the pool is alone
    label[pool] = grid.cells(0, len(pool)) * n_strata + strata[pool]
    assert_array_equal(label[donors], label)
    moved = donors != np.arange(n_rows)
    assert counts.tolist() == [[moved.sum(), len(pool)]]
    if window:
        sizes = Counter(label)
        assert moved.tolist() == [sizes[own] > 1 for own in label]


def test_without_a_window_all_permutations_are_equally_likely():
    exchange, _ = exchange_of(range(4), None, np.zeros(4, int), window=0)
    seen = Counter(tuple(exchange.sample(0, 0, seed, 0)) for seed in range(4800))
    assert len(seen) == 24
    assert chisquare(list(seen.values())).pvalue > 1e-4


def test_donors_are_neighbours_and_vary_with_seed_feature_and_repeat():
    index = np.random.default_rng(0).permutation(500)
    for window in (2, 5):
        exchange, _ = exchange_of(range(500), index, np.zeros(500, int), window)
        for vary in np.eye(3, dtype=int):
            drawn = np.array([exchange.sample(0, *(k * vary)) for k in range(30)])
            steps = index[drawn] - index
            assert np.abs(steps).max() <= window
            assert np.mean((steps > 0).any(axis=0) & (steps < 0).any(axis=0)) > 0.99


def test_ties_are_broken_at_random_and_never_crossed():
    index = np.repeat(np.arange(6), 5)
    exchange, _ = exchange_of(range(30), index, np.zeros(30, int), window=2)
    drawn = np.array([exchange.sample(0, 0, seed, 0) for seed in range(2000)])
    assert (index[drawn] == index).all()
    assert chisquare(np.bincount(drawn[:, 0])[1:]).pvalue > 1e-4
