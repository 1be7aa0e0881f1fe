"""The meta-estimator, and its fits of the user's model."""

from .estimator import ConditionalPermutationImportance

__all__ = ["ConditionalPermutationImportance"]
