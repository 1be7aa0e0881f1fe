"""The tested part of a dendrogram, beside the importances of its ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from .._data.features import joint_name
from .._results.plots.layout import LITERAL, Z_95, add_members
from .._runtime.extras import import_extra
from .linkage import children, leaves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GREY = "0.6"
_NAME_WIDTH = 40  # characters; a longer line parts the dendrogram from its importances


@dataclass(frozen=True, kw_only=True)
class _Clusters(Protocol):
    """The fields that are drawn of a `ClusterResult`, whose module imports this one."""

    feature_names: np.ndarray
    linkage: np.ndarray
    nodes: np.ndarray
    importances_mean: np.ndarray
    standard_errors: np.ndarray
    pvalues_adjusted: np.ndarray
    is_smallest: np.ndarray
    is_reliable: np.ndarray
    alpha: float
    label: str


def _wrap(name: str) -> str:
    """Break a cluster's name between its members."""
    first, *others = name.split(" & ")
    lines = [first]
    for member in others:
        if len(joined := f"{lines[-1]} & {member}") <= _NAME_WIDTH:
            lines[-1] = joined
        else:
            lines.append(f"& {member}")
    return "\n".join(lines)


class ClusterDisplay:
    """A dendrogram beside the importances of its clusters.

    A row is a cluster that is not split further: one of the smallest significant ones,
    in colour, or one that is not significant, in grey. So a wide table takes few rows.
    A cross is marked unreliable. Get it from :meth:`ClusterResult.plot`. It
    needs matplotlib, which comes with the ``plot`` extra.

    Parameters
    ----------
    result : ClusterResult
        The numbers to draw. It is stored as an attribute.

    Attributes
    ----------
    ax_ : ndarray of shape (2,)
        The Axes of the dendrogram and of the importances.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import cluster_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(500, as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> display = cluster_importance(forest, X, y, random_state=0).plot()
    >>> [name.get_text() for name in display.ax_[1].get_yticklabels()]
    ['native_speaker', 'age', 'shoe_size']
    """

    def __init__(self, result: _Clusters) -> None:
        self.result = result

    def plot(self, ax: "Sequence[Axes] | None" = None, *, color: Any = "C0") -> Self:
        """Draw the stored result.

        Parameters
        ----------
        ax : array-like of two matplotlib Axes, default=None
            For the dendrogram and the importances. None makes a figure that fits.
        color : matplotlib color, default="C0"
            Of what is significant.

        Returns
        -------
        ClusterDisplay
            This display.
        """
        plt = import_extra("matplotlib.pyplot", "plot")
        if ax is None:
            axes = plt.figure(layout="constrained").subplots(1, 2, width_ratios=[2, 3])
        elif len(axes := np.ravel(np.array(ax, dtype=object))) != 2:
            raise ValueError(f"ax must hold two Axes, got {len(axes)}.")
        rows = self._rows()
        self._draw_tree(axes[0], rows, color)
        self._draw_importances(axes[1], rows, color)
        for panel in axes:
            panel.set_ylim(len(rows) - 0.5, -0.5)
        self.ax_, self.figure_ = axes, axes[0].figure
        if ax is None:
            boxes = [name.get_window_extent() for name in axes[1].get_yticklabels()]
            width, height = np.max([box.size for box in boxes], 0) / self.figure_.dpi
            # Inches: the two panels, and the axis with its label.
            self.figure_.set_size_inches(
                width + 6, max(len(rows) * (height + 0.08), 1.5) + 1.3
            )
            members = map(self._members, rows)
            add_members(self.figure_, {joint_name(names): names for names in members})
        return self

    def _members(self, k: int) -> list[str]:
        result = self.result
        at = sorted(leaves(result.linkage, result.nodes[k]))
        return result.feature_names[at].tolist()

    def _rows(self) -> list[int]:
        """The tested clusters that are not split, from top to bottom."""
        result, rows = self.result, []
        test_of = {node: k for k, node in enumerate(result.nodes.tolist())}
        pending = [0]
        while pending:
            k = pending.pop()
            if result.is_smallest[k] or result.pvalues_adjusted[k] > result.alpha:
                rows.append(k)
            else:
                below = children(result.linkage, result.nodes[k])
                pending += [test_of[node] for node in below[::-1]]
        return rows

    def _draw_tree(self, ax: "Axes", rows: list[int], color: Any) -> None:
        result = self.result
        heights = np.append(np.zeros(len(result.feature_names)), result.linkage[:, 2])
        is_significant = result.pvalues_adjusted <= result.alpha
        colors = {
            node: color if is_lit else _GREY
            for node, is_lit in zip(result.nodes.tolist(), is_significant, strict=True)
        }
        place = {int(result.nodes[k]): float(row) for row, k in enumerate(rows)}
        for node, y in place.items():
            # A wedge stands for the features that a row holds.
            corners = [heights[node], 0, 0], [y, y - 0.35, y + 0.35]
            ax.fill(*corners, color=colors[node], linewidth=0, alpha=0.4)
        for node in sorted(set(result.nodes[is_significant & ~result.is_smallest])):
            below = children(result.linkage, node)
            place[node] = (place[below[0]] + place[below[1]]) / 2
            for child in below:
                ax.plot(
                    [heights[node], heights[node], heights[child]],
                    [place[node], place[child], place[child]],
                    color=colors[child],
                    linewidth=1.2,
                )
        ax.set_xlim(1.03 * heights.max() or 1, 0)
        ax.set_xlabel("Distance")
        ax.set_yticks([])
        ax.spines[["left", "right", "top"]].set_visible(False)

    def _draw_importances(self, ax: "Axes", rows: list[int], color: Any) -> None:
        result, names = self.result, []
        for row, k in enumerate(rows):
            shade = color if result.is_smallest[k] else _GREY
            ax.errorbar(
                result.importances_mean[k],
                row,
                xerr=Z_95 * result.standard_errors[k],
                marker="o" if result.is_reliable[k] else "x",
                markersize=5 if result.is_reliable[k] else 7,
                color=shade,
            )
            names.append(_wrap(joint_name(self._members(k))))
        ax.set_yticks(range(len(rows)), names, **LITERAL)
        for name, k in zip(ax.get_yticklabels(), rows, strict=True):
            name.set_alpha(1 if result.is_smallest[k] else 0.55)
        key = f"colour: tells about y (adjusted p < {result.alpha:g});"
        key += "\nbars: 95% interval"
        if not result.is_reliable[rows].all():
            key += "; cross: unreliable"
        ax.set_xlabel(f"{result.label}\n({key})", **LITERAL)
        ax.axvline(0, color="0.5", linewidth=0.8, zorder=1)
        ax.tick_params(axis="y", length=0)
        ax.grid(axis="y", color="0.5", alpha=0.2)
        ax.locator_params(axis="x", nbins=4)
