"""Ridge regression that takes in more terms for as long as its residual asks."""

from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from .basis import Basis
from .levels import Levels
from .missing import fill_missing
from .ridge import fit
from .scores import standardize
from .totals import Total

_MAX_ROUNDS = 5
_MAX_BLOCKS_PER_ROUND = 32
_MAX_PRODUCTS_PER_ROUND = 4
_N_ANCHORS = 3
_MAX_PAIRED_TERMS = 32
_NEGLIGIBLE = 0.015  # of the residual variance
_MAX_TERMS = 256
_ROWS_PER_TERM = 4
_MANY_TERMS, _WORTH_A_ROUND = 100, 0.1  # a dear refit stops sooner
DETERMINED = 1e-4  # below this unexplained share, the residual is rounding error


@lru_cache(maxsize=256)
def _critical_values(threshold: float, n_tests: int, most_degrees: int) -> np.ndarray:
    """By degrees of freedom: the chi-squared that no test reaches, with that chance."""
    level = 1 - threshold ** (1 / n_tests)
    return chdtri(np.maximum(np.arange(most_degrees + 1), 1), level)


class Regression:
    """Standardized `targets` on the basis's sample, fitted from `allowed` features.

    Only the `present` rows are fitted. `anchors` are the terms that may be multiplied
    with any linear term.
    """

    def __init__(
        self,
        basis: Basis,
        targets: np.ndarray,
        allowed: np.ndarray,
        threshold: float,
        present: np.ndarray | None = None,
    ) -> None:
        self.present = present
        self.basis, self.threshold = basis, threshold
        self.targets = basis.within_strata(targets, present)
        self.allowed, self.open = allowed, allowed.take(basis.owner)
        self.factors = self.open.take(basis.block_of_line[: basis.n_linear])
        self.n_tests = max(1, int(np.count_nonzero(self.open)))
        self.blocks: list[int] = []
        self._n_lines = 0
        self.products: list[tuple[int, int]] = []
        self.totals: list[Total] = []
        self.levels: list[Levels] = []
        self.anchors: list[int] = []
        self.predicted = np.zeros_like(targets)
        self.coefficients = np.zeros((len(targets), 0), dtype=np.float32)
        self.errors = np.ones(len(targets))
        if basis.strata is not None:
            rows = slice(None) if present is None else present
            self.errors = np.sum(self.targets[:, rows] ** 2, axis=1) / basis.n_sample
        self.n_units = basis.n_sample / basis.design_effect(self.targets)

    @property
    def n_terms(self) -> int:
        n_others = len(self.products) + len(self.totals)
        return self._n_lines + n_others + len(self.levels) * len(self.targets)

    @property
    def n_level_degrees(self) -> float:
        """What the level means have fitted, unseen by the ridge's cross-validation."""
        return sum(levels.degrees for levels in self.levels)

    @property
    def is_linear(self) -> bool:
        """Whether all but the linear terms add next to nothing."""
        bent = np.ones(self.n_terms, dtype=bool)
        lines = self.basis.lines(self.blocks)
        bent[: len(lines)] = lines >= self.basis.n_linear
        return bool(
            np.sum(self.coefficients[:, bent] ** 2) <= _NEGLIGIBLE * self.errors.sum()
        )

    @property
    def columns(self) -> list[int]:
        """The columns in use, the most strongly associated first."""
        factors = self.basis.column_of_line[self.products].ravel()
        own = [*self.basis.column[self.blocks].tolist(), *factors.tolist()]
        return list(dict.fromkeys(own + [levels.column for levels in self.levels]))

    def bent_columns(self) -> np.ndarray:
        """The columns in curves and products, the weightiest first."""
        lines = self.basis.lines(self.blocks)
        weights = np.sum(self.coefficients**2, axis=0)
        totals = np.zeros(self.basis.n_columns)
        bends = weights[: len(lines)] * (lines >= self.basis.n_linear)
        np.add.at(totals, self.basis.column_of_line[lines], bends)
        for pair, weight in zip(self.products, weights[len(lines) :], strict=False):
            totals[self.basis.column_of_line[list(pair)]] += weight
        return np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]

    def term_columns(self) -> np.ndarray:
        """The two columns behind each block's and product's terms."""
        own = [(line, line) for line in self.basis.lines(self.blocks)]
        lines = np.array(own + self.products, dtype=np.intp).reshape(-1, 2)
        return self.basis.column_of_line[lines]

    def design(self, all_rows: bool, sources: np.ndarray | None = None) -> np.ndarray:
        """The terms, with gaps filled from the features in the mask `sources`."""
        basis = self.basis
        read = basis.on_all_rows if all_rows else basis.on_sample
        design = read(basis.lines(self.blocks))
        sources = self.allowed if sources is None else sources
        fill_missing(design, basis, self.blocks, sources)
        extra = []
        if self.products:
            first, second = np.transpose(self.products)
            extra += list(read(first) * read(second))
        rows = slice(None) if all_rows else basis.sample
        for total in self.totals:
            extra.append(total(basis.table.values[rows]))
        for levels in self.levels:
            extra += list(levels(basis.table.values[rows, levels.column]))
        if extra:
            design = np.concatenate([design, standardize(np.array(extra))])
        return basis.within_strata(design)

    def refit(self) -> None:
        design = self.design(all_rows=False)
        self.coefficients, self.predicted, self.errors = fit(
            design, self.targets, self.present
        )
        self.errors /= (1 - self.n_level_degrees / self.basis.n_sample) ** 2

    @property
    def residuals(self) -> np.ndarray:
        residuals = self.targets - self.predicted
        return residuals if self.present is None else residuals * self.present

    def add_blocks(self, blocks: list[int]) -> None:
        self.blocks += blocks
        self._n_lines += int(self.basis.sizes[blocks].sum())
        self.open[blocks] = False

    def add_anchors(self, columns: list[int]) -> bool:
        """Let the first few of `columns` enter products. False if they already do."""
        lines = [self.basis.starts[column] for column in columns[:_N_ANCHORS]]
        new = [line for line in lines if line not in self.anchors]
        self.anchors += new
        return bool(new)

    def critical(self, degrees: np.ndarray | int) -> np.ndarray:
        most = self.basis.largest_block * len(self.targets)
        return _critical_values(float(self.threshold), self.n_tests, most)[degrees]

    def room(self, rows_per_term: int = _ROWS_PER_TERM) -> int:
        n_rows = min(float(self.n_units), _MAX_TERMS * _ROWS_PER_TERM)
        return max(2, int(n_rows // rows_per_term)) - self.n_terms

    def take_strongest(self, blocks: np.ndarray, excess: np.ndarray, room: int) -> bool:
        """Add the blocks whose `excess` over the critical value is largest."""
        chosen = []
        order = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 0)]
        blocks = blocks[order]
        sizes = self.basis.sizes[blocks]
        for block, size in zip(blocks.tolist(), sizes.tolist(), strict=True):
            if size <= room:
                chosen.append(block)
                room -= size
        self.add_blocks(chosen)
        return bool(chosen)

    def screen_blocks(self, probes: np.ndarray, chi_squared: np.ndarray) -> bool:
        basis = self.basis
        by_line = chi_squared.sum(axis=0)
        # Only a block with a strong term can pass, which spares a wide table the sums.
        sizes = np.arange(1, basis.largest_block + 1)
        least = np.min(self.critical(sizes * len(probes)) / sizes)
        blocks = np.unique(basis.block_of_line[np.flatnonzero(by_line > least)])
        blocks = blocks[self.open[blocks]]
        excess = self._excess(blocks, by_line[basis.lines(blocks)], len(probes))
        n_passing = min(int(np.count_nonzero(excess > 0)), _MAX_BLOCKS_PER_ROUND)
        if not n_passing:
            return False
        blocks = blocks[np.argsort(-excess)[:n_passing]]
        lines = basis.lines(blocks)
        guarded = self._guard(probes, basis.on_sample(lines), chi_squared[:, lines])
        excess = self._excess(blocks, guarded.sum(axis=0), len(probes))
        return self.take_strongest(blocks, excess, self.room())

    def _excess(
        self, blocks: np.ndarray, by_line: np.ndarray, n_probes: int
    ) -> np.ndarray:
        """How far each block's chi-squared is above its critical value."""
        sizes = self.basis.sizes[blocks]
        sums = np.add.reduceat(by_line, np.cumsum(sizes) - sizes)
        return sums - self.critical(sizes * n_probes)

    def screen_all_pairs(self) -> bool:
        """Find products whose factors show nothing alone, if the pairs are few."""
        n_factors = np.count_nonzero(self.factors)
        if not 2 <= n_factors <= _MAX_PAIRED_TERMS or len(self.targets) > 2:
            return False
        anchors = np.flatnonzero(self.factors).tolist()
        probes = _cross(self.basis, standardize(self.residuals), anchors)
        chi_squared = self.basis.chi_squared(probes, linear_only=True)
        if found := self.screen_products(probes, chi_squared, anchors):
            self.refit()
        return found

    def screen_products(
        self, probes: np.ndarray, chi_squared: np.ndarray, anchors: list[int]
    ) -> bool:
        critical = self.critical(1) + 2 + 2 * np.log(len(probes))  # for several anchors
        n_before = len(self.products)
        passing = np.flatnonzero((chi_squared > critical) & self.factors)
        crossed, lines = np.divmod(passing, len(self.factors))
        strongest = np.argsort(-chi_squared[crossed, lines])
        for at in strongest[: max(0, min(_MAX_PRODUCTS_PER_ROUND, self.room()))]:
            probe, line = crossed[at], lines[at]
            anchor = anchors[probe % len(anchors)]
            pair = (min(anchor, line), max(anchor, line))
            terms = self.basis.on_sample([line])
            guarded = self._guard(probes[[probe]], terms, chi_squared[probe, line])
            if guarded.item() > critical and pair not in self.products:
                self.products.append(pair)
        return len(self.products) > n_before

    def screen_bends(self, probes: np.ndarray) -> bool:
        """Let one factor of a product bend, as it does in a quotient or a switch."""
        basis, n_before = self.basis, len(self.products)
        straight = [pair for pair in self.products if pair[1] < basis.n_linear]
        for kept, bent in (*straight, *(pair[::-1] for pair in straight)):
            block = basis.curve_block.get(basis.column_of_line[bent])
            if block is None or kept == bent or basis.sizes[block] > self.room():
                continue
            lines = basis.lines([block])
            if (kept, lines[0]) in self.products:
                continue
            terms = standardize(basis.on_sample(lines) * basis.on_sample([kept]))
            chi_squared = (probes @ terms.T) ** 2 / basis.n_sample
            if self._guard(probes, terms, chi_squared).sum() > self.critical(
                chi_squared.size
            ):
                self.products += [(kept, line) for line in lines]
        return len(self.products) > n_before

    def _guard(
        self, probes: np.ndarray, terms: np.ndarray, chi_squared: np.ndarray
    ) -> np.ndarray:
        """Deflate statistics that rest on few subjects, or on rare values that meet."""
        second_moment = np.square(probes) @ np.square(terms).T
        inflation = np.maximum(1, (second_moment - chi_squared) / (2 * terms.shape[1]))
        if self.basis.subjects is not None:
            inflation = inflation * self.basis.subjects.inflation(probes, terms)
        return chi_squared / inflation


def grow(regressions: list[Regression]) -> None:
    """Extend each regression, in step, so that one matrix product screens for all."""
    for _ in range(_MAX_ROUNDS):
        regressions = [r for r in regressions if r.errors.mean() > DETERMINED]
        if not regressions:
            return
        basis = regressions[0].basis
        probes = [standardize(r.residuals) for r in regressions]
        crossed = [
            _cross(basis, own, r.anchors)
            for r, own in zip(regressions, probes, strict=True)
        ]
        on_blocks = _screen(basis, probes, linear_only=False)
        on_products = _screen(basis, crossed, linear_only=True)
        extended = []
        for i, regression in enumerate(regressions):
            grew = regression.screen_blocks(probes[i], on_blocks[i])
            if len(crossed[i]):
                grew |= regression.screen_bends(probes[i])
                grew |= regression.screen_products(
                    crossed[i], on_products[i], regression.anchors
                )
            if grew:
                before = regression.errors.mean()
                regression.refit()
                if not regression.anchors:
                    regression.add_anchors(regression.columns)
                gain = 1 - regression.errors.mean() / before
                if regression.n_terms < _MANY_TERMS or gain > _WORTH_A_ROUND:
                    extended.append(regression)
        regressions = extended


def _cross(basis: Basis, probes: np.ndarray, anchors: list[int]) -> np.ndarray:
    """Each probe times each anchor. Its correlation with a term tests their product."""
    if len(probes) > 2 or not anchors:
        return probes[:0]
    products = probes[:, np.newaxis] * basis.on_sample(anchors)
    return standardize(products.reshape(-1, probes.shape[1]))


def _screen(
    basis: Basis, probes: list[np.ndarray], linear_only: bool
) -> list[np.ndarray]:
    statistics = basis.chi_squared(np.concatenate(probes), linear_only)
    return np.split(statistics, np.cumsum([len(own) for own in probes])[:-1])
