"""Conditional permutation importance for scikit-learn's random forests."""

from ._clusters.importance import cluster_importance
from ._clusters.result import ClusterDisplay, ClusterResult
from ._estimator import ConditionalPermutationImportance
from ._importance import compare_importances, conditional_permutation_importance
from ._impurity import oob_impurity_importance
from ._interactions.display import PairDisplay
from ._interactions.importance import interaction_importance
from ._interactions.result import InteractionResult
from ._migrations import register_old_modules
from ._results.comparison import ImportanceComparison
from ._results.effects import Effects
from ._results.importance import ImportanceResult, ImpurityResult
from ._results.plots.display import ImportanceDisplay
from ._results.plots.effects import EffectsDisplay
from ._runtime.exceptions import ImportanceWarning
from ._score_func import make_score_func
from ._scorer import make_importance_scorer
from ._selection.path import SelectionDisplay, SelectionPath
from ._shares.relative import relative_importance
from ._shares.result import ShareResult

__version__ = "0.4.0"

__all__ = [
    "ClusterDisplay",
    "ClusterResult",
    "ConditionalPermutationImportance",
    "Effects",
    "EffectsDisplay",
    "ImportanceComparison",
    "ImportanceDisplay",
    "ImportanceResult",
    "ImportanceWarning",
    "ImpurityResult",
    "InteractionResult",
    "PairDisplay",
    "SelectionDisplay",
    "SelectionPath",
    "ShareResult",
    "cluster_importance",
    "compare_importances",
    "conditional_permutation_importance",
    "interaction_importance",
    "make_importance_scorer",
    "make_score_func",
    "oob_impurity_importance",
    "relative_importance",
]

register_old_modules()
