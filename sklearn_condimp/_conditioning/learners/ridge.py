"""A ridge regression that grows by groups of terms, each with a separate penalty."""

from dataclasses import dataclass

import numpy as np

from ..._core.cholesky import inverse_root

_MAX_STEPS = 4  # toward a penalty: a sharp surface needs three
_MIN_PENALTY = 1e-6  # per row: float32 sums are no more exact


@dataclass(frozen=True)
class Ridge:
    """Targets are centred, and terms need not be. Both are float32 rows, of whose
    entries `n_rows` count. The others are 0.
    """

    targets: np.ndarray  # (n_targets, n)
    n_rows: int
    design: tuple[np.ndarray, ...]  # per group: (n_terms, n)
    means: np.ndarray  # (size,)
    penalties: np.ndarray  # (size,)
    root: np.ndarray  # the inverse Cholesky factor of the penalized Gram matrix
    coefficients: np.ndarray  # (n_targets, size)
    residuals: np.ndarray
    trace: float  # of the hat matrix

    @classmethod
    def empty(cls, targets: np.ndarray, n_rows: int) -> "Ridge":
        none = np.empty((len(targets), 0))
        return cls(targets, n_rows, (), none[0], none[0], none[:0], none, targets, 0.0)

    def plus(self, terms: np.ndarray, products: np.ndarray | None = None) -> "Ridge":
        """Refit with one more group. The earlier ones keep their penalties.

        `products` spares multiplying all terms, old and new, by the new ones.
        """
        design, n_old, n = (*self.design, terms), len(self.root), terms.shape[1]
        means = np.concatenate([self.means, np.einsum("ij->i", terms) / n])
        if products is None:
            old = np.concatenate([terms[:0], *self.design])
            products = np.concatenate([(terms @ old.T).T, terms @ terms.T])
        products = products - means[:, np.newaxis] * (n * means[n_old:])
        # With the old terms partialled out, the new ones are a small problem.
        shared = self.root @ products[:n_old]
        gram = products[n_old:] - shared.T @ shared
        moments = (terms @ self.residuals.T).T.astype(np.float64)
        penalty, corner = self._choose_penalty(gram, moments)

        root = np.zeros((len(products), len(products)))
        root[:n_old, :n_old], root[n_old:, n_old:] = self.root, corner
        root[n_old:, :n_old] = -corner @ shared.T @ self.root
        added = root[n_old:]
        coefficients = moments @ corner.T @ added
        coefficients[:, :n_old] += self.coefficients
        penalties = np.concatenate([self.penalties, np.full(len(terms), penalty)])
        trace = self.trace + len(terms) - float(np.vdot(added * penalties, added))

        slopes, end = coefficients.astype(np.float32), 0
        residuals = (
            self.targets + (coefficients @ means).astype(np.float32)[:, np.newaxis]
        )
        for group in design:
            residuals -= np.dot(slopes[:, end : (end := end + len(group))], group)
        return Ridge(
            self.targets,
            self.n_rows,
            design,
            means,
            penalties,
            root,
            coefficients,
            residuals,
            trace,
        )

    def _choose_penalty(
        self, gram: np.ndarray, moments: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """MacKay's iteration toward the greatest evidence, and the penalty's root.

        It starts from a prior under which the terms explain as much as they leave. One
        step does, unless it goes far down.
        """
        left = float(np.vdot(self.residuals, self.residuals))
        floor = _MIN_PENALTY * self.n_rows
        start = max(len(gram) * left / self.residuals.size, floor)
        penalty, root = inverse_root(gram, start)
        for step in range(_MAX_STEPS):
            whitened = moments @ root.T
            slopes = whitened @ root
            degrees = len(gram) - penalty * float(np.vdot(root, root))
            size = float(np.vdot(slopes, slopes)) + 1e-12
            noise = left - float(np.vdot(whitened, whitened)) - penalty * size
            noise /= max(self.n_rows - self.trace - degrees, 1)
            better = max(noise * degrees / size, floor)
            if step and better > penalty / 2:
                break
            penalty, root = inverse_root(gram, better)
        return penalty, root
