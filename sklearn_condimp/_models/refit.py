"""Fit copies of the user's model: seeded, weighted, or on fewer columns."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data.features import column_names
from .._data.table import take_columns
from .pipeline import is_identity, selected_columns, step_sources

# Parameters that may hold an entry per column, and those that may count columns.
_PER_COLUMN = ("categories", "drop", "monotonic_cst", "n_bins")
_COUNTS = ("k", "max_features", "n_components", "n_features_to_select")
# Parameters that hold a model which is given its wrapper's own columns.
_WRAPPED = ("estimator", "regressor")
_GRIDS = ("param_grid", "param_distributions")
FROZEN_SELECTION = (
    "Selection refits the model on fewer columns, which a FrozenEstimator forbids. "
    "Unfreeze it, or leave n_features_to_select at None."
)


def is_search(estimator: Any) -> bool:
    # A FrozenEstimator forwards every attribute, but searches no more.
    return (
        not isinstance(estimator, FrozenEstimator)
        and hasattr(estimator, "refit")
        and hasattr(estimator, "estimator")
    )


def layers(estimator: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each Pipeline and search down to the predictor, with its fit's keyword prefix."""
    yield prefix, estimator
    if is_search(estimator):
        yield from layers(estimator.estimator, prefix)
    elif isinstance(estimator, Pipeline):
        name, inner = estimator.steps[-1]
        yield from layers(inner, f"{prefix}{name}__")


def last_step(estimator: Any) -> Any:
    """An unfitted model's predictor."""
    return list(layers(estimator))[-1][1]


def first_steps(estimator: Any) -> list[Any]:
    """The steps that lead to an unfitted model's predictor."""
    return [
        step
        for _, layer in layers(estimator)
        if isinstance(layer, Pipeline)
        for _, step in layer.steps[:-1]
        if not is_identity(step)
    ]


def _grids(search: Any) -> dict[str, list[Mapping[str, Any]]]:
    """A search's candidates, by the parameter that holds them, as a list of grids."""
    found = {name: getattr(search, name) for name in _GRIDS if hasattr(search, name)}
    return {n: [g] if isinstance(g, Mapping) else list(g) for n, g in found.items()}


def is_settled(estimator: Any, parameters: tuple[str, ...]) -> bool:
    """Whether no search can replace a step or change any of these `parameters`."""
    for search in (layer for _, layer in layers(estimator) if is_search(layer)):
        grids = [grid for some in _grids(search).values() for grid in some]
        current = search.estimator.get_params()
        if not grids or any(
            key.rpartition("__")[2] in parameters
            or key not in current
            or _is_step(current[key], values)
            for grid in grids
            for key, values in grid.items()
        ):
            return False
    return True


def _is_step(value: Any, candidates: Any) -> bool:
    others = candidates if isinstance(candidates, list | tuple) else []
    return any(hasattr(item, "fit") for item in (value, *others))


def seeded(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state` that was None is `seed`."""
    copy = clone(estimator)
    _seed(copy, seed)
    return copy


def _seed(value: Any, seed: int) -> None:
    # `get_params` alone would miss splitters, and the models in a search's grid.
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _seed(item, seed)
    elif isinstance(value, FrozenEstimator | type):
        return  # a clone shares these with the user's model
    elif hasattr(value, "get_params"):
        parameters = value.get_params(deep=False)
        if parameters.get("random_state", 0) is None:
            value.set_params(random_state=seed)
        _seed(parameters, seed)
    elif hasattr(value, "split") and getattr(value, "random_state", 0) is None:
        value.random_state = seed


def takes_groups(cv: Any) -> bool:
    """scikit-learn's splitters warn of needless groups. Any other may need them."""
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return False
    is_foreign = not type(cv).split.__module__.startswith("sklearn.")
    return is_foreign or bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def fit_clone(estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> Any:
    """Weights go to the last step, and groups to a search's splitter."""
    parameters = {}
    for prefix, layer in layers(estimator):
        if groups is not None and is_search(layer) and takes_groups(layer.cv):
            parameters[prefix + "groups"] = groups
    if sample_weight is not None:
        parameters[prefix + "sample_weight"] = sample_weight
    # Explicit names work whether or not the model has asked for metadata.
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(X, y, **parameters)


def weighted_score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The model's own `score`, which a search offers with weights only by routing."""
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            for _, step in model.steps[:-1]:
                X = step.transform(X) if hasattr(step, "transform") else X
            model = model.steps[-1][1]
        else:
            break
    with config_context(enable_metadata_routing=False):
        if not is_search(model):
            return model.score(X, y, sample_weight=sample_weight)
        scorer = model.scorer_[model.refit] if model.multimetric_ else model.scorer_
        return scorer(model.best_estimator_, X, y, sample_weight=sample_weight)


def restrict(model: Any, X: Any, y: Any, keep: np.ndarray) -> Any:
    """An unfitted `model` that takes only the columns of X in the mask `keep`.

    It looks at the data and not at a fitted model, which would show neither the
    candidates that a search rejected nor the parts of an arbitrary wrapper.
    """
    if model is None or isinstance(model, str) or keep.all():
        return model
    if isinstance(model, FrozenEstimator):
        raise ValueError(FROZEN_SELECTION)
    if isinstance(model, Pipeline):
        changes = {"steps": _restrict_steps(model, X, y, keep)}
    elif isinstance(model, ColumnTransformer):
        changes = _restrict_branches(model, X, y, keep)
    elif isinstance(model, FeatureUnion):
        changes = {
            "transformer_list": [
                (name, restrict(b, X, y, keep) if _is_fed(b, X, keep) else "drop")
                for name, b in model.transformer_list
            ]
        }
    elif is_search(model) and _grids(model):
        changes = _restrict_search(model, X, y, keep)
    else:
        changes = _restrict_parameters(model, X, y, keep)
    return clone(model).set_params(**changes)


def _restrict_steps(model: Pipeline, X: Any, y: Any, keep: np.ndarray) -> list:
    steps: list[tuple[str, Any]] = []
    for name, step in model.steps:
        steps.append((name, restrict(step, X, y, keep)))
        if len(steps) < len(model.steps) and not keep.all():
            X, keep = _outputs(step, X, y, keep)
    return steps


def _outputs(step: Any, X: Any, y: Any, keep: np.ndarray) -> tuple[Any, np.ndarray]:
    """What `step` makes of all of X, and which of that the kept columns still give."""
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            X, keep = _outputs(inner, X, y, keep)
        return X, keep
    if not hasattr(step, "transform"):
        return X, keep  # "passthrough", or a resampler
    done = clone(step)
    output = done.fit_transform(X, y)
    kept = np.ones(output.shape[1], dtype=bool)
    if (sources := step_sources(done, len(keep))) is not None:
        kept = keep[sources]
    elif isinstance(step, ColumnTransformer):
        for name, branch, columns, _ in _branches(step, X):
            span = done.output_indices_[name]
            if not keep[columns].any():
                kept[span] = False
            elif span.stop > span.start and not keep[columns].all():
                part = take_columns(X, columns)
                kept[span] = _outputs(branch, part, y, keep[columns])[1]
    elif not keep.all():
        # Mixed outputs belong to no column, but there may be fewer of them.
        fewer = take_columns(X, np.flatnonzero(keep))
        kept[restrict(step, X, y, keep).fit_transform(fewer, y).shape[1] :] = False
    return output, kept


def _branches(
    model: ColumnTransformer, X: Any
) -> list[tuple[str, Any, np.ndarray, bool]]:
    """Each branch's name, step and columns, and whether it takes one as a 1D array."""
    steps = {name: step for name, step, _ in model.transformers}
    hollow = ColumnTransformer([(n, "drop", s) for n, _, s in model.transformers])
    return [
        (
            name,
            steps.get(name, model.remainder),
            selected_columns(hollow, selection),
            isinstance(selection, str | Integral),
        )
        for name, _, selection in hollow.set_output(transform="default")
        .fit(X)
        .transformers_
    ]


def _is_fed(step: Any, X: Any, keep: np.ndarray) -> bool:
    """False for a step that begins by picking only columns that are gone."""
    while isinstance(step, Pipeline):
        step = step.steps[0][1]
    return not isinstance(step, ColumnTransformer) or any(
        branch != "drop" and keep[columns].any()
        for _, branch, columns, _ in _branches(step, X)
    )


def _restrict_branches(
    model: ColumnTransformer, X: Any, y: Any, keep: np.ndarray
) -> dict[str, Any]:
    position = np.cumsum(keep) - 1
    changes: dict[str, Any] = {"transformers": []}
    for name, step, columns, is_1d in _branches(model, X):
        own = keep[columns]
        if own.any() and not own.all():
            step = restrict(step, take_columns(X, columns), y, own)
        kept = position[columns[own]].tolist()
        if len(changes["transformers"]) == len(model.transformers):
            changes["remainder"] = step
        else:
            selection = kept[0] if kept and is_1d else kept
            changes["transformers"].append((name, step, selection))
    return changes


def _restrict_search(search: Any, X: Any, y: Any, keep: np.ndarray) -> dict[str, Any]:
    ((name, grids),) = _grids(search).items()
    # What every candidate replaces may be a placeholder that cannot be fitted.
    replaced = {
        key: clone(values[0], safe=False)
        for key, values in _listed(grids[0]).items()
        if all(key in grid for grid in grids)
    }
    model = clone(search.estimator).set_params(**replaced)
    return {
        "estimator": restrict(model, X, y, keep),
        name: [_restrict_grid(search.estimator, grid, X, y, keep) for grid in grids],
    }


def _listed(grid: Mapping[str, Any]) -> dict[str, Any]:
    """A grid without its distributions."""
    return {key: values for key, values in grid.items() if not hasattr(values, "rvs")}


def _restrict_grid(
    model: Any, grid: Mapping[str, Any], X: Any, y: Any, keep: np.ndarray
) -> dict[str, Any]:
    # One key may put in place the step that another key belongs to.
    first = {key: values[0] for key, values in _listed(grid).items()}
    restricted = dict(grid)
    for key, values in _listed(grid).items():
        if _is_step(None, values) or _may_refer_to_columns(key.rpartition("__")[2]):
            settings = [clone(first | {key: value}, safe=False) for value in values]
            restricted[key] = [
                restrict(clone(model).set_params(**s), X, y, keep).get_params()[key]
                for s in settings
            ]
    return restricted


def _may_refer_to_columns(parameter: str) -> bool:
    others = ("categorical_features", "interaction_cst", "steps", "transformers")
    return parameter in _PER_COLUMN + _COUNTS + others


def _restrict_parameters(
    model: BaseEstimator, X: Any, y: Any, keep: np.ndarray
) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    position = np.cumsum(keep) - 1
    names = np.array(column_names(X, len(keep)), dtype=object)
    for name, value in model.get_params(deep=False).items():
        is_list = isinstance(value, list | tuple | np.ndarray)
        if name in _WRAPPED and hasattr(value, "fit"):
            changes[name] = restrict(value, X, y, keep)
        elif name == "estimators" and is_list:
            changes[name] = [(n, restrict(one, X, y, keep)) for n, one in value]
        elif name in _COUNTS and isinstance(value, Integral):
            # A number above the width, as of random features, never counted columns.
            if int(value) <= len(keep):
                changes[name] = min(int(value), max(1, int(keep.sum())))
        elif name in _PER_COLUMN and is_list and len(value) == len(keep):
            changes[name] = [value[j] for j in np.flatnonzero(keep)]
        elif name == "monotonic_cst" and isinstance(value, dict):
            changes[name] = [value.get(column, 0) for column in names[keep]]
        elif name == "categorical_features" and np.ndim(value) and len(value):
            keys = np.asarray(value)
            mask = np.zeros(len(keep), dtype=bool)
            mask[keys if keys.dtype.kind in "biu" else np.isin(names, keys)] = True
            changes[name] = mask[keep] if mask[keep].any() else None
        elif name == "interaction_cst" and is_list:
            sets = [[int(position[j]) for j in s if keep[j]] for s in value]
            changes[name] = [s for s in sets if s] or None
    return changes
