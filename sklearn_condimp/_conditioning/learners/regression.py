"""A ridge regression that stages extend, for as long as its error falls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._runtime.lazy import lazy
from .encoding import Rows
from .learner import DETERMINED
from .problem import Problem
from .ridge import Ridge
from .scores import ROWS_PER_CELL, combine, standardize, tails_of

_MAX_DEGREES = 256  # for columns and products: a refit then takes about a millisecond
_MAX_FITTED_SHARE = 0.5  # of the rows: beyond it, errors are too noisy to choose by


class Terms(NamedTuple):
    """Regression terms that share one penalty. Each has a variance of about 1."""

    read: Callable[[Rows], np.ndarray]  # their values: float32 (n_terms, n)
    columns: np.ndarray  # (n_terms, any): the columns that each is computed from
    degrees: float = 0.0  # of freedom, already spent on choosing or making them
    blocks: np.ndarray | None = None  # of the encoding, if they are its terms
    is_linear: bool = False


@dataclass(frozen=True)
class Fit:
    """A regression on groups of `Terms`. It is extended into a new one."""

    problem: Problem
    ridge: Ridge
    groups: tuple[Terms, ...] = ()

    @classmethod
    def empty(cls, problem: Problem) -> "Fit":
        return cls(problem, Ridge.empty(problem.targets, problem.n_rows))

    def plus(self, terms: Terms) -> "Fit":
        problem, groups = self.problem, (*self.groups, terms)
        values, products = terms.read(None), None
        blocks = [group.blocks for group in groups if group.blocks is not None]
        if not problem.is_plain:
            values = problem.centre(values)
        elif len(blocks) == len(groups) and (gram := problem.encoding.gram) is not None:
            known = problem.encoding.terms_of(np.concatenate(blocks))
            products = gram[known[:, np.newaxis], known[-len(values) :]]
        return Fit(problem, self.ridge.plus(values, products), groups)

    @property
    def residuals(self) -> np.ndarray:
        return self.ridge.residuals

    @lazy
    def degrees(self) -> float:
        return self.ridge.trace + sum(group.degrees for group in self.groups)

    @lazy
    def error(self) -> float:
        """The mean squared error on new rows, by generalized cross-validation."""
        free = max(1 - self.degrees / self.problem.n_rows, 1e-9)
        squares = float(np.vdot(self.residuals, self.residuals))
        return squares / self.residuals.size / free**2

    @lazy
    def standardized(self) -> np.ndarray:
        """The residuals, at a variance of 1."""
        return standardize(self.residuals)

    @lazy
    def tails(self) -> np.ndarray:
        return tails_of(self.standardized)

    @property
    def is_rare(self) -> bool:
        """Whether the residual rests on so few rows that any fit to them is chance."""
        return self.problem.n_rows / self.tails.min() ** 2 < ROWS_PER_CELL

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
        if self.problem.encoding.sample_subjects is None:
            return float(self.problem.n_rows)
        return self.problem.n_rows / float(self._design_effects.mean())

    @lazy
    def _design_effects(self) -> np.ndarray:
        subjects = self.problem.encoding.sample_subjects
        assert subjects is not None
        return subjects.design_effects(self.standardized)

    @lazy
    def columns(self) -> np.ndarray:
        """The columns in use, the weightiest first."""
        totals, end = np.zeros(self.problem.encoding.n_columns), 0
        weights = np.square(self.ridge.coefficients).sum(axis=0) + 1e-30
        for group in self.groups:
            size, width = group.columns.shape
            shares = (weights[end : (end := end + size)] / width).repeat(width)
            totals += np.bincount(group.columns.ravel(), shares, len(totals))
        (used,) = totals.nonzero()
        return used[(-totals[used]).argsort(kind="stable")]

    @property
    def is_linear(self) -> bool:
        return all(group.is_linear for group in self.groups)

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
        most = min(max(2, self.n_units // rows_per_term), _MAX_DEGREES)
        return int(most - self.degrees)

    def chi_squared(
        self, terms: np.ndarray, tails: np.ndarray, effects: np.ndarray | None = None
    ) -> np.ndarray:
        """The evidence that each standardized term goes with the residuals.

        Two rare values that meet by chance correlate strongly, so this is Bennett's
        bound: n r² for normal terms, and a Poisson likelihood ratio for rare flags.
        `effects` spares computing the terms' design effects.
        """
        jump = self.tails[:, np.newaxis] * tails
        # Less half a meeting, as a correction for continuity.
        sums = np.maximum(np.abs(terms @ self.standardized.T).T - jump / 2, 0)
        u = sums * jump / terms.shape[1]
        evidence = 2 * self.problem.n_rows * ((1 + u) * np.log1p(u) - u) / jump**2
        if (subjects := self.problem.encoding.sample_subjects) is not None:
            effects = subjects.design_effects(terms) if effects is None else effects
            evidence /= subjects.inflation(self._design_effects, effects)
        return evidence.sum(axis=0)

    def predict(self) -> np.ndarray:
        """Its linear and nonlinear parts, up to a constant: (2, n_targets, n_rows)."""
        encoding = self.problem.encoding
        parts = np.zeros((2, len(self.residuals), encoding.n_rows), dtype=np.float32)
        coefficients, end = self.ridge.coefficients.astype(np.float32), 0
        for group, design in zip(self.groups, self.ridge.design, strict=True):
            slopes = coefficients[:, end : (end := end + len(design))]
            part = parts[0 if group.is_linear else 1]
            values = design if self.problem.is_plain else group.read(None)
            part[:, encoding.sample] += combine(slopes, values)
            for rows in encoding.unsampled:
                part[:, rows] += combine(slopes, group.read(rows))
        return parts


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
