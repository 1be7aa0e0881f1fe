"""Fit copies of the user's model, seeded and weighted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._data.containers import Container, copy_table
from .pipeline import is_search, layers, unwrap_template
from .requests import (
    complete_requests,
    request_keywords,
    splits_by_group,
    takes_groups,
    warn_unweighted,
)
from .routing import asks_for_weights, has_own_requests, is_router, weight_requests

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
    params: Mapping[str, Any] | None = None,
) -> Any:
    """Groups go to the model's splitters, and weights to its predictors and scorers.

    scikit-learn's routing takes them there. Only a model with a part that knows no
    routing gets them by name.

    `params` are further keywords, as the model takes them with routing as it is set.
    """
    params, is_routing = params or {}, get_config()["enable_metadata_routing"]
    X = copy_table(X)  # a step with copy=False would write into it
    if groups is not None and not splits_by_group(estimator):
        groups = None
    both = {"sample_weight": sample_weight, "groups": groups}
    given = {name: value for name, value in both.items() if value is not None}
    is_asked = sample_weight is not None and has_own_requests(estimator)
    final = unwrap_template(estimator)[1]
    can_route = is_router(estimator)
    must_route = bool(params) and is_routing and can_route
    if is_asked or must_route or (given and can_route):
        model = clone(estimator)
        with config_context(enable_metadata_routing=True):
            is_whole = not given or complete_requests(
                model, given, is_routing, is_asked
            )
            # No keyword can pass over a member that declines.
            is_whole |= is_asked and False in weight_requests(final, ("fit",))
            if is_whole and (is_routing or request_keywords(model, params)):
                wanted = get_routing_for_object(model).consumes("fit", list(given))
                return model.fit(X, y, **params, **{n: given[n] for n in wanted})
    if must_route:
        raise ValueError(
            f"Metadata routing cannot take {' and '.join(given)} to every part of the "
            f"model that needs it, but {sorted(params)} must be routed. Turn routing "
            "off, and pass those as step__name."
        )
    model = clone(estimator)
    if is_asked and isinstance(model, Pipeline) and not isinstance(final, _Apart):
        # Routing may still reach the steps, if it need not enter the last one.
        name, last = model.steps[-1]
        model.steps[-1] = name, _Apart(last)
        model = fit_clone(model, X, y, sample_weight, groups)
        model.steps[-1] = name, model.steps[-1][1].fitted_
        return model
    parameters = _by_name(model, sample_weight, groups)
    with config_context(enable_metadata_routing=False):
        try:
            return model.fit(X, y, **parameters, **params)
        except ValueError as error:
            if not (parameters and "enable_metadata_routing" in str(error)):
                raise
            # Its advice, to turn routing on, has been tried.
            raise ValueError(
                f"The model takes {' and '.join(given)} only by metadata routing, "
                "which a part inside it does not support. Replace that part, or fit "
                "the model yourself and call conditional_permutation_importance."
            ) from error


class _Apart(BaseEstimator):
    """Stands for a Pipeline's last step during the fit, and fits it in its own way."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(
        self, X: Container, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> "_Apart":
        self.fitted_ = fit_clone(self.model, X, y, sample_weight, groups)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name in "sample_weight", "groups":
            request.fit.add_request(param=name, alias=True)
        return request


def _by_name(
    model: Any, sample_weight: np.ndarray | None, groups: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Keywords reach less far than routing, but also a part that knows no routing."""
    parameters, searches = {}, {}
    steps: dict[str, Any] = {}
    for layer, prefix, _ in layers(model, fitted=False):
        if is_search(layer):
            searches[prefix] = layer
        elif isinstance(layer, Pipeline):
            steps |= {f"{prefix}{name}__": step for name, step in layer.steps[:-1]}
    if groups is not None:
        # A Pipeline routes nothing to an RFECV.
        selectors = {at: one for at, one in steps.items() if isinstance(one, RFECV)}
        for at, part in (searches | selectors).items():
            if takes_groups(part.cv):
                parameters[at + "groups"] = groups
    if sample_weight is not None:
        for at, step in steps.items():
            if asks_for_weights(step, "fit") and has_fit_parameter(
                step, "sample_weight"
            ):
                parameters[at + "sample_weight"] = sample_weight
        parameters[prefix + "sample_weight"] = sample_weight
        if searches.keys() - {prefix}:
            warn_unweighted(
                "a part of it does not support metadata routing (nor do weights then "
                "reach a transformer inside another)"
            )
    return parameters
