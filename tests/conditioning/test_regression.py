"""The ridge regression that the stages extend, against plain linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_condimp._conditioning.learners.columns import block_terms
from sklearn_condimp._conditioning.learners.radial import fine_surface
from sklearn_condimp._conditioning.learners.regression import grow

from .cases import empty_fit


def with_blocks(fit, *groups):
    for blocks in groups:
        fit = fit.plus(block_terms(fit.problem.encoding, np.array(blocks)))
    return fit


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("groups", [[[1, 2, 3]], [[1], [2, 3], [4, 5]], [[1], [7, 8]]])
def test_plus_equals_one_ridge_solve_with_the_same_penalties(groups, n_targets):
    rng, n_rows = np.random.default_rng(0), 120
    others = rng.normal(size=(5, n_rows)) + rng.normal(size=n_rows)
    feature = others[0] + np.abs(others[1]) + 2 * rng.normal(size=(n_targets, n_rows))
    fit, penalties = empty_fit(feature, others), []
    for blocks in groups:
        fit = with_blocks(fit, blocks)
        penalties += [fit.ridge.penalty] * len(fit.design[-1])

    design = np.concatenate([group.read(None) for group in fit.groups]).astype(float)
    targets = fit.problem.targets
    solver = np.linalg.solve(design @ design.T + np.diag(penalties), design)
    predicted, degrees = targets @ solver.T @ design, np.trace(design.T @ solver)
    assert_allclose(fit.ridge.coefficients, targets @ solver.T, atol=1e-5)
    assert_allclose(fit.residuals, targets - predicted, atol=1e-4)
    assert_allclose(sum(fit.predict()), predicted, atol=1e-4)
    assert fit.degrees == pytest.approx(degrees, rel=1e-4)
    error = np.mean((targets - predicted) ** 2) / (1 - degrees / n_rows) ** 2
    assert fit.error == pytest.approx(error, rel=1e-4)


def test_a_further_surface_refits_the_first():
    rng = np.random.default_rng(0)
    east = rng.normal(size=2000)
    north, noise = east + 0.5 * rng.normal(size=2000), 0.1 * rng.normal(size=2000)
    feature = np.sin(2 * east) + np.cos(2 * north) + noise
    first = fine_surface(empty_fit(feature, [east, north]), np.array([1]))
    fit = fine_surface(first, np.array([2]))
    # The least that the second could leave, if the first stayed as it was.
    bases, left = fit.surfaces[1].bases.T.astype(float), first.residuals[0]
    left = left - bases @ np.linalg.lstsq(bases, left, rcond=None)[0]
    assert fit.residuals.var() < left.var() / 2
    assert_allclose(sum(fit.predict()), fit.problem.targets - fit.residuals, atol=1e-3)
    for surface in fit.surfaces:
        values = surface.read(surface.heights, slice(None))
        assert_allclose(values - values.mean(), surface.values, atol=1e-3)


def test_ridge_approaches_least_squares():
    *others, noise = np.random.default_rng(0).normal(size=(5, 4000))
    feature = [2, 1, 0, -1] @ np.array(others) + noise
    fit = with_blocks(empty_fit(feature, others), [1, 2, 3, 4])
    expected = np.linalg.lstsq(fit.design[0].T, fit.problem.targets[0], -1)[0]
    assert_allclose(fit.ridge.coefficients[0], expected, atol=0.005)
    assert fit.error == pytest.approx(1 / 7, abs=0.01)


def test_the_penalty_is_the_noises_variance_over_the_slopes():
    rng = np.random.default_rng(0)
    others, slopes = rng.normal(size=(100, 2000)), rng.choice([-0.1, 0.1], 100)
    feature = slopes @ others + rng.normal(size=2000)
    fit = with_blocks(empty_fit(feature, others), range(1, 101))
    assert_allclose(fit.ridge.penalty, 1 / 0.1**2, rtol=0.25)


def test_the_best_proposal_stands_only_if_the_error_falls():
    weak, strong, noise = np.random.default_rng(0).normal(size=(3, 300))
    empty = empty_fit(weak + 2 * strong + noise, [weak, strong])
    worse, better = with_blocks(empty, [1]), with_blocks(empty, [2])
    assert grow(empty, [lambda fit: [worse, better]]) is better
    assert grow(better, [lambda fit: [worse, empty]]) is better
