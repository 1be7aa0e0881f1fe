"""Rows that were copied are found, and rows that agree by chance are left alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_condimp._data.copies import find_copies
from sklearn_condimp._data.table import Table

N = 1000


def label_copies(table, target=None):
    return find_copies(table.values, target)


def discrete_tables(rng):
    age, rare = rng.integers(18, 80, N), rng.random(N) < 0.02
    severity = rng.exponential(size=(N, 1))
    return {
        "age": [age],
        "age and a rare trait": [age, rare],
        "age and year of birth": [age, 2020 - age, np.log(age)],
        "zero together": list((severity > 1).T * rng.random((2, N))),
        "days": [rng.integers(3000, size=N), rare],
        "coins": list(rng.integers(2, size=(11, N))),
        "dummies": [*np.eye(30)[rng.integers(30, size=N)].T, *np.eye(9)[age % 9].T],
        "correlated grades": list(rng.poisson(severity**2, (N, 9)).T),
        "mostly zeros": list(((rng.random((N, 40)) < 0.02) * rng.random((N, 40))).T),
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", discrete_tables(np.random.default_rng(0)))
def test_rows_that_agree_by_chance(name, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack(discrete_tables(rng)[name]).astype(float)
    y = X[:, 0] / X[:, 0].std() + rng.normal(size=N)
    table = Table.encode(X)
    assert label_copies(table, y) is None
    assert label_copies(table, np.eye(2)[(y > np.median(y)) * 1]) is None
    # Without a target, nothing tells that from 62 rows copied 16 times each.
    if name != "age and year of birth":
        assert label_copies(table) is None


def assert_same_groups(labels, origin):
    assert_array_equal(labels[:, np.newaxis] == labels, origin[:, np.newaxis] == origin)
    assert labels.max() + 1 == len(set(origin))


@pytest.mark.parametrize(
    "origin",
    [
        np.arange(600) % 300,
        np.arange(330) % 300,
        np.random.default_rng(0).integers(300, size=900),
    ],
    ids=["twice", "a tenth", "bootstrap"],
)
@pytest.mark.parametrize(
    "name", ["numbers", "one number", "gaps", "coins", "sparse", "age"]
)
def test_rows_that_were_copied(name, origin):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 40)), rng.normal(size=300)
    X = {
        "numbers": X[:, :3],
        "one number": np.column_stack([X[:, 0], X[:, 1] > 0]),
        "gaps": np.where(X > 1, np.nan, X),
        "coins": X > 0,
        "sparse": X * (X > 0.5),
        "age": rng.integers(18, 80, (300, 2)),
    }[name].astype(np.float32)[origin]
    table = Table.of_numbers(sparse.csr_array(X) if name == "sparse" else X)
    assert_same_groups(label_copies(table, y[origin]), origin)
    if name != "age":
        assert_same_groups(label_copies(table), origin)


def test_repeated_measurements_of_a_subject():
    rng = np.random.default_rng(0)
    origin = np.arange(600) // 3
    table = Table.encode(rng.normal(size=(200, 3))[origin])
    assert_same_groups(label_copies(table, rng.normal(size=600)), origin)


def test_one_copy_among_many_rows():
    origin = np.arange(5001) % 5000
    table = Table.encode(np.random.default_rng(0).normal(size=(5000, 3))[origin])
    assert_array_equal(np.bincount(label_copies(table))[:2], [2, 1])


def test_copies_among_rows_that_agree_by_chance_too():
    rng, origin = np.random.default_rng(0), np.arange(700) % 500
    X, y = rng.integers(2, size=(500, 11))[origin], rng.integers(2, size=500)[origin]
    labels = label_copies(Table.encode(X), y)
    # Which are the copies cannot be told, so y must have no say in the units.
    assert_same_groups(labels, np.unique(X, axis=0, return_inverse=True)[1].ravel())


def test_zero_has_no_sign():
    X = np.random.default_rng(0).normal(size=(100, 3))[np.arange(110) % 100]
    X[:100, 0], X[100:, 0] = 0.0, -0.0
    assert_same_groups(label_copies(Table.encode(X)), np.arange(110) % 100)


def test_copies_that_differ_in_a_row_number():
    rng, origin = np.random.default_rng(0), np.arange(600) % 400
    X, y = rng.normal(size=(400, 3))[origin], rng.normal(size=400)[origin]
    values = np.float32(np.c_[X, rng.permutation(600)])
    assert_same_groups(find_copies(values, y), origin)
    assert find_copies(values, rng.normal(size=600)) is None  # as at other times
