"""What the parts of a model have said about weights, under metadata routing."""

from collections.abc import Iterator
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from .pipeline import unwrap_template

# Weights are wanted, declined, wanted under another name, or not spoken of.
Request = bool | str | None
IN_A_FIT = ("fit", "transform", "score")  # a search scores as it fits


def _consumers(routing: Any) -> Iterator[MetadataRequest]:
    if isinstance(routing, MetadataRequest):
        yield routing
    else:
        for _, route in routing:
            yield from _consumers(route.router)


def weight_requests(part: Any, methods: tuple[str, ...]) -> list[Request]:
    """The request for weights of each method in `part` that could take them."""
    if not get_config()["enable_metadata_routing"]:
        return []
    try:
        routing = get_routing_for_object(part)
    except NotImplementedError:  # as for AdaBoost
        return []
    tables = [getattr(c, m).requests for c in _consumers(routing) for m in methods]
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
    # Names that begin with a dollar sign are scikit-learn's own marks.
    if aliases := [r for r in whole if isinstance(r, str) and r.isidentifier()]:
        raise ValueError(
            f"A step requests its weights as {aliases[0]!r}, but here they are only "
            "known as sample_weight. Request sample_weight=True or False on the step, "
            "and set the alias on ConditionalPermutationImportance."
        )
    ahead = [
        r for step in unwrap_template(model)[0] for r in weight_requests(step, IN_A_FIT)
    ]
    return True in ahead or whole.count(False) > ahead.count(False)
