from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard

from sklearn_condimp.linear import dominance_analysis

from .reference import R, draw, load, r2_of_subsets


@pytest.mark.parametrize("name", ["swiss", "mtcars"])
def test_matches_r(name):
    result = dominance_analysis(*load(name))
    assert_allclose(result.importances_mean, R[name]["lmg"], atol=1e-10)
    assert_allclose(result.gains_by_size[:, 0], R[name]["first"], atol=1e-10)
    assert_allclose(result.gains_by_size[:, -1], R[name]["last"], atol=1e-10)


@pytest.mark.parametrize(("p", "seed"), [(1, 0), (2, 0), (6, 0), (6, 1), (7, 2)])
def test_follows_the_definitions(p, seed):
    X, y = draw(p, seed=seed)
    r2, result = r2_of_subsets(X, y), dominance_analysis(X, y)

    def subsets(size, without):
        return map(frozenset, combinations(set(range(p)) - without, size))

    gains = np.array(
        [
            [np.mean([r2(s | {j}) - r2(s) for s in subsets(k, {j})]) for k in range(p)]
            for j in range(p)
        ]
    )
    assert_allclose(result.gains_by_size, gains, atol=1e-10)
    for i, j in permutations(range(p), 2):
        assert result.complete[i, j] == all(
            r2(s | {i}) > r2(s | {j}) for k in range(p - 1) for s in subsets(k, {i, j})
        )
        assert result.conditional[i, j] == (gains[i] > gains[j]).all()
        assert result.general[i, j] == (gains[i].mean() > gains[j].mean())
    assert_array_equal(result.to_frame()["n_complete"], result.complete.sum(axis=1))


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
def test_equal_features_do_not_dominate_each_other(scale):
    columns = hadamard(16)[:, 1:6]
    X = columns[:, :3] + 0.7 * columns[:, [3]]
    beta = np.array([1, 1, 2])
    result = dominance_analysis(X * [scale, 1, 1], X @ beta + columns[:, 4])
    for relation in [result.complete, result.conditional, result.general]:
        assert_array_equal(relation, beta[:, None] > beta)
