"""The index recovers a known function, and stays empty on noise."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from scipy.stats import rankdata, zscore

from sklearn_condimp._conditioning.index import Task, predict_feature
from sklearn_condimp._data.dataset import Partition
from sklearn_condimp._data.table import Table
from sklearn_condimp._regression.design import Design

N_ROWS = 2000
OFFSETS = np.random.default_rng(1).normal(size=100)


def predict(feature, others, unordered=(), strata=None):
    """`feature` is column 0, and each of `others` comes after it."""
    columns = np.arange(1 + len(others))
    table = Table.encode(np.column_stack([feature, *others]))
    table = replace(table, unordered=np.isin(columns, unordered))
    design = Design(table, np.ones(len(columns), dtype=bool))
    strata = None if strata is None else Partition(strata)
    return predict_feature(Task(design, columns[:1], columns[1:], 0.95, strata))


def assert_leaves_only_noise(twins, others, blur=0, **options):
    """Two draws of a row differ by twice the noise's variance, on any scale."""
    first, second = ndtri(rankdata(twins, axis=1) / (twins.shape[1] + 1))
    noise = np.mean((first - second) ** 2) / 2
    found = predict(twins[0], others, **options)
    assert found.error == pytest.approx(noise, abs=0.04 + blur)
    # The index has not seen the second draw.
    assert np.mean((second - found.predicted[:, 0]) ** 2) == pytest.approx(
        noise, abs=0.05 + blur
    )
    return found.error, noise


def normal(rng, n_columns=4, n_rows=N_ROWS):
    return rng.normal(size=(n_columns, n_rows))


def uniform(rng, n_rows=N_ROWS):
    return rng.uniform(size=(4, n_rows))


def sites(rng, n_rows=N_ROWS):
    return np.vstack([rng.integers(100, size=n_rows), normal(rng, 3, n_rows)])


FUNCTIONS = {
    "a line": (normal, lambda x: x[0] - 0.5 * x[2]),
    "a square": (normal, lambda x: x[0] ** 2),
    "a wave": (normal, lambda x: np.sin(2 * x[1]) + x[0]),
    "a long sum": (partial(normal, n_columns=150), lambda x: x.sum(0)),
    "two factors": (partial(normal, n_columns=25), lambda x: x[0] * x[1]),
    "sites": (sites, lambda x: OFFSETS[x[0].astype(int)]),
    "seasons": (uniform, lambda x: np.sin(60 * x[0])),
    "stripes": (uniform, lambda x: np.floor(24 * x[0]) % 2),
    "a map": (uniform, lambda x: np.prod(np.sin(4 * np.pi * x[:2]), 0)),
    "a ball": (normal, lambda x: np.exp(-np.square(x[:3]).sum(0) / 2)),
}


@pytest.mark.parametrize("n_rows", [N_ROWS, 10_000], ids=["all rows", "a sample"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_only_the_noise_is_left(name, n_rows):
    (draw, function), rng = FUNCTIONS[name], np.random.default_rng(0)
    signal = function(others := draw(rng, n_rows=n_rows))
    twins = signal / signal.std() + 0.4 * normal(rng, 2, n_rows)
    # Each of the stripes' 23 edges is rounded off over the gap between two of 160
    # Gaussians. Those rows lose up to two thirds of the variance.
    assert_leaves_only_noise(twins, others, blur=23 / 160 * 2 / 3 * (name == "stripes"))


@pytest.mark.parametrize(
    "function",
    [lambda x: x[0] + x[1] - x[2], lambda x: x[0] * x[1] / x[2]],
    ids=["a balance", "a ratio"],
)
def test_a_relation_on_the_raw_scale_is_found(function):
    rng = np.random.default_rng(0)
    others = rng.exponential(size=(3, N_ROWS))
    twins = function(others) * np.exp(0.03 * normal(rng, 2))
    error, noise = assert_leaves_only_noise(twins, others)
    assert error < noise + 0.005


def test_a_noisy_proxy_does_not_stand_in_for_a_large_category():
    rng = np.random.default_rng(0)
    others = sites(rng)
    offsets = OFFSETS[others[0].astype(int)]
    others[1] = offsets + 0.4 * others[1]
    twins = offsets + 0.5 * others[2] + 0.4 * normal(rng, 2)
    assert_leaves_only_noise(twins, others, unordered=[1])


@pytest.mark.parametrize("has_strata", [False, True])
@pytest.mark.parametrize("n_rows", [1003, 9001])
def test_tied_rows_get_equal_predictions(n_rows, has_strata):
    rng = np.random.default_rng(0)
    distinct, kinds = rng.lognormal(size=(4, 300)), rng.integers(300, size=n_rows)
    a, b, c, d = others = distinct[:, kinds]
    feature = np.sin(3 * np.log(a * b)) + c + d + 0.2 * rng.normal(size=n_rows)
    found = predict(feature, others, strata=kinds % 3 if has_strata else None)
    by_kind = np.zeros(300)
    by_kind[kinds] = found.predicted[:, 0]
    assert found.nonlinear is not None
    assert_array_equal(found.predicted[:, 0], by_kind[kinds])


def independent_columns(rng):
    others = rng.normal(size=(6, 400))
    others[3] = rng.integers(20, size=400)
    others[4, rng.random(400) < 0.2] = np.nan
    return others


@pytest.mark.slow
def test_noise_is_seldom_predicted():
    rng, n_sets = np.random.default_rng(0), 300
    sizes = [
        len(predict(rng.normal(size=400), independent_columns(rng)).columns)
        for _ in range(n_sets)
    ]
    # The screens share a level of 5%. The other searches together have less again.
    assert np.mean(np.array(sizes) > 0) <= 0.1


def test_next_to_nothing_is_claimed_beyond_an_additive_function():
    # Some stages look only at a fit that is nonlinear, or explains much.
    rng, ratios = np.random.default_rng(0), []
    for _ in range(30):
        others = independent_columns(rng)
        mean = others[0] + np.abs(others[1]) + np.nan_to_num(others[4])
        twins = mean + rng.normal(size=(2, 400))
        second = zscore(ndtri(rankdata(twins[1]) / 401))
        found = predict(twins[0], others)
        ratios.append(found.error / np.mean((second - found.predicted[:, 0]) ** 2))
    assert_allclose(np.mean(ratios), 1, atol=0.05)
