"""What the test of one feature is given: arrays, with the rows on their last axis."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.partition import Partition


class Terms(NamedTuple):
    """The three families of terms that stand for a feature. Each is (n_terms, n)."""

    line: np.ndarray  # its values, dummies and flags for NaN
    curve: np.ndarray  # a number's normal score, squared; and plain, if that is news
    contribution: np.ndarray  # what it adds to the model's prediction of each output


@dataclass(frozen=True)
class Covariates:
    """The other features, as the test sees them."""

    lines: np.ndarray  # (n_terms, n): their values, dummies and flags for NaN
    predictions: np.ndarray  # (n_terms, n): the learner's, with spreads of about 1
    without: np.ndarray  # (n_outputs, n): the model's after the exchanges, standardized
    # These three are of the leading columns, the best predictors of the feature first.
    scores: np.ndarray  # float32 (n_columns, n)
    bins: np.ndarray  # uint8, likewise
    orders: list[np.ndarray]  # the rows, sorted by each column of many values
    factors: list[Partition]  # the strata, and categories too large for dummies


@dataclass(frozen=True)
class Sample:
    y: np.ndarray  # (n_outputs, n)
    terms: Terms
    covariates: Covariates
    weights: np.ndarray  # positive, with a mean of 1
    subjects: Partition | None = None
    is_numeric: bool = True  # else y is bounded, as classes and events are
    is_cross_fitted: bool = (
        True  # each row's contribution was learned from the others' y
    )
    may_be_series: bool = True  # else groups say which rows are dependent

    def take(self, rows: np.ndarray, weights: np.ndarray) -> "Sample":
        """Of some rows, with new `weights` for those. It has no `orders`."""
        old = self.covariates
        names = "lines", "predictions", "without", "scores", "bins"
        arrays = {name: getattr(old, name).take(rows, axis=1) for name in names}
        factors = [factor.take(rows) for factor in old.factors]
        return replace(
            self,
            y=self.y[:, rows],
            terms=Terms(*(family[:, rows] for family in self.terms)),
            covariates=replace(old, **arrays, orders=[], factors=factors),
            weights=weights / weights.mean(),
            subjects=self.subjects and self.subjects.take(rows),
        )
