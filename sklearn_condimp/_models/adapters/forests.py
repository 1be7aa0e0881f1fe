"""scikit-learn's forests, Bagging of trees, and single trees."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ..._core.records import Categories
from ..._data.containers import Container
from ..ensemble import TreeEnsemble, UnreadableError
from ..target import class_lists
from ..trees import Tree, is_bagged, read_trees
from .parts import validated


@dataclass(frozen=True)
class CategoricalTree(Tree):
    """A forest's tree. Only the forest knows the codes that it splits on."""

    forest: Any = field(kw_only=True)
    position: int = field(kw_only=True)

    def apply(self, X: Container) -> np.ndarray:
        """It walks every tree, but is needed only where our own walk fails."""
        return self.forest.apply(X)[:, self.position].astype(np.int32)


def accepts(model: Any) -> bool:
    single = DecisionTreeClassifier, DecisionTreeRegressor
    return is_bagged(model) or isinstance(model, single)


def read(model: Any) -> TreeEnsemble:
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
    return TreeEnsemble(partial(_encode, model) if is_shared else _refuse, walkable)


def _categories(tree: Tree) -> Categories:
    nodes = tree.estimator.tree_
    return Categories(nodes.split_kind.astype(np.int8), nodes._left_cat_bitset)


def _encode(model: Any, X: Container) -> np.ndarray:
    return model._validate_X_predict(X)


def _refuse(X: Container) -> np.ndarray:
    raise UnreadableError("The trees have no known codes for the categories.")
