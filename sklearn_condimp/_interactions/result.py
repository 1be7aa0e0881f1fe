"""What `interaction_importance` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._data.features import list_names
from .._inputs.options import check_share
from .._results.importance import loss_in_words, loss_label
from .._results.plots.display import ImportanceDisplay
from .._results.table import (
    Printable,
    Table,
    format_intervals,
    format_numbers,
    format_pvalues,
    number_format,
)
from .._runtime.exceptions import import_extra
from .display import PairDisplay


def pair_name(first: str, second: str) -> str:
    """Return a pair's name, in characters that any terminal can print."""
    return f"{first} * {second}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InteractionResult(Printable):
    """Pairs of features, in the order given or else by p-value and importance.

    Attributes
    ----------
    first, second : ndarray of shape (n_pairs,)
        The names of each pair's features.
    importances_mean : ndarray of shape (n_pairs,)
        The loss that the model suffers without the pair's joint part.
    importance_intervals : ndarray of shape (n_pairs, 2)
        Their 95% intervals, stretched down to 0 unless the pair is significant. They
        are NaN for a score that has no value per row.
    estimates : ndarray of shape (n_pairs,)
        The coefficient of the pair's product: by how much the slope of one feature
        changes per unit of the other, or from one level of it to another.
    estimate_intervals : ndarray of shape (n_pairs, 2)
        Their 95% intervals. They do not allow for the search or for the choice of a
        contrast, and are too short where a few rows carry the product.
    contrasts : ndarray of shape (n_pairs,)
        The levels that the estimate compares, or "" for two numbers. Of several, it
        is the clearest contrast with the commonest level.
    scales : ndarray of shape (n_pairs,)
        What the estimate is in: y, or the log-odds of one class against another.
    pvalues : ndarray of shape (n_pairs,)
        For no interaction of any shape, given the other leading pairs. They are valid
        for a pair that was named before the data were seen.
    pvalues_adjusted : ndarray of shape (n_pairs,)
        The same, adjusted for all ``n_candidates``.
    is_reliable : ndarray of shape (n_pairs,)
        False where the numbers may mislead.
    reasons : ndarray of shape (n_pairs,)
        Why a pair is marked, or "".
    n_candidates : int
        The pairs that were named, or else all that the search could have chosen.
    scoring : str
        The scoring as resolved.
    curves : dict
        By pair of names, the arrays behind :meth:`curve`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import interaction_importance
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> y = 2 * X[:, 0] * X[:, 1] + X[:, 2] ** 2
    >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
    >>> interaction_importance(forest, X, y, pairs=[(0, 1)]).estimates.round(2)
    array([2.])
    """

    first: np.ndarray
    second: np.ndarray
    importances_mean: np.ndarray
    importance_intervals: np.ndarray
    estimates: np.ndarray
    estimate_intervals: np.ndarray
    contrasts: np.ndarray
    scales: np.ndarray
    pvalues: np.ndarray
    pvalues_adjusted: np.ndarray
    is_reliable: np.ndarray
    reasons: np.ndarray
    n_candidates: int
    scoring: str
    curves: dict[tuple[str, str], dict[str, Any]]

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return loss_label(self.scoring)

    @property
    def _names(self) -> list[str]:
        return list(map(pair_name, self.first, self.second))

    def significant(self, alpha: float = 0.05) -> list[tuple[str, str]]:
        """List the pairs whose adjusted p-value is at most ``alpha``.

        Parameters
        ----------
        alpha : float, default=0.05
            The chance that any pair is wrongly listed.

        Returns
        -------
        list of tuple
            The names of each pair's features. See ``is_reliable`` for any marks.
        """
        check_share(alpha, "alpha")
        kept = self.pvalues_adjusted <= alpha
        return list(zip(self.first[kept], self.second[kept], strict=True))

    def to_frame(self) -> Any:
        """Make a table with a row per pair.

        Returns
        -------
        pandas.DataFrame
            The attributes as columns, with the ends of each interval beside it.
        """
        return import_extra("pandas", "pandas").DataFrame(
            {
                "first": self.first,
                "second": self.second,
                "importance": self.importances_mean,
                "ci_low": self.importance_intervals[:, 0],
                "ci_high": self.importance_intervals[:, 1],
                "estimate": self.estimates,
                "estimate_low": self.estimate_intervals[:, 0],
                "estimate_high": self.estimate_intervals[:, 1],
                "contrast": self.contrasts,
                "scale": self.scales,
                "pvalue": self.pvalues,
                "pvalue_adjusted": self.pvalues_adjusted,
                "is_reliable": self.is_reliable,
                "reason": self.reasons,
            }
        )

    def curve(self, feature: str, by: str) -> Bunch:
        """Give the effect of one feature at a few values of the other.

        Parameters
        ----------
        feature, by : str
            The names of one of the pairs, in either order.

        Returns
        -------
        Bunch
            ``values`` of ``feature``, and the values of ``by`` that they are ``at``.
            ``estimate``, ``ci_low`` and ``ci_high`` have the shape
            (len(at), len(values)). They are both features' effect together, from its
            mean over the rows, in ``scale``. They are NaN where no rows lie, or where
            the other features determine one of the two.
        """
        if not (isinstance(feature, str) and isinstance(by, str)) or (
            (feature, by) not in self.curves
        ):
            raise ValueError(
                f"The result has no pair of {feature!r} and {by!r}. Use the names in "
                f"one of {list_names(self._names)}, or compute it with pairs=."
            )
        curve = self.curves[feature, by]
        estimate, low, high = curve["band"].copy()
        return Bunch(
            values=np.array(curve["values"]),
            at=np.array(curve["at"]),
            estimate=estimate,
            ci_low=low,
            ci_high=high,
            scale=curve["scale"],
            unit=curve["unit"],
            at_unit=self.curves[by, feature]["unit"],
        )

    def plot(self, *, ax: Any = None) -> ImportanceDisplay:
        """Draw the leading pairs' importances, with their intervals.

        A point is filled where the adjusted p-value is under 0.05.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ImportanceDisplay
            The display, already drawn.
        """
        return ImportanceDisplay(
            feature_names=self._names,
            importances=self.importances_mean,
            intervals=[self.importance_intervals.T],
            level=0.95,
            labels=[f"{self.label} without the joint part"],
            pvalues=self.pvalues_adjusted,
            is_reliable=self.is_reliable,
            by_magnitude=False,
        ).plot(ax)

    def plot_pair(self, feature: str, by: str, *, ax: Any = None) -> PairDisplay:
        """Draw the effect of one feature at a few values of the other, with bands.

        Parameters
        ----------
        feature, by : str
            The feature along the axis, and the one whose values get a curve each.
        ax : matplotlib Axes or None, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        PairDisplay
            The display, already drawn.
        """
        return PairDisplay(self.curve(feature, by), feature, by).plot(ax=ax)

    def _table(self) -> Table:
        sizes, scales = self.importances_mean, set(self.scales)
        spec, (low, high) = number_format(sizes), self.importance_intervals.T
        several = [f" ({scale})" * (len(scales) > 1) for scale in self.scales]
        scale = self.scales[0] if len(scales) == 1 else "the log-odds"
        return Table(
            f"{loss_in_words(self.scoring)} without a pair's joint part\n"
            f"Significant: {len(self.significant())} of {self.n_candidates:,} pairs. "
            f"An estimate is the product's effect on {scale}.",
            self._names,
            {
                "importance": format_numbers(sizes, spec),
                "95% interval": format_intervals(low, high, spec),
                "adjusted p": format_pvalues(self.pvalues_adjusted),
                "estimate": format_numbers(self.estimates),
            },
            {
                "for": [
                    (a + b).strip()
                    for a, b in zip(self.contrasts, several, strict=True)
                ],
                "unreliable because": self.reasons,
            },
            np.lexsort([-sizes, self.pvalues_adjusted]),
        )
