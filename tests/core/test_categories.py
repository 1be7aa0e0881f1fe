"""The kernel's walk of a forest that splits on categories."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from sklearn_condimp._core.matrix import Matrix
from sklearn_condimp._core.records import BY_SET, Categories, Nodes
from sklearn_condimp._core.walk import Walk
from sklearn_condimp._holdout import choose
from sklearn_condimp._models.adapters import read_ensemble, scikit_learn
from sklearn_condimp._models.model import read_model

from ..cases import assert_same_result, importance, needs_categorical_splits
from ..models.boosters import make_array, make_frame

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_condimp.ImportanceWarning",
    "ignore:X does not have valid feature names",  # in scikit-learn 1.10's own fit
)
KINDS = [RandomForestRegressor, ExtraTreesRegressor]


def leaves_of(values, nodes):
    features = np.zeros(values.shape[1], dtype=np.int32)
    rows, leaves = Walk(Matrix(values), nodes, features, 1, range(len(values))).routes
    return leaves[np.argsort(rows)]


@pytest.mark.parametrize("missing_left", [0, 1])
def test_a_set_sends_its_own_codes_left(missing_left):
    words = np.zeros((3, 2), dtype=np.uint32)
    words[0] = 1 << 0 | 1 << 31, 1 << 1
    nodes = Nodes(
        *np.array([[1, -1, -1], [2, -1, -1], [0, -2, -2]], dtype=np.intp),
        np.full(3, -np.inf),
        np.full(3, missing_left, dtype=np.uint8),
        Categories(np.array([BY_SET, -1, -1], dtype=np.int8), words),
    )
    codes = np.array([*range(-1, 100), np.nan], dtype=np.float32)
    is_left = np.isin(codes, [0, 31, 33]) | (np.isnan(codes) & bool(missing_left))
    assert_array_equal(leaves_of(codes[:, np.newaxis], nodes), np.where(is_left, 1, 2))


@needs_categorical_splits
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**31))
def test_the_walk_reaches_the_forests_own_leaves(kind, seed):
    X, y = make_array(n_rows=150, seed=seed)
    forest = kind(3, categorical_features=[2], random_state=seed).fit(X, y)
    X = make_array(seed=seed + 1)[0]
    X[::7, 2] += 100  # unseen
    ensemble = read_ensemble(forest)
    values = np.ascontiguousarray(ensemble.encode(X))
    leaves = [leaves_of(values, tree.nodes) for tree in ensemble.trees]
    assert_array_equal(np.transpose(leaves), forest.apply(X))


def fitted(kind):
    X, y = make_frame()
    options = {"categorical_features": "from_dtype", "bootstrap": True}
    return kind(4, max_depth=6, random_state=0, **options).fit(X, y), X, y


@needs_categorical_splits
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"conditioning": "permimp"}, {"aggregate": "forest", "oob": False}]
)
def test_the_paths_agree(monkeypatch, kind, options):
    def general(*args):
        model, table = read_model(*args)
        assert model.is_walkable
        return replace(model, is_walkable=False), table

    forest, X, y = fitted(kind)
    compiled = importance(forest, X, y, **options)
    monkeypatch.setattr(choose, "read_model", general)
    assert_same_result(compiled, importance(forest, X, y, **options), rtol=1e-6)


@needs_categorical_splits
@pytest.mark.parametrize(
    "fault", [lambda own: own.renamed, lambda own: own._replace(words=~own.words)]
)
def test_misread_categories_change_no_importance(monkeypatch, fault):
    (forest, X, y), read = fitted(RandomForestRegressor), scikit_learn._categories
    compiled = importance(forest, X, y, conditioning="none")
    monkeypatch.setattr(scikit_learn, "_categories", lambda tree: fault(read(tree)))
    assert_same_result(compiled, importance(forest, X, y, conditioning="none"), 1e-6)
