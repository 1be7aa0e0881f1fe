"""Take weights and groups to the parts of a model, by metadata routing."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import RFECV
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from .._runtime.exceptions import warn
from .estimators import is_refittable, is_search, layers, task_of, unwrap_template, walk

# Metadata is wanted, declined, wanted under another name, or not spoken of.
Request = bool | str | None
_METHODS_OF_A_FIT = ("fit", "transform", "score")  # a search scores as it fits

Scorer = Callable[..., Any]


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
    """Return the requests of these methods, for each consumer within `part`."""

    def tables(routing: Any) -> list[dict[str, Request]]:
        if isinstance(routing, MetadataRequest):
            return [getattr(routing, method).requests for method in methods]
        return [table for _, route in routing or [] for table in tables(route.router)]

    return tables(routing_of(part)) if get_config()["enable_metadata_routing"] else []


def requested_fit_params(model: Any) -> set[str]:
    """Return the names under which parts of `model` want metadata in its fit."""
    return {
        name if request is True else str(request)
        for table in _request_tables(model, _METHODS_OF_A_FIT)
        for name, request in table.items()
        if request is True or _is_alias(request)
    }


def original_names(model: Any, keyword: str) -> set[str]:
    """Return the names under which parts of `model` get this keyword of its `fit`."""
    tables = _request_tables(model, ("fit",))
    aliased = {name for t in tables for name, alias in t.items() if alias == keyword}
    return aliased or {keyword.rpartition("__")[2]}


def _is_alias(request: Request) -> bool:
    # Names that begin with a dollar sign are scikit-learn's own marks.
    return isinstance(request, str) and request.isidentifier()


def route_fit_params(model: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords for `fit`. Under routing, each must have been requested."""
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
    """Return the request for weights of each method in `part` that takes them."""
    tables = _request_tables(part, methods)
    found = [table["sample_weight"] for table in tables if "sample_weight" in table]
    return [True if request == "sample_weight" else request for request in found]


def declines_weights(part: Any, method: str) -> bool:
    requests = weight_requests(part, (method,))
    return False in requests and True not in requests


def asks_for_weights(part: Any, method: str) -> bool:
    return True in weight_requests(part, (method,))


def has_own_requests(model: Any) -> bool:
    """Tell whether the requests differ from weighting the last step alone."""
    whole = weight_requests(model, _METHODS_OF_A_FIT)
    if aliases := list(filter(_is_alias, whole)):
        raise ValueError(
            f"A step requests its weights as {aliases[0]!r}, but here they are only "
            "known as sample_weight. Request sample_weight=True or False on the step, "
            "and set the alias on ConditionalPermutationImportance."
        )
    ahead = [
        r
        for step in unwrap_template(model)[0]
        for r in weight_requests(step, _METHODS_OF_A_FIT)
    ]
    return True in ahead or whole.count(False) > ahead.count(False)


def takes_groups(cv: Any) -> bool:
    """Tell whether to give `cv` groups. scikit-learn's own warn of needless ones."""
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return False
    is_foreign = not type(cv).split.__module__.startswith("sklearn.")
    return is_foreign or bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def splits_by_group(model: Any) -> bool:
    """Tell whether any part has a splitter that takes groups."""
    return any(takes_groups(getattr(part, "cv", None)) for part in _routed_parts(model))


def complete_requests(
    model: Any, names: Collection[str], keeps: bool, is_asked: bool
) -> bool:
    """Let predictors and their scorers ask for weights, and splitters for groups.

    It `keeps` the user's own requests, or else overrides them. False if a part that
    needs one of `names` has no way to ask. If some part `is_asked` for weights by the
    user, a predictor that takes none may go without.
    """
    is_whole, needs_groups, parts = True, False, _routed_parts(model)
    ahead = _routed_parts([p.steps[:-1] for p in parts if isinstance(p, Pipeline)])
    for part in parts:
        predicts = task_of(part) is not None and not any(part is p for p in ahead)
        if "groups" in names:
            _set_request(part, "fit", "groups", False, keeps)
            if takes_groups(cv := getattr(part, "cv", None)):
                is_whole &= _set_request(cv, "split", "groups", True, keeps)
                needs_groups = True
        if "sample_weight" in names:
            for method in _METHODS_OF_A_FIT:
                can_ask = _set_request(part, method, "sample_weight", predicts, keeps)
                if method == "fit" and predicts and not can_ask:
                    is_whole &= is_router(part) or (
                        is_asked and not _takes_weights(part)
                    )
        _weigh_scoring(part, predicts, keeps)
    if "sample_weight" in names:
        is_whole &= None not in weight_requests(model, _METHODS_OF_A_FIT)
    if not is_whole or (routing := routing_of(model)) is None:
        return False
    return not needs_groups or bool(routing.consumes("fit", ["groups"]))


def request_keywords(model: Any, keywords: Collection[str]) -> bool:
    """Have each `step__name` requested by that step. False if one has no way to ask."""
    parts = {}
    for layer, prefix, _ in layers(model, fitted=False):
        parts[prefix] = layer  # a search gives way to the model that it holds
        if isinstance(layer, Pipeline):
            parts |= {f"{prefix}{name}__": step for name, step in layer.steps}
    for keyword in keywords:
        name = keyword.rpartition("__")[2]
        part = parts.get(keyword.removesuffix(name))
        if part is None or not _set_request(part, "fit", name, keyword, keeps=False):
            return False
    return True


def warn_unweighted(cause: str) -> None:
    warn(
        f"The search scores its candidates without sample_weight, as {cause}. Tune the "
        "model first, and pass the best one."
    )


def _takes_weights(model: Any) -> bool:
    taken = signature(model.fit).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in taken)


def _routed_parts(model: Any) -> list[Any]:
    """Return the estimators that routing reaches, apart from frozen ones."""

    def routes(part: Any) -> bool:
        return is_refittable(part) and (
            isinstance(part, Pipeline) or is_search(part) or is_router(part)
        )

    return [p for p in walk(model, routes) if is_refittable(p) and hasattr(p, "fit")]


def _set_request(
    part: Any, method: str, name: str, wanted: bool | str, keeps: bool
) -> bool:
    """Set the part's own request, unless it is to be kept. False if it has none."""
    request = routing_of(part)
    if isinstance(request, MetadataRouter):
        request = next((r.router for key, r in request if key == "$self_request"), None)
    if request is None or name not in (requests := getattr(request, method).requests):
        return False
    setter = getattr(part, f"set_{method}_request", None)
    if setter and (requests[name] is None or not keeps):
        setter(**{name: wanted})
    return True


def _weigh_scoring(part: Any, wanted: bool, keeps: bool) -> None:
    """Let the part's own scorers ask for weights, unless they decline."""
    scoring: Any = getattr(part, "scoring", None)

    def weighted(given: Any) -> Any:
        scorer = check_scoring(part.estimator, given)
        is_declined = keeps and given is not None and declines_weights(scorer, "score")
        return scorer if is_declined else WeightedScorer(scorer)

    # Other models take a scorer apart, and so need one of scikit-learn's.
    if not is_search(part) or isinstance(part, TunedThresholdClassifierCV):
        if not is_router(part):
            return
        if isinstance(part, RFECV) and scoring is None:  # its default cannot ask
            scoring = "accuracy" if is_classifier(part) else "r2"
        # LogisticRegressionCV's default is a word that names no scorer.
        scorer = get_scorer(scoring) if scoring in get_scorer_names() else scoring
        is_kept = keeps and declines_weights(scorer, "score")
        if hasattr(scorer, "set_score_request") and not is_kept:
            part.scoring = scorer.set_score_request(sample_weight=wanted)
    elif isinstance(scoring, Mapping):
        part.scoring = {name: weighted(given) for name, given in scoring.items()}
    elif isinstance(scoring, list | tuple | set):
        part.scoring = {name: weighted(name) for name in scoring}
    else:
        part.scoring = weighted(scoring)


class WeightedScorer:
    """A search's scorer that asks for weights, which a name or a function cannot."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None
    ) -> Any:
        if sample_weight is not None:
            # A search would turn the error into NaN for every candidate.
            with suppress(TypeError, ValueError):
                return call_scorer(self.scorer, estimator, X, y, sample_weight)
        # Under routing, Pipeline.score fails if its last step takes no weights.
        with config_context(enable_metadata_routing=False):
            score = self.scorer(estimator, X, y)
        if sample_weight is not None:
            warn_unweighted(f"its scorer, {self.scorer!r}, takes none")
        return score

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __repr__(self) -> str:
        return repr(self.scorer)


# What scoring=None resolves to: it calls the model's own `score`.
_OwnScorer = type(check_scoring(DummyRegressor()))


def call_scorer(
    scorer: Scorer, estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None
) -> Any:
    """Call `scorer` with the weights, and raise a TypeError if it takes none."""
    if sample_weight is None:
        return scorer(estimator, X, y)
    if isinstance(scorer, _OwnScorer):
        return own_score(estimator, X, y, sample_weight)
    # From scikit-learn 1.11 its scorers take weights only while routing is on.
    routed = hasattr(scorer, "set_score_request")
    routed |= get_config()["enable_metadata_routing"]
    try:
        with config_context(enable_metadata_routing=routed):
            return scorer(estimator, X, y, sample_weight=sample_weight)
    except TypeError as error:
        # No signature tells whether the metric behind a scorer takes weights.
        scorer(estimator, X, y)  # raises if they are not the cause
        name = getattr(scorer, "__name__", repr(scorer))
        raise TypeError(
            f"The scorer {name} takes no sample_weight, but the rows count unequally. "
            "Give it that parameter."
        ) from error


def own_score(model: Any, X: Any, y: Any, sample_weight: ArrayLike | None) -> float:
    """Call the model's `score` with weights, which a search takes only by routing."""
    if sample_weight is None:
        return model.score(X, y)
    weighted = {"sample_weight": sample_weight}
    for layer in layers(model, fitted=True):
        if is_search(layer.model):
            break
    for step in layer.steps:
        if hasattr(step, "transform"):
            asks = asks_for_weights(step, "transform")
            X = step.transform(X, **(weighted if asks else {}))
    model = layer.model
    if is_search(model) and hasattr(model, "scorer_"):  # a tuned threshold has none
        scorer = model.scorer_[model.refit] if model.multimetric_ else model.scorer_
        weights = None if declines_weights(scorer, "score") else sample_weight
        return call_scorer(scorer, model.best_estimator_, X, y, weights)
    if declines_weights(model, "score"):
        return model.score(X, y)
    with config_context(enable_metadata_routing=False):
        return model.score(X, y, **weighted)
