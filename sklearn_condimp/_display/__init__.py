"""Plots of importances."""

from .display import ImportanceDisplay

__all__ = ["ImportanceDisplay"]
