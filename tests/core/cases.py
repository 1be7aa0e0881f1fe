"""Small fitted trees on awkward values, for the property-based tests."""

from dataclasses import dataclass

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeRegressor,
)

from sklearn_condimp._core.matrix import Matrix

quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "integer": lambda rng, n: rng.integers(-2, 3, n),
    "missing": lambda rng, n: np.where(
        rng.random(n) < 0.3, np.nan, rng.integers(0, 9, n) / 10
    ),
    "adjacent floats": lambda rng, n: -(2.0**24) - 2 * rng.integers(0, 6, n),
    "constant": lambda rng, n: np.ones(n),
}


@dataclass
class Case:
    X: np.ndarray
    matrix: Matrix
    targets: np.ndarray
    nodes: object
    loss: str
    feature_of: np.ndarray
    rows: np.ndarray
    rng: np.random.Generator


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([2, 7, 40, 90]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5))
    X = np.column_stack([COLUMNS[k](rng, n_rows) for k in kinds]).astype(np.float32)
    options = draw(st.sampled_from([{}, {"max_depth": 2}, {"max_leaf_nodes": 9}]))
    loss = draw(st.sampled_from(["SQUARED", "ABSOLUTE", "LOG", "MISCLASSIFICATION"]))
    if loss in ("LOG", "MISCLASSIFICATION"):
        y = np.unique(rng.integers(0, 3, n_rows), return_inverse=True)[1]
        kind, targets = DecisionTreeClassifier, np.eye(y.max() + 1)[y]
    else:
        y = targets = rng.normal(size=(n_rows, draw(st.integers(1, 2))))
        kind = draw(st.sampled_from([DecisionTreeRegressor, ExtraTreeRegressor]))
    # Some rows sit the fit out, so that they can lie right on a threshold.
    weights = np.append(1, rng.poisson(1, n_rows - 1))
    tree = kind(random_state=0, **options).fit(X, y, sample_weight=weights)
    return Case(
        X=X,
        matrix=Matrix(sparse.csr_array(X) if draw(st.booleans()) else X),
        targets=targets,
        nodes=tree.tree_,
        loss=loss,
        feature_of=rng.integers(0, len(kinds), len(kinds)).astype(np.int32),
        rows=np.flatnonzero(np.append(True, rng.random(n_rows - 1) < 0.7)).astype(
            np.int32
        ),
        rng=rng,
    )
