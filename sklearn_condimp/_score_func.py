"""The conditional test as the `score_func` of scikit-learn's univariate selectors."""

import inspect
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control
from sklearn.base import BaseEstimator

from ._data.features import column_names, group_columns
from ._estimator import ConditionalPermutationImportance
from ._inputs.checks import check_estimator_type
from ._inputs.options import Options

_NOT_OPTIONS = ("estimator", "n_features_to_select", "always_keep", "alpha")


class _ScoreFunction(BaseEstimator):
    """An estimator only so that a search can set the parameters of its model."""

    def __init__(self, estimator: Any, options: dict[str, Any]) -> None:
        self.estimator = estimator
        self.options = options

    def __call__(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        fitted = ConditionalPermutationImportance(self.estimator, **self.options)
        result = fitted.fit(X, y).result_
        pvalues = np.where(result.is_reliable, result.pvalues, 1.0)
        names = column_names(X, fitted.n_features_in_)
        of_column = group_columns(names, result.feature_groups).of_column
        pvalues = _per_column(pvalues, np.bincount(of_column))
        return result.importances_mean[of_column], pvalues[of_column]


def _per_column(pvalues: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Raise p-values so that SelectFdr keeps no more by column than by feature.

    It counts a group's columns as so many findings, which eases the bar for the rest.
    """
    if sizes.max() == 1 or np.isnan(pvalues).any():
        return pvalues
    order, shares = np.argsort(pvalues), np.empty(len(pvalues))
    shares[order] = np.cumsum(sizes[order]) / sizes.sum()
    return np.maximum(pvalues, false_discovery_control(pvalues) * shares)


def make_score_func(estimator: Any, **options: Any) -> _ScoreFunction:
    """Let SelectFdr, SelectFwe and SelectKBest judge each feature given the others.

    They decide in one round, and so drop both of two near-copies unless those are
    joined by ``feature_groups``. See :doc:`/selection`.

    Parameters
    ----------
    estimator : estimator
        A forest, or with ``cv`` any model. A clone is fitted at each call.
    **options : dict
        Parameters of :class:`ConditionalPermutationImportance`, apart from those that
        select. The selectors pass an array, so give features by position.

    Returns
    -------
    callable
        ``score_func(X, y)`` gives ``(importances, pvalues)``, with an entry per column.
        A feature that is marked unreliable gets a p-value of 1. Each column of a group
        gets the group's values. With groups, p-values are raised so that SelectFdr
        counts each group once.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn.feature_selection import SelectFdr
    >>> from sklearn_condimp import make_score_func
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> score_func = make_score_func(RandomForestRegressor(30), random_state=0)
    >>> SelectFdr(score_func, alpha=0.05).fit(X, y).get_feature_names_out().tolist()
    ['native_speaker', 'age']
    """
    # A search turns an error inside a fit into NaN, so check here.
    check_estimator_type(estimator)
    parameters = inspect.signature(ConditionalPermutationImportance).parameters
    allowed = [name for name in parameters if name not in _NOT_OPTIONS]
    if refused := [name for name in options if name not in allowed]:
        raise TypeError(
            f"make_score_func does not take {refused}; its options are {allowed}. The "
            "level or the number of features is a parameter of the selector."
        )
    Options.pick(options)
    return _ScoreFunction(estimator, options)
