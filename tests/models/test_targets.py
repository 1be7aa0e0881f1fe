"""A model is accepted with the table and the target that it was fitted on."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
)
from sklearn.metrics import accuracy_score, get_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_condimp._evaluation import whole
from sklearn_condimp.linear import relative_importance

from ..cases import (
    SKLEARN,
    assert_same_result,
    drops_in_score,
    importance,
    in_pairs,
    make_data,
)
from ..data.cells import INT128

NAMES = ["the cause", "a proxy", "c", "d"]


@pytest.mark.skipif(SKLEARN < (1, 9), reason="Arrow's names are recorded from 1.9")
@pytest.mark.parametrize("container", [pa.table, pa.RecordBatch.from_pandas])
@pytest.mark.parametrize(
    "model", [RandomForestRegressor(5, random_state=0), LinearRegression()]
)
def test_arrow_keeps_its_names(container, model):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=NAMES)
    expected = importance(model.fit(frame, y), frame, y, oob=False)
    table = container(frame)
    found = importance(model.fit(table, y), table, y, oob=False)
    assert_same_result(found, expected, rtol=1e-9)
    with pytest.raises(ValueError, match="same columns in the same order"):
        importance(model.fit(frame, y), container(frame[NAMES[::-1]]), y, oob=False)


def test_the_order_is_checked_behind_passthrough():
    X, y = make_data()
    frame = pd.DataFrame(X, columns=NAMES)
    model = make_pipeline("passthrough", LinearRegression()).fit(frame, y)
    with pytest.raises(ValueError, match="same columns in the same order"):
        importance(model, frame[NAMES[::-1]], y, oob=False)


def booster(library):
    module = pytest.importorskip(library)
    if library == "lightgbm":
        return module.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    return module.XGBRegressor(n_estimators=5, n_jobs=1)


@pytest.mark.parametrize(
    ("library", "labels"),
    [
        *(
            (library, labels)
            for library in ("lightgbm", "xgboost")
            for labels in (NAMES, [0, 1, 2, 3], [3, 2, 1, 0], ["a b", 1, 2.5, "é"])
        ),
        ("xgboost", pd.MultiIndex.from_product([["a", "b"], [1, 2]])),
    ],
)
def test_a_booster_takes_its_own_frame_and_no_other(library, labels):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=labels)
    model = booster(library).fit(frame, y)
    result = in_pairs(model, frame, y, oob=False)
    drops = drops_in_score(lambda T: -np.mean((model.predict(T) - y) ** 2), frame)
    assert_allclose(result.importances_mean, drops, atol=1e-5)
    if isinstance(labels[0], str):
        assert result.feature_names[0] == labels[0]
    for other in (frame.iloc[:, ::-1], frame.set_axis(list("wxyz"), axis=1)):
        with pytest.raises(ValueError, match="same columns in the same order"):
            importance(model, other, y, oob=False)


def assert_accuracy_drops(model, X, y, given=None):
    def accuracy(table):
        return accuracy_score(y, model.predict(table))

    # Every repeat would make the same swaps.
    found = in_pairs(model, X, y if given is None else given, oob=False, n_repeats=1)
    assert_allclose(found.importances_mean, drops_in_score(accuracy, X), atol=1e-12)


@pytest.mark.filterwarnings(
    "ignore::FutureWarning"
)  # of LogisticRegressionCV's defaults
def test_a_model_that_predicts_without_a_refit():
    X, y = make_data(n_classes=2)
    assert_accuracy_drops(LogisticRegressionCV(Cs=2, refit=False).fit(X, y), X, y)


MULTILABEL = {
    "one against the rest": OneVsRestClassifier(LogisticRegression()),
    "network": MLPClassifier((4,), solver="lbfgs", alpha=3, tol=0.01, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), OneVsRestClassifier(RidgeClassifier())),
    "chain": ClassifierChain(LogisticRegression(), order="random", random_state=0),
    "each output": MultiOutputClassifier(LogisticRegression()),
    "ridge": RidgeClassifier(),
}


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("name", MULTILABEL)
def test_multilabel_models(name, n_labels, monkeypatch):
    # Only the importances are compared, and their errors cost 40 scores an exchange.
    monkeypatch.setattr(whole, "_N_BATCHES", 2)
    X, _ = make_data()
    y = (X[:, :n_labels] > 0) * 1
    model = MULTILABEL[name].fit(X, y)
    for given in (y, y > 0, pd.DataFrame(y), sparse.csr_array(y)):
        assert_accuracy_drops(model, X, y, given)
    drops = drops_in_score(lambda T: get_scorer("f1_macro")(model, T, y), X)
    found = in_pairs(model, X, y, oob=False, scoring="f1_macro", n_repeats=1)
    assert_allclose(found.importances_mean, drops, atol=1e-12)
    with pytest.raises(ValueError, match="columns but the model predicts"):
        importance(model, X, y[:, 0], oob=False)


def test_a_model_that_predicts_a_sparse_indicator():
    X, _ = make_data()
    y = sparse.csr_matrix((X[:, :3] > 0) * 1)
    assert_accuracy_drops(OneVsRestClassifier(LogisticRegression()).fit(X, y), X, y)


def test_a_chain_lists_its_classes_in_the_order_of_y():
    X, grade = make_data(n_classes=3)
    y = np.column_stack([grade + 5, X[:, 1] > 0, 2 * (X[:, 3] > 0)])
    model = ClassifierChain(LogisticRegression(), order=[1, 2, 0]).fit(X, y)

    def accuracy(table):
        return np.mean((model.predict(table) == y).all(axis=1))

    found = in_pairs(model, X, y, oob=False, scoring="accuracy", n_repeats=1)
    assert_allclose(found.importances_mean, drops_in_score(accuracy, X), atol=1e-12)


def test_a_multiclass_model_is_not_taken_for_a_multilabel_one():
    X, y = make_data(n_classes=3)
    with pytest.raises(ValueError, match="y has 3 columns but the model predicts 1"):
        importance(LogisticRegression().fit(X, y), X, np.eye(3)[y], oob=False)


def test_the_linear_measures_read_any_numbers_and_refuse_the_rest():
    X, y = make_data()
    frame = pl.DataFrame((10 * X).astype(int), schema=NAMES)
    expected = relative_importance(frame, y).importances_mean
    for dtype in (*INT128, pl.Decimal(9, 2)):
        assert_allclose(
            relative_importance(frame.cast(dtype), y).importances_mean, expected
        )
    for odd in (pl.Series(X), pl.Series([{"a": 1.0}] * 200)):
        with pytest.raises(TypeError, match="not numbers: 'odd'"):
            relative_importance(frame.with_columns(odd=odd), y)
