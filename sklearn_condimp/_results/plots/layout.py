"""What the displays share: the figure, its panels, their points and their text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._data.features import list_names
from ..._runtime.exceptions import import_extra

# A name such as "US$ per $ spent" or "a_b" must reach neither mathtext nor TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
Z_95 = 1.96  # standard errors to either side: every plot's bars are 95% intervals
_PANELS_PER_ROW = 4  # more would not fit the width of a page
_CHARACTERS_PER_INCH = 14  # of small text
_LISTED_MEMBERS = 20  # about three lines

PLAIN, SIGNIFICANT, NOT_SIGNIFICANT, UNRELIABLE, UNTESTED = range(5)
# They differ in shape and fill, so that they can be told apart without colour.
_SHAPES: dict[int, dict[str, Any]] = {
    PLAIN: {},
    SIGNIFICANT: {},
    NOT_SIGNIFICANT: {"markerfacecolor": "white"},
    UNRELIABLE: {"marker": "x", "markeredgewidth": 1.5, "markersize": 6},
    UNTESTED: {"marker": "D", "markersize": 4.5},
}

_MEANINGS = {
    NOT_SIGNIFICANT: "not significant",
    UNRELIABLE: "unreliable",
    UNTESTED: "no test",
}
_MARKERS = {SIGNIFICANT: ("o", 6), UNRELIABLE: ("X", 11)}  # shape and size


def wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in str(text).splitlines())


def add_members(figure: Any, groups: Mapping[str, Sequence[str]]) -> None:
    """List under the figure the members of each group whose label omits some."""
    notes = describe_groups(groups)
    if not notes:
        return
    width, height = figure.get_size_inches()
    text = wrap("\n".join(notes), int(width * _CHARACTERS_PER_INCH))
    figure.supxlabel(text, x=0.01, ha="left", fontsize="small", **LITERAL)
    figure.set_size_inches(width, height + 0.15 * (1 + text.count("\n")))


def describe_groups(groups: Mapping[str, Sequence[str]]) -> list[str]:
    return [
        f"{name}: {list_names(members, _LISTED_MEMBERS)}"
        for name, members in groups.items()
        if name != " & ".join(members)
    ]


def new_figure(size: tuple[float, float] | None = None) -> Any:
    plt = import_extra("matplotlib.pyplot", "plot")
    return plt.figure(figsize=size, layout="constrained")


def make_axes(n_panels: int, ax: Any = None, *, divides: bool = False) -> np.ndarray:
    """Return the caller's Axes, or else those of a new figure.

    If it `divides`, the panels may also share the place of a single `ax`.
    """
    given = np.ravel(np.array([] if ax is None else ax, dtype=object))
    if len(given) == n_panels:
        return given
    n_rows = math.ceil(n_panels / _PANELS_PER_ROW)
    shape = n_rows, math.ceil(n_panels / n_rows)
    if ax is None:
        figure = new_figure()
        grid = figure.add_gridspec(*shape)
    elif divides and len(given) == 1 and given[0].get_subplotspec() is not None:
        figure, grid = given[0].figure, given[0].get_subplotspec().subgridspec(*shape)
        given[0].set_axis_off()
    else:
        raise ValueError(
            f"ax must hold one Axes per panel: {n_panels}, got {len(given)}."
        )
    return np.array([figure.add_subplot(grid[i]) for i in range(n_panels)])


def starts_row(axes: np.ndarray, k: int) -> bool:
    """Tell whether panel `k` is the first of its row, and so labels the y axis."""
    before, own = (axes[i].get_position().intervaly for i in (k - 1, k))
    return k == 0 or not np.allclose(before, own)


def style_rows(ax: Any, n_rows: int) -> None:
    """Give a panel with a row per feature its order, its grid and a line at 0."""
    ax.axvline(0, color="0.5", linewidth=0.8, zorder=1)
    # axvline alone leaves the line on the frame when every point is just beside it.
    ax.autoscale(axis="x")
    ax.set_ylim(n_rows - 0.5, -0.5)
    ax.grid(axis="y", color="0.5", alpha=0.2)
    ax.set_axisbelow(True)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4)


def fit_figure(axes: np.ndarray, n_cells: int = 0) -> None:
    """Size the figure by its names, so that long ones do not squeeze the panels.

    `n_cells` are the columns of a heat map.
    """
    figure = axes[0].figure
    n_rows, n_columns = axes[0].get_subplotspec().get_geometry()[:2]
    boxes = [name.get_window_extent() for name in axes[0].get_yticklabels()]
    name_width = max(box.width for box in boxes) / figure.dpi
    row_height = max(box.height for box in boxes) / figure.dpi + 0.1
    # The inches below suit 10-point text.
    scale = axes[0].xaxis.label.get_fontsize() / 10
    panel_width = scale * (5.0 if len(axes) == 1 else 2.6)
    panel_height = max(len(boxes) * row_height, 1.5 * scale) + 1.1 * scale
    if n_cells:
        panel_width = max(panel_width, scale * (1.5 + 0.3 * n_cells))
        titles = [text.get_window_extent() for text in axes[0].get_xticklabels()]
        panel_height += max(box.height for box in titles) / figure.dpi
    figure.set_size_inches(
        name_width + 0.4 + n_columns * panel_width,
        n_rows * panel_height + 0.3 * scale * len(figure.legends),
    )


def classify(pvalues: np.ndarray, is_reliable: np.ndarray, alpha: float) -> np.ndarray:
    """Return the kind of each point. Without a test it is plain."""
    return np.select(
        [~is_reliable, pvalues < alpha, pvalues >= alpha],
        [UNRELIABLE, SIGNIFICANT, NOT_SIGNIFICANT],
        PLAIN,
    )


def set_untested_apart(kinds: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Mark plain points beside tested ones, where they would look significant."""
    if not np.isin(kinds, [SIGNIFICANT, NOT_SIGNIFICANT]).any():
        return kinds
    return np.where((kinds == PLAIN) & np.isfinite(points), UNTESTED, kinds)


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
    style_rows(ax, len(points))
    return lines


def add_legend(
    ax: Any, lines: Sequence[Any], labels: Sequence[str], outside: bool, **look: Any
) -> None:
    """Add a legend inside `ax`, or above a figure of ours, where it hides no point."""
    if outside:
        look |= {"loc": "outside upper right", "ncols": 4, "frameon": False}
    # The labels are set afterwards, or one that starts with "_" would be dropped.
    legend = (ax.figure if outside else ax).legend(lines, ["-"] * len(lines), **look)
    legend.get_title().set(**LITERAL)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def explain_dots(
    ax: Any, lines: dict[int, Any], significant: str, outside: bool
) -> None:
    """Add a legend of the kinds of points, with `significant` for the filled ones."""
    meanings = _MEANINGS | {SIGNIFICANT: significant}
    if kinds := sorted(lines.keys() - {PLAIN}):
        entries = [lines[k] for k in kinds], [meanings[k] for k in kinds]
        add_legend(ax, *entries, outside, fontsize="small", handletextpad=0.1)


def draw_heatmap(
    ax: Any,
    points: np.ndarray,
    kinds: np.ndarray,
    titles: Sequence[str],
    label: str,
    style: dict[str, Any],
) -> dict[int, Any]:
    """Draw (n_panels, n_features) numbers, and return each kind's markers."""
    # Darkness alone tells the size, so that it can be read in grey. Below 0 is noise.
    top = np.nanmax(points, initial=0) or 1
    look = {"cmap": "Blues", "vmin": 0, "vmax": top, "aspect": "auto"} | style
    image = ax.imshow(points.T, interpolation="nearest", **look)
    image.set_cmap(image.get_cmap().with_extremes(bad="0.75"))
    extend = "min" if (points < look["vmin"]).any() else "neither"
    ax.figure.colorbar(image, ax=ax, extend=extend).set_label(label, **LITERAL)
    is_long = max(map(len, titles)) > 3
    ax.set_xticks(range(len(titles)), titles, rotation=90 * is_long, **LITERAL)
    ax.tick_params(length=0)
    lines = {}
    for kind, (marker, size) in _MARKERS.items():
        if (kinds == kind).any():
            # A white rim shows on the darkest cells too.
            (lines[kind],) = ax.plot(
                *np.nonzero(kinds == kind), marker, mfc="black", mec="white", ms=size
            )
    return lines
