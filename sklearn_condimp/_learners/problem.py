"""One regression's targets, and the columns that it may draw on."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import chdtri

from .._data.partition import Partition
from .encoding import Encoding
from .scores import standardize

# Beyond the columns most associated with a feature, only `joint_columns` looks. This
# keeps the cost of a feature from growing with the table's width.
_MAX_CANDIDATES = 128


@dataclass(frozen=True)
class Problem:
    """Predict `targets` on the encoding's sample from the columns in `allowed`."""

    encoding: Encoding
    targets: np.ndarray  # (n_targets, n_sample), as `centre` leaves them
    present: np.ndarray | None  # (n_sample,): the rows to fit. None: all.
    allowed: np.ndarray  # (n_columns,)
    threshold: float

    @classmethod
    def pose(
        cls,
        encoding: Encoding,
        targets: np.ndarray,
        present: np.ndarray | None,
        allowed: np.ndarray,
        threshold: float,
    ) -> "Problem":
        problem = cls(encoding, targets, present, allowed, threshold)
        return replace(problem, targets=problem.centre(targets))

    @cached_property
    def n_rows(self) -> int:
        return self.encoding.n_sample if self.present is None else self.present.sum()

    @cached_property
    def n_columns(self) -> int:
        return int(self.allowed.sum())

    def centre(self, terms: np.ndarray) -> np.ndarray:
        terms = centre(terms, self.encoding.sample_strata, self.present)
        terms = terms if self.present is None else terms * self.present
        return terms.astype(np.float32, copy=False)

    def critical(self, degrees: np.ndarray | int, n_tests: int = 0) -> np.ndarray:
        """The chi-squared that none of the tests reaches, with chance `threshold`."""
        level = 1 - self.threshold ** (1 / (n_tests or self._n_blocks))
        return _critical_values(level, int(np.max(degrees)))[np.asarray(degrees, int)]

    @cached_property
    def _n_blocks(self) -> int:
        sizes = self.encoding.sizes.reshape(2, -1)
        return max(1, int(np.count_nonzero(sizes[:, self.allowed])))

    @cached_property
    def candidates(self) -> np.ndarray:
        """The allowed columns, those most associated with the targets first."""
        encoding, columns = self.encoding, np.flatnonzero(self.allowed)
        probes = standardize(np.concatenate([self.targets, np.abs(self.targets[:1])]))
        strength = sum(np.square(encoding.terms @ probe) for probe in probes)
        strength = np.bincount(encoding.column_of, strength)[columns]
        if len(columns) > _MAX_CANDIDATES:
            kept = np.argpartition(-strength, _MAX_CANDIDATES)[:_MAX_CANDIDATES]
            columns, strength = columns[kept], strength[kept]
        return columns[np.argsort(-strength, kind="stable")]

    @cached_property
    def screened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Blocks that cover the candidates, their terms, and those terms' values."""
        encoding = self.encoding
        if encoding.n_columns <= 2 * _MAX_CANDIDATES and not encoding.is_sparse:
            terms = np.arange(len(encoding.terms))  # all, which spares a copy
            return np.flatnonzero(encoding.sizes), terms, encoding.terms
        blocks = np.append(self.candidates, encoding.n_columns + self.candidates)
        terms = encoding.terms_of(blocks)
        return blocks[encoding.sizes[blocks] > 0], terms, encoding.read(terms)


@lru_cache(maxsize=256)
def _critical_values(level: float, most_degrees: int) -> np.ndarray:
    return chdtri(np.maximum(np.arange(most_degrees + 1), 1), level)


def centre(
    values: np.ndarray, strata: Partition | None, present: np.ndarray | None
) -> np.ndarray:
    """Take out the means of the `present` rows, per stratum: exchanges stay within."""
    if strata is not None:
        return strata.centre(values, present)
    known = values if present is None else values[:, present]
    return values - known.sum(axis=1, keepdims=True) / known.shape[1]
