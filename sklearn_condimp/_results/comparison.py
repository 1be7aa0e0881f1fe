"""Plain and conditional importance, side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Report
from .importance import ImportanceResult
from .plots.display import ImportanceDisplay
from .table import Table, format_numbers, format_pvalues, number_format


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ImportanceComparison(Report):
    """What :func:`compare_importances` returns. It prints, tabulates and plots both.

    Attributes
    ----------
    feature_names : ndarray of shape (n_features,)
        Column or group names.
    importances_mean : ndarray of shape (n_features,)
        The conditional importances.
    plain, conditional : ImportanceResult
        The two results.
    """

    plain: ImportanceResult
    conditional: ImportanceResult

    @property
    def label(self) -> str:
        """What the importances measure, as on a plot's axis."""
        return self.conditional.label

    def to_frame(self) -> Any:
        """Make a table with a row per feature, in input order.

        Returns
        -------
        pandas.DataFrame
            The ``plain`` and the ``conditional`` importance, with the latter's
            ``pvalue`` and ``is_reliable``.
        """
        table = super().to_frame().rename(columns={"importance": "conditional"})
        return table[["plain", "conditional", "pvalue", "is_reliable"]]

    def plot(self, **kwargs: Any) -> ImportanceDisplay:
        """Draw a panel for each, sorted by the plain importance.

        Parameters
        ----------
        **kwargs : dict
            Passed to :meth:`sklearn_condimp.ImportanceDisplay.from_results`.

        Returns
        -------
        ImportanceDisplay
            The display, already drawn.
        """
        panels = {"Plain": self.plain, "Given the others": self.conditional}
        return ImportanceDisplay.from_results(panels, **kwargs)

    def _columns(self) -> dict[str, np.ndarray]:
        return {
            "plain": self.plain.importances_mean,
            "pvalue": self.conditional.pvalues,
            "is_reliable": self.conditional.is_reliable,
        }

    def _summary(self) -> str:
        return self.conditional._summary()

    def _table(self) -> Table:
        plain, conditional = self.plain, self.conditional
        spec = number_format([plain.importances_mean, self.importances_mean])
        numbers = {
            "plain": format_numbers(plain.importances_mean, spec),
            "conditional": format_numbers(self.importances_mean, spec),
            "p": format_pvalues(conditional.pvalues),
        }
        return conditional._table()._replace(numbers=numbers, order=plain._order())
