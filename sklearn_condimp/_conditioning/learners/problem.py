"""One regression's targets, and the columns that it may draw on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..._data.partition import Partition
from ..._runtime.lazy import lazy
from .encoding import NARROW, Encoding
from .scores import standardize

_SHORTLIST = 40  # of a wide table's columns: more than one stage takes in
_BATCH_CELLS = 2**22  # of statistics; one large product is far quicker than many small


def rank_columns(
    encoding: Encoding, targets: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """For each (n_targets, n_sample) array, how strongly each column goes with it."""
    targets = iter(targets)
    size = max(1, _BATCH_CELLS // 2 // (encoding.terms.shape[0] + encoding.n_sample))
    while batch := list(islice(targets, size)):
        # A product's factors, and the causes of a spread, go with the absolute value.
        probes = [np.concatenate([own[:_SHORTLIST], np.abs(own[:1])]) for own in batch]
        squares = np.square(standardize(np.concatenate(probes)) @ encoding.terms.T)
        for own in np.split(squares, np.cumsum(list(map(len, probes)))[:-1]):
            yield np.bincount(encoding.column_of, own.sum(axis=0))


class Screen(NamedTuple):
    """Blocks of the encoding that a stage tests against the residuals."""

    blocks: np.ndarray
    firsts: np.ndarray  # each block's position among the terms
    critical: np.ndarray  # the chi-squared that each must reach
    values: np.ndarray  # (n_terms, n_sample)
    tails: np.ndarray
    effects: np.ndarray | None  # the terms' design effects, if they are known


@dataclass(frozen=True)
class Problem:
    """Predict `targets` on the encoding's sample from the columns in `allowed`."""

    encoding: Encoding
    targets: np.ndarray  # (n_targets, n_sample), as `centre` leaves them
    present: np.ndarray | None  # (n_sample,): the rows to fit. None: all.
    allowed: np.ndarray  # (n_columns,)
    threshold: float
    strengths: np.ndarray | None  # from `rank_columns`, if that was done beforehand

    @classmethod
    def pose(
        cls,
        encoding: Encoding,
        targets: np.ndarray,
        present: np.ndarray | None,
        allowed: np.ndarray,
        threshold: float,
        strengths: np.ndarray | None = None,
    ) -> "Problem":
        targets = _centre(targets, encoding, present)
        return cls(encoding, targets, present, allowed, threshold, strengths)

    @lazy
    def n_rows(self) -> int:
        return (
            self.encoding.n_sample if self.present is None else int(self.present.sum())
        )

    @lazy
    def n_columns(self) -> int:
        return int(np.count_nonzero(self.allowed))

    @lazy
    def is_plain(self) -> bool:
        """Whether to centre a term is just to subtract its mean."""
        return self.present is None and self.encoding.strata is None

    @property
    def gram(self) -> np.ndarray | None:
        return self.encoding.gram if self.is_plain else None

    def centre(self, terms: np.ndarray) -> np.ndarray:
        return _centre(terms, self.encoding, self.present)

    def for_ridge(self, terms: np.ndarray) -> np.ndarray:
        """As `Ridge.plus` takes them, which subtracts the mean itself."""
        if self.is_plain:
            return np.ascontiguousarray(terms, dtype=np.float32)
        return self.centre(terms)

    def critical(self, degrees: np.ndarray | int, n_tests: int = 0) -> np.ndarray:
        """The chi-squared that none of the tests reaches, with chance `threshold`."""
        level = 1 - self.threshold ** (1 / (n_tests or self._n_blocks))
        if isinstance(degrees, int):
            return _critical_value(level, degrees)
        return _critical_values(level, int(degrees.max(initial=0)))[degrees]

    @lazy
    def _n_blocks(self) -> int:
        has_curve = self.encoding.sizes[self.encoding.n_columns :] > 0
        return max(1, self.n_columns + int(np.count_nonzero(has_curve & self.allowed)))

    @lazy
    def candidates(self) -> np.ndarray:
        """The allowed columns, or a shortlist, the most strongly associated first."""
        columns, strengths = np.flatnonzero(self.allowed), self.strengths
        if strengths is None:
            (strengths,) = rank_columns(self.encoding, [self.targets])
        if len(columns) > NARROW:
            columns = columns[
                np.argpartition(-strengths[columns], _SHORTLIST)[:_SHORTLIST]
            ]
        return columns[np.argsort(-strengths[columns], kind="stable")]

    @lazy
    def straight(self) -> Screen:
        return self._screen(0)

    @lazy
    def curved(self) -> Screen:
        return self._screen(self.encoding.n_columns)

    def _screen(self, first: int) -> Screen:
        """It covers the candidates' blocks, which are numbered from `first`."""
        encoding, effects = self.encoding, None
        terms: np.ndarray | slice
        if encoding.n_columns <= NARROW and not encoding.is_sparse:
            end = first + encoding.n_columns  # all, which spares a copy
            blocks = first + encoding.sizes[first:end].nonzero()[0]
            terms = slice(encoding.starts[first], encoding.starts[end])
            values = encoding.terms[terms]
        else:
            blocks = first + self.candidates
            blocks = blocks[encoding.sizes[blocks] > 0]
            values = encoding.read(terms := encoding.terms_of(blocks))
        if encoding.subjects is not None and not encoding.is_sparse:
            effects = encoding.design_effects[terms]
        sizes = encoding.sizes[blocks]
        critical = self.critical(sizes * len(self.targets))
        firsts = sizes.cumsum() - sizes
        return Screen(blocks, firsts, critical, values, encoding.tails[terms], effects)


@lru_cache(maxsize=4096)
def _critical_value(level: float, degrees: int) -> np.ndarray:
    return chdtri(max(degrees, 1), level)


@lru_cache(maxsize=256)
def _critical_values(level: float, most_degrees: int) -> np.ndarray:
    return chdtri(np.maximum(np.arange(most_degrees + 1), 1), level)


def _centre(
    terms: np.ndarray, encoding: Encoding, present: np.ndarray | None
) -> np.ndarray:
    terms = centre(terms, encoding.sample_strata, present)
    terms = terms if present is None else terms * present
    return np.ascontiguousarray(terms, dtype=np.float32)


def centre(
    values: np.ndarray, strata: Partition | None, present: np.ndarray | None
) -> np.ndarray:
    """Take out the means of the `present` rows, per stratum: exchanges stay within."""
    if strata is not None:
        return strata.centre(values, present)
    known = values if present is None else values[:, present]
    return values - known.sum(axis=1, keepdims=True) / known.shape[1]
