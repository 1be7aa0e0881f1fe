"""What an adapter makes of a fitted model: its trees, and how they are combined."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array

from .._core.records import Categories, Nodes
from .._data.containers import Container
from .._data.target import Target
from .estimators import is_bagged, is_forest

Link = Callable[[np.ndarray], np.ndarray]

_MEAN_CRITERIA = (
    "squared_error",
    "friedman_mse",
    "poisson",
    "gini",
    "entropy",
    "log_loss",
)


@dataclass(frozen=True)
class Tree:
    """One fitted tree. It pickles without its siblings."""

    estimator: BaseDecisionTree
    classes: list[np.ndarray]  # the ensemble's, per output
    in_forest: bool = False
    class_weight: Any = None  # the forest's
    subset: np.ndarray | None = None  # in Bagging: the model columns that it sees
    bag: np.ndarray | None = None  # the rows drawn for it, with repeats, once attached
    categories: Categories | None = None

    @property
    def nodes(self) -> Nodes:
        tree = self.estimator.tree_
        columns = tree.feature
        if self.subset is not None:
            columns = np.append(self.subset, [-2, -2]).astype(np.intp)[columns]
        return Nodes(
            tree.children_left,
            tree.children_right,
            columns,
            tree.threshold,
            tree.missing_go_to_left,
            self.categories,
        )

    @property
    def categorical(self) -> np.ndarray:
        """The model columns that the tree may split by category (from 1.10)."""
        mask = getattr(self.estimator, "is_categorical_", None)
        columns = np.flatnonzero([] if mask is None else mask)
        return columns if self.subset is None else self.subset[columns]

    @property
    def holds_means(self) -> bool:
        """Whether the criterion is known to leave a mean in each node."""
        return self.estimator.criterion in _MEAN_CRITERIA

    def values(self, target: Target) -> np.ndarray:
        """Return each node's prediction, with the columns of `target.values`."""
        tree, sizes = self.estimator.tree_, list(map(len, target.classes))
        if not sizes or sizes == tree.n_classes.tolist():
            return tree.value.reshape(tree.node_count, -1)
        positions = self.estimator.classes_
        positions = positions if isinstance(positions, list) else [positions]
        # Some class was not among the training rows. A tree's labels are positions.
        pairs = zip(self.classes, positions, strict=True)
        seen = [ours[at.astype(int)] for ours, at in pairs]
        shares = [tree.value[:, k, : len(labels)] for k, labels in enumerate(seen)]
        values = np.zeros((tree.node_count, target.values.shape[1]))
        values[:, target.columns_of(seen)] = np.hstack(shares)
        return values

    def apply(self, X: Container) -> np.ndarray:
        """Return the leaf of each row of the model's input, by scikit-learn's walk."""
        if hasattr(self.estimator, "feature_names_in_"):  # a lone tree checks them
            return self.estimator.apply(X).astype(np.int32)
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        seen = X if self.subset is None else X[:, self.subset]
        return self.estimator.apply(seen).astype(np.int32)

    def apply_numbers(self, values: np.ndarray) -> np.ndarray:
        """Act as `apply` without any validation, for a float32 array or CSR."""
        seen = values if self.subset is None else values[:, self.subset]
        return self.estimator.tree_.apply(seen)


def read_trees(model: Any, classes: list[np.ndarray]) -> list[Tree]:
    """Return the trees of a bagged model, or else the model as a single tree."""
    if is_forest(model):
        class_weight = getattr(model, "class_weight", None)
        return [Tree(tree, classes, True, class_weight) for tree in model.estimators_]
    if is_bagged(model):
        pairs = zip(model.estimators_, model.estimators_features_, strict=True)
        return [Tree(tree, classes, subset=subset) for tree, subset in pairs]
    return [Tree(model, classes)]


def attach_bags(model: Any, trees: list[Tree]) -> list[Tree]:
    """Give the trees their bags, which scikit-learn draws anew on each request."""
    if len(bags := model.estimators_samples_) != len(trees):
        raise ValueError(
            "After warm_start, Bagging knows the out-of-bag rows of its last "
            "batch only. Fit it in one go, or pass held-out rows with oob=False."
        )
    return [replace(tree, bag=bag) for tree, bag in zip(trees, bags, strict=True)]


class UnreadableError(Exception):
    """The model, or its input, has a part that the adapter has no rule for."""


class Term(NamedTuple):
    """One tree of a sum."""

    nodes: Nodes
    values: np.ndarray  # (n_nodes,): what a leaf adds, with any shrinkage
    output: int  # the raw prediction that it adds to


class Boosting(NamedTuple):
    """The prediction is link(offset + the sum of the terms)."""

    terms: list[Term]
    offset: np.ndarray  # (n_outputs,)
    link: Link
    dtype: type[np.floating] = np.float64  # in which the model itself adds and predicts
    absent: np.ndarray | float = 0.0  # per column: what a sparse matrix leaves out


@dataclass(frozen=True)
class TreeEnsemble:
    """A claim about how a model predicts. It is checked before it is relied on."""

    # From the last step's input to the numbers that the nodes compare, column for
    # column: an array or a CSR matrix. It must not write into its argument.
    encode: Callable[[Container], Container]
    trees: list[Tree] = field(default_factory=list)  # scikit-learn's, as in a forest
    boosting: Boosting | None = None
