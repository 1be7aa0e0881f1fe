"""What `cluster_importance` returns, and its plot."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.features import joint_name
from .._results.importance import loss_in_words
from .._results.plots.layout import (
    LITERAL,
    Z_95,
    add_members,
    make_axes,
    new_figure,
    style_rows,
)
from .._results.table import (
    Printable,
    Table,
    format_numbers,
    format_pvalues,
    number_format,
)
from .._runtime.exceptions import import_extra

_GREY = "0.6"
_NAME_WIDTH = 40  # characters; a longer line parts the dendrogram from its importances


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClusterResult(Printable):
    """The clusters of features that were tested, from the root downwards.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        The leaves of the dendrogram, in input order.
    linkage : ndarray of shape (n_features - 1, 4)
        The dendrogram, in SciPy's form.
    nodes : ndarray of shape (n_tested,)
        Each cluster's number in it: a feature's position, or ``n_features`` plus a row
        of ``linkage``.
    importances_mean : ndarray of shape (n_tested,)
        The loss that exchanging the whole cluster adds, given all other features.
    standard_errors : ndarray of shape (n_tested,)
        Their sampling errors.
    pvalues : ndarray of shape (n_tested,)
        Each cluster's own p-value.
    pvalues_adjusted : ndarray of shape (n_tested,)
        That divided by the cluster's share of the features, and at least its parent's.
        A cluster is significant if this is at most ``alpha``.
    is_smallest : ndarray of shape (n_tested,)
        Whether the cluster is significant and none of its parts is.
    is_reliable : ndarray of shape (n_tested,)
        False where the importance and the p-value may be far off.
    alpha : float
        The family-wise error rate.
    scoring, label : str
        The scoring as resolved, and what the importances measure.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import cluster_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(500, as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> result = cluster_importance(forest, X, y, random_state=0)
    >>> result.clusters
    [['age'], ['native_speaker']]
    >>> result.members[0]
    ['native_speaker', 'age', 'shoe_size']
    """

    feature_names: np.ndarray
    linkage: np.ndarray
    nodes: np.ndarray
    importances_mean: np.ndarray
    standard_errors: np.ndarray
    pvalues: np.ndarray
    pvalues_adjusted: np.ndarray
    is_smallest: np.ndarray
    is_reliable: np.ndarray
    alpha: float
    scoring: str
    label: str

    @property
    def members(self) -> list[list[str]]:
        """The features of each tested cluster, in input order."""
        return [
            self.feature_names[sorted(leaves(self.linkage, node))].tolist()
            for node in self.nodes
        ]

    @property
    def clusters(self) -> list[list[str]]:
        """The smallest significant clusters, the most important first."""
        members = self.members
        return [members[k] for k in self._reported()]

    def _reported(self) -> np.ndarray:
        order = np.argsort(-self.importances_mean, kind="stable")
        return order[self.is_smallest[order]]

    def to_frame(self) -> Any:
        """Make a table with a row per tested cluster, from the root downwards.

        Returns
        -------
        pandas.DataFrame
            Indexed by a short name. ``features`` lists each cluster in full.
        """
        pandas, members = import_extra("pandas", "pandas"), self.members
        return pandas.DataFrame(
            {
                "importance": self.importances_mean,
                "standard_error": self.standard_errors,
                "pvalue": self.pvalues,
                "pvalue_adjusted": self.pvalues_adjusted,
                "is_significant": self.pvalues_adjusted <= self.alpha,
                "is_smallest": self.is_smallest,
                "is_reliable": self.is_reliable,
                "n_features": list(map(len, members)),
                "features": members,
            },
            index=pandas.Index(list(map(joint_name, members)), name="cluster"),
        )

    def plot(self, **kwargs: Any) -> "ClusterDisplay":
        """Draw the dendrogram beside the importances.

        Parameters
        ----------
        **kwargs : dict
            Passed to :meth:`ClusterDisplay.plot`.

        Returns
        -------
        ClusterDisplay
            The display, already drawn.
        """
        return ClusterDisplay(self).plot(**kwargs)

    def _table(self) -> Table:
        sizes, reported = self.importances_mean, self._reported()
        return Table(
            f"{loss_in_words(self.scoring)}, given the features outside the cluster\n"
            f"The smallest significant clusters: {len(reported)} of {len(sizes)} that "
            f"were tested, at alpha={self.alpha:g}.",
            list(map(joint_name, self.members)),
            {
                "importance": format_numbers(sizes, number_format(sizes[reported])),
                "adjusted p": format_pvalues(self.pvalues_adjusted),
            },
            {"note": np.where(self.is_reliable, "", "unreliable")},
            reported,
        )


def children(linkage: np.ndarray, node: int) -> list[int]:
    """Return the two children of a node, or none for a feature.

    Nodes are numbered as in SciPy: the features, and then the rows of `linkage`.
    """
    row = node - len(linkage) - 1
    return [] if row < 0 else linkage[row, :2].astype(int).tolist()


def leaves(linkage: np.ndarray, node: int) -> list[int]:
    """Return the features under a node, from left to right."""
    found, pending = [], [node]
    while pending:
        if below := children(linkage, node := pending.pop()):
            pending += below[::-1]
        else:
            found.append(node)
    return found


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

    def __init__(self, result: ClusterResult) -> None:
        self.result = result

    def plot(self, ax: Any = None, *, color: Any = "C0") -> Self:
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
        axes = new_figure().subplots(1, 2, width_ratios=[2, 3]) if ax is None else ax
        axes, rows, members = make_axes(2, axes), self._rows(), self.result.members
        names = [joint_name(members[k]) for k in rows]
        self._draw_tree(axes[0], rows, color)
        self._draw_importances(axes[1], rows, names, color)
        self.ax_, self.figure_ = axes, axes[0].figure
        if ax is None:
            boxes = [name.get_window_extent() for name in axes[1].get_yticklabels()]
            width, height = np.max([box.size for box in boxes], 0) / self.figure_.dpi
            # Inches: the two panels, and the axis with its label.
            self.figure_.set_size_inches(
                width + 6, max(len(rows) * (height + 0.08), 1.5) + 1.3
            )
            add_members(
                self.figure_, {joint_name(members[k]): members[k] for k in rows}
            )
        return self

    def _rows(self) -> list[int]:
        """Return the tested clusters that are not split, from top to bottom."""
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

    def _draw_tree(self, ax: Any, rows: list[int], color: Any) -> None:
        result = self.result
        heights = np.append(np.zeros(len(result.feature_names)), result.linkage[:, 2])
        is_significant = result.pvalues_adjusted <= result.alpha
        shades = [color if is_lit else _GREY for is_lit in is_significant]
        colors = dict(zip(result.nodes.tolist(), shades, strict=True))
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
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_xlabel("Distance")
        ax.set_yticks([])
        ax.spines[["left", "right", "top"]].set_visible(False)

    def _draw_importances(
        self, ax: Any, rows: list[int], names: list[str], color: Any
    ) -> None:
        result = self.result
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
        ax.set_yticks(range(len(rows)), list(map(_wrap, names)), **LITERAL)
        for name, k in zip(ax.get_yticklabels(), rows, strict=True):
            name.set_alpha(1 if result.is_smallest[k] else 0.55)
        key = f"colour: tells about y (adjusted p < {result.alpha:g});"
        key += "\nbars: 95% interval"
        if not result.is_reliable[rows].all():
            key += "; cross: unreliable"
        ax.set_xlabel(f"{result.label}\n({key})", **LITERAL)
        style_rows(ax, len(rows))
