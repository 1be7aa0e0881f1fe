"""Checks of whether the model has learned anything, and can resolve X and y."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit
from sklearn.tree import BaseDecisionTree

from .._data.table import Table
from .._data.target import Target
from .._evaluation.resampling import assign_batches
from .._holdout.study import Study
from .._inference.estimates import Estimates
from .._losses import Loss, attempt
from .._losses.per_row import MeanSquaredError, Pinball
from .._losses.rankings import Concordance
from .._models.estimators import is_bagged, members, transforms_target, unwrap
from .._models.model import RESOLUTION
from .._models.objectives import objectives, predicts_quantile
from .._runtime.exceptions import Finding

_SIGNIFICANCE_LEVEL = 1e-3  # strict, as the warning marks every feature
# As a share of the constant's loss. A default forest loses about this much on pure
# noise, and its importances, all near 0, are right.
_ALLOWED_EXCESS = 0.05
# The least share of y on either side of a sound prediction. Robust fits and geometric
# means stay between the quartiles. Beyond them, only the model's class or loss tells a
# quantile from a missing offset.
_CENTRAL_TAIL, _QUANTILE_TAIL = 0.25, 0.001

# A spread of y whose square is the least gain that XGBoost splits for, and one whose
# sums of squares overflow the float32 that boosters use.
_MIN_SPREAD, _MAX_SPREAD = 1e-3, 1e17
# The mean of y over its standard deviation. Here float32, in which boosters hold y, has
# steps of a third of a deviation, and a tree's sums of squares start to cancel.
_MAX_OFFSET = 3e6


def worse_than_constant(study: Study, estimates: Estimates) -> list[Finding]:
    """Warn if the model is clearly worse than a constant by every likely loss."""
    loss, is_judged = study.loss, estimates.n_judged > 0
    if not isinstance(loss, Loss) or not is_judged.any():
        return []
    rows, fold = np.flatnonzero(is_judged), study.folds[0]
    target, weights = loss.target.take(rows), study.weights[rows]
    predicted = estimates.predictions[rows]
    allowed = _ALLOWED_EXCESS
    if fold.rows.held_out is None and not target.classes:
        # A mean of few trees is noisier than the forest, by about y's variance over k.
        allowed += float(np.mean(1 / estimates.n_judged[rows]))
    batches = assign_batches(study.subjects, is_judged)[rows]
    excesses: Iterable[np.ndarray]
    if target.classes:
        confusion = _confusion(target, predicted, weights, allowed)
        excesses = [np.bincount(batches, confusion)]
    else:
        fitted_for = _training_losses(fold.model.estimator, target, predicted, weights)
        excesses = (
            attempt(_excess, each, target, predicted, weights, batches, allowed)
            for each in chain(fitted_for, [loss])
        )
    if batches.max() < 1 or not all(map(_is_positive, excesses)):
        return []
    message = (
        "The model predicts these rows worse than a constant does, so its importances "
        "say nothing about y. It may predict on another scale, lack an offset that it "
        "was fitted with, or have learned mostly noise. Pass y as the model predicts "
        "it, such as a rate with the exposure as sample_weight, or fit a smoother "
        "model."
    )
    return [Finding(message, ..., "the model is worse than a constant")]


def _training_losses(
    estimator: Any, target: Target, predicted: np.ndarray, weights: np.ndarray
) -> Iterator[Loss]:
    """Yield the losses that the fit may have minimized. A sound model wins by one."""
    if target.is_survival:
        yield Concordance(target, weights)
        return
    yield MeanSquaredError(target, weights)
    level = np.average((predicted > target.values).mean(axis=1), weights=weights)
    tail = _QUANTILE_TAIL if predicts_quantile(estimator) else _CENTRAL_TAIL
    yield Pinball(target, weights, np.clip(level, tail, 1 - tail))


def _is_positive(excess: np.ndarray) -> bool:
    """Test whether the batches' mean is above 0, by a t test. NaN is not."""
    if not 0 < (size := np.abs(excess).max()) < np.inf:
        return False
    degrees = len(excess) - 1
    error = np.std(excess / size) / np.sqrt(degrees)
    return bool(
        np.mean(excess / size) > stdtrit(degrees, 1 - _SIGNIFICANCE_LEVEL) * error
    )


def _excess(
    loss: Loss,
    target: Target,
    predicted: np.ndarray,
    weights: np.ndarray,
    batches: np.ndarray,
    allowed: float,
) -> np.ndarray:
    """Return each batch's loss beyond the best constant's, less the share `allowed`."""

    def totals(values: np.ndarray) -> np.ndarray:
        if not loss.is_resampled:
            return np.bincount(batches, weights * loss.among(target, values, weights))
        return np.array(
            [
                weights[at] @ loss.among(target.take(at), values[at], weights[at])
                for at in (batches == k for k in range(batches.max() + 1))
            ]
        )

    y = target.values
    # Among these is the best constant, or nearly, for a mean or any quantile.
    levels = [loss.alpha] if isinstance(loss, Pinball) else [0.1, 0.5, 0.9]
    constants = [np.average(y, 0, weights), *np.quantile(y, levels, axis=0)]
    found = (attempt(totals, np.tile(each, (len(y), 1))) for each in constants)
    best = min(
        (candidate for candidate in found if np.isfinite(candidate).all()), key=np.sum
    )
    if not best.any():  # y is constant, and rounding error is no evidence
        return best
    return totals(predicted) - best - allowed * np.abs(best)


def _confusion(
    target: Target, predicted: np.ndarray, weights: np.ndarray, allowed: float
) -> np.ndarray:
    """Return what each row adds to a class being predicted less on its own rows.

    By any loss, a constant may beat a sound model of a rare class, or one whose classes
    were weighted. By this measure no constant scores, and only a reversed model loses.
    """
    shares = weights[:, np.newaxis] * target.values
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    favour = predicted - np.average(predicted, 0, weights)
    return -(shares * (favour + allowed)).sum(axis=1)


def extreme_units(study: Study, is_ignored: np.ndarray | None = None) -> list[Finding]:
    """Find a y or features that the model cannot resolve.

    `is_ignored` masks the features whose exchange changed nothing. By default they are
    those that no tree splits on.
    """
    of_column, visible = study.features.of_column, study.visible
    is_ignored = visible & (~study.used if is_ignored is None else is_ignored)
    columns = [fold.model.blurred for fold in study.folds]
    columns.append(_tiny_columns(study.table, is_ignored[of_column]))
    y, estimator = study.loss.target.values, study.folds[0].model.estimator
    findings = _extreme_target(y, estimator, bool(is_ignored[visible].all()))
    if features := np.unique(of_column[np.hstack(columns)]).tolist():
        message = (
            f"The features {study.features.quote(features)} "
            "vary too little, in themselves or beside their size, for the trees to "
            "tell their values apart, so their importance is too low. Put a "
            "StandardScaler before the model, and fit again."
        )
        findings.append(Finding(message, features, "it varies too little to split on"))
    return findings


def _extreme_target(y: np.ndarray, estimator: Any, is_constant: bool) -> list[Finding]:
    """Check the units of y. `is_constant` if the model ignores every feature."""
    spreads = np.ptp(y, axis=0)
    if is_constant and (0 < spreads.max() < _MIN_SPREAD or spreads.max() > _MAX_SPREAD):
        message = (
            f"y varies by {spreads.max():.0e}, and trees may find no split in such "
            "units, so an importance of 0 says nothing. Divide y by that number, and "
            "fit again."
        )
        return [Finding(message, ..., "y has extreme units")]
    # In units of its range, or the squares might leave the floats.
    scaled = y[:, spreads > 0] / spreads[spreads > 0]
    is_far = np.abs(scaled.mean(axis=0)) > _MAX_OFFSET * scaled.std(axis=0)
    if not (is_far.any() and _rounds_target(estimator)):
        return []
    message = (
        "y lies so far from 0, beside its spread, that rounding hides its differences "
        "from the trees, so the importances are too low. Subtract the mean of y, and "
        "fit again."
    )
    return [Finding(message, ..., "y has extreme units")]


def _rounds_target(estimator: Any) -> bool:
    """Tell whether trees get y as it is. scikit-learn's boosting first centres it."""
    final = unwrap(estimator)[1]
    if transforms_target(final):
        return False
    if is_bagged(final) or isinstance(final, BaseDecisionTree) or objectives(final):
        return True
    return any(_rounds_target(member) for member, _ in members(final))


def _tiny_columns(table: Table, is_ignored: np.ndarray) -> np.ndarray:
    """Return the ignored columns whose whole range is about a tree's resolution."""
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
