"""The test that a feature tells nothing about y beyond the columns that are given.

Take out of both whatever those explain, and ask whether the rest is correlated. The
numbered comments are the steps in ``doc/method.rst``.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr

from .._data.partition import Partition
from .._regression.bases import LEAF_HEIGHT, TALL, Trees, gaussians, monotone_terms
from .._regression.design import Design, encode_column
from .._regression.screening import N_LEADING, leading_columns
from .._regression.solver import (
    ROUNDING,
    Regression,
    Rows,
    orthonormal,
    residualize,
    spread,
    stack,
    standardize,
    whitening,
)
from .adjustment import Adjustment, Fits
from .series import (
    first_autocorrelation,
    follows_recent_rows,
    is_sort_key,
    smooth_functions,
)
from .variance import Noise, bias_allowance

NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
# Of the level, for the line, the curve and the contribution. Most effects have a slope,
# which so needs a z of 2.1 in place of 2.0.
SHARES = (0.65, 0.25, 0.1)
# Trees for the feature, trees for y, and Gaussians: at first, and those that may be added.
# Twice as many lower a proxy's bias by little, and cost real effects as much.
SMALL, LARGE = (8, 6, 32), (12, 12, 64)
# The evidence of shared structure is a chi-squared, taken at the PILOT penalty. Beyond
# ENLARGE, which chance seldom reaches, the large bases replace the small.
PILOT, ENLARGE = 3, 8
# The penalty is SCALE over that evidence: less loses real effects, and more credits
# proxies. At the top of its range, only the tall bases are still fitted.
SCALE, PENALTY_RANGE = 25, (0.1, 500)
# A finding is marked if its z is beyond the first, and its excess, counted up to the
# second, times the share by which the slope fell, times the odds of the feature's variance
# that the bases explained, is over REMNANT. A weaker one is more often a cause's.
STRONG, REMNANT = (3, 7), 2
N_CELLS = (
    36  # of a map or a line. Fewer give a noisy variance, and more miss a pattern.
)
WILD = 2  # times the largest ordinary residual
_N_CLIPS = 5  # rounds of Huber's iteration, by which the fit has settled
MAX_OUTPUTS = 16  # principal components of y; the variance of more sums is too noisy
_ROWS_PER_OUTPUT = 8  # with fewer, the outputs could all but fit each other


@dataclass(frozen=True)
class Sample:
    """What the test of one feature is given. Matrices are (n_rows, k)."""

    design: Design
    given: np.ndarray  # the columns that are conditioned on
    linear: list[np.ndarray]  # those of their terms that have no penalty
    line: np.ndarray  # the feature's values, dummies and flags for NaN
    ranked: np.ndarray  # the same, with normal scores in place of the values
    curve: np.ndarray  # a number's normal score, squared; and plain, if that is news
    y: np.ndarray
    contribution: np.ndarray  # what the feature adds to the model's prediction of y
    predictions: list[np.ndarray]  # (n_rows,): of the feature, from the given columns
    local: np.ndarray  # the one or two of those in whose cells it differs clearly
    rows: Rows
    is_discrete: bool  # y is bounded, as classes and events are
    is_cross_fitted: bool  # each row's contribution was learned from the others' y
    time_ordered: bool | str
    holds_out_runs: bool  # the model saw no neighbour in order of the judged rows


@dataclass(frozen=True)
class Evidence:
    pvalue: float = 1.0
    is_serial: bool = False  # the feature and y both depend on earlier rows
    may_be_proxy: bool = False  # structure that was missed could explain the finding
    fits: Fits | None = None  # None if nothing is left of x or of y


class _Variables(NamedTuple):
    """The three families of the feature's terms, and y."""

    line: np.ndarray
    curve: np.ndarray
    contribution: np.ndarray
    y: np.ndarray

    def split(self, stacked: np.ndarray) -> "_Variables":
        """Undo `stack(self)`, on any array of that shape."""
        ends = np.cumsum([part.shape[1] for part in self])
        return _Variables(*np.split(stacked, ends[:-1], axis=1))


class _Scores(NamedTuple):
    """The variables under one adjustment."""

    once: _Variables
    twice: _Variables  # the weights of y in each family's score
    noise: Noise

    @classmethod
    def of(cls, adjustment: Adjustment, variables: _Variables) -> "_Scores":
        once, twice = map(variables.split, adjustment(stack(variables)))
        own = orthonormal(stack([once.line, once.curve]))
        return cls(
            once, twice, adjustment.noise(residualize(once.y, own), own.shape[1])
        )


def independence_test(sample: Sample) -> Evidence:
    """Test one feature, or one group of them."""
    # 1. Least squares.
    if (fitted := _fit_least_squares(sample)) is None:
        return Evidence()
    adjustment, variables, plain = fitted

    # 2. The bases, and their penalty.
    for_slopes = adjustment
    if len(sample.given):
        adjustment, for_slopes = _add_bases(sample, adjustment, variables, plain)
    fits = Fits(for_slopes, None if for_slopes is adjustment else adjustment)

    # 3. The scores.
    scores = _Scores.of(adjustment, variables)
    if is_serial := _is_serial(sample, adjustment, scores):
        scores = scores._replace(noise=replace(scores.noise, is_serial=True))
        fits = fits._replace(chosen=replace(for_slopes, is_serial=True))
    pvalues = _pvalues(sample, scores, plain)
    if is_serial and sample.time_ordered is not True:
        # A guess must not move the slope, so the filter can only raise the p-values.
        filtered = _filtered(replace(adjustment, is_serial=True), plain)
        plain_changes = variables.split(filtered.linear(stack(variables)))
        of_changes = _pvalues(sample, _Scores.of(filtered, variables), plain_changes)
        pvalues, fits = (
            np.maximum(pvalues, of_changes),
            fits._replace(filtered=filtered),
        )

    # 4. The p-value, and the mark.
    shares = np.array(SHARES)
    shares[0] += shares[1] * (not plain.curve.size)
    best = int(np.argmin(pvalues / shares))
    pvalue = min(pvalues[best] / shares[best], 1.0)
    is_marked = pvalue < NOTABLE and _is_remnant(scores, plain, best, pvalue)
    return Evidence(float(pvalue), is_serial, bool(is_marked), fits)


def _pvalues(sample: Sample, scores: _Scores, plain: _Variables) -> np.ndarray:
    """Return those of the line, the curve and the contribution."""
    noise, twice, pvalues = scores.noise, scores.twice, np.ones(3)
    for k in range(2):
        pvalues[k] = noise.pvalue(twice[k], plain.y, _fall(plain, k))
    # In a series, a model that has seen the next rows' y has in effect seen this row's.
    if sample.holds_out_runs or not noise.is_serial:
        pvalues[2] = _one_sided(
            noise, twice.contribution, plain.y, _fall(plain, 2), sample.is_cross_fitted
        )
    return pvalues


def _fall(plain: _Variables, family: int) -> np.ndarray:
    """Return y as least squares fits it, less y. Its score is how far y's has fallen."""
    return -residualize(plain.y, orthonormal(plain[family]))


def _filtered(adjustment: Adjustment, plain: _Variables) -> Adjustment:
    """Return the same adjustment, on rows that have lost the errors' autocorrelation."""
    fit, errors = adjustment.regression, _fall(plain, 0)
    rows = replace(fit.rows, autocorrelation=first_autocorrelation(errors))
    first, *bases = (block.copy("F") for block in fit.blocks)
    regression = Regression(rows).with_linear([first]).with_bases(*bases)
    return replace(adjustment, regression=regression)


def _fit_least_squares(
    sample: Sample,
) -> tuple[Adjustment, _Variables, _Variables] | None:
    """Return the fit, the variables, and their residuals, or None if nothing is left.

    The line, the curve and y are rotated so that their residuals are orthonormal.
    """
    n_rows = sample.design.n_rows
    fit = Regression.linear(sample.linear, n_rows, sample.rows)
    y = sample.y if sample.is_discrete else winsorize(sample.y, fit)
    # The contribution's unit is of no account, but those of its outputs are y's.
    contribution = sample.contribution / np.where(y.any(axis=0), spread(y), np.inf)
    contribution /= np.abs(contribution).max(initial=1e-300)
    variables = _Variables(sample.line, sample.curve, contribution, standardize(y))
    adjustment = Adjustment(sample.design, fit, np.inf, sample.is_discrete)
    plain = variables.split(adjustment.linear(stack(variables)))
    least = ROUNDING * n_rows
    if sample.time_ordered is True:
        adjustment = _filtered(adjustment, plain)
        plain = variables.split(adjustment.linear(stack(variables)))
    line, curve, y = (
        whitening(v.T @ v, least) for v in (plain.line, plain.curve, plain.y)
    )
    n_free = (
        np.count_nonzero(sample.rows.weights_of(n_rows))
        - fit.n_parameters
        - line.shape[1]
    )
    y = y[:, : np.clip(n_free // _ROWS_PER_OUTPUT, 1, MAX_OUTPUTS)]
    if not (line.size and y.size):
        return None
    variables, plain = (
        _Variables(*map(np.dot, v, (line, curve, y, y))) for v in (variables, plain)
    )
    return adjustment, variables, plain


def winsorize(y: np.ndarray, fit: Regression) -> np.ndarray:
    """Clip the residuals that are far beyond all but the largest few.

    So few are clipped that the mean hardly moves. Rows at y's median do not count, as a y
    that is mostly 0 would make all its amounts look wild.
    """
    is_counted = fit.rows.weights_of(len(y)) > 0
    y = y - np.median(y[is_counted], axis=0)
    is_counted &= y.any(axis=1)
    if not (n_counted := np.count_nonzero(is_counted)):
        return y
    at = n_counted - 1 - int(min(np.sqrt(n_counted), n_counted / 10))
    fitted, clipped = np.zeros(y.shape), y
    for step in range(_N_CLIPS):
        sizes = np.abs(y - fitted)
        limit = WILD * np.partition(sizes[is_counted], at, axis=0)[at]
        limit[limit == 0] = np.inf
        if step and (sizes <= limit).all():
            return y
        clipped = fitted + np.clip(y - fitted, -limit, limit)
        fitted = clipped - fit.residuals(clipped)
    return clipped


def _add_bases(
    sample: Sample, linear: Adjustment, variables: _Variables, plain: _Variables
) -> tuple[Adjustment, Adjustment]:
    """Take out the more, the more structure the feature and y are seen to share.

    The first adjustment is for the test, and the second for the slopes.
    """
    design, fit = sample.design, linear.regression
    order = design.order[fit.rows.weights_of(design.n_rows)[design.order] > 0]
    # Less the feature's own line and curve, which bases for y would else absorb.
    rest = residualize(plain.y, orthonormal(stack(plain[:2])))

    def less_own_effect(residuals: _Variables) -> np.ndarray:
        slopes = np.linalg.lstsq(
            stack(residuals[:2]), residuals.y, rcond=ROUNDING**0.5
        )[0]
        return variables.y - stack(variables[:2]) @ slopes

    both = stack([sample.ranked, less_own_effect(plain)])
    residuals = fit.residuals(both)
    of_x, of_y = np.hsplit(residuals, [sample.ranked.shape[1]])
    local = sample.local
    leading = leading_columns(design, both, residuals, sample.given)
    leading = np.append(local, leading[~np.isin(leading, local)])[:N_LEADING]
    if not len(leading):
        return linear, linear
    predictions = [encode_column(one) for one in sample.predictions]
    columns = [design[j] for j in leading] + predictions
    # A prediction's square is low, as it would else absorb a U-shaped effect.
    few = monotone_terms(columns) + [TALL * column.linear for column in predictions]
    few += [LEAF_HEIGHT * np.square(column.scores) for column in predictions]
    trees = Trees.grow(columns, of_x, SMALL[0], order)
    # Only y's clear cuts are kept here, so that noise does not make y look curved.
    for_y = Trees.grow(columns, of_y, SMALL[1], order)
    relevance = trees.relevance() + for_y.relevance(for_y.is_clear)
    bases = [*few, trees.terms(LEAF_HEIGHT), for_y.terms(TALL * for_y.is_clear)]
    small = fit.with_bases(
        stack(bases + gaussians(design, columns, relevance, local, SMALL[2], order))
    )
    adjustment = replace(linear, regression=small, alpha=PILOT)
    scores = _Scores.of(adjustment, variables)
    curvature = _curvature(rest, linear.degrees - adjustment.degrees, scores.noise)
    if (evidence := _hausman(scores, plain, rest)) > ENLARGE:
        trees = trees.grow_more(LARGE[0])
        of_y = fit.residuals(less_own_effect(scores.once))
        for_y = Trees.grow(columns, of_y, LARGE[1], order)
        relevance += trees.relevance() + for_y.relevance()
        bases = [trees.terms(LEAF_HEIGHT), for_y.terms(LEAF_HEIGHT)]
        bases += gaussians(design, columns, relevance, local, LARGE[2], order)
        adjustment = replace(adjustment, regression=small.with_bases(stack(bases)))
    if len(local):
        side = round(N_CELLS ** (1 / len(local)))
        cells = design.cells(local, side) @ side ** np.arange(len(local))
        adjustment = replace(adjustment, cells=Partition(cells))
    adjustment = replace(adjustment, alpha=_penalty(evidence))
    if curvature >= min(evidence, ENLARGE):
        return adjustment, adjustment
    # Where y is not seen to be curved, a slope that the bases move may have been right.
    return adjustment, replace(adjustment, regression=small, alpha=_penalty(curvature))


def _penalty(evidence: float) -> float:
    return float(np.clip(SCALE / max(evidence, ROUNDING), *PENALTY_RANGE))


def _curvature(rest: np.ndarray, n_fitted: float, noise: Noise) -> float:
    """Return the chi-squared by which the bases fit y better than they would noise.

    `rest` is what least squares leaves of y.
    """
    ratio = np.square(rest).sum() / max(np.square(noise.residuals).sum(), ROUNDING**2)
    z = ((ratio - 1) * noise.degrees - n_fitted) / np.sqrt(2 * max(n_fitted, 1))
    return max(z, 1) ** 2 - 1


def _hausman(scores: _Scores, plain: _Variables, rest: np.ndarray) -> float:
    """Return the chi-squared by which the slopes are away from those of least squares."""
    pvalues = []
    for terms, weights in zip(plain[:2], scores.twice[:2], strict=True):
        white = whitening(weights.T @ terms, ROUNDING)
        pvalues.append(scores.noise.pvalue(terms - weights @ white @ white.T, rest))
    return float(chdtri(1, max(min(pvalues), 1e-300)))


def _is_serial(sample: Sample, adjustment: Adjustment, scores: _Scores) -> bool:
    """Tell whether the feature and y's errors both depend on the previous rows.

    Each must do so beyond the other, as it would not in a table that is merely sorted.
    """
    if sample.time_ordered != "auto":
        return bool(sample.time_ordered)
    x = scores.once.line
    errors = residualize(scores.noise.residuals, orthonormal(scores.once.contribution))
    if not (follows_recent_rows(x) and follows_recent_rows(errors)):
        return False
    # One number that differs between any two classes.
    key = sample.y @ np.sqrt(2 + np.arange(sample.y.shape[1]))
    return not is_sort_key(key) and all(
        follows_recent_rows(
            residualize(one, orthonormal(adjustment.once(smooth_functions(other))))
        )
        for one, other in [(x, sample.y), (errors, sample.line)]
    )


def _one_sided(
    noise: Noise,
    weights: np.ndarray,
    y: np.ndarray,
    fall: np.ndarray,
    is_cross_fitted: bool,
) -> float:
    """Test the one sum in which each output of y has its own weights."""
    if np.vdot(weights, weights) <= ROUNDING or noise.degrees < 2:
        return 1.0
    variance, degrees = noise.variance(weights)
    # Two rows' products each hold the other's y, which may double the variance.
    error = np.sqrt((1 + is_cross_fitted) * variance / y.shape[1])
    total = np.vdot(weights, y) - bias_allowance(max(np.vdot(weights, fall), 0), error)
    return float(stdtr(degrees, -total / error))


def _is_remnant(scores: _Scores, plain: _Variables, family: int, pvalue: float) -> bool:
    """Tell whether a finding may be what the bases left of structure in both x and y."""
    sums, fallen = (scores.twice[family].T @ v for v in (plain.y, _fall(plain, family)))
    # Of the feature's variance after least squares, and beyond what fitting noise takes.
    before, after = (np.square(v[family] @ sums).sum() for v in (plain, scores.once))
    kept = after / before * scores.noise.n_rows / scores.noise.degrees
    excess = np.clip(np.sqrt(chdtri(1, max(pvalue, 1e-300))), *STRONG) - STRONG[0]
    fell = max(np.vdot(sums, fallen), 0) / np.vdot(sums, sums)
    return excess * fell * (1 - kept) > REMNANT * kept
