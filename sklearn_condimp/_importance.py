"""Conditional permutation importance of a fitted model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from ._data.features import FeatureGroups, Key
from ._inputs.options import Options, Request, name_scorers
from ._losses import LossFunction
from ._method import measure, study_model
from ._results.comparison import ImportanceComparison
from ._results.importance import ImportanceResult
from ._runtime.exceptions import warn_of

Scoring = str | Callable[..., float] | None
Scorings = list[str] | tuple[str, ...] | set[str] | Mapping[Any, Scoring]


class _Arguments(TypedDict, total=False):
    """The keywords on which the type of the result does not depend."""

    oob: bool
    conditioning: str
    association_threshold: float | None
    condition_on: Any
    conditioning_estimator: Any
    strata: Any
    feature_groups: FeatureGroups | str | None
    features: Sequence[Key] | None
    loss: LossFunction | None
    aggregate: str | None
    n_repeats: int | None
    groups: Any
    sample_weight: Any
    segments: Any
    per_row: bool
    time_ordered: bool | str
    n_jobs: int | None
    random_state: int | np.random.RandomState | None
    verbose: int


@overload
def conditional_permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Scoring = None,
    **options: Unpack[_Arguments],
) -> ImportanceResult: ...


@overload
def conditional_permutation_importance(
    estimator: Any, X: Any, y: Any, *, scoring: Scorings, **options: Unpack[_Arguments]
) -> dict[Hashable, ImportanceResult]: ...


def conditional_permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    oob: bool = True,
    conditioning: str = "matched",
    association_threshold: float | None = None,
    condition_on: Any = None,
    conditioning_estimator: Any = None,
    strata: Any = None,
    feature_groups: FeatureGroups | str | None = None,
    features: Sequence[Key] | None = None,
    scoring: Scoring | Scorings = None,
    loss: LossFunction | None = None,
    aggregate: str | None = None,
    n_repeats: int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    segments: Any = None,
    per_row: bool = False,
    time_ordered: bool | str = "auto",
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> ImportanceResult | dict[Hashable, ImportanceResult]:
    """Measure how much each feature matters to a fitted model, given the others.

    A feature's values are exchanged among rows that are alike in the other features,
    and its importance is the loss that this adds. See :doc:`/method`.

    Parameters
    ----------
    estimator : fitted estimator
        A RandomForest, ExtraTrees, Bagging of trees or survival forest, alone or inside
        a Pipeline, a fitted search, a FrozenEstimator or a TransformedTargetRegressor.
        With ``oob=False``, any classifier, regressor or survival model, a Booster of
        LightGBM or XGBoost (see :doc:`/boosting`), or with a scorer any fitted object.
        It is never refitted or changed.
    X : array, DataFrame, Arrow table or sparse matrix of shape (n_samples, n_features)
        The data, as the estimator takes it. Importances are by its columns.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The target. For an object that only a scorer understands, it may be None.
    oob : bool, default=True
        If True, X and y are the training rows in their order, and each tree is judged
        on the rows of which it saw no copy. If False, they are held-out rows.
    conditioning : {"matched", "permimp", "party", "none"}, default="matched"
        The rule for which rows are alike. "party" and "permimp" are the published
        rules, which need shallow trees. "none" is plain permutation importance.
    association_threshold : float or None, default=None
        Condition on a feature if ``1 - p`` for its association exceeds this. None is
        0.2 for "party" and 0.95 otherwise. 1 conditions on nothing.
    condition_on : dict, "all" or None, default=None
        ``{feature: [features]}``, by name or position, replaces the automatic choice
        for those features. "all" conditions each feature on all the others.
    conditioning_estimator : regressor or None, default=None
        Predicts a feature from the others, in place of the built-in learner of
        "matched". It is cloned per feature and cross-fitted. It gets the other columns
        as an array, in their order and on their own scale, with a category as dummies.
        Unless it accepts NaN, a gap holds the column's mean and is flagged in a column
        at the end. With ``strata``, each stratum is moved to the overall mean. It
        predicts each of the feature's columns, or levels, in turn.
    strata : array-like of shape (n_samples,) or None, default=None
        A label per row. Rows are never exchanged across strata.
    feature_groups : dict, "auto" or None, default=None
        ``{name: [features]}``. A group is permuted together, conditioned on the
        columns outside it, and reported as one entry. "auto" joins near-copies, and
        totals with their parts: see :doc:`/clusters`.
    features : list or None, default=None
        Measure only these, by name or position. They are still conditioned on all.
    scoring : str, scorer, list, dict or None, default=None
        None is the squared error, the misclassification rate (with a rare class or
        ``segments``, the Brier score) or the concordance index.
        A scorer that reads X or the model gets no standard errors or p-values. A list
        of names, or a dict of scorers, gives a dict of results. See :doc:`/losses`.
    loss : callable or None, default=None
        In place of ``scoring``: ``loss(y_true, y_pred)`` gives a value per row. For a
        classifier, ``y_pred`` is what ``predict_proba`` returns.
    aggregate : {"tree", "forest"} or None, default=None
        Average the trees' losses, or take the loss of their averaged prediction. None
        is "tree" for bagged trees under the default loss, squared or absolute error,
        "r2", "accuracy" or "balanced_accuracy", and otherwise "forest". With
        ``segments`` it is "forest". A survival forest is judged whole.
    n_repeats : int or None, default=None
        Exchanges per feature. None is 1 per tree, or 5 for "forest".
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the standard errors. Needs ``oob=False``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the loss. Rows of zero weight take no part.
    segments : array-like of shape (n_samples,) or None, default=None
        A label per row. Each label's rows get a result of their own, in
        ``result.segments``, with donors from all rows. ``segments=y`` is per class.
        It changes the defaults of ``scoring`` and ``aggregate``: see :doc:`/losses`.
    per_row : bool, default=False
        Whether to keep each row's importances, in ``result.row_importances``.
    time_ordered : bool or "auto", default="auto"
        Whether the rows are consecutive in time. True removes their autocorrelation
        before the test. "auto" widens the errors if the rows look like a series, and is
        True for a ``cv`` that trains on earlier rows only. False takes the order to
        mean nothing.
    n_jobs : int or None, default=None
        The number of joblib workers, threads by default. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the exchanges.
    verbose : int, default=0
        If positive, show progress and the time left on standard error.

    Returns
    -------
    ImportanceResult or dict
        The importances with their standard errors and p-values. For several scorers,
        a dict of them.

    Warns
    -----
    ImportanceWarning
        Where a number would mislead. See :doc:`/interpretation`.

    Examples
    --------
    Shoe size predicts reading skill only because both grow with age.

    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import conditional_permutation_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(max_features=1, random_state=0).fit(X, y)
    >>> result = conditional_permutation_importance(forest, X, y, random_state=0)
    >>> result.feature_names[result.pvalues < 0.01].tolist()
    ['native_speaker', 'age']
    """
    arguments, scorers = dict(locals()), name_scorers(scoring)
    arguments["has_segments"] = segments is not None
    scorings = scorers.values() if scorers else [scoring]
    options = [Options.pick(arguments | {"scoring": one}) for one in scorings]
    rows = {"sample_weight": sample_weight, "strata": strata, "groups": groups}
    studies = study_model(estimator, X, y, options, oob=oob, **rows)
    measurements = measure(
        studies, Request.read(studies[0].data, features, segments, per_row)
    )
    warn_of(finding for one in measurements for finding in one.findings)
    results = [one.result for one in measurements]
    return dict(zip(scorers, results, strict=True)) if scorers else results[0]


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
    rows = {"sample_weight": sample_weight, "strata": strata, "groups": groups}
    (study,) = study_model(estimator, X, y, [Options(**options)], oob=oob, **rows)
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
