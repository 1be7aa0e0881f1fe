"""Where no donor is close, exchange residuals in place of values."""

import numpy as np

from .index import Index
from .learners.encoding import Encoding

_MAX_LEVERAGE = 0.5  # columns per row; with more, least squares leaves too little


def fit_shifts(encoding: Encoding, own: np.ndarray, index: Index) -> np.ndarray:
    """The `own` columns less their residuals, on their own scale: (len(own), n_rows).

    Least squares on the columns in use, and on the learner's prediction.
    """
    everything = slice(None)
    values = encoding.raw(own, everything)
    is_number = ~encoding.table.unordered & (encoding.n_levels > 1)
    numeric = index.columns[is_number[index.columns]]
    inputs = [index.components]
    if len(numeric) < _MAX_LEVERAGE * encoding.n_rows:
        inputs.append(encoding.raw(numeric, everything))
    if len(own) == 1:
        # The learner predicts normal scores. This takes them back to the raw scale.
        knots = np.sort(index.mean.targets[0]), np.sort(values[0])
        inputs.append(np.interp(index.mean.predicted[:1], *knots))
    design = np.concatenate(inputs)
    design = np.nan_to_num(design - np.nanmean(design, axis=1, keepdims=True))
    residuals = values - values.mean(axis=1, keepdims=True)
    if encoding.strata is not None:
        design, residuals = map(encoding.strata.deviations, (design, residuals))
    design = _orthonormal(design)
    residuals -= residuals @ design.T @ design
    # Fitting shrinks a residual by the root of 1 less its leverage.
    leverage = np.einsum("ij,ij->j", design, design)
    return values - residuals / np.sqrt(1 - leverage.clip(max=0.9))


def _orthonormal(values: np.ndarray) -> np.ndarray:
    """Centred variables as orthonormal ones, less any copies."""
    spreads = np.sqrt(np.einsum("ij,ij->i", values, values)).clip(1e-300)
    scaled = values / spreads[:, np.newaxis]
    variances, axes = np.linalg.eigh(scaled @ scaled.T)
    kept = variances > 1e-12  # the table holds 7 digits
    return (axes[:, kept] / np.sqrt(variances[kept])).T @ scaled
