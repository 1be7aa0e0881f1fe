"""Each stage on a law that it is meant for, and on noise."""

from functools import partial

import numpy as np
import pytest
from scipy.special import ndtri
from scipy.stats import rankdata

from sklearn_condimp._conditioning.learners.columns import (
    curves,
    joint_columns,
    straight_columns,
)
from sklearn_condimp._conditioning.learners.local import local_detail
from sklearn_condimp._conditioning.learners.products import products
from sklearn_condimp._conditioning.learners.radial import radial_bases
from sklearn_condimp._conditioning.learners.raw_scale import raw_scale
from sklearn_condimp._conditioning.learners.regression import grow
from sklearn_condimp._conditioning.learners.stagewise import ADDITIVE, STEPWISE

from .cases import OWN, empty_fit

N_ROWS = 2000
# Each stage, and those that run before it.
STAGES = {
    "straight_columns": (straight_columns, ()),
    "curves": (curves, (straight_columns,)),
    "joint_columns": (joint_columns, (straight_columns,)),
    "products": (products, ADDITIVE),
    "raw_scale": (partial(raw_scale, own=OWN), STEPWISE),
    "local_detail": (local_detail, STEPWISE),
    "radial_bases": (radial_bases, STEPWISE),
}
OFFSETS = np.random.default_rng(1).normal(size=100)


def run(name, fit):
    """The fit before the stage and after it: one object, if nothing was accepted."""
    stage, earlier = STAGES[name]
    before = grow(fit, earlier)
    return before, grow(before, [stage])


def assert_reaches(name, fit, noise_share):
    before, after = run(name, fit)
    assert after is not before
    assert after.error == pytest.approx(noise_share, abs=0.04)
    assert after.error - noise_share < 0.5 * (before.error - noise_share)


def normal(rng, n_columns=4):
    return rng.normal(size=(n_columns, N_ROWS))


def sites(rng):
    return np.vstack([rng.integers(100, size=N_ROWS), normal(rng, 3)])


def uniform(rng):
    return rng.uniform(size=(4, N_ROWS))


LAWS = {
    "a line": ("straight_columns", normal, lambda x: x[0] - 0.5 * x[2]),
    "a square": ("curves", normal, lambda x: x[0] ** 2),
    "a wave": ("curves", normal, lambda x: np.sin(2 * x[1]) + x[0]),
    "a long sum": ("joint_columns", partial(normal, n_columns=150), lambda x: x.sum(0)),
    "two factors": ("products", normal, lambda x: x[0] * x[1]),
    "three factors": ("products", normal, lambda x: x[0] * x[1] * x[2]),
    "sites": ("local_detail", sites, lambda x: OFFSETS[x[0].astype(int)]),
    "seasons": ("local_detail", uniform, lambda x: np.sin(60 * x[0])),
    "a map": ("local_detail", uniform, lambda x: np.prod(np.sin(4 * np.pi * x[:2]), 0)),
    "a ball": ("radial_bases", normal, lambda x: np.exp(-np.square(x[:3]).sum(0) / 2)),
}


@pytest.mark.parametrize("law", LAWS)
def test_a_stage_leaves_only_the_noise(law):
    name, draw, mean = LAWS[law]
    rng = np.random.default_rng(0)
    others = draw(rng)
    signal = mean(others)
    feature = signal / signal.std() + 0.4 * rng.normal(size=N_ROWS)
    assert_reaches(name, empty_fit(feature, others), 0.4**2 / feature.var())


@pytest.mark.parametrize(
    "law",
    [lambda x: x[0] + x[1] - x[2], lambda x: x[0] * x[1] / x[2]],
    ids=["a balance", "a ratio"],
)
def test_raw_scale_leaves_only_the_noise(law):
    rng = np.random.default_rng(0)
    others = rng.exponential(size=(3, N_ROWS))
    twins = law(others) * np.exp(0.03 * normal(rng, 2))
    # Two draws of a row differ by twice the noise's variance, on any scale.
    first, second = ndtri(rankdata(twins, axis=1) / (N_ROWS + 1))
    fit = empty_fit(twins[0], others, in_scores=True)
    assert_reaches("raw_scale", fit, np.mean((first - second) ** 2) / 2)


def independent_columns(rng):
    others = rng.normal(size=(6, 400))
    others[3] = rng.integers(20, size=400)
    others[4, rng.random(400) < 0.2] = np.nan
    return others


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_is_seldom_accepted_on_noise(name):
    rng, n_sets, accepted = np.random.default_rng(0), 100, []
    for _ in range(n_sets):
        fit = empty_fit(rng.normal(size=400), independent_columns(rng))
        before, after = run(name, fit)
        accepted.append(after is not before)
    assert np.mean(accepted) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / n_sets)


@pytest.mark.parametrize("name", list(STAGES)[2:])
def test_a_stage_claims_next_to_nothing_once_only_noise_is_left(name):
    # Some stages look only at a fit that is bent, or explains much.
    rng, ratios = np.random.default_rng(0), []
    for _ in range(30):
        others = independent_columns(rng)
        mean = others[0] + np.abs(others[1]) + np.nan_to_num(others[4])
        fit = grow(empty_fit(mean + rng.normal(size=400), others), ADDITIVE)
        before, after = run(name, fit)
        ratios.append(after.error / before.error)
    assert np.mean(ratios) > 0.99
