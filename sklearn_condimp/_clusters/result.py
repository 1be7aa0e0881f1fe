"""What `cluster_importance` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.features import joint_name
from .._runtime.extras import import_extra
from .display import ClusterDisplay
from .linkage import leaves

_REPR_ROWS = 30  # about a screen


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClusterResult:
    """The clusters of features that were tested, from the root downwards.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        The leaves of the dendrogram, in input order.
    linkage : ndarray of shape (n_features - 1, 4)
        The dendrogram, in SciPy's form.
    nodes : ndarray of shape (n_tested,)
        Each cluster's number in it: a feature's position, or ``n_features`` plus a row
        of ``linkage``.
    importances_mean : ndarray of shape (n_tested,)
        The loss that exchanging the whole cluster adds, given all other features.
    standard_errors : ndarray of shape (n_tested,)
        Their sampling errors.
    pvalues : ndarray of shape (n_tested,)
        Each cluster's own p-value.
    pvalues_adjusted : ndarray of shape (n_tested,)
        That divided by the cluster's share of the features, and at least its parent's.
        A cluster is significant if this is at most ``alpha``.
    is_smallest : ndarray of shape (n_tested,)
        Whether the cluster is significant and none of its parts is.
    is_reliable : ndarray of shape (n_tested,)
        False where the importance and the p-value may be far off.
    alpha : float
        The family-wise error rate.
    scoring, label : str
        The scoring as resolved, and what the importances measure.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import cluster_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(500, as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> result = cluster_importance(forest, X, y, random_state=0)
    >>> result.clusters
    [['age'], ['native_speaker']]
    >>> result.members[0]
    ['native_speaker', 'age', 'shoe_size']
    """

    feature_names: np.ndarray
    linkage: np.ndarray
    nodes: np.ndarray
    importances_mean: np.ndarray
    standard_errors: np.ndarray
    pvalues: np.ndarray
    pvalues_adjusted: np.ndarray
    is_smallest: np.ndarray
    is_reliable: np.ndarray
    alpha: float
    scoring: str
    label: str

    @property
    def members(self) -> list[list[str]]:
        """The features of each tested cluster, in input order."""
        return [
            self.feature_names[sorted(leaves(self.linkage, node))].tolist()
            for node in self.nodes
        ]

    @property
    def clusters(self) -> list[list[str]]:
        """The smallest significant clusters, the most important first."""
        members = self.members
        return [members[k] for k in self._reported()]

    def _reported(self) -> np.ndarray:
        order = np.argsort(-self.importances_mean, kind="stable")
        return order[self.is_smallest[order]]

    def to_frame(self) -> Any:
        """Make a table with a row per tested cluster, from the root downwards.

        Returns
        -------
        pandas.DataFrame
            Indexed by a short name. ``features`` lists each cluster in full.
        """
        pandas, members = import_extra("pandas", "pandas"), self.members
        return pandas.DataFrame(
            {
                "importance": self.importances_mean,
                "standard_error": self.standard_errors,
                "pvalue": self.pvalues,
                "pvalue_adjusted": self.pvalues_adjusted,
                "is_significant": self.pvalues_adjusted <= self.alpha,
                "is_smallest": self.is_smallest,
                "is_reliable": self.is_reliable,
                "n_features": list(map(len, members)),
                "features": members,
            },
            index=pandas.Index(list(map(joint_name, members)), name="cluster"),
        )

    def plot(self, **kwargs: Any) -> ClusterDisplay:
        """Draw the dendrogram beside the importances.

        Parameters
        ----------
        **kwargs : dict
            Passed to :meth:`ClusterDisplay.plot`.

        Returns
        -------
        ClusterDisplay
            The display, already drawn.
        """
        return ClusterDisplay(self).plot(**kwargs)

    def __repr__(self) -> str:
        members, reported = self.members, self._reported()
        lines = [
            f"ClusterResult: {len(reported)} smallest significant of {len(members)} "
            f"tested clusters, alpha={self.alpha:g}, scoring={self.scoring!r}"
        ]
        if len(reported):
            lines.append("importance  pvalue_adjusted  features")
        for k in reported[:_REPR_ROWS]:
            lines.append(
                f"{self.importances_mean[k]:10.4g}{self.pvalues_adjusted[k]:17.2g}  "
                + joint_name(members[k])
                + ("" if self.is_reliable[k] else "  (unreliable)")
            )
        if len(reported) > _REPR_ROWS:
            lines.append(f"... and {len(reported) - _REPR_ROWS} more: see to_frame()")
        return "\n".join(lines)
