"""The steps of a model, and which input column each of their outputs comes from."""

from collections import UserList
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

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


def is_identity(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_search(estimator: Any) -> bool:
    # A FrozenEstimator forwards every attribute, but searches no more.
    return (
        not isinstance(estimator, FrozenEstimator)
        and hasattr(estimator, "refit")
        and hasattr(estimator, "estimator")
    )


class Layer(NamedTuple):
    """A wrapper or the predictor, with its fit's keyword prefix and the steps ahead."""

    model: Any
    prefix: str
    steps: list[Any]


def layers(estimator: Any, *, fitted: bool) -> Iterator[Layer]:
    """Each Pipeline and search from the outside in, and last the predictor.

    A `fitted` search leads to its best model, and any other to its template. Only a
    `fitted` FrozenEstimator is entered, since a fit stops at it.
    """
    prefix = ""
    steps: list[Any] = []
    while True:
        yield Layer(estimator, prefix, steps)
        if isinstance(estimator, Pipeline):
            *first, (name, estimator) = estimator.steps
            steps = steps + [step for _, step in first if not is_identity(step)]
            prefix += f"{name}__"
        elif isinstance(estimator, FrozenEstimator) if fitted else is_search(estimator):
            estimator = estimator.estimator
        elif type(estimator).__module__ == "sksurv.metrics":
            estimator = estimator.estimator  # it replaces `score`, and fits in place
        elif fitted and hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """The preprocessing steps of a fitted model, and the predictor they lead to."""
    *_, last = layers(estimator, fitted=True)
    # A resampler acts during the fit alone.
    return [step for step in last.steps if hasattr(step, "transform")], last.model


def unwrap_template(estimator: Any) -> tuple[list[Any], Any]:
    """The steps, resamplers too, and the predictor that a clone would fit."""
    *_, last = layers(estimator, fitted=False)
    return last.steps, last.model


def resamplers(estimator: Any) -> list[str]:
    """The class names of the steps that change the rows in a fit, done or to come."""
    *_, last = layers(estimator, fitted=True)
    steps = last.steps + unwrap_template(last.model)[0]
    return [type(step).__name__ for step in steps if hasattr(step, "fit_resample")]


def check_keeps_rows(estimator: Any, remedy: str) -> None:
    """Refuse to judge out-of-bag a model whose trees are grown on other rows than X."""
    if names := resamplers(estimator):
        raise ValueError(
            f"The rows are resampled by {' and '.join(names)}, so the trees' "
            f"out-of-bag rows are not rows of X. Instead, {remedy}."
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
