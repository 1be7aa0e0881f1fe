"""scikit-learn's forests, trees and boosting, and scikit-survival's forests."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ..._core.records import BY_SET, Categories, Nodes
from ..._data.containers import Container
from ..._data.target import Target
from ..estimators import is_bagged
from ..response import class_lists
from ..trees import (
    Boosting,
    Link,
    Term,
    Tree,
    TreeEnsemble,
    UnreadableError,
    read_trees,
)
from .common import identity, softmax, two_classes, validated

_REGRESSION_LINKS: dict[str, Link] = {
    "squared_error": identity,
    "absolute_error": identity,
    "quantile": identity,
    "poisson": np.exp,
    "gamma": np.exp,
}


@dataclass(frozen=True)
class CategoricalTree(Tree):
    """A forest's tree. Only the forest knows the codes that it splits on."""

    forest: Any = field(kw_only=True)
    position: int = field(kw_only=True)

    def apply(self, X: Container) -> np.ndarray:
        """Ask the forest, which walks every tree. Only a failed walk needs this."""
        return self.forest.apply(X)[:, self.position].astype(np.int32)


def is_forest_or_tree(model: Any) -> bool:
    single = DecisionTreeClassifier, DecisionTreeRegressor
    return is_bagged(model) or isinstance(model, single)


def read_forest(model: Any) -> TreeEnsemble:
    """Read a forest, Bagging of trees or a single tree."""
    trees = read_trees(model, class_lists(model))
    if not any(len(tree.categorical) for tree in trees):
        return TreeEnsemble(partial(validated, model), trees)
    if trees[0].in_forest:
        trees = [
            CategoricalTree(**vars(tree), forest=model, position=k)
            for k, tree in enumerate(trees)
        ]
    try:
        walkable = [replace(tree, categories=_categories(tree)) for tree in trees]
    except AttributeError:
        # The trees' public `apply` still gives out-of-bag importances.
        return TreeEnsemble(_refuse, trees)
    # In Bagging, each tree numbers the levels in its own way.
    is_shared = trees[0].in_forest
    return TreeEnsemble(
        partial(_encode_forest, model) if is_shared else _refuse, walkable
    )


def _categories(tree: Tree) -> Categories:
    nodes = tree.estimator.tree_
    return Categories(nodes.split_kind.astype(np.int8), nodes._left_cat_bitset)


def _encode_forest(model: Any, X: Container) -> np.ndarray:
    return model._validate_X_predict(X)


def _refuse(X: Container) -> np.ndarray:
    raise UnreadableError("The trees have no known codes for the categories.")


@dataclass(frozen=True)
class RiskTree(Tree):
    """Its nodes hold curves over time, of which `predict` gives one number."""

    risks: np.ndarray = field(kw_only=True)  # (n_nodes, 1)

    def values(self, target: Target) -> np.ndarray:
        return self.risks


def read_survival_forest(model: Any) -> TreeEnsemble:
    trees: list[Tree] = [
        RiskTree(tree.estimator, [], in_forest=True, risks=_risks(tree.estimator))
        for tree in read_trees(model, [])
    ]
    return TreeEnsemble(partial(validated, model), trees)


def _risks(tree: Any) -> np.ndarray:
    """Sum each node's cumulative hazard over the times of events, as (n_nodes, 1)."""
    hazards = tree.tree_.value[:, :, 0]
    if tree.low_memory:
        return np.ascontiguousarray(hazards)  # the sum is all that was kept
    return hazards.sum(axis=1, where=tree.is_event_time_, keepdims=True)


def is_gradient_boosting(model: Any) -> bool:
    return isinstance(model, GradientBoostingClassifier | GradientBoostingRegressor)


def read_gradient_boosting(model: Any) -> TreeEnsemble:
    """Read GradientBoosting, all of which is public."""
    trees = [Tree(tree, []) for tree in model.estimators_.ravel()]
    encode, n_outputs = partial(validated, model), model.estimators_.shape[1]
    # A model of the user's own as `init` may read_gradient_boosting any column.
    if model.init not in (None, "zero") or any(len(t.categorical) for t in trees):
        return TreeEnsemble(encode, trees)
    values = [model.learning_rate * t.estimator.tree_.value[:, 0, 0] for t in trees]
    terms = [Term(t.nodes, values[k], k % n_outputs) for k, t in enumerate(trees)]
    slope = 2.0 if model.loss == "exponential" else 1.0
    link: Link = identity
    if is_classifier(model):
        binary = partial(two_classes, slope=slope)
        link = binary if n_outputs == 1 else softmax
    offset = np.zeros(n_outputs) if model.init == "zero" else _start(model) / slope
    return TreeEnsemble(encode, trees, Boosting(terms, offset, link))


def _start(model: Any) -> np.ndarray:
    any_row = np.zeros((1, model.n_features_in_))
    if not is_classifier(model):
        return model.init_.predict(any_row).astype(np.float64)
    least = np.finfo(np.float64).eps
    priors = model.init_.predict_proba(any_row)[0].clip(least, 1 - least)
    if len(priors) == 2:
        return logit(priors[1:])
    return np.log(priors) - np.log(priors).mean()


def is_histogram_boosting(model: Any) -> bool:
    kinds = HistGradientBoostingClassifier, HistGradientBoostingRegressor
    return isinstance(model, kinds)


def read_histogram_boosting(model: Any) -> TreeEnsemble:
    """Read HistGradientBoosting, whose trees are private."""
    # The model moves its categorical columns to the front.
    order = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")
    terms = [
        Term(_nodes(tree, order), tree.nodes["value"], output)
        for iteration in model._predictors
        for output, tree in enumerate(iteration)
    ]
    offset = np.ravel(model._baseline_prediction)
    link: Link
    if is_classifier(model):
        link = two_classes if len(offset) == 1 else softmax
    else:
        link = _REGRESSION_LINKS[model.loss]
    encode = partial(_encode_histogram, model, np.argsort(order))
    return TreeEnsemble(encode, boosting=Boosting(terms, offset, link))


def _nodes(tree: Any, order: np.ndarray) -> Nodes:
    nodes, categories = tree.nodes, None
    is_leaf = nodes["is_leaf"] > 0
    if (by_set := (nodes["is_categorical"] > 0) & ~is_leaf).any():
        sets = tree.raw_left_cat_bitsets
        words = np.zeros((len(nodes), sets.shape[1]), dtype=np.uint32)
        words[by_set] = sets[nodes["bitset_idx"][by_set]]
        categories = Categories((BY_SET * by_set).astype(np.int8), words)
    return Nodes(
        np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        nodes["right"].astype(np.intp),
        np.where(is_leaf, -1, order[nodes["feature_idx"]]),
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        categories,
    )


def _encode_histogram(model: Any, positions: np.ndarray, X: Container) -> np.ndarray:
    return model._preprocess_X(X, reset=False)[:, positions]
