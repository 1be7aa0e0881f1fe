"""Which features "auto" may drop: those that no round has found significant."""

import numpy as np
from scipy.stats import false_discovery_control

from .._method import Measurement

HOPELESS = 0.25  # a p-value that the removal of other weak features will not rescue


class Significance:
    """The tests of "auto", which remember the earlier rounds."""

    def __init__(self, n_features: int, alpha: float) -> None:
        self.alpha, self.n_rounds = alpha, 0
        self.lowest = np.ones(n_features)  # each feature's p-value in its best round

    def failing(
        self, measurement: Measurement, kept: np.ndarray, order: np.ndarray
    ) -> np.ndarray:
        """The positions in `kept` to drop next, in that order. One always stays."""
        current = measurement.result.pvalues
        if np.isnan(current).any():
            raise ValueError(
                "n_features_to_select='auto' needs p-values, and those need at least "
                "two held-out groups. Hold out more, or pass a number of features."
            )
        trusted = current.copy()
        for finding in measurement.findings:
            # A doubt about the whole table is no ground to prefer any feature.
            if isinstance(finding.unreliable, list):
                trusted[finding.unreliable] = 1
        # A feature that matters given more features still does given fewer, though a
        # model of few features may be too noisy to show it.
        self.n_rounds += 1
        pvalues = np.minimum(trusted, self.n_rounds * self.lowest[kept])
        self.lowest[kept] = np.minimum(self.lowest[kept], trusted)
        # Those dropped earlier were tested too, so they stay in the count.
        padded = np.pad(pvalues, (0, len(self.lowest) - len(kept)), constant_values=1)
        adjusted = np.atleast_1d(false_discovery_control(padded))
        failing = order[adjusted[order] > self.alpha]
        in_weaker_half = np.arange(len(failing)) < len(failing) / 2
        is_hopeless = np.minimum(pvalues, current)[failing] > HOPELESS
        return failing[in_weaker_half | is_hopeless][: len(kept) - 1]
