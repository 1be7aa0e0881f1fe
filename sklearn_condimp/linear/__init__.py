"""The classical measures of importance, for linear and generalized linear models."""

from ._dominance import dominance_analysis
from ._partitioning import hierarchical_partitioning
from ._relative import relative_importance, relative_importance_from_covariance
from ._results import DominanceResult, PartitioningResult, RelativeImportanceResult

__all__ = [
    "DominanceResult",
    "PartitioningResult",
    "RelativeImportanceResult",
    "dominance_analysis",
    "hierarchical_partitioning",
    "relative_importance",
    "relative_importance_from_covariance",
]
