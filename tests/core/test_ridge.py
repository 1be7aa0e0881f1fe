import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kurtosis, zscore

from sklearn_condimp._core.ridge import Ridge

N_ROWS = 203
GROUPS = [np.intp([4]), np.intp([7, 0, 2, 9, 5]), np.intp([8, 1])]
# Three or fewer take another BLAS routine.
every_width = pytest.mark.parametrize("n_targets", [1, 3, 5])


def centred(values):
    return np.float32(values - values.mean(axis=1, keepdims=True))


def draw(n_targets, noise=1.0):
    rng = np.random.default_rng(0)
    terms = np.float32(rng.normal(1, size=(10, N_ROWS)) + rng.normal(size=N_ROWS))
    targets = rng.normal(0, 0.3, size=(n_targets, 10)) @ terms
    return terms, centred(targets + noise * rng.standard_t(4, size=targets.shape))


def grown(terms, targets, groups):
    """The fit, its design, and each term's penalty."""
    ridge, penalties = Ridge(targets, N_ROWS), []
    for group in groups:
        ridge = ridge.plus(terms[group], ridge.trace)
        penalties += [ridge.penalty] * len(group)
    design = centred(terms)[[k for group in groups for k in group]]
    return ridge, design.astype(np.float64), penalties


def solve(design, penalties, values):
    return np.linalg.solve(design @ design.T + np.diag(penalties), design @ values.T)


def assert_is_fit(ridge, design, penalties, targets):
    slopes = solve(design, penalties, targets).T
    residuals = targets - slopes @ design
    tails = np.sqrt(kurtosis(residuals, axis=1).clip(1e-4))
    assert_allclose(ridge.coefficients, slopes, atol=1e-4)
    assert_allclose(ridge.residuals, residuals, atol=1e-4)
    assert_allclose(ridge.probes, zscore(residuals, axis=1), atol=1e-4)
    assert_allclose(ridge.squares, np.sum(residuals**2), rtol=1e-4)
    assert_allclose(ridge.trace, solve(design, penalties, design).trace(), rtol=1e-4)
    assert_allclose([*ridge.tails, ridge.least_tail], [*tails, min(tails)], rtol=1e-3)


@every_width
@pytest.mark.parametrize("n_groups", [0, 1, 3])
def test_growing_by_groups_equals_one_solve(n_groups, n_targets):
    terms, targets = draw(n_targets)
    assert_is_fit(*grown(terms, targets, GROUPS[:n_groups]), targets)


@every_width
@pytest.mark.parametrize("has_gram", [False, True])
def test_known_terms_mix_with_others_and_with_an_offset(has_gram, n_targets):
    terms, targets = draw(n_targets)
    gram = centred(terms) @ centred(terms).T if has_gram else None
    offsets = centred(np.sin(terms[:n_targets]))
    first = Ridge(targets, N_ROWS, gram).plus(terms, 0, GROUPS[0])
    second = first.plus(terms[GROUPS[1]], 0)
    third = second.less(offsets).plus(terms, 0, GROUPS[2])
    penalties = np.repeat([r.penalty for r in (first, second, third)], [1, 5, 2])
    design = centred(terms)[np.concatenate(GROUPS)].astype(np.float64)
    assert_is_fit(third, design, penalties, targets - offsets)


@every_width
@pytest.mark.parametrize("n_groups", [0, 3])
def test_other_values_are_fitted_with_the_same_penalties(n_groups, n_targets):
    terms, targets = draw(n_targets)
    ridge, design, penalties = grown(terms, targets, GROUPS[:n_groups])
    values = centred(np.sin(terms[:n_targets]))
    assert_is_fit(ridge.less(values), design, penalties, targets - values)

    slopes, left = solve(design, penalties, values), values.copy()
    assert_allclose(ridge.take_out_of(left), slopes, atol=1e-4)
    assert_allclose(left, values - slopes.T @ design, atol=1e-4)


def test_a_fit_is_not_changed_by_those_made_from_it():
    terms, targets = draw(2)
    ridge, design, penalties = grown(terms, targets, GROUPS[:2])
    ridge.plus(terms[GROUPS[2]], 0)
    ridge.less(centred(terms[:2]))
    assert_is_fit(ridge, design, penalties, targets)
    assert_array_equal(np.vstack([terms, targets]), np.vstack(draw(2)))


@pytest.mark.parametrize("noise", [0.03, 0.3, 2])
def test_the_penalty_is_near_that_of_greatest_evidence(noise):
    terms, targets = draw(1, noise)
    design, target = centred(terms).astype(np.float64), targets[0]
    gram, moments = design @ design.T, design @ target

    def deviance(penalty):
        system = gram + penalty * np.eye(len(gram))
        left = target @ target - moments @ np.linalg.solve(system, moments)
        return N_ROWS * np.log(left) + np.linalg.slogdet(system / penalty)[1]

    found = deviance(Ridge(targets, N_ROWS).plus(terms, 0).penalty)
    assert found < min(map(deviance, np.logspace(-4, 4, 50))) + 2


def test_copies_and_constants_still_give_an_exact_fit():
    terms, _ = draw(1)
    targets = centred(terms[:1])
    ridge = Ridge(targets, N_ROWS)
    for group in (terms[[0, 0, 1]], terms[:2], 0 * terms[:1]):
        ridge = ridge.plus(group, ridge.trace)
        assert_allclose(ridge.residuals, 0, atol=1e-3)
        assert 2 - 0.01 < ridge.trace < 2 + 0.5


@every_width
@pytest.mark.parametrize("n_terms", [0, 6])
def test_evidence_is_bennetts_bound(n_terms, n_targets):
    terms, targets = draw(n_targets)
    terms = np.float32(zscore(terms, axis=1))[:n_terms]
    tails, ridge = np.geomspace(0.01, 10, n_terms), Ridge(targets, N_ROWS)
    jumps = np.outer(ridge.tails, tails)
    sums = (np.abs(zscore(targets, axis=1) @ terms.T) - jumps / 2).clip(0)
    # A Poisson count of jumps with a variance of N_ROWS, and its likelihood ratio.
    mean = N_ROWS / jumps**2
    count = mean + sums / jumps
    expected = 2 * (count * np.log(count / mean) - (count - mean))
    assert_allclose(ridge.evidence(terms, tails), expected, rtol=1e-3, atol=1e-3)
