"""What the parts of a model have requested, under metadata routing."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn import config_context, get_config
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from .pipeline import unwrap_template

# Metadata is wanted, declined, wanted under another name, or not spoken of.
Request = bool | str | None
IN_A_FIT = ("fit", "transform", "score")  # a search scores as it fits


def _consumers(routing: Any) -> Iterator[MetadataRequest]:
    if isinstance(routing, MetadataRequest):
        yield routing
    else:
        for _, route in routing:
            yield from _consumers(route.router)


def routing_of(part: Any) -> Any:
    try:
        # With routing off, RidgeCV's answer recurses without end.
        with config_context(enable_metadata_routing=True):
            return get_routing_for_object(part)
    except NotImplementedError:  # as for AdaBoost
        return None


def is_router(part: Any) -> bool:
    return isinstance(routing_of(part), MetadataRouter)


def _request_tables(part: Any, methods: tuple[str, ...]) -> list[dict[str, Request]]:
    if not get_config()["enable_metadata_routing"]:
        return []
    routing = routing_of(part)
    consumers = [] if routing is None else _consumers(routing)
    return [getattr(one, method).requests for one in consumers for method in methods]


def requested_fit_params(model: Any) -> set[str]:
    """The names under which the parts of `model` want metadata in its fit."""
    return {
        name if request is True else str(request)
        for table in _request_tables(model, IN_A_FIT)
        for name, request in table.items()
        if request is True or _is_alias(request)
    }


def original_names(model: Any, keyword: str) -> set[str]:
    """The names under which parts of `model` get this keyword of its `fit`."""
    tables = _request_tables(model, ("fit",))
    aliased = {name for t in tables for name, alias in t.items() if alias == keyword}
    return aliased or {keyword.rpartition("__")[2]}


def _is_alias(request: Request) -> bool:
    # Names that begin with a dollar sign are scikit-learn's own marks.
    return isinstance(request, str) and request.isidentifier()


def route_fit_params(model: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for the model's `fit`, which under routing must be requested."""
    if not (params and get_config()["enable_metadata_routing"]):
        return dict(params)
    if unwanted := sorted(set(params) - requested_fit_params(model)):
        raise TypeError(
            f"No part of the model requests {unwanted}, and metadata routing is on. "
            f"Call set_fit_request({unwanted[0]}=True) on the part that takes it."
        )
    mapping = MethodMapping().add(caller="fit", callee="fit")
    router = MetadataRouter(owner="fit").add(model=model, method_mapping=mapping)
    return dict(router.route_params(caller="fit", params=params)["model"]["fit"])


def weight_requests(part: Any, methods: tuple[str, ...]) -> list[Request]:
    """The request for weights of each method in `part` that could take them."""
    tables = _request_tables(part, methods)
    found = [table["sample_weight"] for table in tables if "sample_weight" in table]
    return [True if request == "sample_weight" else request for request in found]


def declines_weights(part: Any, method: str) -> bool:
    requests = weight_requests(part, (method,))
    return False in requests and True not in requests


def asks_for_weights(part: Any, method: str) -> bool:
    return True in weight_requests(part, (method,))


def has_own_requests(model: Any) -> bool:
    """Whether the requests differ from giving weights to the last step alone."""
    whole = weight_requests(model, IN_A_FIT)
    if aliases := list(filter(_is_alias, whole)):
        raise ValueError(
            f"A step requests its weights as {aliases[0]!r}, but here they are only "
            "known as sample_weight. Request sample_weight=True or False on the step, "
            "and set the alias on ConditionalPermutationImportance."
        )
    ahead = [
        r for step in unwrap_template(model)[0] for r in weight_requests(step, IN_A_FIT)
    ]
    return True in ahead or whole.count(False) > ahead.count(False)
