"""Folds within which a feature hardly varies."""

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from .._data.features import list_names
from .._exceptions import warn
from .._result import ImportanceResult
from .diagnostics import MIN_PERMUTED_FRACTION
from .measure import Study

_MIN_SPREAD_IN_FOLDS = 0.5  # of a column's variance; importances shrink with it
_BY_CHANCE = 1e-5


def warn_about_narrow_folds(study: Study, result: ImportanceResult) -> None:
    """Values are exchanged within a fold, so what differs between folds goes unseen."""
    if study.folds[0].rows.borrows:
        return
    moments = []
    for fold in study.folds:
        values = study.table.values[fold.rows.held_out].astype(np.float64)
        counts = np.full(values.shape[1], values.shape[0])
        if sparse.issparse(values):
            values = sparse.csr_array(values)
        else:
            counts = np.isfinite(values).sum(axis=0)
            values[~np.isfinite(values)] = 0
        moments.append((counts, values.sum(axis=0), (values**2).sum(axis=0)))
    counts, sums, squares = np.array(moments).transpose(1, 0, 2)
    n_rows, n_folds = counts.sum(axis=0), (counts > 0).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        within = np.maximum(np.nansum(squares - sums**2 / counts, axis=0), 0)
        total = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / n_rows
        variance = within / (n_rows - n_folds)
        ratio = (total - within) / (n_folds - 1) / variance
        narrow = (
            (total > 1e-13 * squares.sum(axis=0))
            & (variance < _MIN_SPREAD_IN_FOLDS * total / (n_rows - 1))
            & (fdtrc(n_folds - 1, n_rows - n_folds, ratio) < _BY_CHANCE)
        )
    features = np.unique(study.features.of_column[narrow])
    # The others are unused, or have a warning of their own.
    moved = result.permuted_fraction[features] >= MIN_PERMUTED_FRACTION
    if len(names := result.feature_names[features[moved]]):
        warn(
            f"The features {list_names(names)} vary little within the folds of cv, "
            "where values are exchanged, so their importance is too low. Shuffle "
            "sorted rows, as with KFold(shuffle=True), or put more groups in a fold."
        )
