"""Each feature's main effect, and each pair's joint part, as terms of a regression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import BSpline
from scipy.special import ndtr
from scipy.stats import rankdata

from .._conditioning.sampler import Context
from .._data.dataset import Dataset
from .._data.scales import level_names, read_scale
from .._regression.design import Design
from .._regression.screening import (
    DEFAULT_THRESHOLD,
    fits_all,
    leading_columns,
    select_columns,
)
from .._regression.solver import Regression, Rows, spread, stack, standardize

Pair = tuple[int, int]
# By the kind of the terms and the features that they belong to. Each is (n_rows, k).
Blocks = dict[tuple[str, tuple[int, ...]], np.ndarray]

# The terms of a spline: from one cubic to enough for two or three waves.
_SPLINE_SIZES = 3, 12
# Rows for each term of all splines together, and of a tested feature's own. With fewer,
# a logistic fit comes near to separating the classes.
_ROWS_PER_TERM, _ROWS_PER_OWN_TERM = 5, 20
_TAIL = 2.0  # in normal scores: the outer knots, beyond which lie 2% of the rows
_LUMP = 0.1  # of the rows. A value that so many share, such as 0, may act on its own.
# Of the polynomials in a number's ranks. The test's are low, as each term costs power.
# Those of a surface hold four fifths of a step times a step.
TESTED_DEGREE, _SURFACE_DEGREE = 3, 6
_ROWS_PER_CELL = 30  # for each term of a surface, and for each level of a category
_MAX_LEVELS = 8  # two such categories have 49 joint terms. Rarer levels are pooled.


class Side(NamedTuple):
    """One feature as a factor of products. Its terms are centred, and 0 at a gap."""

    values: np.ndarray  # (n_rows,): numbers with NaN for gaps, or places in `levels`
    levels: list[str]  # of a category, the commonest first
    line: np.ndarray  # (n_rows, k): the number over its `spread`, or the dummies
    shape: np.ndarray  # (n_rows, m): polynomials in the ranks, or the dummies
    spread: float = 1.0
    unit: str = ""
    sorted_levels: tuple[int, ...] = ()  # their positions, in the category's own order

    @property
    def tested_shape(self) -> np.ndarray:
        """The first columns of `shape`, which the test uses."""
        return self.shape if self.levels else self.shape[:, :TESTED_DEGREE]

    @property
    def is_curved(self) -> bool:
        """Whether `shape` holds more than `line`."""
        return self.shape.shape[1] > self.line.shape[1]


def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Multiply each column of `first` by each of `second`, which varies fastest."""
    return (first.T[:, np.newaxis] * second.T).reshape(-1, len(first)).T


def joint_terms(first: Side, second: Side, tested: bool) -> list[np.ndarray]:
    """Return the product of the lines and, unless that says it all, of the shapes."""
    terms = [products(first.line, second.line)]
    if first.is_curved or second.is_curved:
        shapes = (s.tested_shape if tested else s.shape for s in (first, second))
        terms.append(products(*shapes))
    return terms


@dataclass(frozen=True)
class PairTerms:
    """The terms of a table. Only the features in `sides` can be part of a pair."""

    design: Design
    sides: dict[int, Side]
    screened: list[int]  # the features whose pairs are searched
    n_possible: int  # pairs that the search could have chosen
    main: Blocks
    finer: Blocks  # splines that are too large for every feature to have one at once

    @classmethod
    def of(
        cls,
        data: Dataset,
        context: Context,
        y: np.ndarray,
        n_informative: int,
        named: list[int],
    ) -> "PairTerms":
        """Encode the features that go most with `y` (n_rows, k), and the `named` ones.

        `n_informative` is the number of rows that sets how many terms they can carry.
        """
        design, y = context.design, standardize(y)
        given = lines = np.flatnonzero(context.visible[context.feature_of])
        if not fits_all(design, given, False, Rows()):
            lines = select_columns(design, y, given, DEFAULT_THRESHOLD, Rows())[0]
        linear = Regression.linear(design.terms(lines, False), design.n_rows, Rows())
        allowed = given[given < len(data.features)]
        allowed = allowed[[design[j].n_levels > 1 for j in allowed.tolist()]]
        leading = leading_columns(design, y, linear.residuals(y), allowed).tolist()
        sides = {
            j: side
            for j in dict.fromkeys(leading + named)
            if (side := _read_side(data, design, j, n_informative))
        }
        n_terms = n_informative // _ROWS_PER_TERM
        numbers = [j for j in leading if j in sides and sides[j].is_curved]
        numbers = numbers[: n_terms // _SPLINE_SIZES[0]]
        size, own_size = np.clip(
            [n_terms // max(len(numbers), 1), n_informative // _ROWS_PER_OWN_TERM],
            *_SPLINE_SIZES,
        )
        main: Blocks = {}
        finer: Blocks = {}
        for j in sorted({*context.feature_of[lines].tolist(), *leading, *sides}):
            columns = context.columns_of[j]
            terms = design.terms(columns, ranked=False)
            if design[j].factor:
                terms.append(design[j].linear)
            if side := sides.get(j):
                terms += [side.line, 1.0 * np.isnan(side.values)]
                if j in numbers:
                    terms.append(_spline(side.values, size))
                if side.is_curved and (j not in numbers or own_size > size):
                    finer["main", (j, j)] = _spline(side.values, own_size)
                # The orders that a Pipeline's steps derive from the feature.
                terms += [_spline(v, size) for v in design.raw(columns[1:]).T]
            main["main", (j,)] = (block := stack(terms))[:, block.any(axis=0)]
        screened = sorted(j for j in leading if j in sides)
        n_features = len(allowed) - len(leading) + len(screened)
        n_possible = n_features * (n_features - 1) // 2
        return cls(design, sides, screened, n_possible, main, finer)

    def tested(self, pair: Pair) -> list[np.ndarray]:
        """Return the families of terms that a pair is tested by."""
        return joint_terms(self.sides[pair[0]], self.sides[pair[1]], tested=True)

    def surface(self, pair: Pair) -> np.ndarray:
        """Return the terms that describe a pair's joint part in full."""
        return stack(joint_terms(self.sides[pair[0]], self.sides[pair[1]], False))

    def margins(self, pair: Pair) -> Blocks:
        """Return what a pair is adjusted for, beyond the main effects of all."""
        blocks = {k: v for k, v in self.finer.items() if k[1][0] in pair}
        for j, other in pair, pair[::-1]:
            # Where one is missing the other stands in for it, which is no interaction.
            if (is_gap := np.isnan(self.sides[j].values)).any():
                own = [
                    v for k, v in (self.main | self.finer).items() if k[1][0] == other
                ]
                blocks["gaps", (j, other)] = stack(own) * is_gap[:, np.newaxis]
        return blocks

    def blocks(self, pairs: list[Pair]) -> Blocks:
        """Return all the terms of these pairs."""
        blocks: Blocks = {}
        for pair in pairs:
            blocks |= self.margins(pair) | {("joint", pair): self.surface(pair)}
        return blocks


def _read_side(data: Dataset, design: Design, j: int, n_rows: int) -> Side | None:
    """Return None for a constant, and for a category whose levels hardly repeat."""
    unordered = design.table.unordered[j]
    scale = read_scale(data.X, j, data.rows, design.raw([j])[:, 0], unordered)
    if scale.is_constant or (design[j].factor and not design.factors(np.array([j]))):
        return None
    if scale.rows is not None:
        codes = scale.values.astype(np.intp)
        order = np.argsort(-np.bincount(codes), kind="stable")
        most = int(np.clip(n_rows // _ROWS_PER_CELL, 3, _MAX_LEVELS))
        levels = list(map(str, level_names(data.X, j, scale.rows[order[:most]])))
        places = order[:most].copy()
        if len(order) > most:
            levels[-1], places[-1] = "all others", len(order)
        codes = np.minimum(np.argsort(order), most - 1)[codes]
        dummies = 1.0 * (codes[:, np.newaxis] == np.arange(1, len(levels)))
        dummies -= dummies.mean(axis=0)
        shown = tuple(np.argsort(places).tolist())
        return Side(1.0 * codes, levels, dummies, dummies, sorted_levels=shown)
    known = scale.values[is_known := ~np.isnan(scale.values)]
    degree = int(np.clip(np.sqrt(n_rows / _ROWS_PER_CELL), 2, _SURFACE_DEGREE))
    degree = min(degree, len(np.unique(known)) - 1)
    ranks = (2 * rankdata(known) - 1) / len(known) - 1
    terms = np.zeros((len(is_known), 1 + degree), order="F")
    terms[is_known] = standardize(stack([known, legvander(ranks, degree)[:, 1:]]))
    line, shape = terms[:, :1], terms[:, 1:]
    return Side(scale.values, [], line, shape, float(spread(known)), scale.unit)


def _spline(values: np.ndarray, size: int) -> np.ndarray:
    """Return cubic B-splines, or a flag for each of few values. They are 0 at a gap."""
    known = values[is_known := np.isfinite(values)]
    distinct, counts = np.unique(known, return_counts=True)
    if len(distinct) <= size + 1:
        return 1.0 * (values[:, np.newaxis] == distinct[1:])
    lumps = values[:, np.newaxis] == distinct[counts > _LUMP * len(known)]
    is_free, known = ~lumps[is_known].any(axis=1), standardize(known)
    # Between equal counts, which suit the middle, and equal scores, for the tails.
    steps = np.linspace(-1, 1, size - 1)[1:-1]
    shares = (ndtr(_TAIL * steps) + (1 + steps) / 2) / 2
    low, high = known.min(), known.max()
    # A lump has its own flag, and would otherwise draw the knots from the other values.
    inner = np.unique(np.quantile(known[is_free] if is_free.any() else known, shares))
    knots = np.r_[[low] * 4, inner[(low < inner) & (inner < high)], [high] * 4]
    terms = np.zeros((len(values), len(knots) - 4))
    terms[is_known] = BSpline.design_matrix(known, knots, 3).toarray()
    return stack([terms, 1.0 * lumps])
