"""The display: it stores the numbers of one result or several, and draws them."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from ..._data.features import list_names
from ..._migrations import upgraded
from .layout import (
    LITERAL,
    add_members,
    classify,
    draw_dots,
    draw_heatmap,
    explain_dots,
    fit_figure,
    make_axes,
    set_untested_apart,
    starts_row,
    wrap,
)

_MAX_DOT_PANELS = 8  # two rows. More are easier to compare as the columns of one map.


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
    pvalues : array-like of the shape of importances, default=None
        A point is filled where its p-value is below ``1 - level``, which is where its
        bar may lie above 0, and hollow elsewhere. Without a level: 0.05.
        Beside such points, one whose p-value is NaN is a diamond.
    is_reliable : array-like of the shape of importances, default=None
        Where it is False, the point is a cross and the bar is dotted.
    by_magnitude : bool or list of bool, default=True
        For each panel, whether ``top_k`` ignores the sign, as it should for
        coefficients. A negative permutation importance is mere noise.
    same_scale : bool, default=False
        Whether the panels hold one measure, as segments do. They then share their
        limits, and more than eight are drawn as one heat map.
    feature_groups : dict, default=None
        The members of the features that are groups, to list under the plot.

    Attributes
    ----------
    ax_ : matplotlib Axes, or ndarray of shape (n_panels,)
        The Axes of the one panel or heat map, or an array of them if there are several.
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
        pvalues: ArrayLike | None = None,
        is_reliable: ArrayLike | None = None,
        by_magnitude: bool | Sequence[bool] = True,
        same_scale: bool = False,
        feature_groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.feature_names = feature_names
        self.importances = importances
        self.intervals = intervals
        self.level = level
        self.labels = labels
        self.titles = titles
        self.pvalues = pvalues
        self.is_reliable = is_reliable
        self.by_magnitude = by_magnitude
        self.same_scale = same_scale
        self.feature_groups = feature_groups

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(ImportanceDisplay, state))

    @classmethod
    def from_result(
        cls,
        result: Any,
        *,
        top_k: int | None = 30,
        level: float | None = 0.95,
        segments: bool = True,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot one result, and beside it any segments that it has.

        Parameters
        ----------
        result : object
            What any of this library's importance functions returns.
        top_k : int or None, default=30
            The most features to draw: the largest, or of coefficients the largest in
            magnitude. The plot says when it leaves some out. None draws all.
        level : float or None, default=0.95
            The confidence level of the bars, if the result has intervals. None
            draws no bars.
        segments : bool, default=True
            If False, draw the result for all rows alone.
        ax : matplotlib Axes or array-like of them, default=None
            Where to draw. None makes a figure that fits the names. Segments take one
            Axes for all rows and one each, or a single one for a heat map.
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
        if not (segments and getattr(result, "segments", None)):
            return cls._of([result], level).plot(ax, top_k=top_k, **kwargs)
        display = cls._of([result, *result.segments.values()], level)
        display.titles = ["All rows", *map(str, result.segments)]
        display.same_scale = True
        return display.plot(ax, top_k=top_k, **kwargs)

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
            Results, keyed by title if a dict. Results and pandas Series are aligned by
            name, and may differ in their features or groups. A plain array, such as
            ``forest.feature_importances_``, must be in the order of their features.
        top_k : int or None, default=30
            The most features to draw: those that rank best in any panel. The plot
            says when it leaves some out. None draws all.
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
        return cls._of(results, level).plot(ax, top_k=top_k, **kwargs)

    @classmethod
    def _of(
        cls, results: Mapping[Any, Any] | Sequence[Any], level: float | None
    ) -> Self:
        if level is not None and not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, or None, got {level}.")
        entries = results if isinstance(results, Mapping) else dict(enumerate(results))
        panels = [read_panel(key, result, level) for key, result in entries.items()]
        names = common_names(panels)
        numbers = np.array([align(panel, names) for panel in panels])
        return cls(
            feature_names=np.array(names, dtype=object),
            importances=numbers[:, 0],
            intervals=numbers[:, 1:3],
            level=level,
            labels=[panel.label for panel in panels],
            titles=[str(key) for key in entries] if entries is results else None,
            pvalues=numbers[:, 3],
            is_reliable=numbers[:, 4] != 0,
            by_magnitude=[panel.by_magnitude for panel in panels],
            feature_groups={
                name: members
                for result in entries.values()
                for name, members in getattr(result, "feature_groups", {}).items()
            },
        )

    def plot(self, ax: Any = None, *, top_k: int | None = 30, **kwargs: Any) -> Self:
        """Draw the stored numbers.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, default=None
            One Axes per panel. None makes a figure that fits the names. With
            ``same_scale``, a single Axes for several panels gets a heat map.
        top_k : int or None, default=30
            The most features to draw: those that rank best in any panel. The plot
            says when it leaves some out. None draws all.
        **kwargs : dict
            Properties of the points, such as ``color`` or ``marker``, or of a heat
            map, such as ``cmap``.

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
        names, points, intervals = self._arrays()
        alpha = 1 - (self.level or 0.95)
        kinds = classify(
            self._per_point("pvalues", np.nan, points),
            self._per_point("is_reliable", True, points) != 0,
            alpha,
        )
        n_panels = len(points)
        shown = choose(points, np.broadcast_to(self.by_magnitude, n_panels), top_k)
        is_map = self.same_scale and (
            n_panels > _MAX_DOT_PANELS if ax is None else np.size(ax) == 1 < n_panels
        )
        n_axes = 1 if is_map else n_panels
        axes = make_axes(n_axes, ax)

        points, kinds = points[:, shown], kinds[:, shown]
        if is_map:
            titles = range(n_panels) if self.titles is None else self.titles
            texts = [str(title) for title in titles], self._label(0, 24)
            lines = draw_heatmap(axes[0], points, kinds, *texts, kwargs)
        else:
            kinds = set_untested_apart(kinds, points)
            lines = self._draw_dots(axes, points, intervals[..., shown], kinds, kwargs)
        for i, panel in enumerate(axes):
            # Every panel gets the names, hidden or not: the caller's Axes may share y.
            panel.set_yticks(range(len(shown)), names[shown], **LITERAL)
            panel.tick_params(axis="y", labelleft=starts_row(axes, i))
            if starts_row(axes, i) and len(shown) < len(names):
                note = f"Top {len(shown)} of {len(names)} features"
                panel.set_ylabel(note, **LITERAL)
        explain_dots(axes[-1], lines, f"tells about y (p < {alpha:.3g})", ax is None)

        self.ax_ = axes[0] if n_axes == 1 else axes
        self.figure_ = axes[0].figure
        if ax is None:
            fit_figure(axes, n_panels if is_map else 0)
            groups = self.feature_groups or {}
            add_members(
                self.figure_, {n: groups[n] for n in names[shown] if n in groups}
            )
        return self

    def _draw_dots(
        self,
        axes: np.ndarray,
        points: np.ndarray,
        intervals: np.ndarray,
        kinds: np.ndarray,
        style: dict[str, Any],
    ) -> dict[int, Any]:
        width = 60 if len(axes) == 1 else 34
        lines: dict[int, Any] = {}
        for i, panel in enumerate(axes):
            lines |= draw_dots(panel, points[i], intervals[i], kinds[i], style)
            label = self._label(i, width)
            if self.level is not None and np.isfinite(intervals[i]).all(axis=0).any():
                label += f"\n(bars: {100 * self.level:g}% interval)"
            panel.set_xlabel(label, **LITERAL)
            if self.titles is not None:
                panel.set_title(wrap(self.titles[i], width - 10), **LITERAL)
        if self.same_scale:
            limits = np.array([panel.get_xlim() for panel in axes])
            for panel in axes:
                panel.set_xlim(limits.min(), limits.max())
        return lines

    def _label(self, panel: int, width: int) -> str:
        return wrap("Importance" if self.labels is None else self.labels[panel], width)

    def _per_point(self, name: str, default: float, points: np.ndarray) -> np.ndarray:
        if (given := getattr(self, name)) is None:
            return np.full(points.shape, default)
        values = np.atleast_2d(np.asarray(given, dtype=float))
        if values.shape != points.shape:
            raise ValueError(f"{name} must have the shape of importances.")
        return values

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the names, the points and the intervals, with checked shapes."""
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


class Panel(NamedTuple):
    """The numbers of one result, before they are aligned with the others."""

    key: Any
    names: list[str] | None
    # Five rows: the points, the low and high ends, the p-values, and 0 if unreliable.
    numbers: np.ndarray
    label: str
    by_magnitude: bool = True  # a bare array may hold coefficients
    is_series: bool = False


def read_panel(key: Any, result: Any, level: float | None) -> Panel:
    """Read a result, a pandas Series or a plain array."""
    points = np.asarray(getattr(result, "importances_mean", result))
    if points.ndim != 1 or not points.size or points.dtype.kind not in "iuf":
        raise TypeError(
            f"Entry {key!r} must be an importance result or a 1-D array of numbers, "
            f"got {type(result).__name__}."
        )
    numbers = np.full((5, len(points)), np.nan)
    numbers[0] = points
    if hasattr(result, "iloc"):
        positional = list(result.index) == list(range(len(points)))
        names = None if positional else [str(name) for name in result.index]
        return Panel(key, names, numbers, "Importance", is_series=True)
    if level is not None and hasattr(result, "confidence_interval"):
        numbers[1:3] = result.confidence_interval(level)
    numbers[3] = getattr(result, "pvalues", np.nan)
    numbers[4] = getattr(result, "is_reliable", True)
    # What scikit-learn's permutation_importance returns is a Mapping.
    by_magnitude = getattr(result, "_by_magnitude", not isinstance(result, Mapping))
    names = [str(name) for name in getattr(result, "feature_names", [])] or None
    label = getattr(result, "label", "Importance")
    return Panel(key, names, numbers, label, by_magnitude)


def common_names(panels: list[Panel]) -> list[str]:
    """Return the features of all panels, and refuse those that cannot be aligned."""
    named = [panel.names for panel in panels if panel.names is not None]
    if not named:
        return [f"x{j}" for j in range(panels[0].numbers.shape[1])]
    if any(len(set(names)) < len(names) for names in named):
        raise ValueError("A result repeats a feature name. Make each one unique.")
    if len(named) < len(panels) and any(names != named[0] for names in named):
        raise ValueError(
            "The results list different features, or list them in different orders, so "
            "the order of a plain array is unknown. Pass pandas.Series(array, "
            "index=names)."
        )
    for panel in panels:
        others = {n for p in panels if p is not panel for n in p.names or []}
        own = panel.names if panel.is_series else None
        if own and others and others.isdisjoint(own):
            raise ValueError(
                f"Entry {panel.key!r} has the index {list_names(own)}, and the "
                "other results differ in every name. Index it by their features."
            )
    # Results with different groups each leave the others' rows empty.
    return list(dict.fromkeys(name for names in named for name in names))


def align(panel: Panel, names: list[str]) -> np.ndarray:
    """Return the panel's numbers in the order of `names`, with NaN for any other."""
    if panel.names is not None:
        position = {name: j for j, name in enumerate(panel.names)}
        padded = np.pad(panel.numbers, [(0, 0), (0, 1)], constant_values=np.nan)
        return padded[:, [position.get(name, -1) for name in names]]
    if panel.numbers.shape[1] != len(names):
        raise ValueError(
            f"Entry {panel.key!r} has {panel.numbers.shape[1]} values for "
            f"{len(names)} features. Give one value per feature or group, summing "
            "over the columns that encode it."
        )
    return panel.numbers


def choose(
    points: np.ndarray, by_magnitude: np.ndarray, top_k: int | None
) -> np.ndarray:
    """Return the features to draw, from top to bottom."""
    if top_k is not None:
        check_scalar(top_k, "top_k", Integral, min_val=1)
    sizes = np.where(by_magnitude[:, np.newaxis], np.abs(points), points)
    # Ties take their worst rank, so that a sparse measure's zeros push nothing out.
    ranks = rankdata(np.nan_to_num(-sizes, nan=np.inf), method="max", axis=1)
    chosen = np.sort(np.lexsort((ranks[0], ranks.min(axis=0)))[:top_k])
    # By the first panel that has the feature.
    first = np.isnan(points).argmin(axis=0)[chosen]
    return chosen[np.lexsort((-points[first, chosen], first))]
