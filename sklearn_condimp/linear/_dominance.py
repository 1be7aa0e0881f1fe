"""Azen and Budescu's dominance analysis."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.features import FeatureGroups
from ._least_squares import fit_least_squares, read_sample
from ._results import DominanceResult
from ._subsets import (
    MAX_FEATURES,
    check_feature_count,
    count_features,
    gains_by_size,
    tabulate_lost_r2,
)

# Gains in R² this close are equal, so that rounding never decides a tie.
_TIE = 1e-10


def dominance_analysis(
    X: Any,
    y: ArrayLike,
    *,
    feature_groups: FeatureGroups | None = None,
    sample_weight: ArrayLike | None = None,
) -> DominanceResult:
    """Find which features add more R² than which, over all linear submodels.

    One feature dominates another *completely* if it adds more to every subset of the
    rest, *conditionally* if it adds more on average at every size of subset, and
    *generally* if the mean of those averages is larger. Each kind implies the next.
    Ties are allowed, as long as not all comparisons are ties.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_columns)
        Numbers, with no missing value, and no constant or collinear columns. At most
        24 features or groups, and at least ``n_columns + 2`` rows.
    y : array-like of shape (n_samples,)
        The target.
    feature_groups : dict, default=None
        ``{name: [columns]}``, by name or position. A group enters a model as a whole,
        and gets one importance. It may hold all the dummies of a category.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the least-squares fits. Their scale does not matter.

    Returns
    -------
    DominanceResult
        The three relations. Its importances, the general dominance weights, equal LMG.

    See Also
    --------
    relative_importance : LMG with bootstrap intervals, and other measures.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> from sklearn_condimp.linear import dominance_analysis
    >>> X, y = make_reading_skills(random_state=0)
    >>> result = dominance_analysis(X, y)
    >>> result.complete[1]  # Age dominates both other features.
    array([ True, False,  True])
    """
    sample = read_sample(X, y, feature_groups, sample_weight)
    check_feature_count(len(sample.features), MAX_FEATURES, "dominance_analysis")
    fit = fit_least_squares(sample)
    lost_r2 = tabulate_lost_r2(fit)
    gains = gains_by_size(lost_r2)
    importances = gains.mean(axis=1)
    return DominanceResult(
        feature_names=np.array(sample.features.names, dtype=object),
        importances_mean=importances,
        r2=fit.r2,
        gains_by_size=gains,
        complete=_dominates(_largest_leads(lost_r2)),
        conditional=_dominates((gains[:, None] - gains).max(axis=2)),
        general=_dominates(importances[:, None] - importances),
    )


def _dominates(leads: np.ndarray) -> np.ndarray:
    """Tell at [i, j] whether i leads j somewhere, and j leads i nowhere."""
    return (leads > _TIE) & (leads.T <= _TIE)


def _largest_leads(lost_r2: np.ndarray) -> np.ndarray:
    """Return at [i, j] the most by which i adds more than j to any other subset."""
    n_features = count_features(lost_r2)
    leads = np.zeros((n_features, n_features))
    for i, j in combinations(range(n_features), 2):
        cube = lost_r2.reshape(-1, 2, 2 ** (j - i - 1), 2, 2**i)
        lead = cube[:, 1, :, 0] - cube[:, 0, :, 1]
        leads[i, j], leads[j, i] = lead.max(), -lead.min()
    return leads
