"""One regression's targets, and the columns that it may draw on."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..._data.partition import Partition
from ..._runtime.lazy import lazy
from .encoding import Encoding
from .scores import standardize

# The most columns that one stage takes in. The search for products costs their square.
SHORTLIST = 40
# In a wider table, the screens too see only the shortlist, so that a feature's cost
# does not grow with the width.
_NARROW = 128
_BATCH_CELLS = 2**21  # of statistics; one large product is far quicker than many small


def rank_columns(
    encoding: Encoding, targets: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """For each (n_targets, n_sample) array, how strongly each column goes with it."""
    targets = iter(targets)
    size = max(1, _BATCH_CELLS // (encoding.terms.shape[0] + encoding.n_sample))
    while batch := list(islice(targets, size)):
        # A product's factors, and the causes of a spread, go with the absolute value.
        batch = [np.concatenate([t[:SHORTLIST], np.abs(t[:1])]) for t in batch]
        squares = np.square(standardize(np.concatenate(batch)) @ encoding.terms.T)
        for part in np.split(squares, np.cumsum(list(map(len, batch)))[:-1]):
            yield np.bincount(encoding.column_of, part.sum(axis=0))


class Screen(NamedTuple):
    """Blocks of the encoding that a stage tests against the residuals."""

    blocks: np.ndarray
    firsts: np.ndarray  # each block's position among the terms
    critical: np.ndarray  # the chi-squared that each must reach
    values: np.ndarray  # (n_terms, n_sample)
    tails: np.ndarray
    design_effects: np.ndarray | None  # if they are known


class Problem:
    """Predict `targets` (n_targets, n_sample) from the columns in the mask `allowed`.

    `present` masks the sample's rows to fit. `strengths` spares `rank_columns`.
    """

    def __init__(
        self,
        encoding: Encoding,
        targets: np.ndarray,
        allowed: np.ndarray,
        threshold: float,
        present: np.ndarray | None = None,
        strengths: np.ndarray | None = None,
    ) -> None:
        self.encoding, self.allowed, self.threshold = encoding, allowed, threshold
        self.present, self._strengths = present, strengths
        # If so, to centre a term is just to subtract its mean.
        self.is_plain = present is None and encoding.strata is None
        self.targets = self.centre(targets)
        self.n_rows = encoding.n_sample if present is None else int(present.sum())
        self.rows = slice(None) if present is None else present
        self.n_columns = int(np.count_nonzero(allowed))

    def centre(self, terms: np.ndarray) -> np.ndarray:
        """As `Ridge` takes them."""
        terms = centre(terms, self.encoding.sample_strata, self.present)
        terms = terms if self.present is None else terms * self.present
        return np.ascontiguousarray(terms, dtype=np.float32)

    def critical(self, degrees: int, n_tests: int = 0) -> float:
        """The chi-squared that none of the tests reaches, with chance `threshold`.

        By default there is a test for each block.
        """
        return _critical(degrees, self.threshold, n_tests or self._n_blocks)

    @lazy
    def _n_blocks(self) -> int:
        has_curve = self.encoding.sizes[self.encoding.n_columns :] > 0
        return max(1, self.n_columns + int(np.count_nonzero(has_curve & self.allowed)))

    @lazy
    def ranked(self) -> np.ndarray:
        """The allowed columns, the most strongly associated first."""
        columns, strengths = np.flatnonzero(self.allowed), self._strengths
        if strengths is None:
            (strengths,) = rank_columns(self.encoding, [self.targets])
        if len(columns) > _NARROW:
            columns = columns[
                np.argpartition(-strengths[columns], SHORTLIST)[:SHORTLIST]
            ]
        return columns[np.argsort(-strengths[columns], kind="stable")]

    @lazy
    def linear(self) -> Screen:
        return self._screen(0)

    @lazy
    def curved(self) -> Screen:
        return self._screen(self.encoding.n_columns)

    def _screen(self, first: int) -> Screen:
        """It covers the columns' blocks, which are numbered from `first`."""
        encoding = self.encoding
        terms: np.ndarray | slice
        if encoding.n_columns <= _NARROW and not encoding.is_sparse:
            end = first + encoding.n_columns  # all, which spares a copy
            blocks = first + encoding.sizes[first:end].nonzero()[0]
            terms = slice(encoding.starts[first], encoding.starts[end])
            values = encoding.terms[terms]
        else:
            blocks = first + self.ranked
            blocks = blocks[encoding.sizes[blocks] > 0]
            values = encoding.read(terms := encoding.terms_of(blocks))
        sizes = encoding.sizes[blocks]
        critical = [self.critical(size * len(self.targets)) for size in sizes.tolist()]
        firsts = sizes.cumsum() - sizes
        effects = encoding.design_effects
        return Screen(
            blocks,
            firsts,
            np.array(critical),
            values,
            encoding.tails[terms],
            None if effects is None else effects[terms],
        )


@lru_cache(maxsize=4096)
def _critical(degrees: int, threshold: float, n_tests: int) -> float:
    return float(chdtri(max(degrees, 1), 1 - threshold ** (1 / n_tests)))


def centre(
    values: np.ndarray, strata: Partition | None, present: np.ndarray | None
) -> np.ndarray:
    """Take out the means of the `present` rows, per stratum: exchanges stay within."""
    if strata is not None:
        return strata.centre(values, present)
    known = values if present is None else values[:, present]
    return values - np.einsum("ij->i", known)[:, np.newaxis] / known.shape[1]
