"""The table, the plot and the repr that every result has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.extras import import_extra
from .plots.display import ImportanceDisplay

_REPR_ROWS = 30


def _format(value: np.generic) -> str:
    if isinstance(value, np.bool_):
        return "yes" if value else "NO"
    return f"{value:.4g}"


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

    def _printed_columns(self) -> dict[str, np.ndarray]:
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

    def __repr__(self) -> str:
        sizes = self.importances_mean
        sizes = np.abs(sizes) if self._by_magnitude else sizes
        rows = np.argsort(-sizes, kind="stable")[:_REPR_ROWS]
        names = ["", *self.feature_names[rows]]
        width = max(map(len, names))
        lines = [name.ljust(width) for name in names]
        columns = {"importance": self.importances_mean, **self._printed_columns()}
        for title, values in columns.items():
            cells = [title, *map(_format, values[rows])]
            width = max(map(len, cells)) + 2
            lines = [a + b.rjust(width) for a, b in zip(lines, cells, strict=True)]
        if hidden := len(self.feature_names) - len(rows):
            lines.append(f"... and {hidden} more: see to_frame()")
        return "\n".join([f"{type(self).__name__}: {self._summary()}", *lines])
