"""Stages that take in other columns: as lines, as curves, or together."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .encoding import Encoding
from .problem import SHORTLIST, Screen
from .regression import Fit, Terms

_NO_CHANCE = 0.8  # a share that stray values reach only as dummies of one category


def block_terms(encoding: Encoding, blocks: np.ndarray) -> Terms:
    terms = encoding.terms_of(blocks)
    return Terms(
        partial(encoding.read, terms),
        encoding.column_of[terms, np.newaxis],
        blocks=blocks,
        is_linear=bool(blocks[0] < encoding.n_columns),
    )


def _strongest(
    fit: Fit, blocks: np.ndarray, excess: np.ndarray, room: int, most: int | None = None
) -> Iterator[Fit]:
    """Take in the blocks whose `excess` over the critical value is largest."""
    if not (n_passing := np.count_nonzero(excess > 0)):
        return
    encoding = fit.problem.encoding
    blocks = blocks[(-excess).argsort(kind="stable")[:n_passing][:most]]
    if encoding.sizes[blocks].sum() > room:
        blocks = blocks[encoding.sizes[blocks] <= room]
        blocks = blocks[encoding.sizes[blocks].cumsum() <= room]
    if len(blocks):
        yield fit.plus(block_terms(encoding, blocks))


def _associated(fit: Fit, screen: Screen) -> Iterator[Fit]:
    is_open = fit.is_open[screen.blocks]
    if is_open.any():
        by_term = fit.chi_squared(screen.values, screen.tails, screen.design_effects)
        excess = np.add.reduceat(by_term, screen.firsts) - screen.critical
        yield from _strongest(
            fit, screen.blocks, excess * is_open, fit.room(), SHORTLIST
        )


def linear_columns(fit: Fit) -> Iterator[Fit]:
    """Columns whose scores or dummies go with the residual."""
    return _associated(fit, fit.problem.linear)


def curves(fit: Fit) -> Iterator[Fit]:
    """Columns in which the residual is curved."""
    return _associated(fit, fit.problem.curved)


def joint_columns(fit: Fit) -> Iterator[Fit]:
    """Columns that help only together, like the parts of a long sum, or dummies.

    If they pass an F test, it proposes those that are significant given the rest, and
    also all of them.
    """
    problem, encoding = fit.problem, fit.problem.encoding
    blocks = np.flatnonzero(fit.is_open[: encoding.n_columns])
    if encoding.precision is None or not len(blocks):
        return
    n_linear = len(encoding.precision)
    inverse = encoding.precision
    # The inverse for the allowed terms alone follows from that for all terms.
    is_allowed = problem.allowed[encoding.column_of[:n_linear]]
    (terms,), (rest,) = is_allowed.nonzero(), (~is_allowed).nonzero()
    moments = (encoding.terms[:n_linear] @ fit.standardized.T).astype(np.float64)
    moments[rest] = 0
    carried = np.linalg.solve(inverse[rest[:, np.newaxis], rest], inverse[rest])
    slopes = inverse @ moments - carried.T @ (inverse[rest] @ moments)
    share = np.vdot(slopes, moments) / encoding.n_sample**2 / len(fit.standardized)
    if fit.is_rare and share < _NO_CHANCE:
        return
    n_new = int(encoding.sizes[blocks].sum())
    n_free = max(fit.n_units - len(terms), 1)
    # Heavy tails spread a chi-squared: see `Fit.chi_squared`.
    tails = np.mean(encoding.tails[terms] ** 2) * np.mean(fit.tails**2) / problem.n_rows
    evidence = n_free * share / max(1 - share, 1e-6) - n_new
    if evidence / np.sqrt(1 + tails / 2) <= problem.critical(n_new) - n_new:
        return
    variances = np.diag(inverse) - np.einsum("ij,ij->j", inverse[rest], carried)
    by_term = (
        np.square(slopes).mean(axis=1) / variances.clip(1e-9) / encoding.n_sample**2
    )
    by_term *= n_free / max(1 - share, 1e-6)
    by_block = np.maximum.reduceat(by_term, encoding.starts[: encoding.n_columns])[
        blocks
    ]
    yield from _strongest(fit, blocks, by_block - problem.critical(1), fit.room(2))
    if n_new <= fit.room(2):
        yield fit.plus(block_terms(encoding, blocks))


def unexplained(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The share of each standardized target that least squares leaves on new rows."""
    n_rows = terms.shape[1]
    # The penalty is a prior that the terms together explain about half of a target.
    gram = (terms @ terms.T).astype(np.float64)
    penalty = 1e-5 * n_rows + len(terms) * (2 * len(terms) > n_rows)
    inverse = np.linalg.inv(gram + penalty * np.eye(len(terms)))
    left = targets - (targets @ terms.T @ inverse) @ terms
    degrees = len(terms) - penalty * inverse.trace()
    return np.mean(left**2, axis=1) / max(1 - degrees / n_rows, 0.1) ** 2
