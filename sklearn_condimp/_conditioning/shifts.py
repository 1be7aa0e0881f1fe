"""Where no donor is close, exchange residuals in place of values."""

import numpy as np

from .index import Index
from .learners.encoding import Encoding

_MAX_LEVERAGE = 0.5  # columns per row; with more, least squares leaves too little


def fit_shifts(encoding: Encoding, feature: np.ndarray, index: Index) -> np.ndarray:
    """The `feature`'s raw columns less their residuals: (n_columns, n_rows).

    Least squares on the columns in use, and on the learner's prediction.
    """
    everything = slice(None)
    values = encoding.raw(feature, everything)
    is_number = ~encoding.table.unordered & (encoding.n_levels > 1)
    numeric = index.columns[is_number[index.columns]]
    inputs = [index.components]
    if len(numeric) < _MAX_LEVERAGE * encoding.n_rows:
        inputs.append(encoding.raw(numeric, everything))
    if len(feature) == 1:
        # The learner predicts normal scores. This takes them back to the raw scale.
        knots = np.sort(index.mean.targets[0]), np.sort(values[0])
        inputs.append(np.interp(index.mean.predicted[:1], *knots))
    design = np.concatenate(inputs)
    design = np.nan_to_num(design - np.nanmean(design, axis=1, keepdims=True))
    residuals = values - values.mean(axis=1, keepdims=True)
    if encoding.strata is not None:
        design, residuals = map(encoding.strata.deviations, (design, residuals))
    design /= np.linalg.norm(design, axis=1, keepdims=True).clip(1e-300)
    # The cut-off drops copies: the table holds 7 digits.
    solver = np.linalg.pinv(design @ design.T, 1e-12, hermitian=True) @ design
    residuals -= residuals @ solver.T @ design
    # Fitting shrinks a residual by the root of 1 less its leverage.
    leverage = np.einsum("ij,ij->j", solver, design)
    return values - residuals / np.sqrt(1 - leverage.clip(max=0.9))
