"""One regression's targets, and the columns that it may draw on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np
from scipy.special import chdtri

from .._data.partition import Partition
from .encoding import Encoding
from .scores import standardize

# In a wider table, most stages see only a shortlist of the columns that go with the
# feature, so that its cost does not grow with the width.
_NARROW, _SHORTLIST = 128, 40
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

    @cached_property
    def n_rows(self) -> int:
        return self.encoding.n_sample if self.present is None else self.present.sum()

    @cached_property
    def n_columns(self) -> int:
        return int(np.count_nonzero(self.allowed))

    def centre(self, terms: np.ndarray) -> np.ndarray:
        return _centre(terms, self.encoding, self.present)

    def critical(self, degrees: np.ndarray | int, n_tests: int = 0) -> np.ndarray:
        """The chi-squared that none of the tests reaches, with chance `threshold`."""
        level, degrees = (
            1 - self.threshold ** (1 / (n_tests or self._n_blocks)),
            np.asarray(degrees, int),
        )
        if not degrees.ndim:
            return _critical_value(level, int(degrees))
        return _critical_values(level, int(degrees.max()))[degrees]

    @cached_property
    def _n_blocks(self) -> int:
        has_curve = self.encoding.sizes[self.encoding.n_columns :] > 0
        return max(1, self.n_columns + int(np.count_nonzero(has_curve & self.allowed)))

    @cached_property
    def candidates(self) -> np.ndarray:
        """The allowed columns, or a shortlist, the most strongly associated first."""
        columns, strengths = np.flatnonzero(self.allowed), self.strengths
        if strengths is None:
            (strengths,) = rank_columns(self.encoding, [self.targets])
        if len(columns) > _NARROW:
            columns = columns[
                np.argpartition(-strengths[columns], _SHORTLIST)[:_SHORTLIST]
            ]
        return columns[np.argsort(-strengths[columns], kind="stable")]

    @cached_property
    def screened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Blocks that cover the candidates, their terms, and those terms' values."""
        encoding = self.encoding
        if encoding.n_columns <= _NARROW and not encoding.is_sparse:
            terms = np.arange(len(encoding.terms))  # all, which spares a copy
            return np.flatnonzero(encoding.sizes), terms, encoding.terms
        blocks = np.append(self.candidates, encoding.n_columns + self.candidates)
        terms = encoding.terms_of(blocks)
        return blocks[encoding.sizes[blocks] > 0], terms, encoding.read(terms)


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
    return (terms if present is None else terms * present).astype(
        np.float32, copy=False
    )


def centre(
    values: np.ndarray, strata: Partition | None, present: np.ndarray | None
) -> np.ndarray:
    """Take out the means of the `present` rows, per stratum: exchanges stay within."""
    if strata is not None:
        return strata.centre(values, present)
    known = values if present is None else values[:, present]
    return values - known.sum(axis=1, keepdims=True) / known.shape[1]
