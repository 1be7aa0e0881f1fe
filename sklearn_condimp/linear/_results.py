"""What the linear measures return."""

from dataclasses import dataclass

import numpy as np

from .._results.base import Report
from .._runtime.exceptions import warn

METHOD_LABELS = {
    "lmg": "Contribution to R² (LMG)",
    "pmvd": "Contribution to R² (PMVD)",
    "first": "R² alone",
    "last": "Gain in R² when added last",
    "standardized_beta": "Standardized coefficient",
    "partial_correlation": "Partial correlation",
    "elastic_net": "Standardized elastic-net coefficient",
}


def percentile_interval(
    draws: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the central interval of each row of `draws`, (n_features, n_draws)."""
    # This rule has the nominal share between its bounds at any number of draws.
    tails = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.quantile(draws, tails, axis=1, method="weibull")
    return low, high


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelativeImportanceResult(Report):
    """The result of :func:`relative_importance`.

    After a bootstrap, :meth:`to_frame` has the 95% interval as ``ci_low`` and
    ``ci_high``.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        The names of the features or groups, in input order.
    importances_mean : ndarray of shape (n_features,)
        The measure on all rows. It is not a mean over resamples.
    method : str
        The measure's name.
    r2 : float
        The R² of the model with all features, on the rows it was fitted to.
    bootstrap_importances : ndarray of shape (n_features, n_resamples)
        The measure on each resample that had a fit.
    alpha, l1_ratio : float or None
        The elastic net's penalty, as given or tuned. None for the other measures.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> from sklearn_condimp.linear import relative_importance
    >>> result = relative_importance(*make_reading_skills(random_state=0))
    >>> bool(abs(result.importances_mean.sum() - result.r2) < 1e-12)
    True
    """

    method: str
    r2: float
    bootstrap_importances: np.ndarray
    alpha: float | None
    l1_ratio: float | None

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return METHOD_LABELS[self.method]

    @property
    def _by_magnitude(self) -> bool:
        return True  # a measure here is a coefficient, or else never negative

    def confidence_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the percentile bootstrap interval of each importance.

        For a measure that is never negative, the interval excludes 0 even for a
        useless feature. It is then no test of whether the feature matters.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : ndarray of shape (n_features,)
            The bounds. They are NaN unless `n_bootstrap` was set.

        Examples
        --------
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> from sklearn_condimp.linear import relative_importance
        >>> X, y = make_reading_skills(random_state=0)
        >>> result = relative_importance(X, y, n_bootstrap=200, random_state=0)
        >>> low, high = result.confidence_interval(0.9)
        >>> (low < result.importances_mean) & (result.importances_mean < high)
        array([ True,  True,  True])
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, got {level}.")
        n_features, n_resamples = self.bootstrap_importances.shape
        if not n_resamples:
            return np.full(n_features, np.nan), np.full(n_features, np.nan)
        if not self._resolves(level):
            warn(
                f"{n_resamples} resamples are too few for a {100 * level:g}% interval, "
                "so it is too narrow. Raise n_bootstrap."
            )
        return percentile_interval(self.bootstrap_importances, level)

    def _resolves(self, level: float) -> bool:
        return (self.bootstrap_importances.shape[1] + 1) * (1 - level) > 2 - 1e-9

    def _columns(self) -> dict[str, np.ndarray]:
        if not self._resolves(0.95):
            return {}
        low, high = self.confidence_interval()
        return {"ci_low": low, "ci_high": high}

    def _summary(self) -> str:
        summary = f"method={self.method!r}, r2={self.r2:.4g}"
        if self.alpha is not None:
            summary += f", alpha={self.alpha:.4g}, l1_ratio={self.l1_ratio:g}"
        return summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DominanceResult(Report):
    """The result of :func:`dominance_analysis`.

    :meth:`to_frame` counts the features that each one dominates, in the columns
    ``n_complete``, ``n_conditional`` and ``n_general``.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        The names of the features or groups, in input order.
    importances_mean : ndarray of shape (n_features,)
        The general dominance weights. They equal LMG, and sum to `r2`.
    r2 : float
        The R² of the model with all features.
    gains_by_size : ndarray of shape (n_features, n_features)
        At ``[j, k]``, the mean gain in R² when feature ``j`` joins ``k`` others.
    complete, conditional, general : ndarray of shape (n_features, n_features)
        True at ``[i, j]`` if feature ``i`` dominates feature ``j`` in that sense.
        Where neither dominates, ``[i, j]`` and ``[j, i]`` are both False.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> from sklearn_condimp.linear import dominance_analysis
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> result = dominance_analysis(X, y)
    >>> list(result.feature_names[result.complete[1]])  # What age dominates.
    ['native_speaker', 'shoe_size']
    """

    r2: float
    gains_by_size: np.ndarray
    complete: np.ndarray
    conditional: np.ndarray
    general: np.ndarray

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return "Contribution to R² (general dominance)"

    def _columns(self) -> dict[str, np.ndarray]:
        return {
            "n_complete": self.complete.sum(axis=1),
            "n_conditional": self.conditional.sum(axis=1),
            "n_general": self.general.sum(axis=1),
        }

    def _summary(self) -> str:
        return f"r2={self.r2:.4g}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitioningResult(Report):
    """The result of :func:`hierarchical_partitioning`.

    :meth:`to_frame` has the independent part as ``importance``, and ``joint``.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        The names of the features or groups, in input order.
    importances_mean : ndarray of shape (n_features,)
        The gain in log-likelihood, averaged over orderings. It sums to the full
        model's gain over the intercept alone.
    joint : ndarray of shape (n_features,)
        The gain as the only feature, minus the independent part. It is negative for
        a feature that helps more in company.
    family : str
        The kind of model.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> from sklearn_condimp.linear import hierarchical_partitioning
    >>> result = hierarchical_partitioning(*make_reading_skills(random_state=0))
    >>> bool(result.joint[2] > 0)  # Shoe size does better alone than beside age.
    True
    """

    joint: np.ndarray
    family: str

    @property
    def independent(self) -> np.ndarray:
        """The independent parts: another name for `importances_mean`."""
        return self.importances_mean

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return "Independent gain in log-likelihood"

    def _columns(self) -> dict[str, np.ndarray]:
        return {"joint": self.joint}

    def _summary(self) -> str:
        return f"family={self.family!r}"
