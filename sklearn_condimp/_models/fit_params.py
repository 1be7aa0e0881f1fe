"""The keywords of the model's `fit`, as they follow its rows and its columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from .._data.containers import Container, as_rows, copy_table
from .pipeline import layers
from .routing import original_names, route_fit_params

# What XGBoost, LightGBM, CatBoost and the libraries of linear models call an offset.
_OFFSETS = {"base_margin", "init_score", "baseline", "offset", "exposure"}


@dataclass(frozen=True)
class FitParams:
    values: dict[str, Any] = field(default_factory=dict)
    per_row: frozenset[str] = frozenset()  # the names of those with a value per row
    # The names of those that hold other rows of X's columns, as an `eval_set` does.
    with_tables: frozenset[str] = frozenset()
    n_columns: int = 0

    @classmethod
    def read(
        cls, params: Mapping[str, Any], model: Any, X: Container, y: Any
    ) -> "FitParams":
        values, (n_rows, n_columns) = route_fit_params(model, params), X.shape
        # By length, which is scikit-learn's rule too.
        per_row = {name for name, value in values.items() if _length(value) == n_rows}
        for name in sorted(per_row):
            if original_names(model, name) & _OFFSETS:
                raise ValueError(
                    f"{name} is an offset, which the model's predictions would lack, "
                    "so its importances would be wrong. Take the offset out of y: "
                    "subtract it, or for counts pass y / exposure with "
                    "sample_weight=exposure. For a classifier, make it a column of X."
                )
        with_tables = {
            name
            for name, value in values.items()
            if name not in per_row
            and any(_is_table(item, n_columns) for item in _leaves(value))
            and _is_in_the_columns_of_X(model, name)
            and not _is_table(y, n_columns)  # its rows would pass for those of X
        }
        return cls(values, frozenset(per_row), frozenset(with_tables), n_columns)

    @property
    def has_callbacks(self) -> bool:
        return any(map(callable, _leaves(list(self.values.values()))))

    def settings(self) -> list[Any]:
        """The values that are neither rows nor callbacks, and so may name columns."""
        tables = _leaves([self.values[name] for name in self.with_tables])
        lengths = {one.shape[0] for one in tables if _is_table(one, self.n_columns)}
        return [
            value
            for name, value in self.values.items()
            if name not in self.per_row | self.with_tables
            # Such as the target or the weights of a table.
            and not all(callable(v) or _length(v) in lengths for v in _leaves(value))
        ]

    def take(self, rows: np.ndarray) -> "FitParams":
        taken = {name: _safe_indexing(self.values[name], rows) for name in self.per_row}
        return replace(self, values=self.values | taken)

    def keywords(
        self, convert: Callable[[Container], Container] = as_rows
    ) -> dict[str, Any]:
        """For one fit, which may write into its tables. Those are converted first."""

        def visit(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            if _is_table(value, self.n_columns):
                return copy_table(convert(as_rows(value)))
            return value

        return self.values | {n: visit(self.values[n]) for n in self.with_tables}


def _length(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def _is_table(value: Any, n_columns: int) -> bool:
    return tuple(getattr(value, "shape", ()))[1:] == (n_columns,)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _is_in_the_columns_of_X(model: Any, name: str) -> bool:
    """A Pipeline gives a keyword to its last step untransformed, unless told to."""
    found = list(layers(model, fitted=False))
    return not found[-1].steps or any(
        name in (getattr(layer.model, "transform_input", None) or ()) for layer in found
    )
