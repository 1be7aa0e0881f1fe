"""scikit-survival's RandomSurvivalForest and ExtraSurvivalTrees."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..._data.target import Target
from ..ensemble import TreeEnsemble
from ..trees import Tree, is_survival_forest, read_trees
from .parts import validated

accepts = is_survival_forest


@dataclass(frozen=True)
class RiskTree(Tree):
    """Its nodes hold curves over time, of which `predict` gives one number."""

    risks: np.ndarray = field(kw_only=True)  # (n_nodes, 1)

    def values(self, target: Target) -> np.ndarray:
        return self.risks


def read(model: Any) -> TreeEnsemble:
    trees: list[Tree] = [
        RiskTree(tree.estimator, [], in_forest=True, risks=_risks(tree.estimator))
        for tree in read_trees(model, [])
    ]
    return TreeEnsemble(partial(validated, model), trees)


def _risks(tree: Any) -> np.ndarray:
    """The cumulative hazard, summed over the times of events."""
    hazards = tree.tree_.value[:, :, 0]
    if tree.low_memory:
        return np.ascontiguousarray(hazards)  # the sum is all that was kept
    return hazards.sum(axis=1, where=tree.is_event_time_, keepdims=True)
