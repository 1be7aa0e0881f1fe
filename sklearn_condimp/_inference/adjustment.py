"""Take out of a residual of y what the other features explain of it."""

from dataclasses import dataclass

import numpy as np

from .._data.partition import Partition
from .._data.target import Target
from .._learners.problem import Problem
from .._learners.regression import Fit, grow
from .._learners.scores import rank, standardize
from .._learners.stagewise import STEPWISE
from .._samplers.sampler import Conditioning, Context

_MAX_OUTPUTS = 8  # that choose the terms; further ones would ask for the same
_THRESHOLD = 0.5  # a needless term costs little here, and a missed one much
_ROWS_PER_BIN = 20  # of y: the mean of so many weights is steady


def neutral_weights(weights: np.ndarray, target: Target) -> np.ndarray:
    """The weights, less what y explains of them.

    Weights that go with y would make it look predictable without any feature.
    """
    if not np.ptp(weights):
        return weights
    if target.classes:
        labels = np.unique(target.values, axis=0, return_inverse=True)[1].ravel()
    else:
        levels, counts = rank(target.values[:, 0])
        labels = (np.cumsum(counts) - counts)[levels] // _ROWS_PER_BIN
    alike = Partition(labels)
    return weights * alike.sizes[labels] / np.bincount(labels, weights)[labels]


@dataclass(frozen=True)
class Adjustment:
    """The terms that predict y, chosen once for all features."""

    context: Context
    design: np.ndarray  # (n_terms, n_rows)
    owners: np.ndarray  # (n_terms, 3): the features that each is computed from
    columns: np.ndarray  # those in use, the weightiest first

    @classmethod
    def fit(cls, context: Context, target: Target) -> "Adjustment":
        encoding = context.encoding
        y = target.values[encoding.sample].T[int(target.n_classes == 2) :]
        y = y[np.argsort(-y.var(axis=1))[:_MAX_OUTPUTS]]
        y = standardize(y / np.maximum(np.ptp(y, axis=1, keepdims=True), 1e-300))
        allowed = np.ones(encoding.n_columns, dtype=bool)
        fit = grow(
            Fit.empty(Problem.pose(encoding, y, None, allowed, _THRESHOLD)), STEPWISE
        )
        design = [np.empty((0, encoding.n_rows), np.float32)]
        columns = [np.empty((0, 3), np.intp)]
        for group in fit.groups:
            design.append(group.read(slice(None)))
            columns.append(np.broadcast_to(group.columns, (len(group.columns), 3)))
        owners = encoding.feature_of[np.concatenate(columns)]
        return cls(context, np.concatenate(design), owners, fit.columns)

    def terms(self, feature: int, conditioning: Conditioning) -> np.ndarray:
        """Those that rest on what the feature is conditioned on, and its index."""
        is_given = self.context.visible & conditioning.covers_all
        is_given[conditioning.conditioned_on], is_given[feature] = True, False
        terms = [self.design[is_given[self.owners].all(axis=1)]]
        if (index := conditioning.index) is not None:
            terms += [index.components, index.expected[np.newaxis]]
        if conditioning.regressors is not None:
            terms.append(conditioning.regressors)
        return np.concatenate(terms)

    def other_columns(self, feature: int, conditioning: Conditioning) -> np.ndarray:
        """The visible columns but the feature's: first those that predict it, or y."""
        owner, index = self.context.feature_of, conditioning.index
        likely: list = [
            [] if index is None else index.columns,
            self.columns,
            range(len(owner)),
        ]
        columns = np.concatenate(likely).astype(np.intp)
        columns = columns[np.sort(np.unique(columns, return_index=True)[1])]
        return columns[
            self.context.visible[owner[columns]] & (owner[columns] != feature)
        ]
