"""The user's table, with all that was given per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .containers import Container
from .features import Features
from .target import read_labels, read_weights


@dataclass(frozen=True)
class Dataset:
    """Labels are codes from 0. Only a model can tell how to read `y`."""

    X: Container
    y: Any
    features: Features
    weights: np.ndarray
    strata: np.ndarray | None
    groups: np.ndarray | None
    copies: np.ndarray | None = None  # a label that copies share, once they are found

    @classmethod
    def read(
        cls,
        X: Container,
        y: Any,
        features: Features,
        sample_weight: Any = None,
        strata: Any = None,
        groups: Any = None,
    ) -> "Dataset":
        n_rows = X.shape[0]
        data = cls(
            X,
            y,
            features,
            read_weights(sample_weight, n_rows),
            read_labels(strata, n_rows, "strata"),
            read_labels(groups, n_rows, "groups"),
        )
        if len(data.rows) < 2:
            raise ValueError(
                f"An exchange needs two rows, but X has {len(data.rows)} sample(s) "
                f"with weight (n_samples = {n_rows}). Pass more rows."
            )
        return data

    @property
    def rows(self) -> np.ndarray:
        """Those with weight. No other is judged, is a donor or shapes an index."""
        return np.flatnonzero(self.weights)
