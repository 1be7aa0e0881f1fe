"""The user's own regressor in place of the built-in one: `conditioning_estimator`."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._data.dataset import Partition
from .._regression.design import Design
from .._regression.solver import stack
from .index import Prediction, Task

_N_FOLDS = 5  # the usual choice in cross-fitting
_MAX_CELLS = 2**27  # a gigabyte, as the regressor gets dense float64


def cross_fit(regressor: Any, task: Task, seed: int) -> Prediction:
    """Predict each of a feature's columns or levels by clones of `regressor`."""
    design = task.design
    varies = any(design[j].n_levels > 1 for j in task.feature.tolist())
    columns = task.allowed if varies else task.allowed[:0]
    if design.n_rows * len(columns) > _MAX_CELLS:
        raise ValueError(
            f"conditioning_estimator takes a dense table of at most {_MAX_CELLS} "
            f"cells, got {design.n_rows} x {len(columns)}. Name fewer columns "
            "with condition_on, or leave it None."
        )
    targets = _as_numbers(design, task.feature, keeps_nan=True)
    is_known = ~np.isnan(targets)
    # Over all rows, so that what the strata explain counts as explained.
    spreads = np.nanstd(targets, axis=0)
    spreads[spreads <= 1e-12 * np.nanmax(np.abs(targets), axis=0)] = np.inf
    # Rows are exchanged within strata, so only slopes within them count.
    targets = _within(task.strata, targets)
    means = np.nanmean(targets, axis=0)
    predicted = np.tile(means, (design.n_rows, 1))
    if len(columns):
        allows_nan = get_tags(regressor).input_tags.allow_nan
        others = _within(task.strata, _as_numbers(design, columns, allows_nan))
        # A subject's rows stay in one fold.
        units = design.subjects.labels if design.subjects else np.arange(design.n_rows)
        folds = (
            np.random.default_rng(seed).permutation(units.max() + 1)[units] % _N_FOLDS
        )
        predicted = stack([_predict(regressor, others, t, folds) for t in targets.T])
    residuals = np.where(is_known, targets - predicted, 0) / spreads
    # The strata's means have taken their degrees of freedom from the residuals.
    n_means = len(task.strata.sizes) if task.strata else 1
    n_cells = np.count_nonzero(is_known & np.isfinite(spreads))
    n_free = n_cells * (1 - n_means / design.n_rows)
    predicted = (predicted - means) / spreads
    # As for the built-in regression, a lone column's gaps are a matter of its spread.
    has_gaps = targets.shape[1] == 1 and not is_known.all()
    return Prediction(
        predicted,
        residuals,
        is_known[:, 0] if has_gaps else None,
        columns,
        min(1.0, np.square(residuals).sum() / n_free) if n_free else 1.0,
        degrees=0.0,
        nonlinear=predicted if len(columns) else None,
    )


def _predict(
    regressor: Any, others: np.ndarray, target: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Predict each row from the other folds."""
    predicted = np.zeros(len(target))
    for fold in np.unique(folds):
        if (train := (folds != fold) & ~np.isnan(target)).any():
            model = clone(regressor).fit(others[train], target[train])
            predicted[folds == fold] = np.ravel(model.predict(others[folds == fold]))
    if not np.isfinite(predicted).all():
        raise ValueError(
            "conditioning_estimator predicted NaN or infinity. Use a regressor "
            "that gives a finite number for every row."
        )
    return predicted


def _within(strata: Partition | None, values: np.ndarray) -> np.ndarray:
    """Move every stratum's mean to that of all rows. NaN stays."""
    if strata is None:
        return values
    means = [strata.means(np.nan_to_num(v), 1.0 * ~np.isnan(v)) for v in values.T]
    return values - stack(means) + np.nanmean(values, axis=0)


def _as_numbers(design: Design, columns: np.ndarray, keeps_nan: bool) -> np.ndarray:
    """Return numbers as they are and categories as 0 or 1, in the table's order.

    Unless `keeps_nan`, NaN becomes the column's mean, and a flag comes last.
    """
    parts: list[np.ndarray] = []
    flags = []
    for j, values in zip(columns.tolist(), design.raw(columns).T, strict=True):
        is_missing = np.isnan(values)
        if design.table.unordered[j]:
            parts.append(design[j].linear > 0)
        elif is_missing.all():
            parts.append(np.zeros(len(values)))
        elif keeps_nan or not is_missing.any():
            parts.append(values)
        else:
            parts.append(np.where(is_missing, np.nanmean(values), values))
            flags.append(is_missing)
    return stack(parts + flags)
