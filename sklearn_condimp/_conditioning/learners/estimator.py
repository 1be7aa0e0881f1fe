"""The user's own regressor as a learner: `conditioning_estimator`."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from ..._data.partition import Partition
from .encoding import Encoding
from .learner import Prediction, Task
from .problem import centre

_N_FOLDS = 5  # the usual choice in cross-fitting
_MAX_CELLS = 2**27  # a gigabyte, as the regressor gets dense float64


@dataclass(frozen=True)
class EstimatorLearner:
    """Cross-fits a clone of `regressor` for each of a feature's columns or levels."""

    regressor: BaseEstimator
    seed: int

    def fit(self, encoding: Encoding, task: Task) -> Prediction:
        columns = np.flatnonzero(
            task.allowed & (encoding.n_levels[task.feature] > 1).any()
        )
        if encoding.n_rows * len(columns) > _MAX_CELLS:
            raise ValueError(
                f"conditioning_estimator takes a dense table of at most {_MAX_CELLS} "
                f"cells, got {encoding.n_rows} x {len(columns)}. Name fewer columns "
                "with condition_on, or leave it None."
            )
        targets = _as_numbers(encoding, task.feature, keeps_nan=True)
        is_known = ~np.isnan(targets)
        predicted = np.zeros_like(targets)
        # Over all rows, so that what the strata explain counts as explained.
        spreads = np.array([[t[~np.isnan(t)].std()] for t in targets])
        is_constant = ~(
            spreads > 1e-12 * np.nanmax(np.abs(targets), axis=1, keepdims=True)
        )
        spreads[is_constant] = np.inf
        if len(columns):
            allows_nan = get_tags(self.regressor).input_tags.allow_nan
            others = _as_numbers(encoding, columns, allows_nan)
            if (strata := encoding.strata) is not None:
                # Rows are exchanged within strata, so only slopes within them count.
                others, targets = (_within(strata, v) for v in (others, targets))
            predicted = np.array(
                [self._cross_fit(encoding, others.T, t) for t in targets]
            )
        # As for the default learner, a lone column's gaps are a matter of its spread.
        present = is_known[0] if len(targets) == 1 and not is_known.all() else None
        targets = np.where(is_known, targets, predicted)
        targets, predicted = (
            centre(values / spreads, encoding.strata, present).astype(np.float32)
            for values in (targets, predicted)
        )
        left = np.square(targets - predicted)[is_known].sum()
        n_cells = np.count_nonzero(is_known & ~is_constant)
        return Prediction(
            targets if present is None else targets * present,
            predicted,
            present,
            columns,
            min(1.0, float(left / n_cells)) if n_cells else 1.0,
            degrees=0.0,
            nonlinear=predicted,
        )

    def _cross_fit(
        self, encoding: Encoding, others: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """Predict each row from the other folds, with a subject's rows in one fold."""
        subjects = encoding.subjects
        units = np.arange(len(target)) if subjects is None else subjects.labels
        order = np.random.default_rng(self.seed).permutation(units.max() + 1)
        folds, predicted = order[units] % _N_FOLDS, np.zeros(len(target))
        for fold in np.unique(folds):
            if (train := (folds != fold) & ~np.isnan(target)).any():
                model = clone(self.regressor).fit(others[train], target[train])
                predicted[folds == fold] = np.ravel(
                    model.predict(others[folds == fold])
                )
        if not np.isfinite(predicted).all():
            raise ValueError(
                "conditioning_estimator predicted NaN or infinity. Use a regressor "
                "that gives a finite number for every row."
            )
        return predicted


def _within(strata: Partition, values: np.ndarray) -> np.ndarray:
    """Move every stratum's mean to that of all rows. NaN stays."""
    filled, is_known = np.nan_to_num(values), ~np.isnan(values)
    means = strata.sums(filled) / strata.sums(is_known).clip(1)
    overall = filled.sum(axis=1) / is_known.sum(axis=1).clip(1)
    return values - means[:, strata.labels] + overall[:, np.newaxis]


def _as_numbers(encoding: Encoding, columns: np.ndarray, keeps_nan: bool) -> np.ndarray:
    """Numbers as they are and categories as 0 or 1, in the table's order.

    Unless `keeps_nan`, NaN becomes the column's mean, and a flag comes last.
    """
    parts, flags = [], []
    for j, values in zip(columns, encoding.raw(columns, slice(None)), strict=True):
        is_missing = np.isnan(values)
        if encoding.table.unordered[j]:
            parts += list(encoding.read(encoding.terms_of(j[None]), slice(None)) > 0)
        elif is_missing.all():
            parts.append(np.zeros(len(values)))
        elif keeps_nan or not is_missing.any():
            parts.append(values)
        else:
            parts.append(np.where(is_missing, np.nanmean(values), values))
            flags.append(is_missing)
    return np.array(parts + flags, dtype=np.float64)
