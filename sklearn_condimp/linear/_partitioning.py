"""Chevan and Sutherland's hierarchical partitioning of a log-likelihood."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from scipy.special import expit, logit

from .._data.features import FeatureGroups, list_names
from ._least_squares import (
    EXACT_FIT,
    LeastSquares,
    RegressionData,
    fit_least_squares,
    read_sample,
)
from ._results import PartitioningResult
from ._subsets import MAX_FEATURES, check_feature_count, gains_by_size, tabulate_lost_r2

_FAMILIES = ("gaussian", "binomial", "poisson")

# Each subset needs an iterative fit on all the rows.
MAX_GLM_FEATURES = 15
_MAX_STEPS = 500


def hierarchical_partitioning(
    X: Any,
    y: ArrayLike,
    *,
    family: str = "gaussian",
    feature_groups: FeatureGroups | None = None,
    sample_weight: ArrayLike | None = None,
) -> PartitioningResult:
    """Split a model's gain in log-likelihood among its features.

    A feature's *independent* part is its gain averaged over all orderings of the
    features. Its *joint* part is its gain as the only feature, minus that.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_columns)
        Numbers, with no missing value, and no constant or collinear columns. At least
        ``n_columns + 2`` rows. At most 24 features or groups for ``"gaussian"``, and
        15 for the other families.
    y : array-like of shape (n_samples,)
        The target: numbers, any two labels, or counts, according to `family`. It is
        refused if X fits it exactly or separates it, as no finite fit then exists.
    family : {"gaussian", "binomial", "poisson"}, default="gaussian"
        Linear, logistic or log-linear regression, each with an intercept.
    feature_groups : dict, default=None
        ``{name: [columns]}``, by name or position. A group enters a model as a whole,
        and gets one importance. It may hold all the dummies of a category.
    sample_weight : array-like of shape (n_samples,), default=None
        How many times each row counts. Doubling the weights doubles every gain.

    Returns
    -------
    PartitioningResult
        The independent and joint parts. Its importances are the independent ones.

    See Also
    --------
    relative_importance : Split R² in the same way, with ``method="lmg"``.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_mixed_cardinality
    >>> from sklearn_condimp.linear import hierarchical_partitioning
    >>> X, y = make_mixed_cardinality(500, relevance=0.3, as_frame=True, random_state=0)
    >>> result = hierarchical_partitioning(X, y, family="binomial")
    >>> result.to_frame()["importance"].idxmax()
    'levels_2'
    """
    if family not in _FAMILIES:
        raise ValueError(
            f"family must be one of {list_names(_FAMILIES)}, got {family!r}."
        )
    sample = read_sample(
        X, y, feature_groups, sample_weight, binary=family == "binomial"
    )
    check_feature_count(
        len(sample.features),
        MAX_FEATURES if family == "gaussian" else MAX_GLM_FEATURES,
        f"hierarchical_partitioning with family={family!r}",
    )
    if family == "poisson" and (sample.y < 0).any():
        raise ValueError(
            "family='poisson' needs counts, but y has negative values. Use "
            "family='gaussian'."
        )
    # Every family needs this fit's checks of rank, and its standardized columns.
    fit = fit_least_squares(sample)
    gains = gains_by_size(
        _tabulate_gaussian_losses(sample, fit)
        if family == "gaussian"
        else tabulate_glm_losses(sample, fit, family)
    )
    independent = gains.mean(axis=1)
    return PartitioningResult(
        feature_names=np.array(sample.features.names, dtype=object),
        importances_mean=independent,
        joint=gains[:, 0] - independent,
        family=family,
    )


def _tabulate_gaussian_losses(sample: RegressionData, fit: LeastSquares) -> np.ndarray:
    """Return minus each subset's profile log-likelihood, up to a constant."""
    if fit.residual < EXACT_FIT:
        needed = np.flatnonzero(fit.gains_last() > EXACT_FIT)
        names = sample.features.quote(needed)
        raise ValueError(
            f"y is an exact linear function of {names or 'X'}, so its log-likelihood "
            "is infinite. Remove a feature that restates y, or use relative_importance."
        )
    return sample.weights.sum() / 2 * np.log(tabulate_lost_r2(fit) + fit.residual)


def tabulate_glm_losses(
    sample: RegressionData, fit: LeastSquares, family: str
) -> np.ndarray:
    """Return minus the log-likelihood of every subset, up to a constant."""
    design = np.column_stack([fit.X, np.ones(len(sample.y))])
    _check_separation(design, sample, fit.blocks, family)
    total = sample.weights.sum()
    weights = sample.weights / total
    # Poisson gains are proportional to the unit of y. At mean 1, one tolerance serves.
    unit = weights @ sample.y if family == "poisson" else 1.0
    y = sample.y / unit

    losses = np.empty(2 ** len(fit.blocks))
    coefficients = np.zeros((len(losses), design.shape[1]))
    coefficients[0, -1] = 0.0 if family == "poisson" else logit(weights @ y)
    for subset in range(len(losses)):
        members = [j for j in range(len(fit.blocks)) if subset >> j & 1]
        columns = _columns(fit.blocks, members)
        # Start from the fit with one feature less, which came earlier.
        start = coefficients[subset & (subset - 1), columns]
        solution = _minimize(design[:, columns], y, weights, start, family)
        if solution is None:
            names = sample.features.quote(members)
            raise ValueError(
                f"The {family} fit on {names} did not converge. Look for extreme "
                "values in those features, or for a near separation of y by them."
            )
        coefficients[subset, columns], losses[subset] = solution
    return losses * total * unit


def _columns(blocks: list[np.ndarray], members: list[int]) -> np.ndarray:
    """Return the design's columns for these features, and its intercept."""
    return np.concatenate([*(blocks[j] for j in members), [-1]])


def _loss(eta: np.ndarray, y: np.ndarray, weights: np.ndarray, family: str) -> float:
    # A step that overflows has an infinite loss, and is then shortened.
    with np.errstate(over="ignore"):
        if family == "poisson":
            return float(weights @ (np.expm1(eta) - y * eta))
        return float(weights @ (np.logaddexp(0, eta) - y * eta))


def _minimize(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, beta: np.ndarray, family: str
) -> tuple[np.ndarray, float] | None:
    """Return the coefficients and the loss, or None if Newton's method fails.

    scikit-learn's solver takes longer to set up than this takes to finish, and there
    are up to 2**15 fits.
    """
    eta = X @ beta
    loss = _loss(eta, y, weights, family)
    for _ in range(_MAX_STEPS):
        mean = np.exp(eta) if family == "poisson" else expit(eta)
        variance = mean if family == "poisson" else mean * (1 - mean)
        gradient = (weights * (y - mean)) @ X
        try:
            step = np.linalg.solve((X.T * (weights * variance)) @ X, gradient)
        except np.linalg.LinAlgError:
            return None
        # Twice the fall in loss that the step promises.
        promise = gradient @ step
        if abs(promise) < 1e-18:
            return beta, loss
        for _ in range(60):
            eta = X @ (beta + step)
            trial = _loss(eta, y, weights, family)
            if trial < loss:
                break
            if abs(promise) < 1e-11:
                # The loss no longer falls, and only rounding is left to gain.
                return beta, loss
            step /= 2
        else:
            return None
        beta, loss = beta + step, trial
    return None


def _check_separation(
    design: np.ndarray, sample: RegressionData, blocks: list[np.ndarray], family: str
) -> None:
    """Refuse data with no finite fit. If all features have one, so has any subset."""
    # The way in which each row's linear predictor can run off without fitting worse.
    signs = 2 * sample.y - 1 if family == "binomial" else -1.0 * (sample.y == 0)
    members = list(range(len(blocks)))
    if not _separates(design, signs):
        return
    for j in range(len(blocks)):
        others = [k for k in members if k != j]
        if _separates(design[:, _columns(blocks, others)], signs):
            members = others
    names = sample.features.quote(members)
    outcome = "class" if family == "binomial" else "zero count"
    raise ValueError(
        f"y is separated by {names}: the {outcome} of some or all rows is predicted "
        f"perfectly, so the {family} model has no finite fit. Remove one of those "
        "features, or merge its rare levels. A value that dwarfs the rest of its "
        "column, such as a code for missing, can also cause this."
    )


def _separates(design: np.ndarray, signs: np.ndarray) -> bool:
    """Tell whether some linear predictor moves rows their own way, and none back."""
    free = signs != 0
    if not free.any():
        return False
    size = np.sqrt(len(signs))
    basis = np.linalg.qr(design)[0] * size
    margins = signs[free, None] * basis[free]
    solution = linprog(
        -margins.sum(axis=0),
        A_ub=-margins,
        b_ub=np.zeros(len(margins)),
        A_eq=basis[~free],
        b_eq=np.zeros(len(basis) - len(margins)),
        bounds=(-1, 1),
    )
    if not solution.success:
        raise ValueError(
            f"Could not tell whether y is separated ({solution.message}). Look for "
            "extreme values in X."
        )
    # In this basis the optimum is either 0 or at least `size`, never close to call.
    return bool(-solution.fun > size / 2)
