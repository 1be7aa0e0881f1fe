"""What `relative_importance` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.options import check_share
from .._results.base import Report
from .._results.plots.display import ImportanceDisplay
from .._results.plots.layout import LITERAL
from ..linear._results import percentile_interval


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShareResult(Report):
    """The result of :func:`relative_importance`.

    :meth:`to_frame` has the share as ``importance``, its 95% interval as ``ci_low``
    and ``ci_high``, and the unique part as ``unique``.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        The names of the features or groups, in input order.
    importances_mean : ndarray of shape (n_features,)
        The shares. They sum to `r2`. None is negative.
    unique : ndarray of shape (n_features,)
        What is lost of `r2` without the feature, when all the others are known.
    method : str
        "shapley" or "proportional".
    r2 : float
        The model's R² on out-of-bag or held-out rows, or a classifier's Brier skill.
    score_name : str
        "R²" or "Brier skill". It is "calibrated Brier skill" if the probabilities had
        to be shifted to the classes' frequencies, as after a fit with class weights.
    n_subsets : int
        How many subsets of the features were evaluated.
    bootstrap_importances : ndarray of shape (n_features, n_resamples)
        The shares on each resample of the rows, and of the subsets if those are a
        sample.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import relative_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(random_state=0)
    >>> forest = RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    >>> result = relative_importance(forest, X, y, random_state=0)
    >>> bool(abs(result.importances_mean.sum() - forest.oob_score_) < 1e-9)
    True
    """

    unique: np.ndarray
    method: str
    r2: float
    score_name: str
    n_subsets: int
    bootstrap_importances: np.ndarray

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        method = "Shapley" if self.method == "shapley" else self.method
        return f"Contribution to {self.score_name} ({method})"

    def confidence_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the percentile bootstrap interval of each share.

        It allows for the sampling of the judged rows and of the subsets. The model is
        taken as it was fitted.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low, high : ndarray of shape (n_features,)
            The bounds.

        Examples
        --------
        >>> from sklearn.ensemble import RandomForestRegressor
        >>> from sklearn_condimp import relative_importance
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> X, y = make_reading_skills(random_state=0)
        >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
        >>> result = relative_importance(forest, X, y, random_state=0)
        >>> low, high = result.confidence_interval(0.9)
        >>> (low < result.importances_mean) & (result.importances_mean < high)
        array([ True,  True,  True])
        """
        check_share(level, "level")
        return percentile_interval(self.bootstrap_importances, level)

    def plot(self, **kwargs: Any) -> ImportanceDisplay:
        """Draw the shares as sorted points, each beside a diamond for its unique part.

        Parameters
        ----------
        **kwargs : dict
            Passed to :meth:`sklearn_condimp.ImportanceDisplay.from_result`.

        Returns
        -------
        ImportanceDisplay
            The display, already drawn.

        Examples
        --------
        >>> from sklearn.ensemble import RandomForestRegressor
        >>> from sklearn_condimp import relative_importance
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> X, y = make_reading_skills(random_state=0)
        >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
        >>> relative_importance(forest, X, y, random_state=0).plot().labels
        ['Contribution to R² (Shapley)']
        """
        display = super().plot(**kwargs)
        ax: Any = display.ax_
        unique = dict(zip(self.feature_names, self.unique, strict=True))
        parts = [unique[name.get_text()] for name in ax.get_yticklabels()]
        points = next(
            line for line in reversed(ax.lines) if line.get_marker() != "None"
        )
        # Off the line, or one would hide the other where a feature shares nothing.
        (diamonds,) = ax.plot(parts, ax.get_yticks() + 0.25, "D", color="0.5", ms=4)
        entries = [points, diamonds], ["share", "unique part"]
        look = {"ncols": 2, "frameon": False, "fontsize": "small", "handletextpad": 0.1}
        legend = ax.legend(*entries, loc="upper right", borderaxespad=0, **look)
        # A strip of its own, as "best" overlooks the intervals.
        strip = min(legend.get_window_extent().height / ax.bbox.height, 0.5)
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom, bottom + (top - bottom) / (1 - strip))
        for text in legend.get_texts():
            text.set(**LITERAL)
        return display

    def _columns(self) -> dict[str, np.ndarray]:
        low, high = self.confidence_interval()
        return {"ci_low": low, "ci_high": high, "unique": self.unique}

    def _summary(self) -> str:
        return f"method={self.method!r}, {self.score_name}={self.r2:.4g}"
