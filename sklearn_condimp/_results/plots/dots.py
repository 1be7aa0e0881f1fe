"""One panel's points and bars, and the legend of their shapes."""

from typing import Any

import numpy as np

from .layout import LITERAL

PLAIN, SIGNIFICANT, NOT_SIGNIFICANT, UNRELIABLE, UNTESTED = range(5)
# They differ in shape and fill, so that they can be told apart without colour.
_SHAPES: dict[int, dict[str, Any]] = {
    PLAIN: {},
    SIGNIFICANT: {},
    NOT_SIGNIFICANT: {"markerfacecolor": "white"},
    UNRELIABLE: {"marker": "x", "markeredgewidth": 1.5, "markersize": 6},
    UNTESTED: {"marker": "D", "markersize": 4.5},
}


def classify(pvalues: np.ndarray, is_reliable: np.ndarray, alpha: float) -> np.ndarray:
    """The kind of each point. Without a test it is plain."""
    return np.select(
        [~is_reliable, pvalues < alpha, pvalues >= alpha],
        [UNRELIABLE, SIGNIFICANT, NOT_SIGNIFICANT],
        PLAIN,
    )


def set_untested_apart(kinds: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Beside points that have a test, a plain one would pass for significant."""
    if not np.isin(kinds, [SIGNIFICANT, NOT_SIGNIFICANT]).any():
        return kinds
    return np.where((kinds == PLAIN) & np.isfinite(points), UNTESTED, kinds)


def describe(kind: int, alpha: float) -> str:
    return {
        SIGNIFICANT: f"tells about y (p < {alpha:.3g})",
        NOT_SIGNIFICANT: "not significant",
        UNRELIABLE: "unreliable",
        UNTESTED: "no test",
    }[kind]


def draw_dots(
    ax: Any,
    points: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    style: dict[str, Any],
) -> dict[int, Any]:
    """Draw one panel, and return the line that holds each kind's points."""
    rows, lines = np.arange(len(points)), {}
    colour: dict[str, Any] = {}  # the first line's, for the others
    for kind in np.unique(kinds).tolist():
        is_kind = kinds == kind
        (dots,) = ax.plot(
            points[is_kind], rows[is_kind], "o", markersize=5, zorder=3, **colour
        )
        dots.set(**style)
        dots.set(**_SHAPES[kind])
        lines[kind], colour = dots, {"color": dots.get_color()}
    known = np.isfinite(ends).all(axis=0)
    if known.any():
        dashes = [":" if kind == UNRELIABLE else "-" for kind in kinds[known]]
        ax.hlines(rows[known], *ends[:, known], linestyles=dashes, zorder=2, **colour)
    ax.axvline(0, color="0.5", linewidth=0.8, zorder=1)
    # axvline alone leaves the line on the frame when every point is just beside it.
    ax.autoscale(axis="x")
    ax.set_ylim(len(points) - 0.5, -0.5)
    ax.grid(axis="y", color="0.5", alpha=0.2)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=4)
    return lines


def add_legend(ax: Any, lines: dict[int, Any], alpha: float, owns_figure: bool) -> None:
    """Above a figure of ours, where it hides no point, or else inside `ax`."""
    if not (kinds := sorted(lines.keys() - {PLAIN})):
        return
    entries = [lines[k] for k in kinds], [describe(k, alpha) for k in kinds]
    look = {"fontsize": "small", "handletextpad": 0.1}
    if owns_figure:
        legend = ax.figure.legend(
            *entries, loc="outside upper right", ncols=4, frameon=False, **look
        )
    else:
        legend = ax.legend(*entries, loc="best", **look)
    for text in legend.get_texts():
        text.set(**LITERAL)
