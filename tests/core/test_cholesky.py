import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_condimp._core.cholesky import inverse_root


@pytest.mark.parametrize("size", [0, 1, 64, 65, 301])
def test_the_root_inverts_the_penalized_matrix(size):
    terms = np.random.default_rng(0).normal(size=(size, 100))
    gram = terms @ terms.T
    penalty, root = inverse_root(gram, 0.5)
    assert penalty == 0.5
    assert_array_equal(gram, terms @ terms.T)
    assert not np.triu(root, 1).any()
    assert_allclose(root.T @ root, np.linalg.inv(gram + np.eye(size) / 2), atol=1e-10)


@pytest.mark.parametrize("position", [0, 199])
def test_the_penalty_rises_until_the_matrix_is_definite(position):
    diagonal = np.ones(200)
    diagonal[position] = -1
    penalty, root = inverse_root(np.diag(diagonal), 0.1)
    assert 1 < penalty <= 4
    assert_allclose(root, np.diag((diagonal + penalty) ** -0.5))
