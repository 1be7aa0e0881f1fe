"""What an adapter makes of a fitted model of trees."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._core.records import Nodes
from .._data.containers import Container
from .links import Link
from .trees import Tree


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
