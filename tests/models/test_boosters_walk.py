"""The walk gives each booster's raw prediction, without the check to fall back on."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_condimp._models.adapters import read_ensemble
from sklearn_condimp._models.booster import Booster, bin_trees
from sklearn_condimp._models.inputs import Inputs
from sklearn_condimp._models.trees import UnreadableError

from .boosters import N_LEVELS, TASKS, make_array, make_booster, make_frame, own_raw

quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)
CODES = {"feature_types": ["q", "q", "c", "q"]}
VARIANTS = {
    "gradient": ("gradient", {}),
    "gradient, best first": ("gradient", {"max_leaf_nodes": 9, "init": "zero"}),
    "histogram": ("histogram", {}),
    "histogram, categories": ("histogram", {"categorical_features": [2]}),
    "lightgbm": ("lightgbm", {}),
    "lightgbm, categories": ("lightgbm", {}),
    "lightgbm, zero missing": ("lightgbm", {"zero_as_missing": True}),
    "lightgbm, none missing": ("lightgbm", {"use_missing": False}),
    "lightgbm, dart": ("lightgbm", {"boosting_type": "dart", "skip_drop": 0}),
    "xgboost": ("xgboost", {}),
    "xgboost, categories": ("xgboost", CODES),
    "xgboost, one-hot": ("xgboost", CODES | {"max_cat_to_onehot": 99}),
    "xgboost, zero missing": ("xgboost", {"missing": 0}),
    "xgboost, pruned": (
        "xgboost",
        {"tree_method": "exact", "gamma": 1, "enable_categorical": False},
    ),
    "xgboost, dart": ("xgboost", {"booster": "dart", "rate_drop": 0.3}),
    "xgboost, forests": ("xgboost", {"num_parallel_tree": 2, "subsample": 0.7}),
    "xgboost, vectors": ("xgboost", {"multi_strategy": "multi_output_tree"}),
}


@cache
def fitted(name, task):
    family, options = VARIANTS[name]
    X, y = make_array(task, missing=0 if family == "gradient" else 0.1)
    if "missing" in options:
        X = np.nan_to_num(X)
    extra = {"categorical_feature": [2]} if name == "lightgbm, categories" else {}
    return make_booster(family, task, **options).fit(X, y, **extra)


def awkward_rows(name, model, n_rows, rng):
    """Cells on and beside the thresholds, zeros, NaN, and codes that were not seen."""
    X, terms = make_array(n_rows=n_rows, missing=0)[0], read_ensemble(model).boosting[0]
    for j, column in enumerate(X.T):
        on = np.concatenate([t.nodes.threshold[t.nodes.column == j] for t in terms])
        on = np.append(on[np.abs(on) < 1e30], 0)
        special = [0.0, -0.0, 1e-36, -1e-36, -1, -0.5, 2.5, N_LEVELS, 64, 300, 1e9]
        special += [] if name.startswith("gradient") else [np.nan] * 4
        beside = [
            np.nextafter(on.astype(dtype), dtype(side))
            for dtype in (np.float32, np.float64)
            for side in (-np.inf, np.inf)
        ]
        for cells in (np.concatenate([on, *beside]), special):
            is_replaced = rng.random(n_rows) < 0.35
            column[is_replaced] = rng.choice(cells, is_replaced.sum())
    return X


def assert_walks_as_the_model(model, X, rng, columns=([0], [1], [2], [3]), fitted=None):
    n_rows, fitted = X.shape[0], fitted or {}
    inputs, of_column = Inputs(X, [], list(columns)), np.zeros(4, dtype=np.int32)
    for feature, own in enumerate(columns):
        of_column[own] = feature
    booster = Booster.of(model, read_ensemble(model), inputs, np.arange(4), of_column)
    rows = rng.permutation(n_rows)[: max(1, n_rows - 1)]
    exchanges = [(k, rng.integers(n_rows, size=n_rows)) for k in range(len(columns))]
    theirs = own_raw(model, inputs.exchange(rows, [None, *exchanges], fitted))
    ours = np.concatenate(booster.raw(rows, exchanges, fitted))
    assert_allclose(ours, theirs, rtol=0, atol=100 * np.finfo(theirs.dtype).eps)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", VARIANTS)
@quick
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([1, 64, 66, 300, 1026]),  # around a word, and a block
    columns=st.sampled_from([([0], [1], [2], [3]), ([0, 2], [1, 3])]),
    shifts=st.booleans(),
)
def test_awkward_values(name, task, seed, n_rows, columns, shifts):
    model, rng = fitted(name, task), np.random.default_rng(seed)
    X = awkward_rows(name, model, n_rows, rng)
    new = {j: rng.normal(size=n_rows) for j in (0, 3)} if shifts else {}
    assert_walks_as_the_model(model, X, rng, columns, new)


@pytest.mark.parametrize("name", [n for n in VARIANTS if "histogram" not in n])
@quick
@given(seed=st.integers(0, 2**32))
def test_absent_cells_and_stored_zeros(name, seed):
    model, rng = fitted(name, "regression"), np.random.default_rng(seed)
    X = awkward_rows(name, model, 200, rng)
    stored = np.nonzero(rng.random(X.shape) < 0.7)
    stored = tuple(at.astype(np.int32) for at in stored)
    assert_walks_as_the_model(
        model, sparse.csr_matrix((X[stored], stored), X.shape), rng
    )


@pytest.mark.parametrize("family", ["histogram", "lightgbm", "xgboost"])
@pytest.mark.parametrize("labels", [None, list(range(3 * N_LEVELS, 0, -3))])
@quick
@given(seed=st.integers(0, 2**32))
def test_a_frames_levels_in_another_order(family, labels, seed):
    model = make_booster(family, random_state=0).fit(*make_frame(labels=labels))
    rng, X = np.random.default_rng(seed), make_frame(labels=labels, seed=1)[0]
    levels = rng.permutation(X["level"].cat.categories)[:30].tolist()
    if family != "xgboost":  # which refuses an unseen level
        X["level"] = X["level"].cat.rename_categories({levels[0]: 2 * levels[0] * 100})
        levels[0] = 2 * levels[0] * 100
    X["level"] = X["level"].cat.set_categories(levels)
    assert_walks_as_the_model(model, X, rng)


@pytest.mark.parametrize("family", ["histogram", "lightgbm"])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_values_that_float32_would_merge(family, dtype):
    X, y = make_array(missing=0)
    X = (1e9 + 100 * X).astype(dtype)
    model = make_booster(family).fit(X, y)
    assert_walks_as_the_model(model, X, np.random.default_rng(0))


def test_rows_that_reach_the_same_leaves_tie_exactly():
    model, X = fitted("gradient", "regression"), make_array(missing=0)[0]
    inputs, everything = Inputs(X, [], [[0, 1, 2, 3]]), np.zeros(4, dtype=np.int32)
    booster = Booster.of(model, read_ensemble(model), inputs, np.arange(4), everything)
    rows = np.arange(len(X))
    before, after = booster.raw(rows, [(0, rows[::-1])], {})
    assert_array_equal(after, before[::-1])


@pytest.mark.parametrize(
    ("field", "value"), [("left", 0), ("right", 10**6), ("column", 4), ("column", -1)]
)
def test_broken_nodes_never_reach_the_kernel(field, value):
    term = read_ensemble(fitted("gradient", "regression")).boosting.terms[0]
    broken = getattr(term.nodes, field).copy()
    broken[0] = value
    term = term._replace(nodes=term.nodes._replace(**{field: broken}))
    with pytest.raises(UnreadableError):
        bin_trees([term], 4, 1, 0)
