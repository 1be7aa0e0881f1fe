"""Features that others all but determine, in groups."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .._core.cells import explain_by_columns
from .._runtime.parallel import one_blas_thread
from .learners.columns import unexplained
from .learners.learner import Learner, Task
from .learners.stagewise import Effort, StagewiseLearner
from .matched import DEFAULT_THRESHOLD, MatchedSampler
from .sampler import Context

# With under a twentieth of it its own, a feature that y rests on is seldom significant.
_REDUNDANT = 0.95
_HOPEFUL = 0.8  # a rough fit that explains less will not reach that when refined
_TOTAL = 0.98  # looser sums would chain a correlated table into one group
# Stand-ins are enough if they leave at most this many times what all features leave.
_SLACK = 2.0
_PRUNED_PARTS = 16  # each costs a fit, and in a longer sum all are needed
_CELLS = 2**21  # features x rows whose fits are held at once: under 100 MB


class _Redundant(NamedTuple):
    share: float  # of a feature, that is explained by
    others: np.ndarray


def near_copies(context: Context, n_jobs: int | None) -> list[list[int]]:
    """Each redundant feature with its stand-ins."""
    context = replace(
        context,
        threshold=None,
        forced={},
        learner=StagewiseLearner(),
    )
    used = np.flatnonzero(context.used)
    conditionings = (
        (j, match.conditioning)
        for block in np.array_split(
            used, 1 + len(used) * context.encoding.n_rows // _CELLS
        )
        for j, match in zip(
            block.tolist(),
            MatchedSampler.fit(context, block, n_jobs).matches,
            strict=True,
        )
    )
    redundant = {
        j: _Redundant(own.redundancy, own.conditioned_on)
        for j, own in conditionings
        if own.redundancy > _REDUNDANT
    }
    return _find_groups(context, redundant)


@one_blas_thread()
def _find_groups(
    context: Context, redundant: Mapping[int, _Redundant]
) -> list[list[int]]:
    sets = DisjointSet(range(len(context.visible)))
    for feature, (_, others) in redundant.items():
        for copy in _copies(context, feature, others):
            sets.merge(feature, copy)
    # One total is enough to join its parts, each of which is redundant too.
    for feature in sorted(redundant, key=lambda j: -redundant[j].share):
        share, others = redundant[feature]
        if sets.subset_size(feature) == 1 and len(others):
            find = _parts if share > _TOTAL else _source
            for part in find(context, feature, share, others):
                sets.merge(feature, part)
    return sorted(sorted(group) for group in sets.subsets() if len(group) > 1)


def _copies(context: Context, feature: int, others: np.ndarray) -> list[int]:
    """Those of `others` that predict the feature all alone."""
    encoding = context.encoding
    own = encoding.read(encoding.terms_of(context.columns_of[feature]))
    # A number's terms are orthogonal, so one product shows which have no chance.
    columns = np.concatenate([np.arange(0), *(context.columns_of[j] for j in others)])
    terms = encoding.terms_of(np.append(columns, encoding.n_columns + columns))
    squares = np.square(own @ encoding.read(terms).T / encoding.n_sample).mean(axis=0)
    owners = context.feature_of[encoding.column_of[terms]]
    shares = np.bincount(owners, squares, len(context.visible))
    copies = []
    for other in others.tolist():
        columns = context.columns_of[other]
        is_number = len(columns) == 1 and not encoding.table.unordered[columns[0]]
        if is_number and shares[other] < _HOPEFUL:
            continue
        terms = encoding.terms_of(np.append(columns, encoding.n_columns + columns))
        if unexplained(encoding.read(terms), own).mean() < 1 - _REDUNDANT:
            copies.append(other)
    return copies


def _fit(
    context: Context, learner: Learner, feature: int, features: list[int]
) -> tuple[float, list[int]]:
    """What `features` leave of one, and those that were used, the weightiest first."""
    allowed = np.isin(context.feature_of, features, kind="table")
    task = Task(context.columns_of[feature], allowed, DEFAULT_THRESHOLD)
    mean = learner.fit(context.encoding, task)
    return mean.error, list(dict.fromkeys(context.feature_of[mean.columns].tolist()))


def _source(
    context: Context, feature: int, share: float, others: np.ndarray
) -> list[int]:
    """One of `others`, if any, that predicts it about as well as all, as an ID may."""
    encoding, learner = context.encoding, StagewiseLearner()
    if encoding.is_sparse:
        return []
    columns = np.concatenate([context.columns_of[j] for j in others])
    own = encoding.read(encoding.starts[context.columns_of[feature][:1]])[0]
    shares, _ = explain_by_columns(encoding.bins, encoding.n_bins, columns, own, own)
    best = np.argsort(-shares)[:2]
    limit = max(_SLACK * (1 - share), 1 - _REDUNDANT)
    for j in context.feature_of[columns[best[shares[best] > _HOPEFUL]]].tolist():
        if _fit(context, learner, feature, [j])[0] <= limit:
            return [j]
    return []


def _parts(
    context: Context, feature: int, share: float, others: np.ndarray
) -> list[int]:
    """The fewest of `others`, taken by weight, that predict it about as well as all."""
    # Many fits follow, so take the quickest learner that sees the law.
    for learner in map(StagewiseLearner, Effort):
        fit = partial(_fit, context, learner, feature)
        error, order = fit(others.tolist())
        if error <= max(_SLACK * (1 - share), 1 - _REDUNDANT):
            break
    limit = max(_SLACK * min(error, 1 - share), 1 - _REDUNDANT, error)
    too_few, enough = 0, len(order)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if fit(order[:middle])[0] <= limit:
            enough = middle
        else:
            too_few = middle
    parts = order[:enough]
    # Among correlated columns, a large weight does not show that one is needed.
    for part in parts[:-1][::-1] if enough <= _PRUNED_PARTS else []:
        if fit(fewer := [j for j in parts if j != part])[0] <= limit:
            parts = fewer
    return parts
