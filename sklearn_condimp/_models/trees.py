"""The trees of an ensemble, and the rows that each was grown on."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_array

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)
_TREES = (DecisionTreeClassifier, DecisionTreeRegressor)


class _PerThread(threading.local):
    def __init__(self) -> None:
        # Making one from each tree's seed takes longer than walking a small tree.
        self.generator = np.random.RandomState()


_per_thread = _PerThread()


def _with(model: Any, **attributes: Any) -> Any:
    """A shallow copy with other attributes, far quicker than by `copy.copy`."""
    other = object.__new__(type(model))
    vars(other).update(vars(model), **attributes)
    return other


@dataclass(frozen=True)
class Tree:
    """One fitted tree. It pickles without its siblings."""

    estimator: Any
    forest: Any = None  # in a forest: a shallow copy of it, without trees
    subset: np.ndarray | None = None  # in Bagging: the model columns that it sees
    drawn: np.ndarray | None = None  # in Bagging: its bag

    @property
    def nodes(self) -> Any:
        return self.estimator.tree_

    @property
    def categorical(self) -> np.ndarray:
        """The model columns that the tree may split by category (from 1.10)."""
        mask = getattr(self.estimator, "is_categorical_", None)
        columns = np.flatnonzero([] if mask is None else mask)
        return columns if self.subset is None else self.subset[columns]

    def split_columns(self) -> np.ndarray:
        """The model column of each node, and -2 at leaves."""
        if self.subset is None:
            return self.nodes.feature
        return np.append(self.subset, [-2, -2]).astype(np.intp)[self.nodes.feature]

    def bag(self) -> np.ndarray:
        """The training rows that were drawn for this tree, with repeats."""
        if self.drawn is not None:
            return self.drawn
        _per_thread.generator.seed(self.estimator.random_state)
        tree = _with(self.estimator, random_state=_per_thread.generator)
        # `estimators_samples_` of the whole forest would draw every tree's bag.
        return _with(self.forest, estimators_=[tree]).estimators_samples_[0]

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row of the model's input, by scikit-learn's own walk."""
        if self.forest is not None:
            alone = _with(self.forest, estimators_=[self.estimator])
            return alone.apply(X)[:, 0].astype(np.int32)
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        return self.estimator.apply(X[:, self.subset]).astype(np.int32)


def is_bagged(model: Any) -> bool:
    """Whether the model is a plain average of trees, each on its own rows."""
    return isinstance(model, _FORESTS) or any(
        isinstance(model, bagging) and isinstance(model.estimator_, tree)
        for bagging, tree in zip(_BAGGING, _TREES, strict=True)
    )


def read_trees(model: Any, with_bags: bool) -> list[Tree]:
    """The trees of a bagged or boosted model, of a single tree, or else none."""
    if isinstance(model, _FORESTS):
        forest = _with(model, estimators_=[], n_jobs=1, verbose=0)
        return [Tree(tree, forest) for tree in model.estimators_]
    if is_bagged(model):
        trees, subsets = model.estimators_, model.estimators_features_
        bags = model.estimators_samples_ if with_bags else [None] * len(trees)
        if len(bags) != len(trees):
            raise ValueError(
                "After warm_start, Bagging knows the out-of-bag rows of its last "
                "batch only. Fit it in one go, or pass held-out rows with oob=False."
            )
        return [
            Tree(tree, None, subset, bag)
            for tree, subset, bag in zip(trees, subsets, bags, strict=True)
        ]
    boosting = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
    if isinstance(model, boosting):
        return [Tree(tree) for tree in model.estimators_.ravel()]
    return [Tree(model)] if isinstance(model, _TREES) else []
