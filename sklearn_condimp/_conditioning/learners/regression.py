"""A ridge regression that stages extend, for as long as its error falls."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.moments import combine, standardized
from ..._core.ridge import Ridge
from ..._runtime.lazy import lazy
from .encoding import Rows
from .learner import DETERMINED
from .problem import Problem

_MAX_TERMS = 256  # a refit takes about a millisecond
_MAX_FITTED_SHARE = 0.5  # of the rows: beyond it, errors are too noisy to choose by
_WORTH_A_TRY = 0.03  # of the residual: a miss so small hardly moves an importance
_FEW_VALUES = 10  # stray values, of which two may meet those of another column
_CHUNK_ROWS = 16_384  # bounds the memory of a prediction
_MAX_CARRIERS = 32  # with these, a surface takes a third longer than by itself


class Terms(NamedTuple):
    """Regression terms that share one penalty. Each has a variance of about 1."""

    read: Callable[[Rows], np.ndarray]  # their values: (n_terms, n)
    columns: np.ndarray  # (n_terms, any): the columns that each is computed from
    degrees: float = 0.0  # of freedom, already spent on choosing or making them
    blocks: np.ndarray | None = None  # of the encoding, if they are its terms
    is_linear: bool = False


class Surface(NamedTuple):
    """A weighted sum of many bases. Only a further surface refits the weights."""

    read: Callable[[np.ndarray, Rows], np.ndarray]  # given heights: (n_targets, n)
    bases: np.ndarray  # (n_bases, n_sample), centred
    columns: np.ndarray
    degrees: float
    heights: np.ndarray  # (n_targets, n_bases)
    values: np.ndarray  # (n_targets, n_sample)


class Fit:
    """Some `Surface`s and a regression on `Terms`. It is extended into a new one."""

    def __init__(
        self,
        problem: Problem,
        ridge: Ridge,
        groups: tuple[Terms, ...] = (),
        design: tuple[np.ndarray, ...] = (),
        surfaces: tuple[Surface, ...] = (),
        stack: tuple[Ridge, int] | None = None,
    ) -> None:
        """`stack` is the `compact` fit with the latest surfaces, and their number."""
        self._stack = stack
        self.problem, self.ridge = problem, ridge
        self.groups, self.surfaces = groups, surfaces
        self.design = design  # per group: (n_terms, n_sample), centred
        self.residuals = ridge.residuals  # (n_targets, n_sample)
        self.degrees = ridge.trace + sum(own.degrees for own in groups + surfaces)
        share = self.degrees / problem.n_rows
        # The mean squared error on new rows, by generalized cross-validation.
        self.error = ridge.squares / self.residuals.size / max(1 - share, 1e-9) ** 2

    @classmethod
    def empty(cls, problem: Problem) -> "Fit":
        return cls(problem, Ridge(problem.targets, problem.n_rows, problem.gram))

    def plus(self, terms: Terms, values: np.ndarray | None = None) -> "Fit":
        """Refit with more terms. `values` spares a call of `terms.read(None)`."""
        problem, encoding = self.problem, self.problem.encoding
        if terms.blocks is not None and problem.is_plain and not encoding.is_sparse:
            values, known = encoding.terms, encoding.terms_of(terms.blocks)
        else:
            values = terms.read(None) if values is None else values
            values, known = problem.for_ridge(values), None
        ridge = self.ridge.plus(values, self.degrees, known)
        groups, design = (*self.groups, terms), (*self.design, ridge.terms)
        return Fit(problem, ridge, groups, design, self.surfaces)

    def with_surface(
        self,
        read: Callable[[np.ndarray, Rows], np.ndarray],
        bases: np.ndarray,
        columns: np.ndarray,
    ) -> "Fit":
        """Fit bases beside the `carriers`, and then the terms to what they leave."""
        below, n_stacked = self._stack or (self.compact, 0)
        joint = below.plus(self.problem.for_ridge(bases), self.degrees)
        # Two degrees stand for the choice of the columns and of the penalty.
        degrees, end = max(joint.trace - below.trace, 0) + 2, joint.size
        change = np.zeros_like(self.residuals)
        new = Surface(read, joint.terms, columns, degrees, np.zeros(0), change.copy())
        surfaces = [*self.surfaces, new]
        for k in range(-1, -2 - n_stacked, -1):
            old = surfaces[k]
            heights = joint.coefficients[:, end - len(old.bases) : end]
            surfaces[k] = old._replace(
                heights=heights, values=combine(heights, old.bases)
            )
            change += surfaces[k].values - old.values
            end -= len(old.bases)
        ridge, stack = self.ridge.less(change), (joint, n_stacked + 1)
        return Fit(self.problem, ridge, self.groups, self.design, (*surfaces,), stack)

    @lazy
    def carriers(self) -> np.ndarray:
        """A small design that can make the same prediction: (n_terms, n_sample).

        Many new terms are fitted beside this one, in a time that does not grow.
        """
        if self.ridge.size <= _MAX_CARRIERS + len(self.residuals):
            return np.concatenate([self.residuals[:0], *self.design])
        weights = np.square(self.ridge.coefficients).sum(axis=0)
        kept = np.argsort(-weights, kind="stable")[:_MAX_CARRIERS]
        terms = [term for group in self.design for term in group]
        leading = np.array([terms[k] for k in kept])
        explained = combine(self.ridge.coefficients[:, kept], leading)
        rest = self.ridge.targets - self.residuals - explained
        return np.concatenate([leading, standardized(rest)[0]])

    @lazy
    def compact(self) -> Ridge:
        """The regression on the `carriers`."""
        if len(self.carriers) == self.ridge.size:
            return self.ridge
        return Ridge(self.ridge.targets, self.problem.n_rows).plus(self.carriers, 0)

    @property
    def is_rare(self) -> bool:
        """Whether the residual rests on so few rows that any fit to them is chance."""
        return self.ridge.least_tail**2 * _FEW_VALUES > self.problem.n_rows

    @lazy
    def main(self) -> int:
        """The target for stages that look at one: that with most left to explain."""
        if len(self.residuals) == 1:
            return 0
        left = np.einsum("ij,ij->i", self.residuals, self.residuals)
        explained = np.einsum("ij,ij->i", *[self.problem.targets] * 2) - left
        # One that nothing explains so far is likely to be noise.
        return int(np.argmax(left * (explained + 0.01 * self.problem.n_rows)))

    @lazy
    def n_units(self) -> float:
        """The independent rows that the residuals are worth."""
        subjects, n_rows = self.problem.encoding.sample_subjects, self.problem.n_rows
        if subjects is None:
            return float(n_rows)
        return n_rows / float(subjects.design_effects(self.residuals).mean())

    @lazy
    def columns(self) -> np.ndarray:
        """The columns in use, the weightiest first."""
        totals, end = np.zeros(self.problem.encoding.n_columns), 0
        weights = np.square(self.ridge.coefficients).sum(axis=0) + 1e-30
        for group in self.groups:
            size, width = group.columns.shape
            own = (weights[end : (end := end + size)] / width).repeat(width)
            totals += np.bincount(group.columns.ravel(), own, len(totals))
        for _, _, columns, _, _, values in self.surfaces:
            variance = float(np.vdot(values, values)) / values.shape[1]
            totals[columns] += variance / len(columns) + 1e-30
        (used,) = totals.nonzero()
        return used[(-totals[used]).argsort(kind="stable")]

    @property
    def is_linear(self) -> bool:
        return not self.surfaces and all(group.is_linear for group in self.groups)

    @lazy
    def is_open(self) -> np.ndarray:
        """Per block of the encoding: whether it is allowed and not yet in use."""
        is_open = np.concatenate([self.problem.allowed] * 2)
        for group in self.groups:
            if group.blocks is not None:
                is_open[group.blocks] = False
        return is_open

    def room(self, rows_per_term: int = 4) -> int:
        """How many more terms the rows can bear."""
        return int(
            min(max(2, self.n_units // rows_per_term), _MAX_TERMS) - self.degrees
        )

    def chi_squared(
        self, terms: np.ndarray, tails: np.ndarray, effects: np.ndarray | None = None
    ) -> np.ndarray:
        """The evidence that each standardized term goes with the residuals.

        `effects` spares computing the terms' design effects.
        """
        evidence = self.ridge.evidence(terms, tails)
        if (subjects := self.problem.encoding.sample_subjects) is not None:
            effects = subjects.design_effects(terms) if effects is None else effects
            own = subjects.design_effects(self.ridge.probes)
            evidence /= subjects.inflation(own, effects)
        return evidence[0] if len(evidence) == 1 else evidence.sum(axis=0)

    @property
    def for_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The residual and the target that `_core.cells` takes."""
        return self.residuals[self.main], self.problem.targets[self.main]

    def best_partition(
        self, found: np.ndarray, n_rows: int, n_tests: int
    ) -> int | None:
        """Of what `_core.cells` found, the best beyond chance, if it is significant."""
        degrees = np.maximum(np.ceil(found[1]), 1)
        excess = found[0] * (n_rows * self.n_units / self.problem.n_rows) - degrees
        best = int((excess / np.sqrt(degrees)).argmax())
        if excess[best] <= _WORTH_A_TRY * n_rows:
            return None
        # Ten times the tests, as a false alarm here costs far more than a column.
        critical = self.problem.critical(int(degrees[best]), 10 * n_tests)
        return best if excess[best] + degrees[best] > critical else None

    def predict(self) -> tuple[np.ndarray, np.ndarray]:
        """For all rows, up to a constant: the straight part, and the bend.

        Each is (n_targets, n_rows). Rows that are tied get equal values.
        """
        n_rows = self.problem.encoding.n_rows
        parts = np.zeros((2, len(self.residuals), n_rows), dtype=np.float32)
        is_whole = self.problem.encoding.n_sample == n_rows and self.problem.is_plain
        for start in range(0, n_rows, _CHUNK_ROWS):
            rows, end = slice(start, start + _CHUNK_ROWS), 0
            line, bend = parts[:, :, rows]
            for group, design in zip(self.groups, self.design, strict=True):
                own = self.ridge.coefficients[:, end : (end := end + len(design))]
                part = line if group.is_linear else bend
                if group.blocks is not None and not is_whole:
                    part += self.problem.encoding.combine(own, group.blocks, rows)
                    continue
                values = design[:, rows] if is_whole else group.read(rows)
                part += combine(own, np.ascontiguousarray(values, np.float32))
            for read, _, _, _, heights, values in self.surfaces:
                bend += values[:, rows] if is_whole else read(heights, rows)
        return parts[0], parts[1]


# A stage looks at a fit's residuals, and proposes extensions of it: often none.
Stage = Callable[[Fit], Iterable[Fit]]


def grow(fit: Fit, stages: Sequence[Stage]) -> Fit:
    """Run the stages in order. Each one's best proposal stands if the error falls."""
    failed: set[Stage] = set()
    for stage in stages:
        if stage in failed or fit.error <= DETERMINED:
            continue
        best = fit
        for proposal in stage(fit):
            is_sound = proposal.degrees <= _MAX_FITTED_SHARE * fit.problem.n_rows
            best = proposal if is_sound and proposal.error < best.error else best
        fit, failed = best, failed | {stage} if best is fit else set()
    return fit
