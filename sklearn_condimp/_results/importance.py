"""What the importance functions return."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit
from scipy.stats import false_discovery_control

from .._inputs.options import check_share
from .._losses import LOSSES
from .._migrations import upgraded
from .base import Report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImportanceResult(Report):
    """Permutation importances, with one entry per feature or group, in input order.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        Column or group names, or ``x0``, ``x1``, ...
    importances_mean : ndarray of shape (n_features,)
        The importance: the loss after permuting minus the loss before.
    importances : ndarray of shape (n_features, n_parts)
        Its parts, whose mean it is: one per tree, per repeat for
        ``aggregate="forest"``, or per fold with ``cv``. Where rows are weighed, or
        folds differ in size, each part is scaled by its share of the weight.
    standard_errors : ndarray of shape (n_features,)
        The sampling error over rows, or over ``groups``, for the model as fitted.
        NaN for a scorer that reads more than predictions.
    pvalues : ndarray of shape (n_features,)
        Tests that the feature tells nothing about y beyond those that it is
        conditioned on. NaN likewise.
    conditioned_on : dict
        For each name, the names that it was conditioned on. For ``"party"`` and
        ``"permimp"``: in at least half of the trees that split on it.
    redundancy : ndarray of shape (n_features,)
        The share of the feature that its conditioning set explains, from 0 to 1.
    permuted_fraction : ndarray of shape (n_features,)
        The share of rows that received another row's value. It is 0 for a feature
        that was never exchanged because no tree splits on it.
    is_reliable : ndarray of shape (n_features,)
        False where a check found that the importance and the p-value may be far off.
        A warning names the cause and a remedy. True is no proof of the contrary.
    feature_groups : dict
        The columns of each entry that is a group, as ``feature_groups`` takes them.
    degrees_of_freedom : int
        The rows or groups behind the standard errors, less one. Copies of a row count
        once.
    scoring, conditioning, aggregate : str
        The settings, as resolved. A ``loss`` named f is the scoring ``"neg_f"``.
    segments : dict or None
        If ``segments`` was given, an ImportanceResult for each label.
    row_importances : ndarray of shape (n_features, n_samples) or None
        With ``per_row=True``, the loss that each row gains. It is NaN for a row that
        was never judged. The others' weighted mean is `importances_mean`.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import conditional_permutation_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> result = conditional_permutation_importance(forest, X, y, random_state=0)
    >>> result.conditioned_on["shoe_size"]
    ['age']
    >>> low, high = result.confidence_interval(0.95)
    >>> result.feature_names[low > 0].tolist()
    ['native_speaker', 'age']
    """

    importances: np.ndarray
    standard_errors: np.ndarray
    pvalues: np.ndarray
    conditioned_on: dict[str, list[str]]
    redundancy: np.ndarray
    permuted_fraction: np.ndarray
    is_reliable: np.ndarray
    feature_groups: dict[str, list[str]] = field(default_factory=dict)
    degrees_of_freedom: int
    scoring: str
    conditioning: str
    aggregate: str
    segments: "dict[Hashable, ImportanceResult] | None" = None
    row_importances: np.ndarray | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(ImportanceResult, state))

    @property
    def importances_std(self) -> np.ndarray:
        """The spread of `importances`. It is not an error bar."""
        return self.importances.std(axis=1)

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        if loss := LOSSES.get(self.scoring):
            return loss.label
        if self.scoring.startswith("neg_"):
            return f"Increase in {self.scoring.removeprefix('neg_')}"
        return f"Decrease in {self.scoring}"

    def confidence_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give a two-sided interval for each importance.

        It covers the error of having only these rows to judge the model on. It does
        not cover what a refit would change, nor any inexactness of the conditioning.
        The p-value guards against more than the standard error does, so the interval
        is stretched down to 0 unless the p-value is below ``(1 - level) / 2``.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : ndarray of shape (n_features,)
            The ends of the intervals.
        """
        check_share(level, "level")
        margin = (
            stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.standard_errors
        )
        low = self.importances_mean - margin
        is_significant = self.pvalues < (1 - level) / 2
        low = np.where(is_significant, low, low.clip(max=0))
        return low, self.importances_mean + margin

    def _adjusted_pvalues(self) -> np.ndarray:
        if np.isnan(self.pvalues).any():
            return np.full(len(self.pvalues), np.nan)
        return np.atleast_1d(false_discovery_control(self.pvalues))

    def _columns(self) -> dict[str, Any]:
        low, high = self.confidence_interval()
        return {
            "standard_error": self.standard_errors,
            "ci_low": low,
            "ci_high": high,
            "pvalue": self.pvalues,
            "pvalue_adjusted": self._adjusted_pvalues(),
            "is_reliable": self.is_reliable,
            "redundancy": self.redundancy,
            "permuted_fraction": self.permuted_fraction,
            "conditioned_on": [self.conditioned_on[n] for n in self.feature_names],
        }

    def _printed_columns(self) -> dict[str, np.ndarray]:
        return {
            "standard_error": self.standard_errors,
            "pvalue": self.pvalues,
            "pvalue_adjusted": self._adjusted_pvalues(),
            "redundancy": self.redundancy,
            "reliable": self.is_reliable,
        }

    def _summary(self) -> str:
        return (
            f"scoring={self.scoring!r}, conditioning={self.conditioning!r}, "
            f"aggregate={self.aggregate!r}"
        ) + (f", {len(self.segments)} segments" if self.segments else "")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImpurityResult(Report):
    """Impurity importances corrected with out-of-bag rows, in input order.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        Column names, or ``x0``, ``x1``, ...
    importances_mean : ndarray of shape (n_features,)
        The mean over trees. It is not normalized, and may be negative.
    importances : ndarray of shape (n_features, n_trees)
        The importance in each tree.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import oob_impurity_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(random_state=0)
    >>> forest = RandomForestRegressor(n_estimators=50, random_state=0).fit(X, y)
    >>> oob_impurity_importance(forest, X, y).importances.shape
    (3, 50)
    """

    importances: np.ndarray

    @property
    def importances_std(self) -> np.ndarray:
        """The spread over trees. It is not an error bar."""
        return self.importances.std(axis=1)

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return "Decrease in impurity, out-of-bag"

    def _columns(self) -> dict[str, Any]:
        return {}

    def _summary(self) -> str:
        return f"{self.importances.shape[1]} trees"
