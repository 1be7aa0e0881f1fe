"""A pair's interaction in the user's units: one estimate, and curves to draw."""

import numpy as np
from scipy.special import stdtrit

from .._inference.adjustment import Fits
from .._inference.slopes import LEVEL, fit_slopes
from .._regression.solver import DETERMINED, ROUNDING, residualize, stack, whitening
from .search import Verdict
from .terms import Pair, PairTerms, Side, joint_terms

_SHOWN = 0.1, 0.5, 0.9  # the quantiles of a number at which the other's curve is drawn
_N_POINTS = 19  # of a curve: every twentieth of the rows, which looks smooth
_MAX_VALUES = 5  # a number with no more gets a curve for each; more would be a tangle
_NEAR = 0.15  # of the rows: those on either side of a quantile, which its curve spans
_MIN_ROWS = 3  # of a cell, below which its mean has no error to speak of


def contrast(
    terms: PairTerms, pair: Pair, verdict: Verdict, unit: float
) -> tuple[np.ndarray, list[str]]:
    """Estimate the product of the pair's lines, or the clearest of their products.

    It returns the estimate with its interval's ends, and each side's levels in it.
    """
    first, second = (terms.sides[j] for j in pair)
    product, null = terms.tested(pair)[0], verdict.null
    # The weights of a class are taken at the estimate, and not at no interaction.
    if null.outcome.is_binary and not verdict.is_weak:
        null = null.plus({("joint", pair): product}, refit=True).only(null.blocks)
    slopes = fit_slopes(Fits(null.adjustment), product, null.working).intervals()
    clarity = np.abs(slopes.estimates / np.maximum(slopes.errors, ROUNDING))[:, 0]
    best = int(np.nan_to_num(clarity, nan=-1).argmax())
    numbers = np.array([slopes.estimates, slopes.low, slopes.high])[:, best, 0]
    one, other = (
        f"{side.levels[1 + k]} vs {side.levels[0]}" if side.levels else ""
        for side, k in zip(
            (first, second), divmod(best, second.line.shape[1]), strict=True
        )
    )
    return numbers * unit / first.spread / second.spread, [one, other]


def curves(terms: PairTerms, pair: Pair, verdict: Verdict, unit: float) -> list[dict]:
    """Return the pair's whole effect along each feature, at values of the other.

    Each has the `values` along the axis, the other's values `at`, and the `band`
    (3, len(at), len(values)): the estimate and its ends, or NaN where no rows lie.
    """
    sides = [terms.sides[j] for j in pair]
    joint, null = stack(terms.tested(pair)), verdict.null
    fit = null if verdict.is_weak else null.plus({("joint", pair): joint}, refit=True)
    keys = [
        [k for k in null.blocks if k[0] in ("main", "steps") and k[1][0] == j]
        for j in pair
    ]
    mains = [stack([null.blocks[k] for k in own]) for own in keys]
    rest = fit.only(
        {k: v for k, v in null.blocks.items() if k not in keys[0] + keys[1]},
        freed=[terms.design[j].factor for j in pair],
    )
    own = stack([*mains, joint])
    left = rest.adjustment.ols_residuals(own)
    white = whitening(gram := left.T @ left, 100 * ROUNDING * len(own))
    basis = left @ white
    noise = rest.adjustment.noise(residualize(rest.residuals, basis), basis.shape[1])
    centre = np.average(own, axis=0, weights=null.outcome.weights)

    found = []
    for along, across in (0, 1), (1, 0):
        side, other = sides[along], sides[across]
        points = _rows_at(side, np.linspace(0, 1, _N_POINTS + 2)[1:-1], _N_POINTS)
        shown = _rows_at(other, np.array(_SHOWN), _MAX_VALUES)
        # Every term of a feature is known at its own rows, so those stand for values.
        rows = [np.tile(points, len(shown)), np.repeat(shown, len(points))]
        rows = rows[::-1] if along else rows
        one, another = (
            s._replace(line=s.line[r], shape=s.shape[r])
            for s, r in zip(sides, rows, strict=True)
        )
        products = joint_terms(one, another, tested=True)
        wanted = stack([mains[0][rows[0]], mains[1][rows[1]], *products])
        wanted -= centre
        # A value is known if it lies in the directions that the other features leave.
        missed = np.square(wanted - wanted @ white @ white.T @ gram).sum(axis=1)
        is_known = missed <= DETERMINED**0.5 * np.square(wanted).sum(axis=1)
        is_known &= _has_rows(side, other, points, shown).ravel() & (noise.degrees > 1)
        band = np.full((3, len(wanted)), np.nan)
        all_weights = wanted @ white @ basis.T
        for k in np.flatnonzero(is_known & all_weights.any(axis=1)):
            variance, degrees = noise.variance(all_weights[k, :, np.newaxis])
            margin = stdtrit(degrees, (1 + LEVEL) / 2) * np.sqrt(variance)
            band[:, k] = all_weights[k] @ rest.residuals + np.array(
                [0, -margin, margin]
            )
        found.append(
            {
                "values": _labels(side, points),
                "at": _labels(other, shown),
                "band": unit * band.reshape(3, len(shown), len(points)),
                "unit": side.unit,
            }
        )
    return found


def _labels(side: Side, rows: np.ndarray) -> np.ndarray:
    """Return the numbers or the levels in these rows."""
    values = side.values[rows]
    return np.array(side.levels)[values.astype(np.intp)] if side.levels else values


def _rows_at(side: Side, shares: np.ndarray, most: int) -> np.ndarray:
    """Return a row for each level, each of few values, or else each quantile."""
    distinct, rows = np.unique(side.values, return_index=True)
    rows = rows[~np.isnan(distinct)]
    if side.levels:
        return rows[list(side.sorted_levels)]
    if len(rows) <= most:
        return rows
    at = np.unique(np.nanquantile(side.values, shares, method="nearest"))
    if len(at) < 2:  # one value fills the column, so the others set the quantiles
        at = np.union1d(at, np.quantile(side.values[rows], shares, method="nearest"))
    return rows[np.searchsorted(distinct, at)]


def _has_rows(
    side: Side, other: Side, points: np.ndarray, shown: np.ndarray
) -> np.ndarray:
    """Mask (len(shown), len(points)) the combinations of values that the rows cover."""
    mask, at = np.zeros((len(shown), len(points)), dtype=bool), side.values[points]
    known = other.values[~np.isnan(other.values)]
    for k, value in enumerate(other.values[shown]):
        low = high = value
        if not other.levels and len(np.unique(known)) > _MAX_VALUES:
            share = (np.mean(known < value) + np.mean(known <= value)) / 2
            low, high = np.quantile(
                known, np.clip([share - _NEAR, share + _NEAR], 0, 1)
            )
        near = side.values[(low <= other.values) & (other.values <= high), np.newaxis]
        sets = [near == at] if side.levels else [near <= at, near >= at]
        mask[k] = np.min([rows.sum(axis=0) for rows in sets], axis=0) >= _MIN_ROWS
    return mask
