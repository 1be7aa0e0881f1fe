"""Checks of whether the model's arithmetic can hold the units of y and of X."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import BaseDecisionTree

from .._data.features import list_names
from .._data.table import Table
from .._holdout.study import Study
from .._models.members import members
from .._models.objectives import objectives
from .._models.pipeline import unwrap
from .._models.resolution import RESOLUTION
from .._models.transformed import transforms_target
from .._models.trees import is_bagged
from .._runtime.findings import Finding

# A spread of y whose square is the least gain that XGBoost splits for, and one whose
# sums of squares overflow the float32 that boosters use.
_SMALL, _LARGE = 1e-3, 1e17
# The mean of y over its standard deviation. Here float32, in which boosters hold y, has
# steps of a third of a deviation, and a tree's sums of squares start to cancel.
_FAR = 3e6


def extreme_units(study: Study, is_ignored: np.ndarray | None = None) -> list[Finding]:
    """Find a y or features that the model cannot resolve.

    `is_ignored` masks the features that reach the model, but whose exchange changed
    nothing. By default they are those that no tree splits on.
    """
    loss, models = study.loss, [fold.model for fold in study.folds]
    visible, used, is_blurred = np.zeros((3, len(study.features)), dtype=bool)
    for model in models:
        visible[model.visible] = is_blurred[model.blurred] = True
        if is_ignored is None:
            used |= model.used_features(loss.target, loss.response)
    if is_ignored is None:
        is_ignored = visible & ~used
    of_column = study.features.of_column
    is_blurred[of_column[_tiny_columns(study.table, is_ignored[of_column])]] = True
    findings = _of_target(
        loss.target.values, models[0].estimator, bool(is_ignored[visible].all())
    )
    if features := np.flatnonzero(is_blurred).tolist():
        message = (
            f"The features {list_names(study.features.names[j] for j in features)} "
            "vary too little, in themselves or beside their size, for the trees to "
            "tell their values apart, so their importance is too low. Put a "
            "StandardScaler before the model, and fit again."
        )
        findings.append(Finding(message, features, "it varies too little to split on"))
    return findings


def _of_target(y: np.ndarray, estimator: Any, is_constant: bool) -> list[Finding]:
    """`is_constant` tells whether the model ignores every feature."""
    spreads = np.ptp(y, axis=0)
    if is_constant and (0 < spreads.max() < _SMALL or spreads.max() > _LARGE):
        message = (
            f"y varies by {spreads.max():.0e}, and trees may find no split in such "
            "units, so an importance of 0 says nothing. Divide y by that number, and "
            "fit again."
        )
        return [Finding(message, ..., "y has extreme units")]
    # In units of its range, or the squares might leave the floats.
    scaled = y[:, spreads > 0] / spreads[spreads > 0]
    is_far = np.abs(scaled.mean(axis=0)) > _FAR * scaled.std(axis=0)
    if not (is_far.any() and _rounds_target(estimator)):
        return []
    message = (
        "y lies so far from 0, beside its spread, that rounding hides its differences "
        "from the trees, so the importances are too low. Subtract the mean of y, and "
        "fit again."
    )
    return [Finding(message, ..., "y has extreme units")]


def _rounds_target(estimator: Any) -> bool:
    """Whether trees get y as it is. scikit-learn's own boosting first centres it."""
    final = unwrap(estimator)[1]
    if transforms_target(final):
        return False
    if is_bagged(final) or isinstance(final, BaseDecisionTree) or objectives(final):
        return True
    return any(_rounds_target(member) for member, _ in members(final))


def _tiny_columns(table: Table, is_ignored: np.ndarray) -> np.ndarray:
    """Those of the ignored columns whose whole range is about a tree's resolution."""
    if not len(columns := np.flatnonzero(is_ignored)):
        return columns
    values = table.values[:, columns]
    if sparse.issparse(values):
        spreads = (values.max(axis=0) - values.min(axis=0)).toarray().ravel()
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            spreads = np.fmax.reduce(values) - np.fmin.reduce(values)
    # The gaps between neighbouring values count, and those are far below the range.
    return columns[(spreads > 0) & (spreads < 10 * RESOLUTION)]
