"""The ridge regression that grows by groups, against plain linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp._conditioning.learners.ridge import Ridge


def fit(targets, *groups):
    targets = np.atleast_2d(targets)
    targets = targets - targets.mean(axis=1, keepdims=True)
    ridge = Ridge.empty(targets.astype(np.float32), targets.shape[1])
    for terms in groups:
        ridge = ridge.plus(terms.astype(np.float32))
    return ridge


@pytest.mark.parametrize("n_targets", [1, 5])
@pytest.mark.parametrize("ends", [[], [1], [1, 3, 7]])
def test_groups_equal_one_solve_with_the_same_penalties(ends, n_targets):
    rng, n_rows = np.random.default_rng(0), 120
    terms = 0.5 + rng.normal(size=(9, n_rows)) + rng.normal(size=n_rows)
    targets = terms[0] + terms[4] + 2 * rng.normal(size=(n_targets, n_rows))
    ridge = fit(targets, *np.split(terms, ends))

    terms -= terms.mean(axis=1, keepdims=True)
    solver = np.linalg.solve(terms @ terms.T + np.diag(ridge.penalties), terms)
    slopes = ridge.targets @ solver.T
    assert_allclose(ridge.coefficients, slopes, atol=1e-5)
    assert_allclose(ridge.residuals, ridge.targets - slopes @ terms, atol=1e-4)
    assert ridge.trace == pytest.approx(np.trace(terms.T @ solver), rel=1e-4)


def test_the_penalty_is_the_noises_variance_over_the_slopes():
    rng = np.random.default_rng(0)
    terms, slopes = rng.normal(size=(100, 2000)), rng.choice([-0.1, 0.1], 100)
    ridge = fit(slopes @ terms + rng.normal(size=2000), terms)
    assert_allclose(ridge.penalties, 1 / 0.1**2, rtol=0.25)


def test_copies_and_constants_leave_an_exact_fit_exact():
    terms = np.random.default_rng(0).normal(size=(3, 500))
    ridge = fit(terms.sum(axis=0), terms, np.tile(terms, (20, 1)), np.ones((2, 500)))
    assert np.abs(ridge.residuals).max() < 1e-3
    assert ridge.trace == pytest.approx(3, abs=0.5)
