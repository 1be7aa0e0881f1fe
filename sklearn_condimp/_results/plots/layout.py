"""The figure, its panels and their text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._data.features import list_names

# A name such as "US$ per $ spent" or "a_b" must reach neither mathtext nor TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
Z_95 = 1.96  # standard errors to either side: every plot's bars are 95% intervals
_PANELS_PER_ROW = 4  # more would not fit the width of a page
_CHARACTERS_PER_INCH = 14  # of small text
_LISTED_MEMBERS = 20  # about three lines


def wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in str(text).splitlines())


def add_members(figure: Any, groups: Mapping[str, Sequence[str]]) -> None:
    """Under a figure of ours, list the members of each group whose label does not."""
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


def in_line(left: Any, right: Any) -> bool:
    return np.allclose(left.get_position().intervaly, right.get_position().intervaly)


def make_axes(plt: Any, n_panels: int, ax: Any = None) -> np.ndarray:
    """The caller's, or else new ones: in a figure, or in the place of a single `ax`."""
    given = np.ravel(np.array([] if ax is None else ax, dtype=object))
    if len(given) == n_panels:
        return given
    if len(given) > 1 or (len(given) and given[0].get_subplotspec() is None):
        raise ValueError(
            f"ax must hold one Axes per panel: {n_panels}, got {len(given)}."
        )
    n_rows = math.ceil(n_panels / _PANELS_PER_ROW)
    shape = n_rows, math.ceil(n_panels / n_rows)
    if len(given):
        figure, grid = given[0].figure, given[0].get_subplotspec().subgridspec(*shape)
        given[0].set_axis_off()
    else:
        figure = plt.figure(layout="constrained")
        grid = figure.add_gridspec(*shape)
    return np.array([figure.add_subplot(grid[i]) for i in range(n_panels)])


def fit_figure(axes: np.ndarray, n_cells: int = 0) -> None:
    """Size the figure by its names, so that long ones do not squeeze the panels.

    `n_cells` are the columns of a heat map.
    """
    figure = axes[0].figure
    n_rows, n_columns = (
        axes[0].get_subplotspec().get_topmost_subplotspec().get_geometry()[:2]
    )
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
