"""Whether a feature's conditioning is worth a dear search."""

import numpy as np
from scipy.special import chdtri

from .._core.moments import standardized
from .learner import Task

# The chi-squared with y that earns a search. A third of useless features reach the
# least. In a wider table it rises, so that about eight do, up to that of p = 0.05.
_LEAST, _MOST, _N_BY_CHANCE = 1.0, 4.0, 8


def may_matter(task: Task, residuals: np.ndarray) -> bool:
    """Whether y goes with `residuals` (n_targets, n_sample), or with their size.

    If not, structure that is still in them can hardly give the feature credit.
    """
    if task.outcomes is None:
        return True
    level = min(_N_BY_CHANCE / len(task.allowed), 0.5)
    critical = min(max(chdtri(1, level), _LEAST), _MOST)
    if _chi_squared(task.outcomes, residuals) > critical:
        return True
    # A product's factor goes with it in size alone.
    outcomes = np.concatenate([task.outcomes, standardized(np.abs(task.outcomes))[0]])
    return _chi_squared(outcomes, np.abs(residuals)) > critical + _MOST


def _chi_squared(outcomes: np.ndarray, values: np.ndarray) -> float:
    probes = standardized(np.ascontiguousarray(values, dtype=np.float32))[0]
    return float(np.square(outcomes @ probes.T).max()) / probes.shape[1]
