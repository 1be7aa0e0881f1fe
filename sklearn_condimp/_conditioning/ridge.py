"""Ridge regression on arrays that hold one variable per line."""

import numpy as np

_PENALTIES = np.logspace(-5, 1.5, 14)  # in units of a term's variance


def ridge(design: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients, and each standardized target's cross-validated error.

    Generalized cross-validation picks the penalty, per target.
    """
    n_rows = design.shape[1]
    variances, axes = np.linalg.eigh((design @ design.T).astype(np.float64) / n_rows)
    variances = np.maximum(variances, 0)
    loadings = (targets @ design.T).astype(np.float64) @ axes / n_rows
    inverse = 1 / (variances + _PENALTIES[:, np.newaxis])
    explained = loadings**2 @ (inverse * (2 - variances * inverse)).T
    fitted_share = inverse @ variances / n_rows
    total = np.einsum("ij,ij->i", targets, targets)[:, np.newaxis] / n_rows
    errors = np.maximum(total - explained, 0) / np.maximum(1 - fitted_share, 0.5) ** 2
    # Near interpolation the error estimate breaks down.
    errors[:, :-1][:, fitted_share[:-1] > 0.5] = np.inf
    best = errors.argmin(axis=1)
    coefficients = (loadings * inverse[best]) @ axes.T
    return coefficients.astype(np.float32), errors.min(axis=1)


def fit(
    design: np.ndarray, targets: np.ndarray, present: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the `present` rows: coefficients, all rows' predictions, and errors."""
    if present is None:
        coefficients, errors = ridge(design, targets)
        return coefficients, coefficients @ design, errors
    design = design - design[:, present].mean(axis=1, keepdims=True)
    coefficients, errors = ridge(design[:, present], targets[:, present])
    return coefficients, coefficients @ design, errors * present.mean()
