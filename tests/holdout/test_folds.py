"""Folds of one class, folds in time, and targets and samplers that `cv` must bear."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.multiclass import OneVsRestClassifier

from sklearn_condimp import ImportanceWarning

from ..cases import assert_same_result, drops_in_score, importance, make_data
from ..estimator.cases import classifier, wrap


@pytest.mark.filterwarnings("ignore:.*vary little within the folds")
@pytest.mark.parametrize("weighted", [False, True])
def test_folds_of_one_class_are_pooled_for_roc_auc(weighted):
    X, y = make_data(n_classes=2)
    folds = [np.flatnonzero(y == label) for label in (0, 1)]
    # Four folds of one class each, made of whole pairs of rows.
    order = np.concatenate([rows[: len(rows) // 4 * 4] for rows in folds])
    X, y = X[order], y[order]
    fold = 2 * y + np.arange(len(y)) // 2 % 2
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(4)]
    weights = 1.0 + np.arange(len(y)) % 3 if weighted else np.ones(len(y))
    models = [LogisticRegression().fit(X[at], y[at], weights[at]) for at, _ in splits]

    def pooled(X):
        margins = np.choose(fold, [model.decision_function(X) for model in models])
        return roc_auc_score(y, margins, sample_weight=weights)

    model = wrap(
        LogisticRegression(), scoring="roc_auc", association_threshold=1, cv=splits
    )
    model.fit(X, y, sample_weight=weights, strata=np.arange(len(y)) // 2)
    assert_allclose(
        model.result_.importances_mean, drops_in_score(pooled, X), atol=1e-9
    )
    assert np.isfinite(model.result_.pvalues).all()


def test_only_rows_that_are_not_in_time_are_told_to_be_shuffled():
    X, y = make_data(600)
    X[:, 3] = np.arange(600)
    y = y + X[:, 3] / 100
    for cv in (KFold(5), TimeSeriesSplit(5)):
        with pytest.warns(ImportanceWarning, match="'x3' vary little") as caught:
            wrap(cv=cv, conditioning="none").fit(X, y)
        is_told = any("shuffle" in str(w.message).lower() for w in caught)
        assert is_told == isinstance(cv, KFold)
        assert not any(
            "groups" in str(w.message) for w in caught if "vary" in str(w.message)
        )


def test_a_feature_of_the_group_is_exchanged_between_folds():
    X, _ = make_data(600)
    groups = np.arange(600) // 50
    X[:, 3] = np.linspace(-1, 1, 12)[groups]
    model = wrap(LinearRegression(), cv=LeaveOneGroupOut(), association_threshold=1)
    result = model.fit(X, X[:, 0] + X[:, 3], groups=groups).result_
    # The mean squared difference of two independent draws is twice the variance.
    assert_allclose(result.importances_mean[3], 2 * X[:, 3].var(), rtol=0.1)
    assert result.is_reliable[3]


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize("n_kept", [None, 2])
def test_a_sparse_indicator_is_as_good_as_a_dense_one(container, n_kept):
    X, _ = make_data()
    y = (X[:, [0, 2]] > 0) * 1
    model = OneVsRestClassifier(LogisticRegression())
    found, expected = (
        wrap(model, cv=3, n_features_to_select=n_kept).fit(X, target)
        for target in (container(y), y)
    )
    assert_same_result(found.result_, expected.result_)
    assert expected.result_.pvalues[[0, 2]].max() < 0.001


def test_the_function_names_the_sampler_that_it_refuses():
    over_sampling = pytest.importorskip("imblearn.over_sampling")
    pipeline = pytest.importorskip("imblearn.pipeline")
    X, y = make_data()
    model = pipeline.make_pipeline(
        over_sampling.SMOTE(random_state=0), classifier(random_state=0)
    ).fit(X, y > 2)
    with pytest.raises(ValueError, match=r"SMOTE.*oob=False"):
        importance(model, X, y > 2)
    result = importance(model, X, y > 2, oob=False, scoring="balanced_accuracy")
    assert set(np.argsort(result.importances_mean)[2:]) == {0, 2}
