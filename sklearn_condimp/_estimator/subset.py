"""Fit a model on some of its columns, with every setting left on its column.

Whether a model relies on the positions of its columns is read from the types of its
parameters' values, never from their names. Whatever is not known to be free of columns
is taken to refer to them.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from inspect import isfunction, signature
from itertools import filterfalse, pairwise
from numbers import Number
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data.containers import Container, take_columns, take_rows
from .._data.features import is_position
from .._models.estimators import is_estimator, library_of, search_grids, walk
from .._models.restore import RestoreColumns, sample_rows, typical_row
from .._runtime.exceptions import ignoring_warnings
from .fitting import FitParams

# Their code refers to columns only through parameters. Anyone else's may do anything.
_LIBRARIES = ("imblearn", "lightgbm", "sklearn", "sksurv", "xgboost")
# Text such as "(1,0)", "name:age" or "splits.json" can list columns, but not an option.
_OPTION = re.compile(r"(?!name:)[A-Za-z][\w:+-]*")
_SCALARS = Number | np.bool_ | np.random.RandomState | np.random.Generator | None


class Filling(Enum):
    """What takes the places of the dropped columns, from the best to the worst."""

    NOTHING = "the model simply gets fewer columns"
    CONSTANTS = "which tell it nothing"
    SHUFFLED = "their own values in the fit, and constants in predictions"


@dataclass(frozen=True)
class Subset:
    """The columns that a refit keeps, and what takes the places of the others."""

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
        """Return a model of the kept columns, by calling `fit` on these rows."""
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
    """Put `restore` first. A Pipeline's other steps keep their names."""
    # A subclass of the user's may read X before its steps do.
    if not (
        isinstance(model, Pipeline) and library_of(model) in ("imblearn", "sklearn")
    ):
        model = Pipeline([("model", model)])
    model.steps = [(f"restore_columns_for_{model.steps[0][0]}", restore), *model.steps]
    return model


def column_references(value: Any, classes: Collection[Any] = ()) -> Iterator[Any]:
    """Yield all that may refer to columns in a model or a parameter's value.

    A dict from the `classes` of y to numbers does not.
    """
    if is_estimator(value):
        if _is_known(value) and not isinstance(value, FrozenEstimator):
            yield from _in_parameters(value, classes)
        else:
            yield value
    elif _are_named_steps(value):
        for _, step in value:
            yield from column_references(step, classes)
    elif not _is_plain(value, classes):
        yield value


def runs_unknown_code(model: Any) -> bool:
    """Tell whether it holds a function or a class from outside the known libraries."""
    parts = walk(model, lambda part: _is_known(part) and is_estimator(part))
    return any(
        (callable(part) or hasattr(part, "fit")) and not _is_plain(part, ())
        for part in filterfalse(_is_known, parts)
    )


def _is_known(value: Any) -> bool:
    return library_of(value) in _LIBRARIES


def _in_parameters(model: Any, classes: Collection[Any]) -> Iterator[Any]:
    """Yield all that may refer to columns in a known library's estimator."""
    defaults = {
        name: parameter.default
        for kind in reversed(type(model).__mro__)
        if isfunction(init := vars(kind).get("__init__"))
        for name, parameter in signature(init).parameters.items()
    }
    grids = search_grids(model)
    for name, value in model.get_params(deep=False).items():
        if name in grids:
            for candidates in (one for grid in grids[name] for one in grid.values()):
                # A distribution gives numbers.
                for candidate in [] if hasattr(candidates, "rvs") else candidates:
                    yield from column_references(candidate, classes)
        elif name not in defaults and is_position(value):
            yield value  # a booster takes any keyword, and some as a list of one column
        # A default was chosen without the user's columns in mind.
        elif not _is_default(value, defaults.get(name)):
            yield from column_references(value, classes)


def _is_default(value: Any, default: Any) -> bool:
    # A clone has a copy of a tuple, and one that holds arrays cannot be compared.
    return isinstance(value, str | tuple) and repr(value) == repr(default)


def _are_named_steps(value: Any) -> bool:
    """Tell whether it lists (name, step), without a ColumnTransformer's columns."""
    return isinstance(value, list | tuple) and all(
        isinstance(item, list | tuple)
        and len(item) == 2
        and isinstance(item[0], str)
        and (hasattr(item[1], "fit") or str(item[1]) in ("drop", "passthrough", "None"))
        for item in value
    )


def _is_plain(value: Any, classes: Collection[Any]) -> bool:
    """Tell whether a parameter's value is of a type that cannot list columns."""
    if isinstance(value, str):
        return bool(_OPTION.fullmatch(value))
    if isinstance(value, Mapping):
        return all(k in classes and isinstance(v, Number) for k, v in value.items())
    return (
        isinstance(value, _SCALARS | np.ufunc)
        or (isinstance(value, type) and issubclass(value, np.generic | Number))
        or hasattr(value, "split")  # a splitter divides rows
        # One of scikit-learn's scorers, or a function of its own.
        or str(getattr(value, "__module__", "")).startswith("sklearn.")
    )


def inner_widths(model: Any, classes: Collection[Any], of_all: bool) -> list[Any]:
    """Count the columns between fitted steps, ahead of any that may refer to them.

    An encoder makes fewer columns of a constant, which would shift the positions that a
    later step relies on. With `of_all`, every step is taken to rely on them.
    """
    widths = []
    parts = walk(model, lambda part: hasattr(part, "fit"), fitted=True)
    for pipeline in (part for part in parts if isinstance(part, Pipeline)):
        steps = [step for _, step in pipeline.steps]
        while steps and not (of_all or list(column_references(steps[-1], classes))):
            steps.pop()
        for step, following in pairwise(steps):
            # No one of these three is offered by every step.
            widths.append(getattr(following, "n_features_in_", None))
            widths.append(getattr(step, "output_indices_", None))
            with suppress(AttributeError, TypeError, ValueError):
                widths.append(len(step.get_feature_names_out()))
    return widths
