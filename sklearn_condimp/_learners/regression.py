"""A ridge regression that stages extend, for as long as its error falls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .encoding import Rows, tail_weight
from .learner import DETERMINED
from .problem import Problem
from .scores import standardize

_MAX_TERMS = 256  # a refit takes about a millisecond
_MAX_FITTED_SHARE = 0.5  # of the rows: near interpolation the error estimate fails
_WORTH_A_TRY = 0.03  # of the residual: a miss so small hardly moves an importance
_FEW_VALUES = 10  # stray values, of which two may meet those of another column
_CHUNK_ROWS = 16_384  # bounds the memory of a prediction


@dataclass(frozen=True)
class Terms:
    """Regression terms that share one penalty. Each has a variance of about 1."""

    read: Callable[[Rows], np.ndarray]  # their values: (n_terms, n)
    columns: np.ndarray  # (n_terms, any): the columns that each is computed from
    degrees: float = 0.0  # of freedom, already spent on choosing or making them
    blocks: np.ndarray = field(default_factory=lambda: np.arange(0))  # of the encoding
    is_linear: bool = False


@dataclass(frozen=True)
class Fit:
    """A regression on some `Terms`, which `plus` extends into a new one."""

    problem: Problem
    groups: tuple[Terms, ...]
    design: np.ndarray  # (n_terms, n_sample), centred
    inverse: np.ndarray  # (n_terms, n_terms): of the Gram matrix plus the penalties
    penalties: np.ndarray  # (n_terms,)
    coefficients: np.ndarray  # (n_targets, n_terms)
    residuals: np.ndarray  # (n_targets, n_sample)
    degrees: float

    @classmethod
    def empty(cls, problem: Problem) -> "Fit":
        targets, none = problem.targets, np.zeros(0)
        return cls(
            problem, (), targets[:0], np.zeros((0, 0)), none, targets[:, :0], targets, 0
        )

    @cached_property
    def error(self) -> float:
        """The mean squared error on new rows, by generalized cross-validation."""
        share = self.degrees / self.problem.n_rows
        squares = float(np.vdot(self.residuals, self.residuals)) / self.residuals.size
        return squares / (1 - share) ** 2 if share <= _MAX_FITTED_SHARE else np.inf

    @cached_property
    def probes(self) -> np.ndarray:
        return standardize(self.residuals)

    @cached_property
    def tails(self) -> np.ndarray:
        return tail_weight(self.probes)

    @property
    def is_rare(self) -> bool:
        """Whether the residual rests on so few rows that any fit to them is chance."""
        return bool(self.tails.min() ** 2 * _FEW_VALUES > self.problem.n_rows)

    @cached_property
    def main(self) -> int:
        """The target for stages that look at one: that with most left to explain."""
        left = np.einsum("ij,ij->i", self.residuals, self.residuals)
        explained = np.einsum("ij,ij->i", *[self.problem.targets] * 2) - left
        # One that nothing explains so far is likely to be noise.
        return int(np.argmax(left * (explained + 0.01 * self.problem.n_rows)))

    @cached_property
    def n_units(self) -> float:
        """The independent rows that the residuals are worth."""
        subjects, n_rows = self.problem.encoding.sample_subjects, self.problem.n_rows
        if subjects is None:
            return float(n_rows)
        return n_rows / float(subjects.design_effects(self.residuals).mean())

    @cached_property
    def columns(self) -> np.ndarray:
        """The columns in use, the weightiest first."""
        if not self.groups:
            return np.arange(0)
        weights = np.square(self.coefficients).sum(axis=0) + 1e-30
        shapes = np.array([group.columns.shape for group in self.groups])
        widths = shapes[:, 1].repeat(shapes[:, 0])
        columns = np.concatenate([group.columns.ravel() for group in self.groups])
        totals = np.bincount(columns, np.repeat(weights / widths, widths))
        used = np.flatnonzero(totals)
        return used[np.argsort(-totals[used], kind="stable")]

    @property
    def is_linear(self) -> bool:
        return all(group.is_linear for group in self.groups)

    @cached_property
    def is_open(self) -> np.ndarray:
        """Per block of the encoding: whether it is allowed and not yet in use."""
        is_open = np.concatenate([self.problem.allowed] * 2)
        for group in self.groups:
            is_open[group.blocks] = False
        return is_open

    @cached_property
    def associated(self) -> tuple[np.ndarray, np.ndarray]:
        """The open blocks that go with the residuals, and by how much they pass."""
        problem, encoding = self.problem, self.problem.encoding
        blocks, terms, values = problem.screened
        by_term, sizes = (
            self.chi_squared(values, terms),
            encoding.sizes[blocks],
        )
        excess = np.add.reduceat(by_term, np.cumsum(sizes) - sizes)
        excess -= problem.critical(sizes * len(self.residuals))
        passes = (excess > 0) & self.is_open[blocks]
        return blocks[passes], excess[passes]

    def room(self, rows_per_term: int = 4) -> int:
        """How many more terms the rows can bear."""
        return int(
            min(max(2, self.n_units // rows_per_term), _MAX_TERMS) - self.degrees
        )

    def chi_squared(
        self, terms: np.ndarray, known: np.ndarray | None = None
    ) -> np.ndarray:
        """The evidence that each standardized term goes with the residuals.

        Two rare values that meet by chance correlate strongly, so this is Bennett's
        bound: n r² for normal terms, and a Poisson likelihood ratio for rare flags.
        `known` gives the terms' positions, if they are the encoding's.
        """
        n_rows, encoding = terms.shape[1], self.problem.encoding
        tails = tail_weight(terms) if known is None else encoding.tails[known]
        jumps = np.outer(self.tails, tails).astype(np.float64)
        # Less half a meeting, as a correction for continuity.
        u = jumps * (np.abs(terms @ self.probes.T).T - jumps / 2).clip(0) / n_rows
        evidence = 2 * self.problem.n_rows * ((1 + u) * np.log1p(u) - u) / jumps**2
        if (subjects := encoding.sample_subjects) is not None:
            is_new = known is None or encoding.is_sparse
            own = (
                subjects.design_effects(terms)
                if is_new
                else encoding.design_effects[known]
            )
            evidence /= subjects.inflation(subjects.design_effects(self.probes), own)
        return evidence.sum(axis=0)

    def for_cells(self, rows: np.ndarray | slice) -> np.ndarray:
        """The `values` that `_core.cells` takes, on these rows of the sample."""
        residual = self.residuals[self.main, rows].astype(np.float64)
        limit = 4 * residual.std()  # one wild residual would make its cell significant
        prediction = self.problem.targets[self.main, rows] - residual
        values = np.array([residual.clip(-limit, limit), prediction])
        return (values - values.mean(axis=1, keepdims=True)).T

    def best_partition(
        self, found: np.ndarray, n_rows: int, n_tests: int
    ) -> int | None:
        """Of what `_core.cells` found, the best beyond chance, if it is significant."""
        shares, degrees = found[0], np.ceil(found[1]).clip(1)
        evidence = shares * n_rows * self.n_units / self.problem.n_rows
        best = int(np.argmax((evidence - degrees) / np.sqrt(degrees)))
        # Ten times the tests, as a false alarm here costs far more than a column.
        critical = self.problem.critical(degrees[best], 10 * n_tests)
        is_large = evidence[best] - degrees[best] > _WORTH_A_TRY * n_rows
        return best if is_large and evidence[best] > critical else None

    def plus(self, terms: Terms, values: np.ndarray | None = None) -> "Fit":
        """Refit with more terms. `values` spares a call of `terms.read(None)`."""
        new = self.problem.centre(terms.read(None) if values is None else values)
        # With the old terms solved for, the new ones are a small problem of their own.
        overlap = (self.design @ new.T).astype(np.float64)
        carried = self.inverse @ overlap
        moments = (new @ self.residuals.T).astype(np.float64)
        penalty, inverse = self._penalize(new @ new.T - overlap.T @ carried, moments)
        slopes, mixed = inverse @ moments, -carried @ inverse
        n_old = len(carried)
        whole = np.empty((n_old + len(new),) * 2)
        whole[:n_old, :n_old] = self.inverse - mixed @ carried.T
        whole[:n_old, n_old:], whole[n_old:, :n_old] = mixed, mixed.T
        whole[n_old:, n_old:] = inverse
        penalties = np.append(self.penalties, np.full(len(new), penalty))
        coefficients = np.hstack([self.coefficients - (carried @ slopes).T, slopes.T])
        design, groups = np.concatenate([self.design, new]), (*self.groups, terms)
        degrees = len(whole) - penalties @ whole.diagonal()
        return Fit(
            self.problem,
            groups,
            design,
            whole,
            penalties,
            coefficients,
            self.problem.targets - coefficients.astype(np.float32) @ design,
            degrees + sum(group.degrees for group in groups),
        )

    def _penalize(
        self, gram: np.ndarray, moments: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The new terms' penalty, and their Gram matrix's inverse with it.

        One step of MacKay's iteration toward the greatest evidence, from a prior under
        which they explain as much as they leave.
        """
        n_rows, identity = self.problem.n_rows, np.eye(len(gram))
        left = float(np.vdot(self.residuals, self.residuals))
        floor = 1e-6 * n_rows  # float32 sums are no more exact
        penalty = max(len(gram) * left / self.residuals.size, floor)
        inverse = np.linalg.inv(gram + penalty * identity)
        slopes, effective = inverse @ moments, len(gram) - penalty * inverse.trace()
        size = np.vdot(slopes, slopes) + 1e-12
        noise = max(left - np.vdot(slopes, moments) - penalty * size, 0)
        noise /= max(n_rows - self.degrees - effective, 1)
        penalty = min(max(noise * effective / size, floor), 1e3 * n_rows)
        return penalty, np.linalg.inv(gram + penalty * identity)

    def predict(self, bend_only: bool = False) -> np.ndarray:
        """The prediction for all rows, up to a constant: (n_targets, n_rows)."""
        n_rows = self.problem.encoding.n_rows
        predicted = np.zeros((len(self.residuals), n_rows), dtype=np.float32)
        is_whole = self.problem.encoding.n_sample == n_rows
        is_whole &= (
            self.problem.present is None and self.problem.encoding.strata is None
        )
        coefficients, end = self.coefficients.astype(np.float32), 0
        for group in self.groups:
            own = slice(end, end := end + len(group.columns))
            if bend_only and group.is_linear:
                continue
            for start in range(0, n_rows, _CHUNK_ROWS):
                rows = slice(start, start + _CHUNK_ROWS)
                values = self.design[own, rows] if is_whole else group.read(rows)
                # Not a matrix product, whose rounding would part rows that are tied.
                predicted[:, rows] += np.einsum(
                    "tk,kn->tn", coefficients[:, own], values
                )
        return predicted


# A stage looks at a fit's residuals, and proposes extensions of it: often none.
Stage = Callable[[Fit], Iterable[Fit]]


def grow(fit: Fit, stages: Sequence[Stage]) -> Fit:
    """Run the stages in order. Each one's best proposal stands if the error falls."""
    failed: set[Stage] = set()
    for stage in stages:
        if stage in failed or fit.error <= DETERMINED:
            continue
        best = min([fit, *stage(fit)], key=lambda proposal: proposal.error)
        fit, failed = best, failed | {stage} if best is fit else set()
    return fit
