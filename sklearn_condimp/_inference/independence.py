"""The test that a feature tells nothing about y beyond the columns that are given.

Take out of both whatever those explain, and ask whether the rest is correlated. The
numbered comments are the steps in ``doc/method.rst``.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._core.records import SparseTerms
from .._regression.bases import LEAF_HEIGHT, TALL, Trees, gaussians, most_centres
from .._regression.design import Design, encode_column
from .._regression.screening import (
    has_weak_predictors,
    leading_columns,
    local_first,
)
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
from .scores import Scores, Variables
from .series import (
    follows_recent_rows,
    is_sort_key,
    smooth_functions,
    without_autocorrelation,
)

NOTABLE = 0.05  # a p-value that someone may act on, and so worth checking
# Times the level. Beyond it, bases find only the effects that confounding hides, or
# that drown in y's other curves.
PROMISING = 3
# Trees for the feature, trees for y, and Gaussians: at first, and in addition.
# Twice as many lower a proxy's bias by little, and cost real effects as much.
SMALL, LARGE = (8, 6, 32), (8, 10, 64)
# The evidence of shared structure is a chi-squared, taken at the PILOT penalty. Beyond
# ENLARGE, which chance seldom reaches, the large bases are added.
PILOT, ENLARGE = 3, 8
CURVED = 3  # an evidence that y is curved, of two standard errors
# The penalty is SCALE over that evidence: less loses real effects, and more credits
# proxies. At the top of its range, only the tall bases are still fitted.
SCALE, PENALTY_RANGE = 35, (0.1, 200)
CLIP_AT = 2  # times the largest ordinary residual
# Huber's iteration has settled if no row moves by this share of the limit. Each round
# cuts a wild value severalfold, so that the most rounds suffice for any float.
_SETTLED, _MAX_CLIPS = 0.01, 100
MAX_OUTPUTS = 16  # principal components of y; the variance of more sums is too noisy
_ROWS_PER_OUTPUT = 8  # with fewer, the outputs could all but fit each other


@dataclass(frozen=True)
class Sample:
    """What the test of one feature is given. Matrices are (n_rows, k)."""

    design: Design
    rows: Rows
    given: np.ndarray  # the columns that are conditioned on
    searched: np.ndarray  # those of them among which the bases choose theirs
    ols_columns: np.ndarray  # those of them whose terms have no penalty
    index: np.ndarray  # their prediction of the feature, if there is one
    local: np.ndarray  # the one or two of them in whose cells it differs clearly
    line: np.ndarray  # the feature's values, dummies and flags for gaps
    ranked: np.ndarray  # the same, with normal scores in place of the values
    curve: np.ndarray  # a number's normal score, squared; and plain, if that is news
    contribution: np.ndarray  # what the feature adds to the model's prediction of y
    y: np.ndarray
    curved_share: float  # what bases in all columns explain of y's linear residual
    is_discrete: bool  # y is bounded, as classes and events are
    # Of the contribution's variance. It is 2 if each row's was learned from the others'
    # y, as two rows' products then each hold the other's y.
    inflation: float
    time_ordered: bool | str
    holds_out_runs: bool  # the model saw no neighbour in order of the judged rows


@dataclass(frozen=True)
class Evidence:
    pvalue: float = 1.0
    is_serial: bool = False  # the feature and y both depend on earlier rows
    may_be_proxy: bool = False  # the regression cannot tell it from shared structure
    fits: Fits | None = None  # None if nothing is left of the feature or of y


def independence_test(sample: Sample, level: float = NOTABLE) -> Evidence:
    """Test one feature or group, whose p-value will be compared with `level`."""
    # 1. Least squares.
    if (fitted := _fit_least_squares(sample)) is None:
        return Evidence()
    adjustment, variables, ols, index = fitted
    scores = Scores.of(adjustment, variables, ols)
    inflation, promising = sample.inflation, PROMISING * level
    pvalues = at_first = scores.pvalues(inflation)
    for_slopes, rest = adjustment, scores.noise.residuals

    # 2. The bases, if the feature or its index goes with what is left of y. The more
    # curved y is, the less a large p-value of least squares says.
    index = residualize(index, orthonormal(ols.own))
    if len(sample.given) and (
        pvalues.min() < promising + sample.curved_share * level / NOTABLE
        or scores.noise.pvalue(index, rest) < NOTABLE
    ):
        adjustment, for_slopes = _add_bases(
            sample, adjustment, variables, scores, promising
        )
        # 3. The scores.
        scores = scores.under(adjustment, variables)
        pvalues = scores.pvalues(inflation)
    fits = Fits(for_slopes, None if for_slopes is adjustment else adjustment)
    # The bases may take so much of the feature that they neither confirm its slope nor
    # refute it. The more they take, the more it can move by chance.
    is_unrefuted = (
        at_first[0] < NOTABLE**2
        and pvalues.min() >= NOTABLE
        and scores.hausman(rest) < np.clip(scores.line_odds, CURVED, ENLARGE)
    )

    # 4. Rows in time.
    if is_serial := _is_serial(sample, adjustment, scores):
        # A model that has seen the next rows' y has in effect seen this row's.
        inflation = inflation if sample.holds_out_runs else np.inf
        scores = scores._replace(noise=replace(scores.noise, is_serial=True))
        pvalues = scores.pvalues(inflation)
        fits = fits._replace(chosen=replace(for_slopes, is_serial=True))
        if sample.time_ordered is not True:
            # A guess must not move the slope, so the filter can only raise p.
            filtered = _filtered(replace(adjustment, is_serial=True), variables)
            changes = variables.split(filtered.ols_residuals(stack(variables)))
            pvalues = np.maximum(
                pvalues, Scores.of(filtered, variables, changes).pvalues(inflation)
            )
            fits = fits._replace(filtered=filtered)

    # 5. The p-value, and the mark.
    pvalue = min(float(pvalues.min()), 1.0)
    # The contribution is curved itself, so its residuals say least of what was missed.
    family = int((pvalues[:2] if min(pvalues[:2]) < NOTABLE else pvalues).argmin())
    may_be_proxy = pvalue < NOTABLE and (
        scores.may_be_confounded(family, pvalues[family])
        or (
            len(sample.ols_columns) < len(sample.given)
            and has_weak_predictors(sample.design, scores.ols.line, sample.given)
        )
    )
    return Evidence(pvalue, is_serial, may_be_proxy or is_unrefuted, fits)


def _fit_least_squares(
    sample: Sample,
) -> tuple[Adjustment, Variables, Variables, np.ndarray] | None:
    """Return the fit, the variables, their residuals and the index's.

    The line, the curve and y are rotated so that their residuals are orthonormal. It
    returns None if nothing is left of the line or of y.
    """
    design, n_rows, local = sample.design, sample.design.n_rows, sample.local
    fit = design.regression(sample.ols_columns, False, sample.rows)
    y = sample.y if sample.is_discrete else _winsorize(sample.y, fit, sample.line)
    # The contribution's unit is of no account, but those of its outputs are y's.
    contribution = sample.contribution / np.where(y.any(axis=0), spread(y), np.inf)
    contribution /= np.abs(contribution).max(initial=1e-300)
    variables = Variables(sample.line, sample.curve, contribution, standardize(y))
    adjustment = Adjustment(design, fit, np.inf, sample.is_discrete)
    if len(local):
        adjustment = replace(adjustment, cells=design.local_cells(local))
    if sample.time_ordered is True:
        adjustment = _filtered(adjustment, variables)
    residuals = adjustment.ols_residuals(stacked := stack([*variables, sample.index]))
    ols = variables.split(residuals)
    index = residuals[:, stacked.shape[1] - sample.index.shape[1] :]
    line, curve, y = (
        whitening(v.T @ v, ROUNDING * n_rows) for v in (ols.line, ols.curve, ols.y)
    )
    n_free = adjustment.n_rows - fit.n_parameters - line.shape[1]
    y = y[:, : min(max(n_free // _ROWS_PER_OUTPUT, 1), MAX_OUTPUTS)]
    if not (line.size and y.size):
        return None
    variables, ols = (
        Variables(*map(np.dot, v, (line, curve, y, y))) for v in (variables, ols)
    )
    return adjustment, variables, ols, index / np.sqrt(n_rows)


def _winsorize(y: np.ndarray, fit: Regression, line: np.ndarray) -> np.ndarray:
    """Clip the residuals that are far beyond all but the largest few.

    So few are clipped that the mean hardly moves. Rows at y's median do not count, as
    a y that is mostly 0 would make all its amounts look wild. They are clipped
    towards the `fit` without the feature, whose chance slope would else be written into
    them. Nothing is clipped if the feature's `line` explains all that is extreme.
    """
    is_counted = fit.rows.weights_of(len(y)) > 0
    y = y - np.median(y[is_counted], axis=0)
    is_counted &= y.any(axis=1)
    if not (n_counted := np.count_nonzero(is_counted)):
        return y
    at = n_counted - 1 - int(min(np.sqrt(n_counted), n_counted / 10))

    def limits(residuals: np.ndarray) -> np.ndarray:
        ordinary = np.partition(np.abs(residuals[is_counted]), at, axis=0)[at]
        return np.where(ordinary > 0, CLIP_AT * ordinary, np.inf)

    clipped, given_feature = y, fit.with_linear([line]).residuals(y)
    if (np.abs(given_feature) <= limits(given_feature)).all():
        return y
    for _ in range(_MAX_CLIPS):
        fitted = clipped - fit.residuals(clipped)
        limit = limits(y - fitted)
        before, clipped = clipped, y.clip(fitted - limit, fitted + limit)
        if (np.abs(clipped - before) <= _SETTLED * limit).all():
            break
    return clipped


def _add_bases(
    sample: Sample,
    linear: Adjustment,
    variables: Variables,
    scores: Scores,
    promising: float,
) -> tuple[Adjustment, Adjustment]:
    """Take out the more, the more structure the feature and y are seen to share.

    The first adjustment is for the test, and the second for the slopes. The large bases
    are added only while the p-value is under `promising`.
    """
    design, fit, local = sample.design, linear.regression, sample.local
    order = design.order[fit.rows.weights_of(design.n_rows)[design.order] > 0]
    noise, rest = scores.noise, scores.noise.residuals

    def less_own_effect(residuals: Variables) -> np.ndarray:
        """Return y without it, or the trees for y would absorb it."""
        slopes = np.linalg.lstsq(residuals.own, residuals.y, rcond=ROUNDING**0.5)[0]
        return variables.y - variables.own @ slopes

    both = stack([sample.ranked, less_own_effect(scores.ols)])
    size = sample.ranked.shape[1]
    residuals = fit.residuals(both)
    leading = local_first(
        leading_columns(design, both, residuals, sample.searched), local
    )
    if not len(leading):
        return linear, linear
    columns = [design[j] for j in leading] + [*map(encode_column, sample.index.T[:1])]
    # A trait of a few subjects supports as few bases as a table of so few rows.
    repeats = design.rows_per_value(residuals[:, :size])
    most = most_centres(sample.ranked, order[: int(len(order) / repeats)])
    for_x = Trees.grow(columns, residuals[:, :size], SMALL[0], order, repeats)
    for_y = Trees.grow(columns, residuals[:, size:], SMALL[1], order, repeats)
    relevance = for_x.relevance() + for_y.relevance(for_y.is_clear)
    lines = stack([*(one.scores for one in columns if one.is_number), sample.index])
    lines *= TALL
    # Only y's clear cuts are kept here, so that noise does not make y look curved.
    # Their leaves are large, and so hardly shrunk at a height of 1.
    bases = [for_y.pruned().leaves(1), for_x.leaves(LEAF_HEIGHT)]
    bases += gaussians(columns, relevance, len(local), [min(SMALL[2], most)] * 2, order)
    wider = fit.with_bases(lines, SparseTerms.join(bases))
    adjustment = replace(linear, regression=wider, alpha=PILOT * repeats)
    scores = scores.under(adjustment, variables)
    curvature = scores.curvature(noise, noise.n_rows / design.rows_per_value(rest))

    # Where the bases predict the feature closely, the little that they miss of it would
    # keep a proxy's slope in place.
    odds = scores.line_odds
    evidence = max(hausman := scores.hausman(rest), odds)
    if evidence > ENLARGE and scores.pvalues(sample.inflation).min() < promising:
        for_x = for_x.grow_more(LARGE[0])
        of_y = fit.residuals(less_own_effect(scores.residuals))
        for_y = Trees.grow(columns, of_y, LARGE[1], order, repeats)
        relevance += for_x.relevance() + for_y.relevance()
        bases = [for_x.leaves(LEAF_HEIGHT), for_y.leaves(LEAF_HEIGHT)]
        sizes = [min(LARGE[2], most)] * 2
        bases += gaussians(columns, relevance, len(local), sizes, order)
        wider = wider.with_bases(SparseTerms.join(bases))
    alpha = repeats * np.clip(SCALE / max(evidence, ROUNDING), *PENALTY_RANGE)
    credence = min(evidence / ENLARGE, 1)
    adjustment = replace(linear, regression=wider, alpha=alpha, credence=credence)
    # Where y is not seen to be curved, a slope that the bases move may have been right.
    # So may one that they leave too little of the feature to refute.
    is_curved = hausman > ENLARGE if odds > ENLARGE else curvature >= CURVED
    return adjustment, adjustment if is_curved else linear


def _filtered(adjustment: Adjustment, variables: Variables) -> Adjustment:
    """Return the same adjustment, on rows without the errors' autocorrelation."""
    fit = without_autocorrelation(adjustment.regression, variables.line, variables.y)
    return replace(adjustment, regression=fit)


def _is_serial(sample: Sample, adjustment: Adjustment, scores: Scores) -> bool:
    """Tell whether the feature and y's errors both depend on the previous rows.

    Each must do so beyond the other, as it would not in a table that is merely sorted.
    """
    if sample.time_ordered != "auto":
        return bool(sample.time_ordered)
    if not follows_recent_rows(x := scores.residuals.line):
        return False
    errors = residualize(
        scores.noise.residuals, orthonormal(scores.residuals.contribution)
    )
    # One number that differs between any two classes.
    key = sample.y @ np.sqrt(2 + np.arange(sample.y.shape[1]))
    if not follows_recent_rows(errors) or is_sort_key(key):
        return False
    return all(
        follows_recent_rows(
            residualize(one, orthonormal(adjustment.residuals(smooth_functions(other))))
        )
        for one, other in [(x, sample.y), (errors, sample.line)]
    )
