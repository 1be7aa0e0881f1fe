"""Conditional permutation importance of a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from ._clusters.near_copies import check_near_copies, with_auto_groups
from ._clusters.regroup import regroup
from ._data.features import (
    FeatureGroups,
    Features,
    Key,
    check_positions,
    group_columns,
    is_auto,
)
from ._data.segments import Segments
from ._data.table import as_rows
from ._diagnostics.findings import report
from ._holdout.study import Study, prepare
from ._inputs.options import Settings, draw_seed, name_scorers
from ._losses import LossFunction, is_sklearn_scorer
from ._measure import measure_each
from ._models.adapters import as_estimator
from ._models.checks import check_model, check_scorable, input_names
from ._results.importance import ImportanceResult
from ._tally import Request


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
    scoring: Any = None,
    loss: LossFunction | None = None,
    aggregate: str | None = None,
    n_repeats: int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    segments: Any = None,
    per_row: bool = False,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> Any:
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
        at the end. It predicts each of the feature's columns, or levels, in turn.
    strata : array-like of shape (n_samples,) or None, default=None
        A label per row. Rows are never exchanged across strata.
    feature_groups : dict, "auto" or None, default=None
        ``{name: [features]}``. A group is permuted together, conditioned on the
        columns outside it, and reported as one entry. "auto" joins near-copies, and
        totals with their parts: see :doc:`/clusters`.
    features : list or None, default=None
        Measure only these, by name or position. They are still conditioned on all.
    scoring : str, scorer, list, dict or None, default=None
        None is the squared error, the misclassification rate (with a rare class, the
        Brier score) or the concordance index.
        A scorer that reads X or the model gets no standard errors or p-values. A list
        of names, or a dict of scorers, gives a dict of results. See :doc:`/losses`.
    loss : callable or None, default=None
        In place of ``scoring``: ``loss(y_true, y_pred)`` gives a value per row. For a
        classifier, ``y_pred`` is what ``predict_proba`` returns.
    aggregate : {"tree", "forest"} or None, default=None
        Average the trees' losses, or take the loss of their averaged prediction. None
        is "tree" for bagged trees under the default loss, squared or absolute error,
        "r2", "accuracy" or "balanced_accuracy", and otherwise "forest". A survival
        forest is judged whole.
    n_repeats : int or None, default=None
        Exchanges per feature. None is 1 per tree, or 5 for "forest".
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the standard errors. Needs ``oob=False``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the loss. Rows of zero weight take no part.
    segments : array-like of shape (n_samples,) or None, default=None
        A label per row. Each label's rows get a result of their own, in
        ``result.segments``, with donors from all rows. ``segments=y`` is per class.
    per_row : bool, default=False
        Whether to keep each row's importances, in ``result.row_importances``.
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
    scorers = name_scorers(scoring)
    settings = [
        Settings(
            conditioning=conditioning,
            association_threshold=association_threshold,
            condition_on=condition_on,
            conditioning_estimator=conditioning_estimator,
            scoring=scorer,
            loss=loss,
            aggregate=aggregate,
            n_repeats=n_repeats,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        for scorer in (scorers.values() if scorers else [scoring])
    ]
    check_scalar(per_row, "per_row", (bool, np.bool_))
    results = measure_fitted(
        estimator,
        X,
        y,
        settings,
        oob=oob,
        feature_groups=feature_groups,
        features=features,
        segments=segments,
        per_row=per_row,
        random_state=random_state,
        sample_weight=sample_weight,
        strata=strata,
        groups=groups,
    )
    return dict(zip(scorers, results, strict=True)) if scorers else results[0]


def measure_fitted(
    estimator: Any,
    X: Any,
    y: Any,
    settings: Sequence[Settings],
    *,
    oob: bool,
    feature_groups: FeatureGroups | str | None,
    features: Sequence[Key] | None,
    random_state: int | np.random.RandomState | None,
    segments: Any = None,
    per_row: bool = False,
    needs_errors: bool = True,
    **rows: Any,
) -> list[ImportanceResult]:
    """A result for each of `settings`, which differ in `scoring` alone.

    `rows` are the weights and labels per row that `prepare` takes.
    """
    seed = draw_seed(check_random_state(random_state))
    X = as_rows(X)
    check_positions(X, {"features": features})
    labels = Segments.read(segments, X.shape[0])
    studies = read_studies(estimator, X, y, settings, oob, feature_groups, seed, **rows)
    request = Request(
        _find(studies[0].features, features), labels, per_row, needs_errors
    )
    measurements = measure_each(studies, seed, request)
    findings = [f for measurement in measurements for f in measurement.findings]
    findings += check_near_copies(studies[0], measurements[0])
    report({finding.message: finding for finding in findings}.values())
    return [measurement.result for measurement in measurements]


def read_studies(
    estimator: Any,
    X: Any,
    y: Any,
    settings: Sequence[Settings],
    oob: bool,
    feature_groups: FeatureGroups | str | None,
    seed: int,
    **rows: Any,
) -> list[Study]:
    """Check a fitted model against the data, for each of `settings`."""
    check_scalar(oob, "oob", (bool, np.bool_))
    if oob and rows.get("groups") is not None:
        raise ValueError(
            "groups needs oob=False: out-of-bag rows share their subjects with the "
            "bag, and no standard error repairs that. Pass held-out subjects' rows."
        )
    models = [_read_estimator(estimator, own.scoring, oob) for own in settings]
    X = as_rows(X)
    check_positions(X, feature_groups, settings[0].condition_on)
    # A bare Booster does not tell its columns' names, as its wrapper does.
    columns = group_columns(input_names(_as_known(estimator), X), feature_groups)
    studies: list[Study] = []
    for model, own in zip(models, settings, strict=True):
        seen = studies[0].seen if studies else None
        studies.append(prepare(model, X, y, columns, own, oob=oob, seen=seen, **rows))
    if not is_auto(feature_groups):
        return studies
    joined = with_auto_groups(studies[0], seed).features
    return [regroup(study, joined) for study in studies]


def _read_estimator(estimator: Any, scoring: Any, oob: bool) -> Any:
    if oob or scoring is None:
        estimator = as_estimator(estimator)
        check_model(estimator)
        return estimator
    # A function of the user's expects the user's own object.
    if is_sklearn_scorer(scoring):
        estimator = as_estimator(estimator)
    check_scorable(estimator)
    return estimator


def _as_known(estimator: Any) -> Any:
    try:
        return as_estimator(estimator)
    except TypeError:  # a Booster for a task of its own, such as ranking
        return estimator


def _find(columns: Features, features: Sequence[Key] | None) -> np.ndarray | None:
    if features is None:
        return None
    if not (found := columns.find(features, "features")):
        raise ValueError("features is empty. Name at least one, or pass None for all.")
    return np.array(found)
