from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_condimp._core.interactions import (
    find_steps,
    multiply,
    screen_products,
)


def draw(size):
    values = np.float32(np.random.default_rng(0).normal(size=(size + 1, 150)))
    return values[1:], values[0]


@pytest.mark.parametrize("most", [3, 100])
@pytest.mark.parametrize("size", [2, 3, 7])
def test_the_screen_ranks_all_pairs_and_the_triples_of_leading_terms(size, most):
    terms, residual = draw(size)
    tails = np.linspace(3, 0, size)
    factors, squares, n_tried = screen_products(terms, tails, residual, 4, most)

    spread = np.abs(residual) - np.abs(residual).mean()
    leading = np.argsort(-np.abs(terms**2 @ spread) / (1 + tails))[:4]
    tried = list(combinations(range(size), 2))
    tried += [(*pair, c) for pair in combinations(leading, 2) for c in range(size)]
    products = np.array([terms[list(own)].prod(axis=0) for own in tried])
    expected = np.square(products @ residual)
    best = np.argsort(-expected)[:most]
    assert n_tried == len(tried)
    assert_allclose(squares, expected[best], rtol=1e-3, atol=1e-3)
    assert_allclose(multiply(terms, factors), products[best], rtol=1e-5)


def test_the_screen_finds_nothing_in_a_residual_of_zero():
    terms, residual = draw(3)
    factors, squares, n_tried = screen_products(terms, np.zeros(3), 0 * residual, 4, 5)
    assert len(multiply(terms, factors)) == len(squares) == n_tried == 0


def pruned_tree(values, levels, penalty, smallest):
    """The edges of a regression tree on the rows, and its cost."""
    whole = len(values) * values.var()
    costs = {
        edge: sum(len(own) * own.var() for own in (values[below], values[~below]))
        for edge in np.unique(levels)
        if smallest <= (below := levels < edge).sum() <= len(values) - smallest
    }
    if not costs:
        return [], whole
    edge = min(costs, key=costs.get)
    (left, left_cost), (right, right_cost) = (
        pruned_tree(values[at], levels[at], penalty, smallest)
        for at in (levels < edge, levels >= edge)
    )
    cost = left_cost + right_cost + penalty
    return ([*left, edge, *right], cost) if cost < whole else ([], whole)


@pytest.mark.parametrize("smallest", [1, 7])
@pytest.mark.parametrize("penalty", [0.1, 3, 1000])
@pytest.mark.parametrize("n_levels", [1, 40])
def test_steps_are_those_of_a_pruned_tree(n_levels, penalty, smallest):
    rng = np.random.default_rng(0)
    levels = np.arange(n_levels).repeat(rng.integers(1, 4, n_levels))
    values = levels // 5 % 2 + rng.normal(0, 0.3, len(levels))
    sums, counts = (
        np.append(0.0, np.bincount(levels, own).cumsum()) for own in (values, None)
    )
    expected, _ = pruned_tree(values, levels, penalty, smallest)
    assert_array_equal(find_steps(sums, counts, penalty, smallest), expected)
