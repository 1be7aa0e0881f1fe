"""Plain and conditional importance in one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ._data.features import Key
from ._inputs.options import Options
from ._inputs.request import Request
from ._method import measure, study_model
from ._results.comparison import ImportanceComparison
from ._runtime.findings import warn_of


def compare_importances(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    oob: bool = True,
    features: Sequence[Key] | None = None,
    strata: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> ImportanceComparison:
    """Measure plain and conditional permutation importance, to see them side by side.

    A feature that is important only in the plain sense shares what it tells with
    others, and may be a mere proxy for them.

    Parameters
    ----------
    estimator : fitted estimator
        The model. All parameters are those of
        :func:`conditional_permutation_importance`, less ``segments`` and ``per_row``.
    X : array, DataFrame, Arrow table or sparse matrix of shape (n_samples, n_features)
        The data, as the estimator takes it.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The target.
    oob : bool, default=True
        Whether X and y are the training rows, and not held-out ones.
    features : list or None, default=None
        Measure only these, by name or position.
    strata : array-like of shape (n_samples,) or None, default=None
        A label per row. Rows are never exchanged across strata.
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the standard errors. Needs ``oob=False``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the loss.
    **options : dict
        Such as ``scoring``, ``feature_groups``, ``n_jobs`` and ``random_state``. Those
        about the conditioning apply to the conditional importance alone.

    Returns
    -------
    ImportanceComparison
        Both results, with one table and one plot.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import compare_importances
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(max_features=1, random_state=0).fit(X, y)
    >>> shoe_size = compare_importances(forest, X, y).to_frame().loc["shoe_size"]
    >>> bool(shoe_size["plain"] > 5 * shoe_size["conditional"])
    True
    """
    (study,) = study_model(
        estimator,
        X,
        y,
        [Options(**options)],
        oob=oob,
        strata=strata,
        groups=groups,
        sample_weight=sample_weight,
    )
    request = Request.read(study.data, features)
    (conditional,) = measure([study], request)
    (plain,) = measure(
        [replace(study, options=study.options.unconditional())],
        Request(request.features),
    )
    warn_of(conditional.findings + plain.findings)
    return ImportanceComparison(
        feature_names=conditional.result.feature_names,
        importances_mean=conditional.result.importances_mean,
        plain=plain.result,
        conditional=conditional.result,
    )
