"""Fit a model on some of its columns, with every setting left on its column."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._data.containers import Container, take_columns, take_rows
from .._runtime.exceptions import ignoring_warnings
from .fit_params import FitParams
from .members import library_of
from .restore import RestoreColumns, sample_rows, typical_row


class Filling(Enum):
    """What takes the places of the dropped columns, from the best to the worst."""

    NOTHING = "the model simply gets fewer columns"
    CONSTANTS = "which tell it nothing"
    SHUFFLED = "their own values in the fit, and constants in predictions"


@dataclass(frozen=True)
class Subset:
    X: Container  # with all columns
    kept: np.ndarray  # a mask of those
    filling: Filling
    # Unknown code may divide by a constant's spread, and go on with the NaN.
    traps_nan: bool

    def take(self, X: Container) -> Container:
        return take_columns(X, np.flatnonzero(self.kept))

    def fit(
        self,
        fit: Callable[[Container, dict[str, Any]], Any],
        rows: np.ndarray | None,
        params: FitParams,
    ) -> Any:
        """A model that takes the kept columns. `fit` fits the user's on these rows."""
        X = self.X if rows is None else take_rows(self.X, rows)
        if self.filling is Filling.NOTHING:
            with self.quietly():  # again, as a fold's thread does not inherit it
                return fit(self.take(X), params.keywords(self.take))
        # All rows are shuffled, so that an encoder still meets every level.
        sample = X if self.filling is Filling.SHUFFLED else None
        restore = RestoreColumns(typical_row(X), self.kept, sample)
        with self.quietly():
            model = fit(
                restore.fit_transform(self.take(X)),
                params.keywords(lambda table: restore.transform(self.take(table))),
            )
        restore.sample = None if sample is None else sample_rows(sample)
        return _behind(restore, model)

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Hide the warnings that we provoke. The fit on all columns showed the rest."""
        # Without a filling, just those of a count or a candidate above the columns.
        is_filled = self.filling is not Filling.NOTHING
        module = None if is_filled else r"sklearn\.(feature|model)_selection"
        traps = self.filling is Filling.CONSTANTS and self.traps_nan
        errors = (
            np.errstate(divide="raise", invalid="raise") if traps else np.errstate()
        )
        with ignoring_warnings(module), errors:
            yield


def _behind(restore: RestoreColumns, model: Any) -> Pipeline:
    """A Pipeline gains a step, so that its others are found under the same names."""
    # A subclass of the user's may read X before its steps do.
    if not (
        isinstance(model, Pipeline) and library_of(model) in ("imblearn", "sklearn")
    ):
        model = Pipeline([("model", model)])
    model.steps = [(f"restore_columns_for_{model.steps[0][0]}", restore), *model.steps]
    return model
