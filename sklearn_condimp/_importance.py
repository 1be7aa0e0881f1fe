"""Conditional permutation importance of a fitted model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from ._clusters.near_copies import check_near_copies, with_auto_groups
from ._data.features import FeatureGroups, check_positions, group_columns, is_auto
from ._data.table import as_rows
from ._diagnostics.findings import report
from ._measure import measure
from ._models.adapters import as_estimator
from ._models.checks import check_model, input_names
from ._result import ImportanceResult
from ._settings import Settings, draw_seed
from ._study import Study, prepare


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
    scoring: Any = None,
    aggregate: str | None = None,
    n_repeats: int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> ImportanceResult:
    """Measure how much each feature matters to a fitted model, given the others.

    A feature's values are exchanged among rows that are alike in the other features,
    and its importance is the loss that this adds. See :doc:`/method`.

    Parameters
    ----------
    estimator : fitted estimator
        A RandomForest, ExtraTrees or Bagging of trees, alone or at the end of a
        Pipeline, a fitted search or a FrozenEstimator. With ``oob=False``, any
        classifier or regressor, or a Booster of LightGBM or XGBoost (see
        :doc:`/boosting`). It is never refitted or changed.
    X : array, DataFrame, Arrow table or sparse matrix of shape (n_samples, n_features)
        The data, as the estimator takes it. Importances are by its columns.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The target.
    oob : bool, default=True
        If True, X and y are the training rows in their order, and each tree is judged
        on its out-of-bag rows. If False, they are held-out rows.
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
    scoring : str, scorer or None, default=None
        None is the squared error or the misclassification rate. Standard errors and
        p-values come with "accuracy", "balanced_accuracy", "roc_auc",
        "neg_brier_score", "neg_log_loss", "neg_mean_squared_error",
        "neg_mean_absolute_error" and "r2". For any other scorer they are NaN.
    aggregate : {"tree", "forest"} or None, default=None
        Average the trees' losses, or take the loss of their averaged prediction. None
        is "tree", except for models that are not bagged trees and for probability,
        ranking and custom scorers.
    n_repeats : int or None, default=None
        Exchanges per feature. None is 1 per tree, or 5 for "forest".
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the standard errors. Needs ``oob=False``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the loss. Rows of zero weight take no part.
    n_jobs : int or None, default=None
        The number of joblib workers, threads by default. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the exchanges.
    verbose : int, default=0
        If positive, show progress and the time left on standard error.

    Returns
    -------
    ImportanceResult
        The importances with their standard errors and p-values.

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
    settings = Settings(
        conditioning=conditioning,
        association_threshold=association_threshold,
        condition_on=condition_on,
        conditioning_estimator=conditioning_estimator,
        scoring=scoring,
        aggregate=aggregate,
        n_repeats=n_repeats,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    study, seed = read_study(
        estimator,
        X,
        y,
        settings,
        feature_groups,
        random_state,
        oob=oob,
        sample_weight=sample_weight,
        strata=strata,
        groups=groups,
    )
    measurement = measure(study, seed)
    report(measurement.findings + check_near_copies(study, measurement))
    return measurement.result


def read_study(
    estimator: Any,
    X: Any,
    y: Any,
    settings: Settings,
    feature_groups: FeatureGroups | str | None,
    random_state: int | np.random.RandomState | None,
    *,
    oob: bool,
    sample_weight: ArrayLike | None,
    strata: ArrayLike | None,
    groups: ArrayLike | None,
) -> tuple[Study, int]:
    """Check a fitted model against the data, and draw the seed of the exchanges."""
    check_scalar(oob, "oob", (bool, np.bool_))
    if oob and groups is not None:
        raise ValueError(
            "groups needs oob=False: out-of-bag rows share their subjects with the "
            "bag, and no standard error repairs that. Pass held-out subjects' rows."
        )
    seed = draw_seed(check_random_state(random_state))
    estimator = as_estimator(estimator)
    check_model(estimator)
    X = as_rows(X)
    check_positions(X, feature_groups, settings.condition_on)
    study = prepare(
        estimator,
        X,
        y,
        group_columns(input_names(estimator, X), feature_groups),
        settings,
        oob=oob,
        sample_weight=sample_weight,
        strata=strata,
        groups=groups,
    )
    return (with_auto_groups(study, seed) if is_auto(feature_groups) else study), seed
