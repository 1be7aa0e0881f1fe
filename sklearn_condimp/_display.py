"""Dot plots of importances, for one result or several side by side."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from ._data.features import list_names
from ._extras import import_extra

# A name such as "US$ per $ spent" or "a_b" must reach neither mathtext nor TeX.
_LITERAL = {"parse_math": False, "usetex": False}
_PANELS_PER_ROW = 4


class ImportanceDisplay:
    """A dot plot of importances, with one panel per result.

    Build it with :meth:`from_result` or :meth:`from_results`. It needs matplotlib,
    which comes with the ``plot`` extra. All parameters are stored as attributes.

    Parameters
    ----------
    feature_names : array-like of shape (n_features,)
        The names of the features.
    importances : array-like of shape (n_features,) or (n_panels, n_features)
        The points.
    intervals : array-like of shape (n_panels, 2, n_features), default=None
        The low and high ends of the bars. No bar is drawn where one is NaN.
    level : float, default=None
        The confidence level of the bars, to state under the axis.
    labels : list of str, default=None
        What each panel's axis shows. None means "Importance".
    titles : list of str, default=None
        Each panel's title.

    Attributes
    ----------
    ax_ : matplotlib Axes, or ndarray of shape (n_panels,)
        The Axes of the one panel, or an array of them if there are several.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn_condimp import ImportanceDisplay
    >>> display = ImportanceDisplay(
    ...     feature_names=["shoe_size", "age"], importances=[0.1, 0.7]
    ... ).plot()
    >>> [name.get_text() for name in display.ax_.get_yticklabels()]
    ['age', 'shoe_size']
    """

    def __init__(
        self,
        *,
        feature_names: ArrayLike,
        importances: ArrayLike,
        intervals: ArrayLike | None = None,
        level: float | None = None,
        labels: Sequence[str] | None = None,
        titles: Sequence[str] | None = None,
    ) -> None:
        self.feature_names = feature_names
        self.importances = importances
        self.intervals = intervals
        self.level = level
        self.labels = labels
        self.titles = titles

    @classmethod
    def from_result(
        cls,
        result: Any,
        *,
        top_k: int | None = 30,
        level: float | None = 0.95,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot one result.

        Parameters
        ----------
        result : object
            What any of this library's importance functions returns.
        top_k : int or None, default=30
            The most features to draw: those of the largest magnitude. The plot says
            when it leaves some out. None draws all.
        level : float or None, default=0.95
            The confidence level of the bars, if the result has intervals. None
            draws no bars.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a figure that fits the names.
        **kwargs : dict
            Properties of the points, such as ``color`` or ``marker``.

        Returns
        -------
        ImportanceDisplay
            The display, already drawn.

        Examples
        --------
        >>> from sklearn_condimp import ImportanceDisplay
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> from sklearn_condimp.linear import relative_importance
        >>> X, y = make_reading_skills(random_state=0)
        >>> display = ImportanceDisplay.from_result(relative_importance(X, y), top_k=2)
        >>> display.ax_.get_ylabel()
        'Top 2 of 3 features'
        """
        return cls.from_results([result], top_k=top_k, level=level, ax=ax, **kwargs)

    @classmethod
    def from_results(
        cls,
        results: Mapping[Any, Any] | Sequence[Any],
        *,
        top_k: int | None = 30,
        level: float | None = 0.95,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot several results side by side, all sorted by the first.

        Each panel has its own horizontal scale, as the measures differ in units.

        Parameters
        ----------
        results : dict or list
            Results for the same features, keyed by title if a dict. Results and
            pandas Series are aligned by name. A plain array, such as
            ``forest.feature_importances_``, must be in the order of their features.
        top_k : int or None, default=30
            The most features to draw: those that rank best by magnitude in any
            panel. The plot says when it leaves some out. None draws all.
        level : float or None, default=0.95
            The confidence level of the bars, where a result has intervals. None
            draws no bars.
        ax : array-like of matplotlib Axes, default=None
            One Axes per result. None makes a figure with up to four panels a row.
        **kwargs : dict
            Properties of the points, such as ``color`` or ``marker``.

        Returns
        -------
        ImportanceDisplay
            The display, already drawn.

        Examples
        --------
        >>> from sklearn.ensemble import RandomForestRegressor
        >>> from sklearn_condimp import ImportanceDisplay
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> from sklearn_condimp.linear import relative_importance
        >>> X, y = make_reading_skills(random_state=0)
        >>> forest = RandomForestRegressor(20, random_state=0).fit(X, y)
        >>> display = ImportanceDisplay.from_results(
        ...     {"LMG": relative_importance(X, y), "Gini": forest.feature_importances_}
        ... )
        >>> [ax.get_title() for ax in display.ax_]
        ['LMG', 'Gini']
        """
        if not isinstance(results, Mapping | list | tuple) or (
            isinstance(results, Mapping) and "importances_mean" in results
        ):
            raise TypeError(
                f"results must be a dict or a list, got {type(results).__name__}. "
                "For one result, use from_result."
            )
        if not results:
            raise ValueError("results is empty. Pass at least one result.")
        if level is not None and not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, or None, got {level}.")
        entries = results if isinstance(results, Mapping) else dict(enumerate(results))
        panels = [_read(key, result, level) for key, result in entries.items()]
        names = _common_names(panels)
        numbers = np.array([_align(panel, names) for panel in panels])
        return cls(
            feature_names=np.array(names, dtype=object),
            importances=numbers[:, 0],
            intervals=numbers[:, 1:],
            level=level,
            labels=[panel.label for panel in panels],
            titles=[str(key) for key in entries] if entries is results else None,
        ).plot(ax, top_k=top_k, **kwargs)

    def plot(self, ax: Any = None, *, top_k: int | None = 30, **kwargs: Any) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, default=None
            One Axes per panel. None makes a figure that fits the names.
        top_k : int or None, default=30
            The most features to draw: those that rank best by magnitude in any
            panel. The plot says when it leaves some out. None draws all.
        **kwargs : dict
            Properties of the points, such as ``color`` or ``marker``.

        Returns
        -------
        ImportanceDisplay
            This display.

        Examples
        --------
        >>> from sklearn_condimp import ImportanceDisplay
        >>> display = ImportanceDisplay(feature_names=["a", "b"], importances=[1, 2])
        >>> display.plot(color="black").ax_.get_xlabel()
        'Importance'
        """
        plt = import_extra("matplotlib.pyplot", "plot")
        names, points, intervals = self._arrays()
        shown = _choose(points, top_k)
        n_panels = len(points)
        axes = _make_axes(plt, n_panels) if ax is None else np.ravel(ax)
        if len(axes) != n_panels:
            raise ValueError(
                f"ax must hold one Axes per panel: {n_panels}, got {len(axes)}."
            )

        wrap = 60 if n_panels == 1 else 34
        for i, panel in enumerate(axes):
            has_bars = _draw(panel, points[i, shown], intervals[i][:, shown], kwargs)
            label = _wrap("Importance" if self.labels is None else self.labels[i], wrap)
            if has_bars and self.level is not None:
                label += f"\n(bars: {100 * self.level:g}% interval)"
            panel.set_xlabel(label, **_LITERAL)
            if self.titles is not None:
                panel.set_title(_wrap(self.titles[i], wrap - 10), **_LITERAL)
            # Every panel gets the names, hidden or not: the caller's Axes may share y.
            panel.set_yticks(range(len(shown)), names[shown], **_LITERAL)
            starts_row = i == 0 or not _in_line(axes[i - 1], panel)
            panel.tick_params(axis="y", length=0, labelleft=starts_row)
            if starts_row and len(shown) < len(names):
                note = f"Top {len(shown)} of {len(names)} features"
                panel.set_ylabel(note, **_LITERAL)

        self.ax_ = axes[0] if n_panels == 1 else axes
        self.figure_ = axes[0].figure
        if ax is None:
            _fit_figure(axes)
        return self

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        names = np.array([str(name) for name in np.ravel(self.feature_names)])
        points = np.atleast_2d(np.asarray(self.importances, dtype=float))
        shape = (len(points), 2, len(names))
        intervals = (
            np.full(shape, np.nan)
            if self.intervals is None
            else np.asarray(self.intervals, dtype=float)
        )
        if points.shape[1:] != names.shape or intervals.shape != shape:
            raise ValueError(
                f"For {len(names)} feature_names, importances must have the shape "
                f"{shape[::2]} and intervals the shape {shape}."
            )
        for argument, texts in [("labels", self.labels), ("titles", self.titles)]:
            if texts is not None and np.shape(texts) != shape[:1]:
                raise ValueError(f"{argument} must be a list with a string per panel.")
        return names, points, intervals


class _Panel(NamedTuple):
    key: Any
    names: list[str] | None
    numbers: np.ndarray  # Three rows: the points, the low ends, the high ends.
    label: str


def _read(key: Any, result: Any, level: float | None) -> _Panel:
    points = np.asarray(getattr(result, "importances_mean", result))
    if points.ndim != 1 or not points.size or points.dtype.kind not in "iuf":
        raise TypeError(
            f"Entry {key!r} must be an importance result or a 1-D array of numbers, "
            f"got {type(result).__name__}."
        )
    numbers = np.full((3, len(points)), np.nan)
    numbers[0] = points
    if hasattr(result, "iloc"):
        positional = list(result.index) == list(range(len(points)))
        names = None if positional else [str(name) for name in result.index]
        return _Panel(key, names, numbers, "Importance")
    if level is not None and hasattr(result, "confidence_interval"):
        numbers[1:] = result.confidence_interval(level)
    names = [str(name) for name in getattr(result, "feature_names", [])] or None
    return _Panel(key, names, numbers, getattr(result, "label", "Importance"))


def _common_names(panels: list[_Panel]) -> list[str]:
    named = [panel.names for panel in panels if panel.names is not None]
    if not named:
        return [f"x{j}" for j in range(panels[0].numbers.shape[1])]
    first = named[0]
    for names in named:
        if len(set(names)) < len(names):
            raise ValueError("A result repeats a feature name. Make each one unique.")
        if odd := set(names) ^ set(first):
            raise ValueError(
                f"The results differ in the features {list_names(sorted(odd))}. "
                "Compute them on the same columns and groups, or plot them apart."
            )
        if names != first and len(named) < len(panels):
            raise ValueError(
                "The results list their features in different orders, so the order "
                "of a plain array is unknown. Pass pandas.Series(array, index=names)."
            )
    return first


def _align(panel: _Panel, names: list[str]) -> np.ndarray:
    if panel.names is not None:
        position = {name: j for j, name in enumerate(panel.names)}
        return panel.numbers[:, [position[name] for name in names]]
    if panel.numbers.shape[1] != len(names):
        raise ValueError(
            f"Entry {panel.key!r} has {panel.numbers.shape[1]} values for "
            f"{len(names)} features. Give one value per feature or group, summing "
            "over the columns that encode it."
        )
    return panel.numbers


def _choose(points: np.ndarray, top_k: int | None) -> np.ndarray:
    """The features to draw, from top to bottom."""
    if top_k is not None:
        check_scalar(top_k, "top_k", Integral, min_val=1)
    # By magnitude, since a large negative coefficient matters. Ties take their worst
    # rank, so that the many zeros of a sparse measure push nothing out.
    ranks = rankdata(np.nan_to_num(-np.abs(points), nan=1.0), method="max", axis=1)
    chosen = np.sort(np.lexsort((ranks[0], ranks.min(axis=0)))[:top_k])
    return chosen[np.argsort(-points[0, chosen], kind="stable")]


def _wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in str(text).splitlines())


def _draw(ax: Any, points: np.ndarray, ends: np.ndarray, style: dict[str, Any]) -> bool:
    """Draw one panel's marks, and say whether it has any bar."""
    rows = np.arange(len(points))
    (dots,) = ax.plot(points, rows, "o", markersize=5, zorder=3)
    dots.set(**style)
    known = np.isfinite(ends).all(axis=0)
    if known.any():
        ax.hlines(rows[known], *ends[:, known], color=dots.get_color(), zorder=2)
    ax.axvline(0, color="0.5", linewidth=0.8, zorder=1)
    # axvline alone leaves the line on the frame when every point is just beside it.
    ax.autoscale(axis="x")
    ax.set_ylim(len(points) - 0.5, -0.5)
    ax.grid(axis="y", color="0.5", alpha=0.2)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=4)
    return bool(known.any())


def _in_line(left: Any, right: Any) -> bool:
    return np.allclose(left.get_position().intervaly, right.get_position().intervaly)


def _make_axes(plt: Any, n_panels: int) -> np.ndarray:
    n_rows = math.ceil(n_panels / _PANELS_PER_ROW)
    n_columns = math.ceil(n_panels / n_rows)
    figure = plt.figure(layout="constrained")
    grid = figure.add_gridspec(n_rows, n_columns)
    return np.array([figure.add_subplot(grid[i]) for i in range(n_panels)])


def _fit_figure(axes: np.ndarray) -> None:
    """Size the figure by its names, so that long ones do not squeeze the panels."""
    figure = axes[0].figure
    n_rows, n_columns = axes[0].get_gridspec().get_geometry()
    boxes = [name.get_window_extent() for name in axes[0].get_yticklabels()]
    name_width = max(box.width for box in boxes) / figure.dpi
    row_height = max(box.height for box in boxes) / figure.dpi + 0.1
    # The inches below suit 10-point text.
    scale = axes[0].xaxis.label.get_fontsize() / 10
    panel_width = scale * (5.0 if len(axes) == 1 else 2.6)
    panel_height = max(len(boxes) * row_height, 1.5 * scale) + 1.1 * scale
    figure.set_size_inches(
        name_width + 0.4 + n_columns * panel_width, n_rows * panel_height
    )
