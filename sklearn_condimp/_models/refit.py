"""Fit copies of the user's model, seeded and weighted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data.containers import Container, copy_table
from .pipeline import is_search, layers
from .requests import complete_requests, is_nested, takes_groups, warn_unweighted
from .routing import has_own_requests

_GRIDS = ("param_grid", "param_distributions")


def search_grids(search: Any) -> dict[str, list[Mapping[str, Any]]]:
    """A search's candidates, by the parameter that holds them, as a list of grids."""
    found = {name: getattr(search, name) for name in _GRIDS if hasattr(search, name)}
    return {n: [g] if isinstance(g, Mapping) else list(g) for n, g in found.items()}


def is_settled(estimator: Any, parameters: tuple[str, ...]) -> bool:
    """Whether no search can replace a step or change any of these `parameters`."""
    for search in filter(is_search, (m.model for m in layers(estimator, fitted=False))):
        grids = [grid for some in search_grids(search).values() for grid in some]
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


def fit_clone(
    estimator: Any,
    X: Container,
    y: Any,
    sample_weight: np.ndarray | None,
    groups: np.ndarray | None,
) -> Any:
    """Groups go to the model's splitters, and weights to its predictors and scorers."""
    X = copy_table(X)  # a step with copy=False would write into it
    both = {"sample_weight": sample_weight, "groups": groups}
    given = {name: value for name, value in both.items() if value is not None}
    is_asked = sample_weight is not None and has_own_requests(estimator)
    if is_asked or is_nested(estimator, given):
        model, keeps = clone(estimator), get_config()["enable_metadata_routing"]
        with config_context(enable_metadata_routing=True):
            if complete_requests(model, given, keeps) or is_asked:
                wanted = get_routing_for_object(model).consumes("fit", list(given))
                return model.fit(X, y, **{name: given[name] for name in wanted})
    model = clone(estimator)
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **_by_name(model, sample_weight, groups))


def _by_name(
    model: Any, sample_weight: np.ndarray | None, groups: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Keywords reach less far than routing, but also a part that knows no routing."""
    parameters, searches, splitting = {}, [], {}
    for layer, prefix, _ in layers(model, fitted=False):
        if is_search(layer):
            searches.append(prefix)
            splitting[prefix] = layer
        elif isinstance(layer, Pipeline):  # which routes nothing to an RFECV
            steps = (own for own in layer.steps if isinstance(own[1], RFECV))
            splitting |= {f"{prefix}{name}__": step for name, step in steps}
    if groups is not None:
        for at, part in splitting.items():
            if takes_groups(part.cv):
                parameters[at + "groups"] = groups
    if sample_weight is not None:
        parameters[prefix + "sample_weight"] = sample_weight
        if searches and searches[0] != prefix:
            warn_unweighted("a part of it does not support metadata routing")
    return parameters
