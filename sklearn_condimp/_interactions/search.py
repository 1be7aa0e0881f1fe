"""Screen all pairs, keep the leading ones in the regression, and test each pair."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from .._inference.independence import NOTABLE
from .._inference.series import follows_recent_rows, without_autocorrelation
from .._regression.bases import Trees
from .._regression.solver import (
    DETERMINED,
    ROUNDING,
    Regression,
    Rows,
    orthonormal,
    residualize,
    stack,
    standardize,
    whitening,
)
from .additive import Fit, Outcome
from .terms import Blocks, Pair, PairTerms

# Of the level, for the product and for the shapes. Most interactions have a product.
SHARES = 0.6, 0.4
MAX_LEADING = 8  # pairs in the regression; each has up to 49 terms
_MAX_FITTED = 0.5  # terms per row, beyond which no further pair is kept
# The number of pairs that chance alone would make rivals. A needless one costs little
# power, while a missed one gets its neighbours credited.
_RIVALS_BY_CHANCE = 0.5
_N_RIVALS = 3  # a pair that could stand in for another is screened about as high
_N_STEP_TREES = 4  # in one column. They place its few clear steps, if it has any.
_MAX_LEVERAGE = 0.99  # beyond it a row is fitted exactly, and hides its error
# Between MacKinnon and White's HC2, at 0.5, which credits products of mostly-zero
# columns in a quarter of tables, and their HC3, at 1, which misses more real ones.
_HC_POWER = 0.75
_BATCH_CELLS = 2**22  # of the terms that are adjusted at once: 32 MB


def free_directions(fit: Fit, terms: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Return the whitening of the terms' residuals `left`, where any are left."""
    terms = fit.regression.rows.scale(terms)
    white = whitening(terms.T @ terms, ROUNDING * len(terms))
    return white @ whitening(white.T @ (left.T @ left) @ white, DETERMINED)


@dataclass(frozen=True)
class Screen:
    """The classical score tests of all pairs, for any residuals, from one product."""

    factors: np.ndarray  # (n_rows, k): every feature's line and tested shape
    # Per pair and family: its cells in the factors' products, and their whitening.
    families: dict[Pair, dict[int, tuple[slice, slice, np.ndarray]]]

    @classmethod
    def of(cls, terms: PairTerms, fit: Fit) -> "Screen":
        """Whiten each pair's terms, given the main effects in `fit`."""
        factors, places, end = [np.zeros((terms.design.n_rows, 0))], {}, 0
        for j in terms.screened:
            factors += (own := [terms.sides[j].line, terms.sides[j].tested_shape])
            places[j] = [slice(end, end := end + part.shape[1]) for part in own]
        families: dict[Pair, dict] = {}
        waiting: list[tuple[Pair, int, np.ndarray]] = []
        pairs = list(combinations(terms.screened, 2))
        for pair in pairs:
            waiting += [(pair, *family) for family in enumerate(terms.tested(pair))]
            if pair != pairs[-1] and sum(t.size for *_, t in waiting) < _BATCH_CELLS:
                continue
            left, end = fit.adjustment.ols_residuals(stack([t for *_, t in waiting])), 0
            for (a, b), k, raw in waiting:
                white = free_directions(
                    fit, raw, left[:, end : (end := end + raw.shape[1])]
                )
                if white.size:
                    family = places[a][k], places[b][k], white
                    families.setdefault((a, b), {})[k] = family
            waiting = []
        return cls(stack(factors), families)

    def ranking(self, fit: Fit) -> dict[Pair, tuple[float, int]]:
        """Rank the pairs by their highest z in the residuals, with its family."""
        variance = np.square(fit.residuals).sum() / max(fit.adjustment.degrees, 1)
        weighted = fit.regression.rows.scale(fit.residuals)
        sums = (self.factors * weighted).T @ self.factors / np.sqrt(variance + ROUNDING)
        found = {
            pair: max(
                (_as_z(np.square(sums[a, b].ravel() @ white).sum(), white.shape[1]), k)
                for k, (a, b, white) in families.items()
            )
            for pair, families in self.families.items()
        }
        return dict(sorted(found.items(), key=lambda item: -item[1][0]))

    def critical(self, n_by_chance: float) -> float:
        """Return the z that so many pairs would pass if none interacted."""
        level = min(n_by_chance / max(len(self.families), 1), NOTABLE)
        return float(-ndtri(level / 2 / len(SHARES)))


def _as_z(squares: float, degrees: int) -> float:
    """Return the two-sided normal deviate that is as rare as this chi-squared."""
    if tail := chdtrc(degrees, squares):
        return float(-ndtri(tail / 2))
    return float(np.sqrt(squares))  # beyond the floats, where the degrees hardly matter


class Verdict(NamedTuple):
    """The test of one pair."""

    pvalue: float  # given the other leading pairs
    against_rival: float  # the largest, given also one pair that could stand in for it
    rival: Pair | None
    is_determined: bool  # nothing is left of its terms
    null: Fit  # of all else

    @property
    def is_weak(self) -> bool:
        """Whether the pair would hardly move a class's weights, which saves a refit."""
        return self.pvalue > NOTABLE


@dataclass(frozen=True)
class Search:
    """The main effects and the leading pairs of one outcome."""

    terms: PairTerms
    screen: Screen
    additive: Fit
    leading: list[Pair]
    full: Fit  # with the leading pairs

    @classmethod
    def of(cls, terms: PairTerms, outcome: Outcome) -> "Search":
        """Add the strongest pair to the regression, for as long as one stands out."""
        additive = Fit.of(terms.design, outcome, terms.main)
        additive = full = additive.plus(_steps(terms, additive), refit=True)
        screen, leading = Screen.of(terms, additive), list[Pair]()
        # Pairs that were kept by chance would take noise out of the others' errors.
        least = screen.critical(NOTABLE)
        while len(leading) < MAX_LEADING:
            ranking = screen.ranking(full)
            best = next((pair for pair in ranking if pair not in leading), None)
            adjustment = full.adjustment
            is_full = adjustment.degrees < (1 - _MAX_FITTED) * adjustment.n_rows
            if best is None or ranking[best][0] < least or (is_full and leading):
                break
            leading.append(best)
            full = full.plus(terms.blocks([best]), refit=True)
        return cls(terms, screen, additive, leading, full)

    def others(self, pair: Pair) -> Blocks:
        """Return the terms that a pair is adjusted for, beyond the main effects."""
        others = [other for other in self.leading if other != pair]
        return self.terms.blocks(others) | self.terms.margins(pair)

    def test(self, pair: Pair) -> Verdict:
        """Test a pair given the leading ones, and then given each close rival too."""
        if pair in self.leading:
            null = self.additive.plus(self.others(pair), refit=True)
        else:
            null = self.full.plus(self.others(pair))
        families = self.terms.tested(pair)
        if (pvalue := _pvalue(null, families)) is None:
            return Verdict(1.0, 1.0, None, True, null)
        verdict = Verdict(pvalue, pvalue, None, False, null)
        if pvalue > NOTABLE:
            return verdict
        # The strongest of similar pairs, which is kept, need not be the true one.
        least = self.screen.critical(_RIVALS_BY_CHANCE)
        rivals = [
            (other, family)
            for other, (z, family) in self.screen.ranking(null).items()
            if z > least and other != pair and other not in self.leading
        ]
        for rival, family in rivals[:_N_RIVALS]:
            block: Blocks = {("joint", rival): self.terms.tested(rival)[family]}
            given = _pvalue(null.plus(block | self.terms.margins(rival)), families)
            if (given := 1.0 if given is None else given) > verdict.against_rival:
                verdict = verdict._replace(against_rival=given, rival=rival)
        return verdict


def _steps(terms: PairTerms, fit: Fit) -> Blocks:
    """Return the clear steps that the splines have left in each main effect."""
    design, blocks = terms.design, Blocks()
    order = design.order[fit.outcome.weights[design.order] > 0]
    residuals = fit.regression.rows.scale(fit.residuals)
    for j, side in terms.sides.items():
        if side.is_curved and residuals.any():
            trees = Trees.grow([design[j]], residuals, _N_STEP_TREES, order)
            if trees.is_clear.any():
                cuts = np.unique(trees.cuts[trees.is_clear])[:, np.newaxis]
                blocks["steps", (j,)] = standardize(1.0 * (design[j].bins > cuts).T)
    return blocks


def _pvalue(null: Fit, families: list[np.ndarray]) -> float | None:
    """Test each family by its score. It is None if the fit determines them all."""
    pvalues, shares = [], []
    for terms, share in zip(families, SHARES, strict=False):
        left = null.adjustment.ols_residuals(terms)
        if (weights := left @ free_directions(null, terms, left)).size:
            pvalues.append(_score_test(null, weights) / share)
            shares.append(share)
    return min(min(pvalues) * sum(shares), 1.0) if pvalues else None


def _score_test(null: Fit, weights: np.ndarray) -> float:
    """Test that y's residuals do not go with the orthonormal `weights` (n_rows, k)."""
    y, size = null.residuals, weights.shape[1]
    # What is left of a y without noise is rounding error, which may follow any term.
    if np.square(y).mean() < ROUNDING:
        return 1.0
    noise = null.adjustment.noise(residualize(y, weights), size)
    pvalue = noise.pvalue(weights, y)
    if null.outcome.is_binary:
        # The residuals of a rare class understate a variance that its chances give.
        own = null.outcome.weights
        expected = own / np.mean((null.variances * own)[own > 0])
        variance = noise.inflation(weights) * np.sum(expected @ weights**2) / size
        pvalue = max(pvalue, chdtrc(size, np.square(weights.T @ y).sum() / variance))
    if pvalue < NOTABLE:
        # A product rests on the outer rows, whose errors the splines and the product
        # itself have largely fitted. So their residuals are enlarged by their leverage.
        leverages = np.minimum(
            null.leverages + np.square(weights).sum(1), _MAX_LEVERAGE
        )
        factors = np.sqrt(noise.degrees / noise.n_rows) / (1 - leverages) ** _HC_POWER
        noise = replace(
            noise, residuals=noise.residuals * factors[:, np.newaxis], leverages=None
        )
        pvalue = max(pvalue, noise.pvalue(weights, y))
    if pvalue < NOTABLE and noise.is_serial and follows_recent_rows(weights):
        pvalue = max(pvalue, _filtered_test(null, weights))
    return float(pvalue)


def _filtered_test(null: Fit, weights: np.ndarray) -> float:
    """Test rows without their autocorrelation, as series that wander need."""
    terms = null.regression.rows.scale(stack(null.regression.blocks))
    fit = Regression(Rows()).with_linear([terms])
    fit = without_autocorrelation(fit, weights, null.residuals)
    adjustment = replace(null.adjustment, regression=fit)
    weights, y = (
        orthonormal(adjustment.ols_residuals(weights)),
        adjustment.ols_residuals(null.residuals),
    )
    return adjustment.noise(residualize(y, weights), weights.shape[1]).pvalue(
        weights, y
    )
