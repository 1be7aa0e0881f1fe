"""The effect of each of a feature's columns, in the user's own units."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.dataset import Dataset
from .._data.scales import Scale, level_names, read_scale
from .._data.survival import restricted_times
from .._data.table import Table
from .._data.target import Target
from .._runtime.lazy import lazy
from .covariates import most_terms
from .curves import fit_curve
from .estimates import Effect
from .independence import Adjustment, Evidence, fit_adjustment
from .sample import Sample
from .slopes import LEVEL, Outputs, Slopes, fit_slopes

_HORIZON = 0.9  # a quantile of the times. Beyond it, too few rows are still at risk.
_WILD = 10  # ranges of the central 98%. One lognormal value in a million lies beyond.
_MIN_ROWS = 5  # for a constant, a slope and an error
_DETERMINED = "the other features determine it, or y"


class _Column(NamedTuple):
    scale: Scale
    terms: np.ndarray  # (n_terms, n), standardized
    spreads: np.ndarray  # that the first terms had, which are those to report
    levels: list[Hashable]  # of a category; else [None]
    reference: int | None = None  # its position among those


@dataclass(frozen=True)
class EffectFitter:
    data: Dataset
    table: Table  # this and the next two are of the rows with weight
    target: Target
    weights: np.ndarray
    rows: np.ndarray  # the judged ones

    @lazy
    def horizon(self) -> float | None:
        target = self.target
        if not target.is_survival:
            return None
        times = target.y[(target.y.dtype.names or ())[1]][self.rows]
        return float(np.quantile(times, _HORIZON, method="lower"))

    @lazy
    def _y(self) -> tuple[np.ndarray, np.ndarray]:
        """Standardized, and the spreads that it had."""
        target, weights = self.target.take(self.rows), self.weights
        if self.horizon is None:
            return _standardized(target.values.T[target.outputs])
        return _standardized(
            restricted_times(target.y, weights[self.rows], self.horizon)[None]
        )

    def of(
        self, feature: int, sample: Sample | None, evidence: Evidence
    ) -> dict[int, Effect]:
        """By column. In a group, each is adjusted for the others' lines."""
        members = self.data.features.columns[feature]
        if len(members) > most_terms(len(self.rows)):
            return dict.fromkeys(
                members, Effect(reason="its group has too many columns")
            )
        scales = {j: self._read(j) for j in members}
        effects = {
            j: Effect(reason="it is constant") for j in members if scales[j].is_constant
        }
        scales = {j: scale for j, scale in scales.items() if j not in effects}
        if not scales:
            return effects
        # Filled gaps would bend the covariates' slopes, and through those the column's.
        rows = np.flatnonzero(
            ~np.isnan([s.values for s in scales.values()]).any(axis=0)
        )
        if len(rows) < _MIN_ROWS:
            return effects | dict.fromkeys(
                scales, Effect(reason="too few rows have values")
            )
        columns = [self._expand(j, scale, rows) for j, scale in scales.items()]
        terms = np.concatenate([column.terms for column in columns])
        # The test's weights do not follow y, but an effect is for the user's.
        adjustment, weights = evidence.pop_adjustment(), self.weights[self.rows[rows]]
        if sample is not None and (len(rows) < len(self.rows) or np.ptp(weights)):
            del adjustment  # before the next is made
            sample = sample.take(rows, weights)
            adjustment = fit_adjustment(
                replace(sample, terms=sample.terms._replace(line=terms))
            )
        if adjustment is None:
            return effects | dict.fromkeys(scales, Effect(reason=_DETERMINED))

        owners = np.repeat(list(scales), [len(column.terms) for column in columns])
        y = Outputs.of(adjustment, self._y[0][:, rows])
        slopes = fit_slopes(adjustment, terms, y)
        # As for the importance, the test has the last word.
        if evidence.pvalue >= 1 - LEVEL:
            slopes = slopes._replace(
                low=slopes.low.clip(max=0), high=slopes.high.clip(0)
            )
        for j, column in zip(scales, columns, strict=True):
            reported = np.flatnonzero(owners == j)[: len(column.spreads)]
            found = Slopes(*(values[reported] for values in slopes))
            nuisance = np.delete(terms, reported, axis=0)
            effects[j] = self._in_units(adjustment, column, found, nuisance, y)
        return effects

    def _read(self, j: int) -> Scale:
        encoded = self.table.values[:, [j]]
        encoded = encoded.toarray() if sparse.issparse(encoded) else encoded
        data = self.data
        scale = read_scale(data.X, j, data.rows[self.rows], encoded[self.rows, 0])
        return scale if scale.rows is not None else _without_wild(scale)

    def _expand(self, j: int, scale: Scale, rows: np.ndarray) -> _Column:
        scale = scale._replace(values=(values := scale.values[rows]))
        if scale.rows is None:
            return _Column(scale, *_standardized(values[np.newaxis]), [None])
        order = np.argsort(-np.bincount(values.astype(np.intp)), kind="stable")
        common = np.sort(order[: most_terms(len(rows))])
        dummies = [values == code for code in common if code != order[0]]
        # Rarer levels share a term, or they would count to the reference.
        dummies.append(~np.isin(values, common))
        terms, spreads = _standardized(np.array(dummies, dtype=np.float64))
        levels = level_names(self.data.X, j, scale.rows[common])
        return _Column(
            scale, terms, spreads[:-1], levels, common.tolist().index(order[0])
        )

    def _in_units(
        self,
        adjustment: Adjustment,
        column: _Column,
        slopes: Slopes,
        nuisance: np.ndarray,
        y: Outputs,
    ) -> Effect:
        """With a curve, if the column is numeric."""
        y_spreads, x = self._y[1], column.scale.values
        numbers = np.array(slopes[:4]) * y_spreads / column.spreads[:, np.newaxis]
        reason = _DETERMINED if np.isnan(numbers).any() else ""
        if column.reference is not None:
            return Effect(
                column.levels, np.insert(numbers, column.reference, 0, axis=1), reason
            )
        if reason or (curve := fit_curve(adjustment, x, nuisance, y)) is None:
            return Effect(column.levels, numbers, reason)
        distances = np.abs(curve.values - curve.centre) / column.spreads
        margins = curve.margins + slopes.bias.T * distances
        band = (curve.estimates + np.multiply.outer([0, -1, 1], margins)) * y_spreads[
            :, None
        ]
        deciles = np.quantile(x, np.arange(1, 10) / 10)
        return Effect(
            column.levels, numbers, "", curve.values, band, deciles, column.scale.unit
        )


def _without_wild(scale: Scale) -> Scale:
    """One such value, often a code for a gap, would settle the slope by itself."""
    if scale.is_constant:
        return scale
    low, high = np.nanquantile(scale.values, [0.01, 0.99], method="nearest")
    margin = _WILD * (high - low) or np.inf
    is_wild = (scale.values < low - margin) | (scale.values > high + margin)
    return scale._replace(values=np.where(is_wild, np.nan, scale.values))


def _standardized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With their spreads, in steps that no unit makes overflow. A constant's is 1."""
    values = values - np.median(values, axis=1, keepdims=True)
    sizes = np.abs(values).max(axis=1, keepdims=True).clip(1e-300)
    values = values / sizes
    values -= values.mean(axis=1, keepdims=True)
    spreads = values.std(axis=1)
    values /= spreads[:, np.newaxis].clip(1e-300)
    return values, np.where(spreads > 0, spreads * sizes[:, 0], 1)
