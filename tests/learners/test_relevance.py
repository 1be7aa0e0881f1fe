"""Dear searches go to the features that y gives a reason for."""

import numpy as np
import pytest
from scipy.stats import chi2

from sklearn_condimp._learners.learner import Task
from sklearn_condimp._learners.relevance import may_matter
from sklearn_condimp._learners.scores import standardize


def task_for(y, n_columns=10):
    outcomes = None if y is None else standardize(y[np.newaxis])
    return Task(np.array([0]), np.ones(n_columns, bool), 0.95, outcomes)


@pytest.mark.parametrize(
    "law", [lambda r, z: r + 5 * z, lambda r, z: r**2 + z, lambda r, z: r * z]
)
def test_a_slope_a_bowl_and_a_factor_all_earn_a_search(law):
    residual, noise = np.random.default_rng(0).normal(size=(2, 2000))
    assert may_matter(task_for(law(residual, noise), 1000), residual[np.newaxis])


@pytest.mark.parametrize(("n_columns", "critical"), [(10, 1), (1000, 4)])
def test_useless_features_earn_one_as_often_as_chance_has_it(n_columns, critical):
    y, *residuals = np.random.default_rng(0).normal(size=(1001, 500))
    earned = [may_matter(task_for(y, n_columns), own[np.newaxis]) for own in residuals]
    expected = chi2.sf(critical, 1) + 2 * chi2.sf(critical + 4, 1)
    assert np.mean(earned) == pytest.approx(expected, rel=0.35)


def test_without_a_target_every_feature_earns_one():
    assert may_matter(task_for(None), np.zeros((1, 10)))
