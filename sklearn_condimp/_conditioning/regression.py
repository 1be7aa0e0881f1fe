"""Ridge regression that takes in more terms for as long as its residual asks."""

from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from .basis import Basis
from .scores import standardize
from .totals import Total

_MAX_ROUNDS = 4
_MAX_BLOCKS_PER_ROUND = 32
_MAX_PRODUCTS_PER_ROUND = 4
_N_ANCHORS = 3
_MAX_TERMS = 256
_ROWS_PER_TERM = 4
_PENALTIES = np.logspace(-5, 1.5, 14)  # in units of a term's variance
DETERMINED = 1e-4  # below this unexplained share, the residual is rounding error


def ridge(design: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients, and each standardized target's cross-validated error.

    Generalized cross-validation picks the penalty, per target.
    """
    n_rows = design.shape[1]
    variances, axes = np.linalg.eigh((design @ design.T).astype(np.float64) / n_rows)
    variances = np.maximum(variances, 0)
    loadings = (targets @ design.T).astype(np.float64) @ axes / n_rows
    inverse = 1 / (variances + _PENALTIES[:, np.newaxis])
    explained = loadings**2 @ (inverse * (2 - variances * inverse)).T
    fitted_share = inverse @ variances / n_rows
    total = np.einsum("ij,ij->i", targets, targets)[:, np.newaxis] / n_rows
    errors = np.maximum(total - explained, 0) / np.maximum(1 - fitted_share, 0.5) ** 2
    # Near interpolation the error estimate breaks down.
    errors[:, :-1][:, fitted_share[:-1] > 0.5] = np.inf
    best = errors.argmin(axis=1)
    coefficients = (loadings * inverse[best]) @ axes.T
    return coefficients.astype(np.float32), errors.min(axis=1)


@lru_cache(maxsize=256)
def _critical_values(threshold: float, n_tests: int, most_degrees: int) -> np.ndarray:
    """By degrees of freedom: the chi-squared that no test reaches, with that chance."""
    level = 1 - threshold ** (1 / n_tests)
    return chdtri(np.maximum(np.arange(most_degrees + 1), 1), level)


class Regression:
    """Standardized `targets`, on the basis's sample, fitted from the `allowed` features.

    `anchors` are the terms that may be multiplied with any linear term.
    """

    def __init__(
        self, basis: Basis, targets: np.ndarray, allowed: np.ndarray, threshold: float
    ) -> None:
        self.basis, self.targets, self.threshold = basis, targets, threshold
        self.open = allowed[basis.owner]
        linear = slice(basis.n_columns)
        self.factors = np.repeat(self.open[linear], basis.sizes[linear])
        self.n_tests = max(1, np.count_nonzero(self.open))
        self.blocks: list[int] = []
        self.products: list[tuple[int, int]] = []
        self.totals: list[Total] = []
        self.anchors: list[int] = []
        self.residuals = targets
        self.coefficients = np.zeros((len(targets), 0), dtype=np.float32)
        self.errors = np.ones(len(targets))

    @property
    def n_terms(self) -> int:
        return (
            self.basis.sizes[self.blocks].sum() + len(self.products) + len(self.totals)
        )

    @property
    def columns(self) -> list[int]:
        """The columns in use, the most strongly associated first."""
        lines = [line for pair in self.products for line in pair]
        factors = np.searchsorted(self.basis.starts, lines, side="right") - 1
        return list(dict.fromkeys([*self.basis.column[self.blocks], *factors]))

    def term_columns(self) -> list[set[int]]:
        """The columns behind each block's and product's terms."""
        basis = self.basis
        own = np.repeat(basis.column[self.blocks], basis.sizes[self.blocks])
        factors = np.searchsorted(basis.starts, self.products, side="right") - 1
        return [{column} for column in own] + [set(pair) for pair in factors]

    def design(self, all_rows: bool) -> np.ndarray:
        basis = self.basis
        if all_rows and basis.n_sample < basis.n_rows:
            parts = [basis.on_all_rows(block) for block in self.blocks]
            factors = [
                list(map(basis.line_on_all_rows, pair)) for pair in self.products
            ]
        else:
            parts = [basis.on_sample(basis.lines(self.blocks))]
            factors = [list(basis.on_sample(list(pair))) for pair in self.products]
        extra = [first * second for first, second in factors]
        for total in self.totals:
            extra.append(
                total(basis.table.values[slice(None) if all_rows else basis.sample])
            )
        if extra:
            parts.append(standardize(np.array(extra)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def refit(self) -> None:
        design = self.design(all_rows=False)
        self.coefficients, self.errors = ridge(design, self.targets)
        self.residuals = self.targets - self.coefficients @ design

    def add_blocks(self, blocks: list[int]) -> None:
        self.blocks += blocks
        self.open[blocks] = False

    def add_anchors(self, columns: list[int]) -> bool:
        """Let the first few of `columns` enter products. False if they already do."""
        lines = [self.basis.starts[column] for column in columns[:_N_ANCHORS]]
        new = [line for line in lines if line not in self.anchors]
        self.anchors += new
        return bool(new)

    def critical(self, degrees: np.ndarray | int) -> np.ndarray:
        most = int(np.max(degrees))
        return _critical_values(self.threshold, self.n_tests, most)[degrees]

    def room(self) -> int:
        limit = min(_MAX_TERMS, max(2, self.basis.n_sample // _ROWS_PER_TERM))
        return limit - self.n_terms

    def take_strongest(self, blocks: np.ndarray, excess: np.ndarray, most: int) -> bool:
        """Add the blocks whose `excess` over the critical value is largest."""
        chosen, room = [], self.room()
        for position in np.argsort(-excess, kind="stable")[:most]:
            size = self.basis.sizes[blocks[position]]
            if excess[position] > 0 and size <= room:
                chosen.append(blocks[position])
                room -= size
        self.add_blocks(chosen)
        return bool(chosen)

    def screen_blocks(self, probes: np.ndarray, chi_squared: np.ndarray) -> bool:
        basis = self.basis
        critical = self.critical(basis.sizes * len(probes))
        excess = np.add.reduceat(chi_squared.sum(axis=0), basis.starts[:-1]) - critical
        blocks = np.flatnonzero(self.open & (excess > 0))
        if not len(blocks):
            return False
        blocks = blocks[np.argsort(-excess[blocks])[:_MAX_BLOCKS_PER_ROUND]]
        lines, sizes = basis.lines(blocks), basis.sizes[blocks]
        guarded = _guard(probes, basis.on_sample(lines), chi_squared[:, lines])
        excess = np.add.reduceat(guarded.sum(axis=0), np.cumsum(sizes) - sizes)
        return self.take_strongest(blocks, excess - critical[blocks], len(blocks))

    def screen_products(self, probes: np.ndarray, chi_squared: np.ndarray) -> bool:
        critical = self.critical(1) + 4  # several anchors, and heavier tails
        n_before = len(self.products)
        anchors, lines = np.nonzero((chi_squared > critical) & self.factors)
        strongest = np.argsort(-chi_squared[anchors, lines])
        for at in strongest[: max(0, min(_MAX_PRODUCTS_PER_ROUND, self.room()))]:
            probe, line = anchors[at], lines[at]
            anchor = self.anchors[probe % len(self.anchors)]
            pair = (min(anchor, line), max(anchor, line))
            terms = self.basis.on_sample([line])
            guarded = _guard(probes[[probe]], terms, chi_squared[probe, line])
            if guarded.item() > critical and pair not in self.products:
                self.products.append(pair)
        return len(self.products) > n_before


def _guard(
    probes: np.ndarray, terms: np.ndarray, chi_squared: np.ndarray
) -> np.ndarray:
    """Deflate the statistics that rest on a few rows, such as rare values that meet."""
    second_moment = np.square(probes) @ np.square(terms).T
    return chi_squared / np.maximum(
        1, (second_moment - chi_squared) / (2 * terms.shape[1])
    )


def grow(regressions: list[Regression]) -> None:
    """Extend each regression, in step, so that one matrix product screens for all."""
    for _ in range(_MAX_ROUNDS):
        regressions = [r for r in regressions if r.errors.mean() > DETERMINED]
        if not regressions:
            return
        basis = regressions[0].basis
        probes = [standardize(r.residuals) for r in regressions]
        crossed = [_cross(r, own) for r, own in zip(regressions, probes, strict=True)]
        on_blocks = _screen(basis, probes, linear_only=False)
        on_products = _screen(basis, crossed, linear_only=True)
        extended = []
        for i, regression in enumerate(regressions):
            grew = regression.screen_blocks(probes[i], on_blocks[i])
            if len(crossed[i]):
                grew |= regression.screen_products(crossed[i], on_products[i])
            if grew:
                regression.refit()
                if not regression.anchors:
                    regression.add_anchors(regression.columns)
                extended.append(regression)
        regressions = extended


def _cross(regression: Regression, probes: np.ndarray) -> np.ndarray:
    """Each probe times each anchor. Its correlation with a term tests their product."""
    if len(probes) > 2 or not regression.anchors:
        return probes[:0]
    anchors = regression.basis.on_sample(regression.anchors)
    return standardize((probes[:, np.newaxis] * anchors).reshape(-1, probes.shape[1]))


def _screen(
    basis: Basis, probes: list[np.ndarray], linear_only: bool
) -> list[np.ndarray]:
    statistics = basis.chi_squared(np.concatenate(probes), linear_only)
    return np.split(statistics, np.cumsum([len(own) for own in probes])[:-1])
