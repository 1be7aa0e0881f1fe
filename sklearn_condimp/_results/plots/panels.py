"""From results to rows of numbers, aligned by name, and the features to draw."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_scalar

from ..._data.features import list_names


class Panel(NamedTuple):
    key: Any
    names: list[str] | None
    # Five rows: the points, the low and high ends, the p-values, and 0 if unreliable.
    numbers: np.ndarray
    label: str
    by_magnitude: bool = True  # a bare array may hold coefficients
    is_series: bool = False


def read_panel(key: Any, result: Any, level: float | None) -> Panel:
    points = np.asarray(getattr(result, "importances_mean", result))
    if points.ndim != 1 or not points.size or points.dtype.kind not in "iuf":
        raise TypeError(
            f"Entry {key!r} must be an importance result or a 1-D array of numbers, "
            f"got {type(result).__name__}."
        )
    numbers = np.full((5, len(points)), np.nan)
    numbers[0] = points
    if hasattr(result, "iloc"):
        positional = list(result.index) == list(range(len(points)))
        names = None if positional else [str(name) for name in result.index]
        return Panel(key, names, numbers, "Importance", is_series=True)
    if level is not None and hasattr(result, "confidence_interval"):
        numbers[1:3] = result.confidence_interval(level)
    numbers[3] = getattr(result, "pvalues", np.nan)
    numbers[4] = getattr(result, "is_reliable", True)
    # What scikit-learn's permutation_importance returns is a Mapping.
    by_magnitude = getattr(result, "_by_magnitude", not isinstance(result, Mapping))
    names = [str(name) for name in getattr(result, "feature_names", [])] or None
    label = getattr(result, "label", "Importance")
    return Panel(key, names, numbers, label, by_magnitude)


def common_names(panels: list[Panel]) -> list[str]:
    named = [panel.names for panel in panels if panel.names is not None]
    if not named:
        return [f"x{j}" for j in range(panels[0].numbers.shape[1])]
    if any(len(set(names)) < len(names) for names in named):
        raise ValueError("A result repeats a feature name. Make each one unique.")
    if len(named) < len(panels) and any(names != named[0] for names in named):
        raise ValueError(
            "The results list different features, or list them in different orders, so "
            "the order of a plain array is unknown. Pass pandas.Series(array, "
            "index=names)."
        )
    for panel in panels:
        others = {n for p in panels if p is not panel for n in p.names or []}
        if (
            panel.is_series
            and panel.names
            and others
            and others.isdisjoint(panel.names)
        ):
            raise ValueError(
                f"Entry {panel.key!r} has the index {list_names(panel.names)}, and the "
                "other results differ in every name. Index it by their features."
            )
    # Results with different groups each leave the others' rows empty.
    return list(dict.fromkeys(name for names in named for name in names))


def align(panel: Panel, names: list[str]) -> np.ndarray:
    if panel.names is not None:
        position = {name: j for j, name in enumerate(panel.names)}
        padded = np.pad(panel.numbers, [(0, 0), (0, 1)], constant_values=np.nan)
        return padded[:, [position.get(name, -1) for name in names]]
    if panel.numbers.shape[1] != len(names):
        raise ValueError(
            f"Entry {panel.key!r} has {panel.numbers.shape[1]} values for "
            f"{len(names)} features. Give one value per feature or group, summing "
            "over the columns that encode it."
        )
    return panel.numbers


def choose(
    points: np.ndarray, by_magnitude: np.ndarray, top_k: int | None
) -> np.ndarray:
    """The features to draw, from top to bottom."""
    if top_k is not None:
        check_scalar(top_k, "top_k", Integral, min_val=1)
    sizes = np.where(by_magnitude[:, np.newaxis], np.abs(points), points)
    # Ties take their worst rank, so that a sparse measure's zeros push nothing out.
    ranks = rankdata(np.nan_to_num(-sizes, nan=np.inf), method="max", axis=1)
    chosen = np.sort(np.lexsort((ranks[0], ranks.min(axis=0)))[:top_k])
    # By the first panel that has the feature.
    first = np.isnan(points).argmin(axis=0)[chosen]
    return chosen[np.lexsort((-points[first, chosen], first))]
