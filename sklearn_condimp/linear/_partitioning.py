"""Chevan and Sutherland's hierarchical partitioning of a log-likelihood."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.features import FeatureGroups, list_names
from ._glm import MAX_GLM_FEATURES, tabulate_glm_losses
from ._inputs import Sample, read_sample
from ._least_squares import EXACT_FIT, LeastSquares, fit_least_squares
from ._results import PartitioningResult
from ._subsets import MAX_FEATURES, check_feature_count, gains_by_size, tabulate_lost_r2

_FAMILIES = ("gaussian", "binomial", "poisson")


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


def _tabulate_gaussian_losses(sample: Sample, fit: LeastSquares) -> np.ndarray:
    """Minus the log-likelihood of every subset at its own variance, plus a constant."""
    if fit.residual < EXACT_FIT:
        needed = np.flatnonzero(fit.gains_last() > EXACT_FIT)
        names = list_names(sample.features.names[j] for j in needed)
        raise ValueError(
            f"y is an exact linear function of {names or 'X'}, so its log-likelihood "
            "is infinite. Remove a feature that restates y, or use relative_importance."
        )
    return sample.weights.sum() / 2 * np.log(tabulate_lost_r2(fit) + fit.residual)
