"""What a caller wants of a study besides each feature's importance and test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._data.dataset import Dataset
from .._data.features import Key, check_positions
from .._data.segments import Segments
from .options import Options


@dataclass(frozen=True)
class Request:
    features: np.ndarray | None = None  # ascending positions; None: all
    segments: Segments | None = None  # over the rows as they were given
    per_row: bool = False
    needs_errors: bool = True  # if not, none is resampled for, and none is missed
    needs_tests: bool = True  # if not, a p-value is that of the importance by its error
    is_final: bool = False  # a user reads the result, so it has effects and joint tests
    will_select: bool = False  # so one of any copies will be kept anyway

    @classmethod
    def read(
        cls,
        data: Dataset,
        features: Sequence[Key] | None = None,
        segments: Any = None,
        per_row: bool = False,
    ) -> "Request":
        check_scalar(per_row, "per_row", (bool, np.bool_))
        check_positions(data.X, {"features": features})
        found = None if features is None else data.features.find(features, "features")
        if found == []:
            raise ValueError(
                "features is empty. Name at least one, or pass None for all."
            )
        positions = None if found is None else np.array(found)
        return cls(
            positions, Segments.read(segments, data.X.shape[0]), per_row, is_final=True
        )

    def wants_effects(self, options: Options) -> bool:
        """They need the learner's prediction of the feature."""
        return self.is_final and options.conditioning == "matched"
