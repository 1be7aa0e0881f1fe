"""Checks of whether the model has learned anything that an exchange could undo."""

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from .._core.records import Sums
from .._data.features import list_names
from .._data.table import Table
from .._data.target import Target
from .._evaluation.evaluate import Evaluation
from .._evaluation.resampling import deal_batches
from .._losses import Loss, attempt
from .findings import Finding

_BY_CHANCE = 1e-3
# Of the constant's loss. A default forest loses about this much on pure noise, and its
# importances, all near 0, are right.
_NEGLIGIBLE = 0.05
# scikit-learn's trees part no values that are closer than this.
_RESOLUTION = 1e-7
# A spread of y whose square is the least gain that XGBoost splits for, and one whose
# sums of squares overflow the float32 that boosters use.
_SMALL, _LARGE = 1e-3, 1e17


def worse_than_constant(
    evaluation: Evaluation, sums: Sums, subjects: np.ndarray | None
) -> list[Finding]:
    loss, is_judged = evaluation.loss, sums.n_judged > 0
    if not isinstance(loss, Loss) or not is_judged.any():
        return []
    rows = np.flatnonzero(is_judged)
    target, weights = loss.target.take(rows), evaluation.weights[rows]
    predicted = sums.predictions[rows] / sums.n_judged[rows, np.newaxis]
    allowed = _NEGLIGIBLE
    if evaluation.folds[0].rows.held_out is None and not target.classes:
        # A mean of few trees is noisier than the forest, by about y's variance over k.
        allowed += float(np.mean(1 / sums.n_judged[rows]))
    batches = deal_batches(subjects, is_judged)[rows]
    if (n_batches := batches.max() + 1) < 2:
        return []
    if target.classes:
        excess = np.bincount(batches, _confusion(target, predicted, weights, allowed))
    else:
        excess = attempt(_excess, loss, target, predicted, weights, batches, allowed)
    excess = excess / (np.abs(excess).max() or 1)
    error = np.std(excess) / np.sqrt(n_batches - 1)
    if not np.mean(excess) > stdtrit(n_batches - 1, 1 - _BY_CHANCE) * error:
        return []
    message = (
        "The model predicts these rows worse than a constant does, so its importances "
        "say nothing about y. It may predict on another scale, lack an offset that it "
        "was fitted with, or have learned mostly noise. Pass y as the model predicts "
        "it, such as a rate with the exposure as sample_weight, or fit a smoother "
        "model."
    )
    return [Finding(message, ...)]


def _excess(
    loss: Loss,
    target: Target,
    predicted: np.ndarray,
    weights: np.ndarray,
    batches: np.ndarray,
    allowed: float,
) -> np.ndarray:
    """Each batch's loss beyond that of the best constant, and beyond `allowed`."""
    parts = [np.flatnonzero(batches == k) for k in range(batches.max() + 1)]

    def totals(values: np.ndarray) -> np.ndarray:
        if not loss.is_resampled:
            return np.bincount(batches, weights * loss.among(target, values, weights))
        return np.array(
            [
                weights[at] @ loss.among(target.take(at), values[at], weights[at])
                for at in parts
            ]
        )

    y = target.values
    # Among these is the best constant, or nearly, for a mean or any quantile.
    constants = [np.average(y, 0, weights), *np.quantile(y, [0.1, 0.5, 0.9], axis=0)]
    found = (attempt(totals, np.tile(each, (len(y), 1))) for each in constants)
    best = min((own for own in found if np.isfinite(own).all()), key=np.sum)
    if not best.any():  # y is constant, and rounding error is no evidence
        return best
    return totals(predicted) - best - allowed * np.abs(best)


def _confusion(
    target: Target, predicted: np.ndarray, weights: np.ndarray, allowed: float
) -> np.ndarray:
    """What each row adds to a class being favoured less on its own rows than on all.

    By any loss, a constant may beat a sound model of a rare class, or one whose classes
    were weighted. By this measure no constant scores, and only a reversed model loses.
    """
    shares = weights[:, np.newaxis] * target.values
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    favour = predicted - np.average(predicted, 0, weights)
    return -(shares * (favour + allowed)).sum(axis=1)


def extreme_target(target: Target, is_ignored: np.ndarray) -> list[Finding]:
    """`is_ignored` masks the features whose exchange changed nothing."""
    spread = np.ptp(target.values, axis=0).max()
    is_extreme = 0 < spread < _SMALL or spread > _LARGE
    message = (
        f"y varies by {spread:.0e}, and trees may find no split in such units, so an "
        "importance of 0 says nothing. Divide y by that number, and fit again."
    )
    return [Finding(message, ...)] if is_extreme and is_ignored.all() else []


def tiny_features(
    table: Table, feature_of: np.ndarray, is_ignored: np.ndarray, names: list[str]
) -> list[Finding]:
    if not is_ignored.any():
        return []
    columns = np.flatnonzero(is_ignored[feature_of])
    values = table.values[:, columns]
    if sparse.issparse(values):
        spreads = (values.max(axis=0) - values.min(axis=0)).toarray().ravel()
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            spreads = np.fmax.reduce(values) - np.fmin.reduce(values)
    # The gaps between neighbouring values count, and those are far below the range.
    is_tiny = (spreads > 0) & (spreads < 10 * _RESOLUTION)
    features = np.unique(feature_of[columns[is_tiny]]).tolist()
    message = (
        f"The features {list_names(names[j] for j in features)} vary too little for "
        "the trees to split on, so their importance of 0 says nothing. Put a "
        "StandardScaler before the model, and fit again."
    )
    return [Finding(message, features)] if features else []
