"""The plot of one feature's effect at a few values of another."""

from typing import Any, Self

import numpy as np

from .._results.plots.layout import LITERAL, wrap
from .._runtime.exceptions import import_extra

_NAME_WIDTH = 40  # characters, beyond which a name would squeeze the panel
_DODGE = 0.4  # of the gap between two levels: the width over which their points spread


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
                f"The effect of {self.feature!r} and {self.by!r} cannot be drawn, as "
                "curves in the other features determine one of them. That happens with "
                "redundant features, and with several traits of a few groups. Fit the "
                "model without those others, or read the estimate in to_frame()."
            )
        if ax is None:
            plt = import_extra("matplotlib.pyplot", "plot")
            ax = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
        lines: list[Any] = []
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
        for text in [*legend.get_texts(), legend.get_title()]:
            text.set(**LITERAL)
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
        texts = [f"{value:.{digits}g}" for value in values]
        if len(set(texts)) == len(values):
            break
    return texts
