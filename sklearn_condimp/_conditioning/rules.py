"""The sampler of each rule."""

import numpy as np

from .matched import MatchedSampler
from .published import PublishedSampler
from .sampler import Context, Sampler


def condition(
    context: Context, features: np.ndarray, rule: str, n_jobs: int | None
) -> Sampler:
    """Return the `rule`'s sampler of donors, fitted for these features."""
    if rule == "none":
        return Sampler(context, features)
    if rule == "matched":
        return MatchedSampler.fit(context, features, n_jobs)
    return PublishedSampler(context, features, rule)
