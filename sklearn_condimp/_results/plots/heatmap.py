"""Many panels of one measure as the columns of a heat map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .dots import SIGNIFICANT, UNRELIABLE
from .layout import LITERAL

_MARKERS = {SIGNIFICANT: ("o", 6), UNRELIABLE: ("X", 11)}  # shape and size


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
