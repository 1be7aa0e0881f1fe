"""Fit a clone of the user's model, with its weights, groups and keywords."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import RFECV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._data.containers import Container, as_rows, copy_table
from .._models.estimators import is_search, layers, unwrap_template
from .._models.routing import (
    asks_for_weights,
    complete_requests,
    has_own_requests,
    is_router,
    original_names,
    request_keywords,
    route_fit_params,
    splits_by_group,
    takes_groups,
    warn_unweighted,
    weight_requests,
)

# What XGBoost, LightGBM, CatBoost and the libraries of linear models call an offset.
_OFFSETS = {"base_margin", "init_score", "baseline", "offset", "exposure"}


def fit_clone(
    estimator: Any,
    X: Container,
    y: Any,
    sample_weight: np.ndarray | None,
    groups: np.ndarray | None,
    params: Mapping[str, Any],
) -> Any:
    """Fit a clone, with groups for its splitters and weights for its predictors.

    scikit-learn's routing takes them there. Only a model with a part that knows no
    routing gets them by name. `params` are further keywords, in the form that the
    model takes with routing as the user has set it.
    """
    X = copy_table(X)  # a step with copy=False would write into it
    groups = groups if groups is not None and splits_by_group(estimator) else None
    both = {"sample_weight": sample_weight, "groups": groups}
    given = {name: value for name, value in both.items() if value is not None}
    is_asked = sample_weight is not None and has_own_requests(estimator)
    if (model := _requesting_clone(estimator, given, params, is_asked)) is not None:
        with config_context(enable_metadata_routing=True):
            wanted = get_routing_for_object(model).consumes("fit", list(given))
            return model.fit(X, y, **params, **{name: given[name] for name in wanted})

    model, final = clone(estimator), unwrap_template(estimator)[1]
    if is_asked and isinstance(model, Pipeline) and not isinstance(final, _LastStep):
        # Routing may still reach the steps, if it need not enter the last one.
        name, last = model.steps[-1]
        model.steps[-1] = name, _LastStep(last)
        model = fit_clone(model, X, y, sample_weight, groups, {})
        model.steps[-1] = name, model.steps[-1][1].fitted_
        return model

    named = _by_name(model, sample_weight, groups)
    try:
        with config_context(enable_metadata_routing=False):
            return model.fit(X, y, **named, **params)
    except ValueError as error:
        if not (named and "enable_metadata_routing" in str(error)):
            raise
        # Its advice, to turn routing on, has been tried.
        raise ValueError(
            f"The model takes {' and '.join(given)} only by metadata routing, which a "
            "part inside it does not support. Replace that part, or fit the model "
            "yourself and call conditional_permutation_importance."
        ) from error


def _requesting_clone(
    estimator: Any, names: Collection[str], params: Mapping[str, Any], is_asked: bool
) -> Any:
    """Return a clone whose parts request the metadata `names` and the `params`.

    The result is None if routing is not needed, or cannot reach a part that needs it.
    `is_asked` tells whether the user has made requests for weights.
    """
    is_routing = get_config()["enable_metadata_routing"]
    must_route = bool(params) and is_routing and is_router(estimator)
    if not (is_asked or must_route or (names and is_router(estimator))):
        return None
    model, final = clone(estimator), unwrap_template(estimator)[1]
    with config_context(enable_metadata_routing=True):
        is_whole = not names or complete_requests(model, names, is_routing, is_asked)
        # No keyword can pass over a member that declines.
        is_whole |= is_asked and False in weight_requests(final, ("fit",))
        if is_whole and (is_routing or request_keywords(model, params)):
            return model
    if must_route:
        raise ValueError(
            f"Metadata routing cannot take {' and '.join(names)} to every part of the "
            f"model that needs it, but {sorted(params)} must be routed. Turn routing "
            "off, and pass those as step__name."
        )
    return None


class _LastStep(BaseEstimator):
    """Stands for a Pipeline's last step during the fit, and fits it in its own way."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(
        self, X: Container, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> "_LastStep":
        self.fitted_ = fit_clone(self.model, X, y, sample_weight, groups, {})
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name in "sample_weight", "groups":
            request.fit.add_request(param=name, alias=True)
        return request


def _by_name(
    model: Any, sample_weight: np.ndarray | None, groups: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Name weights and groups as `step__name`, for a model that knows no routing.

    Such keywords reach less deep than routing does.
    """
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


@dataclass(frozen=True)
class FitParams:
    """The further keywords of `fit`, which follow the model's rows and columns."""

    values: dict[str, Any] = field(default_factory=dict)
    per_row: frozenset[str] = frozenset()  # the names of those with a value per row
    # The names of those that hold other rows of X's columns, as an `eval_set` does.
    with_tables: frozenset[str] = frozenset()
    n_columns: int = 0

    @classmethod
    def read(
        cls, params: Mapping[str, Any], model: Any, X: Container, y: Any
    ) -> "FitParams":
        """Sort the keywords into those per row, those with tables, and the rest."""
        values, (n_rows, n_columns) = route_fit_params(model, params), X.shape
        # By length, which is scikit-learn's rule too.
        per_row = {name for name, value in values.items() if _length(value) == n_rows}
        for name in sorted(per_row):
            if original_names(model, name) & _OFFSETS:
                raise ValueError(
                    f"{name} is an offset, which the model's predictions would lack, "
                    "so its importances would be wrong. Take the offset out of y: "
                    "subtract it, or for counts pass y / exposure with "
                    "sample_weight=exposure. For a classifier, make it a column of X."
                )
        with_tables = {
            name
            for name, value in values.items()
            if name not in per_row
            and any(_is_table(item, n_columns) for item in _leaves(value))
            and _is_in_the_columns_of_X(model, name)
            and not _is_table(y, n_columns)  # its rows would pass for those of X
        }
        return cls(values, frozenset(per_row), frozenset(with_tables), n_columns)

    @property
    def has_callbacks(self) -> bool:
        return any(map(callable, _leaves(list(self.values.values()))))

    def settings(self) -> list[Any]:
        """Return the values that may name columns: neither rows nor callbacks."""
        tables = _leaves([self.values[name] for name in self.with_tables])
        lengths = {one.shape[0] for one in tables if _is_table(one, self.n_columns)}
        return [
            value
            for name, value in self.values.items()
            if name not in self.per_row | self.with_tables
            # Such as the target or the weights of a table.
            and not all(callable(v) or _length(v) in lengths for v in _leaves(value))
        ]

    def take(self, rows: np.ndarray) -> "FitParams":
        taken = {name: _safe_indexing(self.values[name], rows) for name in self.per_row}
        return replace(self, values=self.values | taken)

    def keywords(
        self, convert: Callable[[Container], Container] = as_rows
    ) -> dict[str, Any]:
        """Return the keywords for one fit, with a converted copy of each table."""

        def visit(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            if _is_table(value, self.n_columns):
                return copy_table(convert(as_rows(value)))
            return value

        return self.values | {n: visit(self.values[n]) for n in self.with_tables}


def _length(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def _is_table(value: Any, n_columns: int) -> bool:
    return tuple(getattr(value, "shape", ()))[1:] == (n_columns,)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _is_in_the_columns_of_X(model: Any, name: str) -> bool:
    """Tell whether the keyword's tables are in the columns of X.

    A Pipeline gives a keyword to its last step untransformed, unless told otherwise.
    """
    found = list(layers(model, fitted=False))
    return not found[-1].steps or any(
        name in (getattr(layer.model, "transform_input", None) or ()) for layer in found
    )
