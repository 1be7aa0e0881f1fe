"""Standardized elastic-net coefficients, with the penalty given or tuned."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.model_selection import KFold

from .._data.features import list_names
from ._inputs import Sample
from ._least_squares import DegenerateSampleError, collinear_columns, standardize

_L1_RATIOS = (0.1, 0.5, 0.9, 1.0)
_N_FOLDS = 5
_MAX_ITER = 100_000


def check_penalty(alpha: Any, l1_ratio: Any) -> None:
    if alpha is not None and not (
        isinstance(alpha, Real) and 0 < float(alpha) < np.inf
    ):
        raise ValueError(
            f"alpha must be a positive number, or None to tune it, got {alpha!r}. For "
            "no penalty, use method='standardized_beta'."
        )
    if l1_ratio is not None and not (
        isinstance(l1_ratio, Real) and 0 < float(l1_ratio) <= 1
    ):
        raise ValueError(
            "l1_ratio must be above 0 and at most 1, or None to tune it, got "
            f"{l1_ratio!r}. For nearly a ridge penalty, use 0.01."
        )


def fit_elastic_net(
    sample: Sample,
    alpha: float | None,
    l1_ratio: float | None,
    rng: np.random.RandomState,
) -> tuple[ElasticNet, float]:
    """The model of standardized y on standardized X, and its R²."""
    X, y, weights = standardize(sample)
    weights = weights * len(y)
    l1_ratios = _L1_RATIOS if l1_ratio is None else (l1_ratio,)
    model = _fit(X, y, weights, alpha, l1_ratios, rng)
    if model.l1_ratio == 1 and (tied := _tied_columns(model, X, y, weights)).size:
        if l1_ratio is not None:
            names = list_names(sample.features.column_names[j] for j in tied)
            raise DegenerateSampleError(
                f"X has collinear columns: {names}. The lasso has no one way to split "
                "their coefficients. Remove one, or use an l1_ratio below 1."
            )
        model = _fit(X, y, weights, alpha, l1_ratios[:-1], rng)
    return model, float(model.score(X, y, sample_weight=weights))


def _tied_columns(
    lasso: ElasticNet, X: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The columns among which the lasso can shift coefficients at no cost."""
    if not lasso.coef_.any():
        return np.empty(0, dtype=int)
    # Only a column whose pull on the residual matches the penalty can be in a solution.
    pull = np.abs((weights * (y - lasso.predict(X))) @ X) / len(y)
    eligible = np.flatnonzero((lasso.coef_ != 0) | (pull > lasso.alpha * (1 - 1e-5)))
    root = np.sqrt(weights / len(y))[:, None]
    return eligible[collinear_columns(root * X[:, eligible])]


def _fit(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    alpha: float | None,
    l1_ratios: tuple[float, ...],
    rng: np.random.RandomState,
) -> ElasticNet:
    tall = len(y) > 2 * X.shape[1]
    l1_ratio = l1_ratios[0]
    if alpha is None or len(l1_ratios) > 1:
        if len(y) < 2 * _N_FOLDS:
            raise DegenerateSampleError(
                f"Too few rows: tuning the elastic net needs {2 * _N_FOLDS}, got "
                f"{len(y)}. Give both alpha and l1_ratio."
            )
        search = ElasticNetCV(
            l1_ratio=l1_ratios,
            # On wide data the weakest penalties only interpolate, and slowly.
            eps=1e-4 if tall else 1e-2,
            # Rows often come sorted, by the target or by a feature.
            cv=KFold(_N_FOLDS, shuffle=True, random_state=rng.randint(2**31 - 1)),
            tol=1e-5 if tall else 1e-4,
            max_iter=_MAX_ITER,
            **({} if alpha is None else {"alphas": [alpha]}),
        ).fit(X, y, sample_weight=weights)
        alpha, l1_ratio = search.alpha_, search.l1_ratio_
    # The default tolerance settles the fit, but not its split among correlated columns.
    return ElasticNet(
        alpha=float(alpha),
        l1_ratio=float(l1_ratio),
        precompute=tall,
        tol=1e-10,
        max_iter=_MAX_ITER,
    ).fit(X, y, sample_weight=weights)
