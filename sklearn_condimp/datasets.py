"""Simulated data sets in which the features that matter are known."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from sklearn.utils import check_random_state, check_scalar

from ._runtime.exceptions import import_extra

__all__ = [
    "make_correlated_regression",
    "make_mixed_cardinality",
    "make_reading_skills",
]

_BLOCK_COEFFICIENTS = (10, 10, 7, 7, 0, 0, 10, 10, 7, 7, 0, 0)
_LEVELS = (2, 4, 10, 20)


def make_correlated_regression(
    n_samples: int = 1000,
    *,
    coefficients: ArrayLike | None = None,
    correlation: float | ArrayLike = 0.9,
    noise: float = 1.0,
    coef: bool = False,
    as_frame: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Any, ...]:
    """Draw a linear regression problem with correlated, standard normal features.

    The default has 12 features. Features 0 to 5 are pairwise correlated, features
    6 to 11 are independent, and each half has the coefficients 10, 10, 7, 7, 0, 0.
    So features 4 and 5 are proxies: they go with the target, but do not drive it.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    coefficients : array-like of shape (n_features,), default=None
        The true coefficients, which also set the number of features. None gives
        the 12 above.
    correlation : float or array-like of shape (n_features, n_features), default=0.9
        The correlation of each pair among the first ``ceil(n_features / 2)``
        features, or the whole correlation matrix. It must be positive definite.
    noise : float, default=1.0
        The standard deviation of the normal noise in the target.
    coef : bool, default=False
        Whether to return the coefficients too.
    as_frame : bool, default=False
        Whether to return a pandas DataFrame (columns ``x0``, ``x1``, ...) and Series.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data on every call.

    Returns
    -------
    X : ndarray or DataFrame of shape (n_samples, n_features)
        The features.
    y : ndarray or Series of shape (n_samples,)
        The target.
    coef : ndarray of shape (n_features,)
        The true coefficients. Returned only if `coef` is True.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_correlated_regression
    >>> X, y, coef = make_correlated_regression(200, coef=True, random_state=0)
    >>> X.shape
    (200, 12)
    >>> coef[:6]
    array([10., 10.,  7.,  7.,  0.,  0.])
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(noise, "noise", Real)
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be finite and at least 0, got {noise}.")
    if not isinstance(coef, bool | np.bool_):
        raise TypeError(
            "coef must be True or False: it says whether to return the coefficients. "
            "To set them, use coefficients=."
        )
    beta = np.array(
        _BLOCK_COEFFICIENTS if coefficients is None else coefficients, dtype=float
    )
    if beta.ndim != 1 or not beta.size or not np.isfinite(beta).all():
        raise ValueError("coefficients must be a list of one finite number a feature.")
    factor = _correlation_factor(correlation, beta.size)

    rng = check_random_state(random_state)
    X = rng.standard_normal((n_samples, beta.size)) @ factor.T
    y = X @ beta + noise * rng.standard_normal(n_samples)
    data = _pack({f"x{j}": column for j, column in enumerate(X.T)}, y, "y", as_frame)
    return (*data, beta) if coef else data


def make_reading_skills(
    n_samples: int = 200,
    *,
    as_frame: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Any, Any]:
    """Draw children's reading scores, with shoe size as a mere proxy for age.

    The features are ``native_speaker`` (0 or 1), ``age`` (whole years, 5 to 11) and
    ``shoe_size``. With each ``e`` standard normal::

        shoe_size = 20 + age + e
        score = 6 + 4 * age + 6 * native_speaker + 1.5 * e

    Parameters
    ----------
    n_samples : int, default=200
        The number of children.
    as_frame : bool, default=False
        Whether to return a pandas DataFrame and Series, with the names above.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data on every call.

    Returns
    -------
    X : ndarray or DataFrame of shape (n_samples, 3)
        The features.
    y : ndarray or Series of shape (n_samples,)
        The reading score.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(as_frame=True, random_state=0)
    >>> list(X.columns)
    ['native_speaker', 'age', 'shoe_size']
    >>> bool(X["shoe_size"].corr(y) > 0.7)
    True
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    rng = check_random_state(random_state)
    native_speaker = rng.randint(2, size=n_samples)
    age = rng.randint(5, 12, size=n_samples)
    shoe_size = 20 + age + rng.standard_normal(n_samples)
    score = 6 + 4 * age + 6 * native_speaker + 1.5 * rng.standard_normal(n_samples)
    columns = {"native_speaker": native_speaker, "age": age, "shoe_size": shoe_size}
    return _pack(columns, score, "score", as_frame)


def make_mixed_cardinality(
    n_samples: int = 120,
    *,
    relevance: float = 0.0,
    as_frame: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Any, Any]:
    """Draw two classes, and features that differ in their number of distinct values.

    This is the design of Strobl et al. (2007). The five features are independent:
    ``normal`` is standard normal, and ``levels_2``, ``levels_4``, ``levels_10`` and
    ``levels_20`` are uniform on that many integers from 0. Only ``levels_2`` can
    matter, yet impurity importance favours the others.

    Parameters
    ----------
    n_samples : int, default=120
        The number of rows.
    relevance : float, default=0.0
        From 0 to 0.5. The chance of class 1 is ``0.5 + relevance`` where
        ``levels_2`` is 1, and ``0.5 - relevance`` where it is 0. At the default,
        no feature matters.
    as_frame : bool, default=False
        Whether to return a pandas DataFrame and Series, with the names above.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data on every call.

    Returns
    -------
    X : ndarray or DataFrame of shape (n_samples, 5)
        The features.
    y : ndarray or Series of shape (n_samples,)
        The class, 0 or 1.

    Examples
    --------
    >>> from sklearn_condimp.datasets import make_mixed_cardinality
    >>> X, y = make_mixed_cardinality(relevance=0.15, as_frame=True, random_state=0)
    >>> list(X.columns)
    ['normal', 'levels_2', 'levels_4', 'levels_10', 'levels_20']
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(relevance, "relevance", Real)
    if not 0 <= relevance <= 0.5:
        raise ValueError(f"relevance must be from 0 to 0.5, got {relevance}.")
    rng = check_random_state(random_state)
    columns = {"normal": rng.standard_normal(n_samples)}
    columns |= {f"levels_{k}": rng.randint(k, size=n_samples) for k in _LEVELS}
    chance = 0.5 + relevance * (2 * columns["levels_2"] - 1)
    y = (rng.uniform(size=n_samples) < chance).astype(int)
    return _pack(columns, y, "y", as_frame)


def _correlation_factor(correlation: float | ArrayLike, n_features: int) -> np.ndarray:
    """Return the Cholesky factor, which is the same under any LAPACK."""
    matrix = np.asarray(correlation, dtype=float)
    if not (np.abs(matrix) <= 1 + 1e-12).all():
        raise ValueError("correlation must lie between -1 and 1.")
    if matrix.ndim == 0:
        n_correlated = (n_features + 1) // 2
        block = np.where(np.eye(n_correlated, dtype=bool), 1.0, matrix)
        matrix = block_diag(block, np.eye(n_features - n_correlated))
    if (
        matrix.shape != (n_features, n_features)
        or not np.allclose(matrix, matrix.T)
        or not np.allclose(np.diag(matrix), 1)
    ):
        raise ValueError(
            f"correlation must be a number, or a symmetric {n_features} by "
            f"{n_features} matrix (a row per coefficient) with ones on its diagonal."
        )
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(
            "correlation does not give a positive definite matrix. Use weaker "
            "correlations."
        ) from None


def _pack(
    columns: dict[str, np.ndarray], y: np.ndarray, target: str, as_frame: bool
) -> tuple[Any, Any]:
    if as_frame:
        pandas = import_extra("pandas", "pandas")
        return pandas.DataFrame(columns), pandas.Series(y, name=target)
    return np.column_stack(list(columns.values())), y
