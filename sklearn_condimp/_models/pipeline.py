"""Trace the user's columns, and their codes for a gap, through a model's steps."""

from collections import UserList, defaultdict
from collections.abc import Iterator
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

from .._data.columns import is_missing
from .._data.containers import Container
from .._data.table import ABSENT, MissingCodes
from .adapters import lightgbm, xgboost
from .estimators import (
    is_identity,
    members,
    unwrap,
)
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


def chain_sources(steps: list[Any], n_inputs: int) -> np.ndarray | None:
    """The input column behind each output, or None if a step mixes columns."""
    sources = np.arange(n_inputs)
    for step in steps:
        local = step_sources(step, len(sources))
        if local is None:
            return None
        sources = sources[local]
    return sources


def reached_inputs(steps: list[Any], n_inputs: int) -> np.ndarray:
    """The input columns that no step drops, even where a step mixes the others."""
    sources = np.arange(n_inputs)
    for step in steps:
        local = step_sources(step, len(sources))
        if local is None:
            return np.unique(sources[_inputs_read(step, len(sources))])
        sources = sources[local]
    return np.unique(sources)


def one_hot_inputs(steps: list[Any], n_inputs: int) -> dict[int, np.ndarray]:
    """Return the categories of each input column that reaches a OneHotEncoder."""
    sources = np.arange(n_inputs)
    found: dict = {}
    for step in steps:
        step = step.estimator if isinstance(step, FrozenEstimator) else step
        local = {}
        if isinstance(step, preprocessing.OneHotEncoder):
            local = dict(enumerate(step.categories_))
        elif isinstance(step, Pipeline):
            local = one_hot_inputs([inner for _, inner in step.steps], len(sources))
        elif isinstance(step, ColumnTransformer):
            for branch, selection in _live_branches(step):
                columns = selected_columns(step, selection)
                inner = one_hot_inputs([branch], len(columns))
                local |= {columns[k]: levels for k, levels in inner.items()}
        found |= {int(sources[k]): levels for k, levels in local.items()}
        if (outputs := step_sources(step, len(sources))) is None:
            break
        sources = sources[outputs]
    return found


def _inputs_read(step: Any, n_inputs: int) -> np.ndarray:
    if isinstance(step, FrozenEstimator):
        return _inputs_read(step.estimator, n_inputs)
    if isinstance(step, Pipeline):
        return reached_inputs([inner for _, inner in step.steps], n_inputs)
    if type(step) is not ColumnTransformer:
        return np.arange(n_inputs)
    return np.concatenate(
        [selected_columns(step, selection) for _, selection in _live_branches(step)]
    )


def _live_branches(transformer: ColumnTransformer) -> list[tuple[Any, Any]]:
    """The fitted step and the columns of each branch that has an output."""
    outputs = transformer.output_indices_
    return [
        (step, selection)
        for name, step, selection in transformer.transformers_
        if outputs[name].stop > outputs[name].start
    ]


def step_sources(step: Any, n_inputs: int) -> np.ndarray | None:
    inputs = np.arange(n_inputs)
    kind = type(step)
    if is_identity(step) or kind in _ONE_TO_ONE:
        return inputs
    if kind is FrozenEstimator:
        return step_sources(step.estimator, n_inputs)
    if isinstance(step, Pipeline):
        return chain_sources([inner for _, inner in step.steps], n_inputs)
    if kind is ColumnTransformer:
        return _join([_branch_sources(step, *branch) for branch in step.transformers_])
    if kind is FeatureUnion:
        branches = [inner for _, inner in step.transformer_list if inner != "drop"]
        return _join([step_sources(inner, n_inputs) for inner in branches])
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


def _join(parts: list[np.ndarray | None]) -> np.ndarray | None:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def _one_hot_widths(encoder: Any) -> np.ndarray:
    widths = np.array([len(categories) for categories in encoder.categories_])
    for j, infrequent in enumerate(getattr(encoder, "infrequent_categories_", [])):
        if infrequent is not None:
            widths[j] -= len(infrequent) - 1
    if encoder.drop_idx_ is not None:
        widths -= [dropped is not None for dropped in encoder.drop_idx_]
    return widths


def _branch_sources(
    transformer: ColumnTransformer, name: str, step: Any, selection: Any
) -> np.ndarray | None:
    outputs = transformer.output_indices_[name]
    width = outputs.stop - outputs.start
    if width == 0:
        return np.arange(0)
    columns = selected_columns(transformer, selection)
    if len(columns) == 1:
        return np.repeat(columns, width)  # whatever the step does, as with text
    local = step_sources(step, len(columns))
    return None if local is None else columns[local]


def selected_columns(transformer: ColumnTransformer, selection: Any) -> np.ndarray:
    """The positions that one of a fitted ColumnTransformer's branches takes."""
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


def has_target_encoder(step: Any) -> bool:
    if isinstance(step, FrozenEstimator):
        return has_target_encoder(step.estimator)  # its `get_params` is not deep
    parts = step.get_params().values() if isinstance(step, BaseEstimator) else []
    return isinstance(step, preprocessing.TargetEncoder) or any(
        map(has_target_encoder, parts)
    )


def supervised_steps(steps: list[Any]) -> set[str]:
    """The class names of the fitted steps, at any depth, that y is known to shape."""
    return {type(step).__name__ for step in _innermost(steps) if _is_supervised(step)}


def _innermost(steps: list[Any]) -> Iterator[BaseEstimator]:
    for step in steps:
        if isinstance(step, FrozenEstimator):
            yield from _innermost([step.estimator])
        elif isinstance(step, Pipeline):
            yield from _innermost([inner for _, inner in step.steps])
        elif isinstance(step, FeatureUnion):
            yield from _innermost([inner for _, inner in step.transformer_list])
        elif isinstance(step, ColumnTransformer):
            yield from _innermost([inner for inner, _ in _live_branches(step)])
        elif isinstance(step, BaseEstimator):
            yield step


def _is_supervised(step: BaseEstimator) -> bool:
    if isinstance(step, SelectorMixin):
        return not (isinstance(step, VarianceThreshold) or step.get_support().all())
    return is_regressor(step) or get_tags(step).target_tags.required


def missing_codes(estimator: Any, X: Container) -> MissingCodes:
    columns = np.arange(X.shape[1])
    found: MissingCodes = defaultdict(lambda: np.zeros(len(columns), dtype=bool))
    absent = ABSENT if sparse.issparse(X) else None
    _visit_model(estimator, _Origins(np.array([columns, columns]), absent), found)
    return dict(found)


class _Origins(NamedTuple):
    """What a step's input has kept of the user's table."""

    # (2, n_columns): the user's column whose values are intact in each, and the one
    # whose zeros are. -1 stands for none.
    columns: np.ndarray
    absent: object  # the user's cells that it leaves out; None if it is dense

    def take(self, columns: Any) -> "_Origins":
        return self._replace(columns=self.columns[:, columns])

    def widened(self, reader: Any) -> "_Origins":
        """With made-up columns after them, as in a chain or behind an unknown step."""
        n_more = getattr(reader, "n_features_in_", 0) - self.columns.shape[1]
        more = np.full((2, max(n_more, 0)), -1)
        return self._replace(columns=np.hstack([self.columns, more]))

    def note(self, code: object, found: MissingCodes) -> None:
        if not is_missing(code):
            columns = self.columns[int(code is ABSENT or code == 0)]
            found[code][columns[columns >= 0]] = True


def _visit_model(model: Any, origins: _Origins, found: MissingCodes) -> None:
    steps, final = unwrap(model)
    for step in steps:
        origins = _visit_step(step, origins, found)
    if xgboost.is_xgboost(final):
        origins.note(getattr(final, "missing", None), found)
        origins.note(origins.absent, found)
    elif lightgbm.takes_zero_as_missing(final):
        origins.note(0, found)
    for member, columns in members(final):
        _visit_model(member, origins.widened(final).take(columns), found)


def _visit_step(step: Any, origins: _Origins, found: MissingCodes) -> _Origins:
    """The origins of its output."""
    if (origins.columns < 0).all():
        return origins.take(slice(0))
    if isinstance(step, FrozenEstimator):
        return _visit_step(step.estimator, origins, found)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            origins = _visit_step(inner, origins, found)
        return origins
    origins = origins.widened(step)
    if isinstance(step, ColumnTransformer | FeatureUnion):
        return _visit_branches(step, origins, found)
    # Other libraries use this name for options, such as "raise".
    if any(base.__module__.startswith("sklearn.impute") for base in type(step).__mro__):
        origins.note(step.missing_values, found)
    if isinstance(step, RestoreColumns):
        places = step.places(origins.columns.shape[1])
        restored = np.full((2, len(places)), -1)
        restored[:, places] = origins.columns
        return origins._replace(columns=restored)
    sources = step_sources(step, origins.columns.shape[1])
    if sources is None or (sources >= origins.columns.shape[1]).any():
        return origins.take(slice(0))
    outputs = origins.take(sources)  # a copy
    if not _keeps_values(step):
        outputs.columns[: 1 if _keeps_zeros(step) else 2] = -1
    return outputs


def _visit_branches(step: Any, origins: _Origins, found: MissingCodes) -> _Origins:
    if isinstance(step, FeatureUnion):
        branches = [inner for _, inner in step.transformer_list if inner != "drop"]
        parts = [_visit_step(inner, origins, found).columns for inner in branches]
        # Behind a branch of unknown width, no position is known.
        n_known = next((k for k, part in enumerate(parts) if not part.size), len(parts))
        return origins._replace(columns=np.hstack([parts[0][:, :0], *parts[:n_known]]))
    columns = np.full((2, max(at.stop for at in step.output_indices_.values())), -1)
    for name, inner, selection in step.transformers_:
        if (outputs := columns[:, step.output_indices_[name]]).size:
            inputs = origins.take(selected_columns(step, selection))
            traced = _visit_step(inner, inputs, found).columns
            outputs[:] = traced if traced.shape == outputs.shape else -1
    # A sparse output leaves out the zeros of a dense table.
    return _Origins(columns, (origins.absent or 0) if step.sparse_output_ else None)


def _keeps_values(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return is_identity(step) or isinstance(step, SelectorMixin | SimpleImputer)


def _keeps_zeros(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func in (np.log1p, np.sqrt, np.cbrt, np.arcsinh)
    centres = getattr(step, "with_mean", getattr(step, "with_centering", True))
    return type(step) is preprocessing.MaxAbsScaler or not centres
