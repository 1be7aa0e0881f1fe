"""The two plots: the leading pairs, and one feature's effect at values of another."""

from typing import Any, Self

import numpy as np

from .._inference.independence import NOTABLE
from .._results.plots.layout import LITERAL, wrap
from .._runtime.exceptions import import_extra

_MAX_PAIRS = 20  # more would not fit a page
_NAME_WIDTH = 40  # characters, beyond which a name would squeeze the panel
_DODGE = 0.4  # of the gap between two levels: the width over which their points spread


def _axes(ax: Any, height: float) -> Any:
    """Return the caller's axes, or else those of a new figure."""
    if ax is not None:
        return ax
    plt = import_extra("matplotlib.pyplot", "plot")
    return plt.subplots(figsize=(6.4, height), layout="constrained")[1]


def _literal(legend: Any) -> None:
    for text in [*legend.get_texts(), legend.get_title()]:
        text.set(**LITERAL)


class InteractionDisplay:
    """The leading pairs' importances, as :meth:`InteractionResult.plot` draws them.

    Parameters
    ----------
    result : InteractionResult
        The pairs. The first 20 of the printed table are drawn.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The panel.
    figure_ : matplotlib Figure
        Its figure.
    """

    def __init__(self, result: Any) -> None:
        self.result = result

    def plot(self, *, ax: Any = None) -> Self:
        """Draw a point and a 95% interval for each pair.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        InteractionDisplay
            This display.
        """
        result = self.result
        order = np.lexsort([-result.importances_mean, result.pvalues_adjusted])
        rows = order[:_MAX_PAIRS]
        ax, places = _axes(ax, 1.4 + 0.3 * len(rows)), np.arange(len(rows))
        is_found, is_marked = (
            result.pvalues_adjusted[rows] <= NOTABLE,
            ~result.is_reliable[rows],
        )
        ax.axvline(0, color="0.7", linewidth=0.8)
        ax.hlines(places, *result.importance_intervals[rows].T, color="0.4")
        for label, mask, style in [
            (f"adjusted p ≤ {NOTABLE}", is_found & ~is_marked, {"color": "C0"}),
            ("not significant", ~is_found & ~is_marked, {"color": "0.4", "mfc": "w"}),
            ("marked", is_marked, {"color": "C3", "marker": "X"}),
        ]:
            if mask.any():
                points = result.importances_mean[rows][mask], places[mask]
                ax.plot(*points, label=label, **{"marker": "o", "ls": ""} | style)
        names = [f"{result.first[k]} \u00d7 {result.second[k]}" for k in rows]
        ax.set_yticks(places, [wrap(name, _NAME_WIDTH) for name in names], **LITERAL)
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_xlabel(f"{result.label}\nwithout the joint part", **LITERAL)
        ax.locator_params("x", nbins=5)  # small losses have long labels
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self


class PairDisplay:
    """One feature's effect by another, as :meth:`InteractionResult.plot_pair` draws it.

    Parameters
    ----------
    curve : Bunch
        What :meth:`InteractionResult.curve` returns.
    feature, by : str
        The names of the feature along the axis, and of the other.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The panel.
    figure_ : matplotlib Figure
        Its figure.
    """

    def __init__(self, curve: Any, feature: str, by: str) -> None:
        self.curve, self.feature, self.by = curve, feature, by

    def plot(self, *, ax: Any = None) -> Self:
        """Draw a curve with its 95% band for each value of the other feature.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        PairDisplay
            This display.
        """
        curve, values = self.curve, self.curve["values"]
        if not len(shown := np.flatnonzero(np.isfinite(curve.estimate).any(axis=1))):
            raise ValueError(
                f"The other features determine {self.feature!r} or {self.by!r}, so "
                "their effect cannot be drawn. Fit the model without redundant ones."
            )
        ax, lines = _axes(ax, 4), list[Any]()
        is_levels = values.dtype.kind == "U" or len(values) == 2
        for k, shift in zip(
            shown, np.linspace(-0.5, 0.5, len(shown) + 2)[1:], strict=False
        ):
            band, color = (curve.ci_low[k], curve.ci_high[k]), f"C{len(lines)}"
            if is_levels:
                places = np.arange(len(values)) + _DODGE * shift
                ax.vlines(places, *band, color=color)
                lines += ax.plot(places, curve.estimate[k], "o:", color=color)
            else:
                ax.fill_between(values, *band, color=color, alpha=0.2, linewidth=0)
                lines += ax.plot(values, curve.estimate[k], ".-", color=color)
        if is_levels:
            ax.set_xticks(range(len(values)), _texts(values), **LITERAL)
        # Set afterwards, as a legend would drop a label that starts with an underscore.
        legend = ax.legend(
            lines, ["-"] * len(lines), title=_title(self.by, curve.at_unit)
        )
        for text, label in zip(
            legend.get_texts(), _texts(curve.at[shown]), strict=True
        ):
            text.set_text(label)
        _literal(legend)
        ax.set_xlabel(_title(self.feature, curve.unit), **LITERAL)
        ax.set_ylabel(wrap(f"Effect on {curve.scale}", _NAME_WIDTH), **LITERAL)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _title(name: str, unit: str) -> str:
    return wrap(f"{name} ({unit})" if unit else name, _NAME_WIDTH)


def _texts(values: np.ndarray) -> list[str]:
    """Return levels as they are, and numbers with the digits that tell them apart."""
    if values.dtype.kind == "U":
        return [wrap(value, _NAME_WIDTH) for value in values]
    for digits in range(4, 18):
        if len(set(texts := [f"{value:.{digits}g}" for value in values])) == len(
            values
        ):
            break
    return texts
