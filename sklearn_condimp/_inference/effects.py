"""The effect of each of a feature's columns, in the user's own units."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._conditioning.learners.scores import MAX_DUMMIES
from .._data.scales import Scale, level_names, read_scale
from .._data.survival import restricted_times
from .._holdout.study import Study
from .._runtime.lazy import lazy
from .covariates import most_terms
from .curves import fit_curve
from .estimates import Effect
from .independence import Adjustment
from .slopes import Outputs, Slopes, fit_slopes

_HORIZON = 0.9  # a quantile of the times. Beyond it, too few rows are still at risk.
_DETERMINED = "the other features determine it, or y"


class _Column(NamedTuple):
    """A column's terms. The first `len(levels)` are reported."""

    terms: np.ndarray  # (n_terms, n), standardized
    spreads: np.ndarray  # that the reported ones had
    levels: list[Hashable]  # of a category: the reference first. Else [None].
    scale: Scale


@dataclass(frozen=True)
class EffectFitter:
    study: Study
    rows: np.ndarray  # the judged ones
    outputs: slice  # of the target's values

    @lazy
    def horizon(self) -> float | None:
        target = self.study.loss.target
        if not target.is_survival:
            return None
        times = target.y[(target.y.dtype.names or ())[1]][self.rows]
        return float(np.quantile(times, _HORIZON, method="lower"))

    @lazy
    def _y(self) -> tuple[np.ndarray, np.ndarray]:
        """Standardized, and the spreads that it had."""
        target, weights = self.study.loss.target.take(self.rows), self.study.weights
        if self.horizon is None:
            return _standardized(target.values.T[self.outputs])
        return _standardized(
            restricted_times(target.y, weights[self.rows], self.horizon)[None]
        )

    def of(self, feature: int, adjustment: Adjustment | None) -> dict[int, Effect]:
        """By column. In a group, each is adjusted for the others' lines."""
        members = self.study.features.columns[feature]
        if len(members) > most_terms(len(self.rows)):
            return dict.fromkeys(
                members, Effect(reason="its group has too many columns")
            )
        if adjustment is None:
            return dict.fromkeys(members, Effect(reason=_DETERMINED))
        columns = [self._read(j) for j in members]
        terms = np.concatenate([column.terms for column in columns])
        owners = np.repeat(np.arange(len(columns)), [len(c.terms) for c in columns])
        y = Outputs.of(adjustment, self._y[0])
        slopes, effects = fit_slopes(adjustment, terms, y), {}
        for k, (j, column) in enumerate(zip(members, columns, strict=True)):
            reported = np.flatnonzero(owners == k)[: len(column.spreads)]
            found = Slopes(*(values[reported] for values in slopes))
            nuisance = np.delete(terms, reported, axis=0)
            effects[j] = self._effect(adjustment, column, found, nuisance, y)
        return effects

    def _read(self, j: int) -> _Column:
        data, rows = self.study.data, self.rows
        encoded = self.study.table.values[:, [j]]
        encoded = (encoded.toarray() if hasattr(encoded, "toarray") else encoded)[
            rows, 0
        ]
        scale = read_scale(data.X, j, data.rows[rows], encoded)
        values = scale.values
        if scale.rows is None:
            is_gap = np.isnan(values)
            filled = np.where(
                is_gap, np.median(values[~is_gap]) if not is_gap.all() else 0, values
            )
            terms, spreads = _standardized(
                np.array([filled, is_gap][: 1 + is_gap.any()])
            )
            return _Column(terms, spreads[:1], [None], scale)
        order = np.argsort(-np.bincount(values.astype(np.intp)), kind="stable")
        common = order[: min(MAX_DUMMIES, most_terms(len(rows)))]
        common[1:] = np.sort(common[1:])
        # Rarer levels share a term, or they would count to the reference.
        dummies = [values == code for code in common[1:]] + [~np.isin(values, common)]
        terms, spreads = _standardized(np.array(dummies, dtype=np.float64))
        levels = level_names(data.X, j, scale.rows[common])
        return _Column(terms, spreads[:-1], levels, scale)

    def _effect(
        self,
        adjustment: Adjustment,
        column: _Column,
        slopes: Slopes,
        nuisance: np.ndarray,
        y: Outputs,
    ) -> Effect:
        y_spreads = self._y[1]
        numbers = np.array(slopes[:4]) * y_spreads / column.spreads[:, np.newaxis]
        is_unknown = np.isnan(slopes.estimates).any() or not len(slopes.estimates)
        reason = _DETERMINED if is_unknown else ""
        if column.scale.rows is not None:
            return Effect(
                column.levels, np.pad(numbers, [(0, 0), (1, 0), (0, 0)]), reason
            )
        if is_unknown:
            return Effect(column.levels, numbers, reason)
        values, (spread,) = column.scale.values, column.spreads
        deciles = np.nanquantile(values, np.arange(1, 10) / 10)
        if (curve := fit_curve(adjustment, values, nuisance, y)) is None:
            return Effect(column.levels, numbers)
        margins = (
            curve.margins + slopes.bias.T * np.abs(curve.values - curve.centre) / spread
        )
        band = curve.estimates + np.multiply.outer([0, -1, 1], margins)
        band *= y_spreads[:, np.newaxis]
        return Effect(
            column.levels, numbers, "", curve.values, band, deciles, column.scale.unit
        )


def _standardized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With their spreads, in steps that no unit makes overflow. A constant's is 1."""
    values = values - np.median(values, axis=1, keepdims=True)
    sizes = np.abs(values).max(axis=1, keepdims=True).clip(1e-300)
    values = values / sizes
    values -= values.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.mean(values**2, axis=1, keepdims=True))
    return values / spreads.clip(1e-300), np.where(spreads > 0, spreads * sizes, 1)[
        :, 0
    ]
