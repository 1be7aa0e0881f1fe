"""Trace the user's columns, and their codes for a gap, through a model's steps."""

from collections import UserList
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import BaseEstimator, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from .._data.containers import Container, is_missing
from .._data.table import ABSENT, MissingCodes
from .adapters import lightgbm, xgboost
from .estimators import is_estimator, is_identity, members, unwrap, walk
from .restore import RestoreColumns

# Matched by exact type: a subclass may do anything in `transform`.
_ONE_TO_ONE = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
# The rows of `Origins.columns`.
_SOURCE, _VALUES, _ZEROS = range(3)


class Origins(NamedTuple):
    """What the columns between two steps have kept of the user's columns.

    `columns` has shape (3, n_columns). Its rows hold the user's column from which each
    is computed alone, the one whose values it has intact, and the one whose zeros it
    has. -1 stands for none. Behind an unknown step even the width is lost.
    """

    columns: np.ndarray
    absent: object = None  # the code for the cells that a sparse table leaves out

    @classmethod
    def of(cls, n_columns: int, absent: object = None) -> "Origins":
        return cls(np.tile(np.arange(n_columns), (3, 1)), absent)

    def take(self, columns: Any) -> "Origins":
        return self._replace(columns=self.columns[:, columns])

    def widened(self, reader: Any) -> "Origins":
        """Append columns of no origin, up to the number that `reader` expects."""
        n_more = getattr(reader, "n_features_in_", 0) - self.columns.shape[1]
        more = np.full((3, max(n_more, 0)), -1)
        return self._replace(columns=np.hstack([self.columns, more]))


def _trace(
    steps: list[Any], origins: Origins
) -> tuple[Origins, list[tuple[Any, Origins]]]:
    """Return the origins of the output, and each step with those of its input."""
    visits: list[tuple[Any, Origins]] = []
    for step in _in_series(steps):
        if (origins.columns < 0).all():
            return origins.take(slice(0)), visits
        visits.append((step, origins := origins.widened(step)))
        if not (branches := _in_parallel(step)):
            origins = _through_step(step, origins)
            continue
        parts = []
        for branch, columns, width in branches:
            output, inner = _trace([branch], given := origins.take(columns))
            part, visits = output.columns, visits + inner
            if width and part.shape[1] != width:
                part = np.full((3, width), -1)
            if width and given.columns.shape[1] == 1:
                part[_SOURCE] = given.columns[_SOURCE]  # whatever the branch does
            parts.append(part)
        origins = _side_by_side(step, parts, origins.absent)
    return origins, visits


def _in_series(steps: list[Any]) -> Iterator[Any]:
    """Yield the steps, with those of a Pipeline or FrozenEstimator in its place."""
    for step in steps:
        if isinstance(step, FrozenEstimator):
            yield from _in_series([step.estimator])
        elif isinstance(step, Pipeline):
            yield from _in_series([inner for _, inner in step.steps])
        else:
            yield step


def _in_parallel(step: Any) -> list[tuple[Any, Any, int | None]]:
    """Return each branch that has an output, with its columns and any known width."""
    if isinstance(step, FeatureUnion):
        branches = [inner for _, inner in step.transformer_list if inner != "drop"]
        return [(inner, slice(None), None) for inner in branches]
    if not isinstance(step, ColumnTransformer):
        return []
    return [
        (inner, _selected_columns(step, selection), at.stop - at.start)
        for name, inner, selection in step.transformers_
        if (at := step.output_indices_[name]).stop > at.start
    ]


def _side_by_side(step: Any, parts: list[np.ndarray], absent: object) -> Origins:
    """Join the origins of the outputs of a step's branches."""
    # Behind a branch of unknown width, no position is known.
    known = list(takewhile(np.size, parts))
    columns = np.hstack([parts[0][:, :0], *known])
    is_plain = type(step) in (ColumnTransformer, FeatureUnion)
    if not is_plain or len(known) < len(parts) or (columns[_SOURCE] < 0).any():
        columns[_SOURCE] = -1
    if isinstance(step, ColumnTransformer):
        # A sparse output leaves out the zeros of a dense table.
        absent = (absent or 0) if step.sparse_output_ else None
    return Origins(columns, absent)


def _through_step(step: Any, origins: Origins) -> Origins:
    """Return the origins of the output of a step without branches."""
    n_inputs = origins.columns.shape[1]
    sources = _step_sources(step, n_inputs)
    if sources is None or (sources >= n_inputs).any():
        return origins.take(slice(0))
    outputs = origins.take(sources)  # a copy
    if isinstance(step, RestoreColumns):
        outputs.columns[_VALUES:, ~step.places(n_inputs)] = -1
    elif not _keeps_values(step):
        outputs.columns[_VALUES : _ZEROS if _keeps_zeros(step) else None] = -1
    return outputs


def _step_sources(step: Any, n_inputs: int) -> np.ndarray | None:
    """Return the input behind each output of a plain step, or None if unknown."""
    inputs = np.arange(n_inputs)
    kind = type(step)
    if is_identity(step) or kind in _ONE_TO_ONE:
        return inputs
    if kind is RestoreColumns:
        # No exchange alters a constant, so it may count as part of any column.
        return np.maximum(np.cumsum(step.places(n_inputs)) - 1, 0)
    if isinstance(step, SelectorMixin):
        return step.get_support(indices=True)
    if kind is preprocessing.FunctionTransformer:
        by_element = isinstance(step.func, np.ufunc) and not step.kw_args
        return inputs if step.func is None or by_element else None
    if kind is MissingIndicator:
        return step.features_
    if kind is SimpleImputer:
        # It drops the columns that were empty; here the names are the inputs' own.
        names = getattr(step, "feature_names_in_", inputs.astype(str))
        flagged = step.indicator_.features_ if step.add_indicator else inputs[:0]
        outputs = step.get_feature_names_out(names)
        kept = np.isin(names, outputs[: len(outputs) - len(flagged)])
        return np.concatenate([inputs[kept], flagged])
    if kind is preprocessing.OneHotEncoder:
        return np.repeat(inputs, _one_hot_widths(step))
    if kind is preprocessing.KBinsDiscretizer:
        return np.repeat(inputs, 1 if step.encode == "ordinal" else step.n_bins_)
    if kind in (preprocessing.TargetEncoder, preprocessing.SplineTransformer):
        return np.repeat(inputs, len(step.get_feature_names_out()) // n_inputs)
    return None


def _one_hot_widths(encoder: Any) -> np.ndarray:
    widths = np.array([len(categories) for categories in encoder.categories_])
    for j, infrequent in enumerate(getattr(encoder, "infrequent_categories_", [])):
        if infrequent is not None:
            widths[j] -= len(infrequent) - 1
    if encoder.drop_idx_ is not None:
        widths -= [dropped is not None for dropped in encoder.drop_idx_]
    return widths


def _selected_columns(transformer: ColumnTransformer, selection: Any) -> np.ndarray:
    """Return the positions that a branch of a fitted ColumnTransformer takes."""
    positions = np.arange(transformer.n_features_in_)
    names = getattr(transformer, "feature_names_in_", [])
    position_of = {name: j for j, name in enumerate(names)}
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        if isinstance(stop, str):
            stop = position_of[stop] + 1  # a slice of names includes its end
        return positions[position_of.get(start, start) : stop : selection.step]
    # In 1.6 the remainder is a UserList that warns when read, but not through `data`.
    keys = np.atleast_1d(
        selection.data if isinstance(selection, UserList) else selection
    )
    if keys.dtype.kind == "b":
        return positions[keys]
    return positions[[position_of.get(key, key) for key in keys.tolist()]]


def _keeps_values(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return is_identity(step) or isinstance(step, SelectorMixin | SimpleImputer)


def _keeps_zeros(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func in (np.log1p, np.sqrt, np.cbrt, np.arcsinh)
    centres = getattr(step, "with_mean", getattr(step, "with_centering", True))
    return type(step) is preprocessing.MaxAbsScaler or not centres


def chain_sources(steps: list[Any], n_inputs: int) -> np.ndarray | None:
    """Return the input column behind each output, or None if a step mixes columns."""
    sources = _trace(steps, Origins.of(n_inputs))[0].columns[_SOURCE]
    return sources if len(sources) and sources.min() >= 0 else None


def reached_inputs(steps: list[Any], n_inputs: int) -> np.ndarray:
    """Return the input columns that no step drops before one mixes the others."""
    sources = np.arange(n_inputs)
    for step in _in_series(steps):
        if (local := chain_sources([step], len(sources))) is None:
            if type(step) is ColumnTransformer:
                sources = sources[np.hstack([at for _, at, _ in _in_parallel(step)])]
            break
        sources = sources[local]
    return np.unique(sources)


def one_hot_inputs(steps: list[Any], n_inputs: int) -> dict[int, np.ndarray]:
    """Return the categories of each input column that reaches a OneHotEncoder."""
    return {
        int(j): levels
        for step, given in _trace(steps, Origins.of(n_inputs))[1]
        if isinstance(step, preprocessing.OneHotEncoder)
        for j, levels in zip(given.columns[_SOURCE], step.categories_, strict=True)
        if j >= 0
    }


def missing_codes(estimator: Any, X: Container) -> MissingCodes:
    """Find the values that the model takes for missing in each column, besides NaN."""
    found: MissingCodes = {}
    origins = Origins.of(X.shape[1], ABSENT if sparse.issparse(X) else None)
    for code, given in _codes_read(estimator, origins):
        columns = given.columns[_ZEROS if code is ABSENT or code == 0 else _VALUES]
        found[code] = found.get(code, False) | np.isin(np.arange(X.shape[1]), columns)
    return found


def _codes_read(model: Any, origins: Origins) -> Iterator[tuple[Any, Origins]]:
    """Yield each part's code for a gap, with the origins of that part's input."""
    steps, final = unwrap(model)
    origins, visits = _trace(steps, origins)
    # Other libraries use the name `missing_values` for options, such as "raise".
    codes = [
        (step.missing_values, given)
        for step, given in visits
        if any(k.__module__.startswith("sklearn.impute") for k in type(step).__mro__)
    ]
    if xgboost.is_xgboost(final):
        codes += [(getattr(final, "missing", None), origins), (origins.absent, origins)]
    elif lightgbm.takes_zero_as_missing(final):
        codes.append((0, origins))
    yield from (pair for pair in codes if not is_missing(pair[0]))
    for member, columns in members(final):
        yield from _codes_read(member, origins.widened(final).take(columns))


def has_target_encoder(steps: list[Any]) -> bool:
    parts = walk(steps, is_estimator)
    return any(isinstance(part, preprocessing.TargetEncoder) for part in parts)


def supervised_steps(steps: list[Any]) -> set[str]:
    """Return the class names of the steps, at any depth, that y is known to shape."""
    names = set()
    for step in _in_series(steps):
        if branches := _in_parallel(step):
            names |= supervised_steps([branch for branch, *_ in branches])
        elif isinstance(step, BaseEstimator) and _is_supervised(step):
            names.add(type(step).__name__)
    return names


def _is_supervised(step: BaseEstimator) -> bool:
    if isinstance(step, SelectorMixin):
        return not (isinstance(step, VarianceThreshold) or step.get_support().all())
    return is_regressor(step) or get_tags(step).target_tags.required
