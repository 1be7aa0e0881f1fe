"""What kind of estimator a model is, and the estimators that are nested in it."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)

_GRIDS = ("param_grid", "param_distributions")


def is_identity(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_search(estimator: Any) -> bool:
    # A FrozenEstimator forwards every attribute, but searches no more.
    return (
        not isinstance(estimator, FrozenEstimator)
        and hasattr(estimator, "refit")
        and hasattr(estimator, "estimator")
    )


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_refittable(value: Any) -> bool:
    """Tell whether a clone has its own copy of it, which a FrozenEstimator denies."""
    return is_estimator(value) and not isinstance(value, FrozenEstimator)


def walk(
    value: Any, enters: Callable[[Any], bool] = is_refittable, *, fitted: bool = False
) -> Iterator[Any]:
    """Yield `value` and all that it holds, depth first and without the collections.

    It goes into each estimator that it `enters`: through its parameters, or if `fitted`
    through all of its attributes. Unlike `get_params`, it thus reaches the models in
    a search's grid and their splitters.
    """
    pending, entered = [value], {}
    while pending:
        if isinstance(value := pending.pop(), Mapping | list | tuple):
            pending += [*(value.values() if isinstance(value, Mapping) else value)][
                ::-1
            ]
        elif id(value) not in entered:
            yield value
            if enters(value):
                entered[id(value)] = value  # kept alive, so that its id stays its own
                pending.append(
                    getattr(value, "__dict__", {})
                    if fitted
                    else value.get_params(deep=False)
                )


class Layer(NamedTuple):
    """A wrapper or the predictor, with its fit's keyword prefix and the steps ahead."""

    model: Any
    prefix: str
    steps: list[Any]


def layers(estimator: Any, *, fitted: bool) -> Iterator[Layer]:
    """Yield each Pipeline and search from the outside in, and last the predictor.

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
    """Return a fitted model's preprocessing steps, and the predictor behind them."""
    *_, last = layers(estimator, fitted=True)
    # A resampler acts during the fit alone.
    return [step for step in last.steps if hasattr(step, "transform")], last.model


def unwrap_template(estimator: Any) -> tuple[list[Any], Any]:
    """Return the steps, resamplers too, and the predictor that a clone would fit."""
    *_, last = layers(estimator, fitted=False)
    return last.steps, last.model


def resamplers(estimator: Any) -> list[str]:
    """Name the classes of the steps that change the rows in a fit, done or to come."""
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


def is_instance(model: object, library: str, name: str) -> bool:
    """Act as `isinstance` without an import: a library's model has loaded it."""
    return isinstance(model, getattr(sys.modules.get(library), name, ()))


def task_of(model: object) -> str | None:
    """Name the kind of predictor. An outlier detector or a ranker gets None."""
    if not hasattr(model, "__sklearn_tags__"):
        return None
    final = unwrap_template(unwrap(model)[1])[1]  # fitted or not
    if is_instance(final, "sksurv.base", "SurvivalAnalysisMixin"):
        return "survival model"
    if is_classifier(model):
        return "classifier"
    return "regressor" if is_regressor(model) else None


def is_survival_forest(model: object) -> bool:
    names = "RandomSurvivalForest", "ExtraSurvivalTrees"
    return any(is_instance(model, "sksurv.ensemble", name) for name in names)


def is_forest(model: object) -> bool:
    return isinstance(model, _FORESTS) or is_survival_forest(model)


def is_plain_forest(model: Any) -> bool:
    """Tell whether it is scikit-learn's own forest, with no method replaced."""
    return type(model) in _FORESTS and not any(map(callable, vars(model).values()))


def is_bagged(model: Any) -> bool:
    """Tell whether its class is a plain average of trees, each on its own rows."""
    if isinstance(model, ensemble.BaggingClassifier | ensemble.BaggingRegressor):
        kind = DecisionTreeClassifier if is_classifier(model) else DecisionTreeRegressor
        # Before the fit, None stands for a tree.
        return isinstance(getattr(model, "estimator_", model.estimator), kind | None)
    return is_forest(model)


def transforms_target(model: object) -> bool:
    """Tell whether it predicts by TransformedTargetRegressor's own method."""
    return getattr(type(model), "predict", None) is TransformedTargetRegressor.predict


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def members(model: Any) -> list[tuple[Any, np.ndarray | slice]]:
    """Return the fitted models inside a meta-estimator, each with its columns."""
    if library_of(model) not in ("sklearn", "sklearn_condimp"):
        return []  # its own code may hand them anything
    held, everything = vars(model), slice(None)
    if "calibrated_classifiers_" in held:
        return [(fold.estimator, everything) for fold in model.calibrated_classifiers_]
    if isinstance(inner := held.get("estimators_"), list):
        if is_bagged(model):
            return []  # plain trees, of which there is nothing to ask
        subsets = held.get("estimators_features_", [everything] * len(inner))
        return list(zip(inner, subsets, strict=False))
    if isinstance(model, SelectorMixin) and "estimator_" in held:
        return [(held.get("reduced_estimator_", model.estimator_), model.get_support())]
    names = "regressor_", "estimator_"
    return [(held[name], everything) for name in names if name in held]


def search_grids(search: Any) -> dict[str, list[Mapping[str, Any]]]:
    """Return a search's lists of grids, by the parameter that holds them."""
    found = {name: getattr(search, name) for name in _GRIDS if hasattr(search, name)}
    return {n: [g] if isinstance(g, Mapping) else list(g) for n, g in found.items()}


def is_settled(estimator: Any, parameters: tuple[str, ...]) -> bool:
    """Tell whether no search can replace a step or change these `parameters`."""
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
    """Return a clone in which every `random_state` that was None is `seed`."""
    copy = clone(estimator)
    for part in walk(copy):
        if is_estimator(part):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=seed)
        elif hasattr(part, "split") and getattr(part, "random_state", 0) is None:
            part.random_state = seed
    return copy
