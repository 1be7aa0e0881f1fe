"""The effect of each of a feature's columns, in the user's own units."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from .._conditioning.index import predict
from .._conditioning.sampler import Context
from .._data.dataset import Dataset
from .._data.scales import Scale, level_names, read_scale
from .._data.target import Target, Times, restricted_times
from .._regression.design import MAX_DUMMIES
from .._regression.screening import DEFAULT_THRESHOLD
from .._regression.solver import spread, stack, standardize
from .._runtime.parallel import lazy
from .adjustment import Adjustment, Fits
from .curves import fit_curve
from .estimates import Effect
from .independence import Sample, independence_test
from .slopes import Slopes, fit_slopes

MIN_ROWS = 5  # for a constant, a slope and an error
# Of the rows that are censored alike: within so many sets little of it goes with the
# features, and each has the rows for a Kaplan-Meier curve.
_N_STRATA, _MIN_STRATUM = 5, 40
_DETERMINED = "the other features determine it, or y"


def most_terms(n_rows: int) -> int:
    """Return the maximum number of regressors for one feature's numeric columns."""
    return max(2, min(MAX_DUMMIES, n_rows // 8))


def most_levels(n_rows: int) -> int:
    """Return the maximum number of a category's dummies, which need two rows each."""
    return max(2, min(MAX_DUMMIES, n_rows // 2))


class _Terms(NamedTuple):
    """One column as regressors. The first are reported, one for each of `levels`."""

    values: np.ndarray  # (n_rows, n_terms), standardized
    spreads: np.ndarray  # that the reported ones had
    levels: list[Hashable]  # None stands for a number's slope
    reference: tuple[int, Hashable] | None = None  # its position, and the level


class _Outcome(NamedTuple):
    values: np.ndarray  # (n_rows, n_outputs), standardized
    spreads: np.ndarray
    horizon: float | None = None  # up to which survival times count


@dataclass(frozen=True)
class EffectFitter:
    """Fits the effects of any feature, from the regression that tested it."""

    data: Dataset
    context: Context  # this and the next two are of the rows with weight
    target: Target
    weights: np.ndarray
    # These are set for a segment, whose effects must be comparable with the whole's.
    given_outcome: _Outcome | None = None
    references: Mapping[int, Hashable] = field(default_factory=dict)  # by column

    def within(
        self, rows: np.ndarray, context: Context, references: Mapping[int, Hashable]
    ) -> "EffectFitter":
        """Return a fitter for some of the `rows` with weight, which `context` has."""
        weights = np.zeros(len(self.data.weights))
        weights[self.data.rows[rows]] = self.weights[rows]
        values, spreads = _standardized(self.outcome.values[rows])
        return replace(
            self,
            data=replace(self.data, weights=weights),
            context=context,
            weights=self.weights[rows],
            given_outcome=_Outcome(values, spreads * self.outcome.spreads),
            references=references,
        )

    @lazy
    def outcome(self) -> _Outcome:
        """y, or for survival the pseudo-observations of the time survived."""
        if self.given_outcome is not None:
            return self.given_outcome
        target, context = self.target, self.context
        if not target.is_survival:
            return _Outcome(*_standardized(target.values[:, target.outputs]))
        times = Times.read(target.y)
        censoring = times._replace(event=~times.event).residuals(self.weights)
        task = context.task([], context.visible, DEFAULT_THRESHOLD)
        risk = predict(task, standardize(censoring[:, np.newaxis])).predicted
        tree = DecisionTreeRegressor(
            max_leaf_nodes=_N_STRATA, min_samples_leaf=_MIN_STRATUM, random_state=0
        )
        strata = tree.fit(risk, risk).apply(risk)
        values, horizon = restricted_times(target.y, self.weights, strata)
        return _Outcome(*_standardized(values[:, np.newaxis]), horizon)

    def of(
        self, feature: int, sample: Sample | None, fits: Fits | None
    ) -> dict[int, Effect]:
        """Return them by column. In a group, each is adjusted for the others' lines."""
        members = self.data.features.columns[feature]
        if len(members) > most_terms(len(self.weights)):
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
        values = np.array([scale.values for scale in scales.values()])
        is_complete = ~np.isnan(values).any(axis=0)
        if is_complete.sum() < MIN_ROWS:
            return effects | dict.fromkeys(
                scales, Effect(reason="too few rows have values")
            )
        if sample is None or fits is None:
            return effects | dict.fromkeys(scales, Effect(reason=_DETERMINED))
        reference: Any = None
        if np.isin(values, [0, 1]).all() and (values.sum(axis=0) == 1).all():
            # A full set of dummies is one category, whose commonest is the reference.
            reference = self.references.get(next(iter(scales)))
            if reference not in scales:
                reference = list(scales)[values.sum(axis=1).argmax()]
            del scales[reference]
            zeros = np.zeros((4, 1, len(self.outcome.spreads)))
            effects[reference] = Effect(numbers=zeros, reference=reference)

        columns = {j: self._expand(j, scale) for j, scale in scales.items()}
        terms = stack([column.values for column in columns.values()])
        owners = np.repeat(list(columns), [c.values.shape[1] for c in columns.values()])
        by_subject = self.given_outcome is not None and self.context.has_groups
        slopes = fit_slopes(fits, terms, self.outcome.values, by_subject)
        if not is_complete.all():
            # Filled gaps would bend the others' slopes, and through those the column's.
            weights = self.weights * is_complete / self.weights[is_complete].mean()
            rows = replace(sample.rows, weights=weights)
            fits = independence_test(replace(sample, line=terms, rows=rows)).fits
            if fits is None:
                return effects | dict.fromkeys(scales, Effect(reason=_DETERMINED))
            among_complete = fit_slopes(fits, terms, self.outcome.values, by_subject)
            varies = np.ptp(terms[is_complete], axis=0)[:, np.newaxis] > 0
            slopes = Slopes(
                *map(np.where, [varies] * len(slopes), among_complete, slopes)
            )
        for j, column in columns.items():
            own = np.flatnonzero(owners == j)[: len(column.levels)]
            units = self.outcome.spreads / column.spreads[:, np.newaxis]
            effects[j], bias = _effect(column, slopes.take(own, units), reference)
            if column.reference is None and not np.isnan(bias[0]).any():
                nuisance = np.delete(terms, own[0], axis=1)
                bias = bias[0] / self.outcome.spreads
                effects[j] = self._with_curve(
                    effects[j], fits.chosen, scales[j], nuisance, bias
                )
        return effects

    def _read(self, j: int) -> Scale:
        table = self.context.table
        encoded = table.values[:, [j]]
        encoded = encoded.toarray() if sparse.issparse(encoded) else encoded
        return read_scale(
            self.data.X, j, self.data.rows, encoded[:, 0], table.unordered[j]
        )

    def _expand(self, j: int, scale: Scale) -> _Terms:
        """Turn a number into a line and flags for gaps, or a category into dummies."""
        values, is_known = scale.values, ~np.isnan(scale.values)
        if scale.rows is None:
            # At the mean, so that a gap's contrast is with a row of the mean value.
            mean = np.average(values[is_known], weights=self.weights[is_known])
            gaps = {k: rows for k, rows in scale.gaps.items() if rows.sum() >= MIN_ROWS}
            others = ~is_known & ~np.any([*gaps.values(), is_known], axis=0)
            parts = [
                np.where(is_known, values, mean),
                *gaps.values(),
                *[others] * int(others.any()),
            ]
            terms, spreads = _standardized(stack(parts))
            return _Terms(terms, spreads[: 1 + len(gaps)], [None, *gaps])
        order = np.argsort(-np.bincount(values.astype(np.intp)), kind="stable")
        common = np.sort(order[: most_levels(len(values))])
        levels = level_names(self.data.X, j, scale.rows[common])
        at = common.tolist().index(order[0])
        if j in self.references and self.references[j] in levels:
            at = levels.index(self.references[j])
        # Rarer levels share a term, or they would count to the reference.
        dummies = [values == code for code in np.delete(common, at)]
        terms, spreads = _standardized(stack([*dummies, ~np.isin(values, common)]))
        reference = at, levels.pop(at)
        return _Terms(terms, spreads[:-1], levels, reference)

    def _with_curve(
        self,
        effect: Effect,
        adjustment: Adjustment,
        scale: Scale,
        nuisance: np.ndarray,
        bias: np.ndarray,
    ) -> Effect:
        """Add the curve. Its band allows for the slope's `bias` in each output."""
        x, (y, spreads, _) = scale.values, self.outcome
        if (curve := fit_curve(adjustment, x, nuisance, y)) is None:
            return effect
        margins = curve.margins + np.outer(bias, np.abs(curve.values - curve.centre))
        band = curve.estimates + np.multiply.outer([0, -1, 1], margins)
        # A band beyond y's whole range says that the rows know nothing there.
        is_known = (np.abs(band) <= np.ptp(y, axis=0)[:, np.newaxis]).all(axis=(0, 1))
        if is_known.sum() < 2:
            return effect
        return effect._replace(
            values=curve.values[is_known],
            curve=band[..., is_known] * spreads[:, np.newaxis],
            deciles=curve.deciles,
            unit=scale.unit,
        )


def _effect(
    column: _Terms, slopes: Slopes, reference: Hashable
) -> tuple[Effect, np.ndarray]:
    """Return a column's effect, and the bias that each of its slopes may have."""
    levels = list(column.levels)
    if column.reference is not None:
        at, reference = column.reference
        levels.insert(at, reference)
        slopes = slopes.with_reference(at)
    found = slopes.intervals()
    effect = Effect(
        levels,
        numbers := np.array(found[:4]),
        _DETERMINED if np.isnan(numbers).any() else "",
        bool(found.is_unsettled.any()),
        slopes=slopes,
        reference=reference,
    )
    return effect, found.bias


def _standardized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns standardized, and the spreads they had. A constant's is 1."""
    return standardize(values), spread(values)
