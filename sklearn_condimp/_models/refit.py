"""Fit copies of the user's model, seeded and weighted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data.containers import Container, copy_table
from .pipeline import is_search, layers
from .routing import complete_requests, needs_routing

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


def takes_groups(cv: Any) -> bool:
    """scikit-learn's splitters warn of needless groups. Any other may need them."""
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return False
    is_foreign = not type(cv).split.__module__.startswith("sklearn.")
    return is_foreign or bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def fit_clone(
    estimator: Any,
    X: Container,
    y: Any,
    sample_weight: np.ndarray | None,
    groups: np.ndarray | None,
) -> Any:
    """Groups go to a search's splitter, and weights as routed or to the last step."""
    # A step with copy=False would write into the table that is yet to be measured.
    model, X = clone(estimator), copy_table(X)
    if sample_weight is not None and needs_routing(model):
        complete_requests(model)
        given = {"sample_weight": sample_weight, "groups": groups}
        wanted = get_routing_for_object(model).consumes("fit", list(given))
        return model.fit(X, y, **{k: given[k] for k in wanted if given[k] is not None})
    parameters = {}
    for layer, prefix, _ in layers(model, fitted=False):
        if groups is not None and is_search(layer) and takes_groups(layer.cv):
            parameters[prefix + "groups"] = groups
    if sample_weight is not None:
        parameters[prefix + "sample_weight"] = sample_weight
    # Explicit names work whether or not the model has asked for metadata.
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **parameters)
