"""The table, the plot and the repr that every result has."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.exceptions import import_extra
from .plots.display import ImportanceDisplay
from .table import Printable, Table, format_numbers


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Printable):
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

    def _order(self) -> np.ndarray:
        """Return the printed table's rows, the largest importance first."""
        sizes = self.importances_mean
        return np.argsort(
            -(np.abs(sizes) if self._by_magnitude else sizes), kind="stable"
        )

    def _table(self) -> Table:
        columns = {"importance": self.importances_mean} | self._columns()
        numbers = {title: format_numbers(v, ".4g") for title, v in columns.items()}
        return Table(self._summary(), self.feature_names, numbers, order=self._order())
