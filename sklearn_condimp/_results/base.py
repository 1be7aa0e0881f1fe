"""The table, the plot and the repr that every result has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.exceptions import import_extra
from .plots.display import ImportanceDisplay

REPR_ROWS = 30  # about a screen
_TEXTS = ("", "direction", "mark", "note")  # columns that are aligned left


def number_format(values: ArrayLike) -> str:
    """One for a whole column, which gives its largest number three digits or more."""
    largest = np.nan_to_num(np.abs(values)).max(initial=0) or 1
    if not 1e-4 < largest < 1e9:
        return "z.2e"
    return f"z,.{max(2 - int(np.floor(np.log10(largest))), 0)}f"


def format_pvalue(pvalue: float) -> str:
    if np.isnan(pvalue):
        return ""
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


def aligned(cells: dict[str, list[str]]) -> list[str]:
    """The lines of a table, given its columns by title."""
    columns = []
    for title, column in cells.items():
        width = max(map(len, [title, *column]))
        align = str.ljust if title in _TEXTS else str.rjust
        columns.append([align(cell, width) for cell in (title, *column)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _format(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(ABC):
    """Named importances that print, tabulate and plot."""

    feature_names: np.ndarray
    importances_mean: np.ndarray

    @property
    @abstractmethod
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""

    @property
    def _by_magnitude(self) -> bool:
        """Whether a large negative value matters, as a coefficient's does."""
        return False

    @abstractmethod
    def _columns(self) -> dict[str, np.ndarray]:
        """The table's columns after "importance"."""

    def _printed_columns(self) -> dict[str, Any]:
        """Numbers or texts. They may replace "importance", and blank ones are cut."""
        return self._columns()

    @abstractmethod
    def _summary(self) -> str:
        """The settings and totals for the first line of the repr."""

    def to_frame(self) -> Any:
        """Make a table with a row per feature, in input order.

        Returns
        -------
        pandas.DataFrame
            Indexed by feature name, with ``importance`` as its first column.

        Examples
        --------
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> from sklearn_condimp.linear import relative_importance
        >>> X, y = make_reading_skills(as_frame=True, random_state=0)
        >>> relative_importance(X, y).to_frame()["importance"].idxmax()
        'age'
        """
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(
            {"importance": self.importances_mean, **self._columns()},
            index=pandas.Index(list(self.feature_names), name="feature"),
        )

    def plot(self, **kwargs: Any) -> ImportanceDisplay:
        """Draw the importances as sorted points.

        Parameters
        ----------
        **kwargs : dict
            Passed to :meth:`sklearn_condimp.ImportanceDisplay.from_result`.

        Returns
        -------
        ImportanceDisplay
            The display, already drawn.

        Examples
        --------
        >>> from sklearn_condimp.datasets import make_reading_skills
        >>> from sklearn_condimp.linear import relative_importance
        >>> X, y = make_reading_skills(random_state=0)
        >>> relative_importance(X, y, method="partial_correlation").plot().labels
        ['Partial correlation']
        """
        return ImportanceDisplay.from_result(self, **kwargs)

    def _sizes(self) -> np.ndarray:
        """What the printed table is sorted by."""
        sizes = self.importances_mean
        return np.abs(sizes) if self._by_magnitude else sizes

    def _notes(self) -> list[str]:
        """Lines under the printed table."""
        return []

    def _printed(self) -> tuple[dict[str, list[str]], list[str]]:
        """The table's cells by column, the largest importance first, and its notes."""
        rows = np.argsort(-self._sizes(), kind="stable")[:REPR_ROWS]
        columns = {"": self.feature_names, "importance": self.importances_mean}
        columns |= self._printed_columns()
        cells = {
            title: [_format(column[row]) for row in rows]
            for title, column in columns.items()
            if not title or any(map(_format, column))
        }
        hidden = len(self.feature_names) - len(rows)
        more = [f"... and {hidden} more: see to_frame()"] if hidden else []
        return cells, more + self._notes()

    def __repr__(self) -> str:
        cells, notes = self._printed()
        # Many Windows code pages lack a superscript two, and `print` would raise.
        summary = self._summary().replace("²", "^2")
        return "\n".join([f"{type(self).__name__}: {summary}", *aligned(cells), *notes])

    def _repr_html_(self) -> str:
        def row(tag: str, texts: Iterable[str]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{escape(t)}</{tag}>" for t in texts) + "</tr>"
            )

        cells, notes = self._printed()
        body = "".join(row("td", texts) for texts in zip(*cells.values(), strict=True))
        # MathJax would read a pair of dollar signs in the names as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<caption>{escape(self._summary())}</caption>"
            f"<thead>{row('th', cells)}</thead><tbody>{body}</tbody></table>"
            + "".join(f"<p>{escape(note)}</p>" for note in notes)
            + "</div>"
        )
