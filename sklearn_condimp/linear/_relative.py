"""One importance per feature of a linear regression, from rows or from moments."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.model_selection import KFold
from sklearn.utils import check_random_state, check_scalar

from .._data.features import (
    FeatureGroups,
    Features,
    Key,
    check_positions,
    column_labels,
    column_names,
    find_columns,
    group_columns,
    list_names,
)
from .._runtime.exceptions import warn
from ._least_squares import (
    EXACT_FIT,
    DegenerateSampleError,
    LeastSquares,
    RegressionData,
    collinear_columns,
    fit_least_squares,
    read_columns,
    read_sample,
    standardize,
)
from ._results import METHOD_LABELS, RelativeImportanceResult
from ._subsets import (
    MAX_FEATURES,
    check_feature_count,
    gains_by_size,
    pmvd,
    tabulate_lost_r2,
)

_SIGNED = ("standardized_beta", "partial_correlation", "elastic_net")

# In a correlation: what storing the matrix as float32 may have changed.
_TOLERANCE = 1e-6

_L1_RATIOS = (0.1, 0.5, 0.9, 1.0)
_N_FOLDS = 5
_MAX_ITER = 100_000


def relative_importance(
    X: Any,
    y: ArrayLike,
    *,
    method: str = "lmg",
    feature_groups: FeatureGroups | None = None,
    sample_weight: ArrayLike | None = None,
    n_bootstrap: int = 0,
    alpha: float | None = None,
    l1_ratio: float | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> RelativeImportanceResult:
    """Measure each feature's importance in a linear regression with an intercept.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_columns)
        Numbers, with no missing value and no constant column. Except for the elastic
        net, there must be ``n_columns + 2`` rows, and no collinear columns.
    y : array-like of shape (n_samples,)
        The target.
    method : str, default="lmg"
        The measure. The first two sum to R², and take at most 24 features or groups.
        The last three have a sign, and take no groups.

        - ``"lmg"``: the gain in R², averaged over all orderings of the features.
        - ``"pmvd"``: the same, with orderings weighted so that a feature whose
          coefficient is 0 gets 0.
        - ``"first"``: the feature's R² alone.
        - ``"last"``: the gain in R² when it is added to all the others.
        - ``"standardized_beta"``: its coefficient, with X and y at unit variance.
        - ``"partial_correlation"``: its correlation with y, given the others.
        - ``"elastic_net"``: its penalized coefficient, with X and y at unit variance.
    feature_groups : dict, default=None
        ``{name: [columns]}``, by name or position. A group enters a model as a whole,
        and gets one importance. It may hold all the dummies of a category.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights for the least-squares fit. Their scale does not matter.
    n_bootstrap : int, default=0
        The number of resamples of the rows, for confidence intervals: 1000 is usual.
        Each repeats the whole computation. A row is drawn as one observation, and
        keeps its weight.
    alpha : float, default=None
        For ``"elastic_net"``, the strength of the penalty, as in
        :class:`~sklearn.linear_model.ElasticNet` on standardized X and y. None tunes
        it by 5-fold cross-validation.
    l1_ratio : float, default=None
        For ``"elastic_net"``, the lasso's share of the penalty: above 0, and at most
        1. None tunes it among 0.1, 0.5, 0.9 and 1.
    random_state : int, RandomState instance or None, default=None
        Seeds the resamples and the elastic net's folds.

    Returns
    -------
    RelativeImportanceResult
        One entry per feature or group, in input order.

    See Also
    --------
    relative_importance_from_covariance : The same from a covariance matrix.
    sklearn_condimp.relative_importance : LMG and PMVD for forests and other models.
    dominance_analysis : Compare the features in pairs, over all subsets.
    hierarchical_partitioning : Split a log-likelihood, also for classes and counts.

    Examples
    --------
    LMG credits shoe size for what it shares with age. PMVD does not.

    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> from sklearn_condimp.linear import relative_importance
    >>> X, y = make_reading_skills(5000, random_state=0)
    >>> relative_importance(X, y).importances_mean.round(1)
    array([0.1, 0.5, 0.3])
    >>> relative_importance(X, y, method="pmvd").importances_mean.round(2)[-1].item()
    0.0
    """
    check_method(method)
    if method != "elastic_net" and (alpha is not None or l1_ratio is not None):
        raise ValueError(
            f"alpha and l1_ratio have no effect on method={method!r}. Leave them out, "
            "or use method='elastic_net'."
        )
    check_penalty(alpha, l1_ratio)
    check_scalar(n_bootstrap, "n_bootstrap", Integral, min_val=0)
    rng = check_random_state(random_state)
    sample = read_sample(X, y, feature_groups, sample_weight)
    features = sample.features
    check_features(features, method)

    def measure(
        rows: RegressionData,
    ) -> tuple[np.ndarray, float, float | None, float | None]:
        if method == "elastic_net":
            model, r2 = fit_elastic_net(rows, alpha, l1_ratio, rng)
            # Adding 0 turns the solver's -0.0 into 0.0.
            return model.coef_ + 0.0, r2, model.alpha, model.l1_ratio
        fit = fit_least_squares(rows)
        return measure_fit(fit, method), fit.r2, None, None

    importances, r2, used_alpha, used_l1_ratio = measure(sample)
    return RelativeImportanceResult(
        feature_names=np.array(features.names, dtype=object),
        importances_mean=importances,
        method=method,
        r2=r2,
        bootstrap_importances=_bootstrap(
            lambda rows: measure(rows)[0], sample, n_bootstrap, rng
        ),
        alpha=used_alpha,
        l1_ratio=used_l1_ratio,
    )


def check_method(method: str) -> None:
    if not isinstance(method, str) or method not in METHOD_LABELS:
        raise ValueError(
            f"method must be one of {list_names(METHOD_LABELS)}, got {method!r}."
        )


def check_features(features: Features, method: str) -> None:
    if method in ("lmg", "pmvd"):
        check_feature_count(len(features), MAX_FEATURES, f"method={method!r}")
    if method in _SIGNED and len(features) < len(features.column_names):
        raise ValueError(
            f"method={method!r} gives a signed number per column, which a group does "
            "not have. Drop feature_groups, or use 'lmg', 'pmvd', 'first' or 'last'."
        )


def measure_fit(fit: LeastSquares, method: str) -> np.ndarray:
    """Return the measure `method` of each feature, of shape (n_features,)."""
    if method == "lmg":
        return gains_by_size(tabulate_lost_r2(fit)).mean(axis=1)
    if method == "first":
        return fit.gains_alone()
    last = fit.gains_last()
    if method == "last":
        return last
    if method == "pmvd":
        return pmvd(tabulate_lost_r2(fit), nonzero=last > 0)
    beta = np.where(last > 0, fit.coefficients(), 0.0)
    if method == "standardized_beta":
        return beta
    # Beside features that fit y exactly, a useless one would get 0 / 0.
    return np.sign(beta) * np.sqrt(last / np.where(last > 0, last + fit.residual, 1))


def _bootstrap(
    measure: Callable[[RegressionData], np.ndarray],
    sample: RegressionData,
    n_bootstrap: int,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Measure resampled rows, with a column for each resample that has a fit."""
    n_rows = len(sample.y)
    draws, failures = [], []
    for _ in range(n_bootstrap):
        # Repeats become weights, so no row is on both sides of a tuning fold.
        counts = np.bincount(rng.randint(n_rows, size=n_rows), minlength=n_rows)
        try:
            draws.append(measure(sample.reweighted(counts)))
        except DegenerateSampleError as error:
            failures.append(str(error))
    if failures:
        warn(
            f"{len(failures)} of {n_bootstrap} bootstrap resamples had no fit and "
            "were left out, so the intervals may be too narrow. This comes of few rows "
            f"or of a rare value. In the first of them: {failures[0]}"
        )
    return np.reshape(draws, (len(draws), len(sample.features))).T


def relative_importance_from_covariance(
    covariance: Any,
    target: Key,
    *,
    method: str = "lmg",
    feature_groups: FeatureGroups | None = None,
) -> RelativeImportanceResult:
    """Measure each feature's importance in a linear regression, from moments alone.

    The result is that of :func:`relative_importance` on any rows with this matrix. It
    has no intervals.

    Parameters
    ----------
    covariance : array-like or DataFrame of shape (n_columns + 1, n_columns + 1)
        The covariances or correlations of the features and the target. One triangle
        may be left as NaN.
    target : str or int
        The name or position of the target's column.
    method : str, default="lmg"
        Any measure of :func:`relative_importance` but "elastic_net".
    feature_groups : dict, default=None
        ``{name: [columns]}``, by name or by position in the matrix.

    Returns
    -------
    RelativeImportanceResult
        One entry per feature or group, in the matrix's order.

    Examples
    --------
    >>> from sklearn_condimp.linear import relative_importance_from_covariance
    >>> correlations = [[1.0, 0.5, 0.6], [0.5, 1.0, 0.3], [0.6, 0.3, 1.0]]
    >>> relative_importance_from_covariance(correlations, 2).importances_mean.round(3)
    array([0.315, 0.045])
    """
    check_method(method)
    if method == "elastic_net":
        raise ValueError(
            "method='elastic_net' tunes its penalty on rows, which a matrix lacks. Use "
            "relative_importance, or another method."
        )
    matrix, names = _read_matrix(covariance)
    check_positions(covariance, feature_groups)
    check_positions(covariance, {"target": [target]})
    (column,) = find_columns([target], names, "target")
    features = group_columns(names, feature_groups)
    response = features.of_column[column]
    if len(features.columns[response]) > 1:
        raise ValueError(
            f"feature_groups puts the target {names[column]!r} in a group. Take it out."
        )
    features = features.subset(np.delete(np.arange(len(features)), response))
    check_features(features, method)

    rows = _rows_with(_correlations(matrix, names))
    X, y = np.delete(rows, column, axis=1), rows[:, column]
    fit = fit_least_squares(RegressionData(X, y, np.ones(len(y)), features))
    return RelativeImportanceResult(
        feature_names=np.array(features.names, dtype=object),
        importances_mean=measure_fit(fit, method),
        method=method,
        r2=fit.r2,
        bootstrap_importances=np.empty((len(features), 0)),
        alpha=None,
        l1_ratio=None,
    )


def _read_matrix(covariance: Any) -> tuple[np.ndarray, list[str]]:
    """Return the matrix with any missing triangle filled in, and its names."""
    shape = np.shape(covariance)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        raise ValueError(
            "covariance must be square, with a row and a column for the target and for "
            f"each feature, got the shape {shape}. For data, use relative_importance."
        )
    columns = read_columns(covariance)
    if any(column is None for column in columns):
        raise TypeError("covariance must hold numbers. Remove any text, such as stars.")
    labels = column_labels(covariance)
    index = list(covariance.index) if hasattr(covariance, "iloc") else labels
    if index != labels and set(index) == set(labels):
        raise ValueError(
            "The rows of covariance are in another order than its columns. Pass "
            "covariance.loc[covariance.columns]."
        )
    matrix = np.array(columns)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if not np.isfinite(matrix).all():
        raise ValueError(
            "covariance has missing (NaN) or infinite values. Give the diagonal, and "
            "every pair at least once."
        )
    return matrix, column_names(covariance, len(matrix))


def _correlations(matrix: np.ndarray, names: list[str]) -> np.ndarray:
    variances = np.diag(matrix)
    if constant := [names[j] for j in np.flatnonzero(variances <= 0)]:
        raise ValueError(
            f"The variance of {list_names(constant)} is not positive. Remove them, or "
            "for correlations put 1 on the diagonal."
        )
    correlations = matrix / np.sqrt(variances) / np.sqrt(variances)[:, None]
    if np.abs(correlations - correlations.T).max() > _TOLERANCE:
        raise ValueError(
            "covariance is not symmetric. Check it, or set one triangle to NaN."
        )
    return (correlations + correlations.T) / 2


def _rows_with(correlations: np.ndarray) -> np.ndarray:
    """Make rows of mean 0 that have exactly these correlations."""
    eigenvalues, vectors = np.linalg.eigh(correlations)
    if eigenvalues[0] < -_TOLERANCE:
        raise ValueError(
            "No data have this matrix: its correlations have the negative eigenvalue "
            f"{eigenvalues[0]:.2g}. That comes of rounding, of a wrong entry, or of "
            "pairs that rest on different rows. Use more digits, or drop a feature "
            "that the others nearly determine."
        )
    # The root would turn the rounding error of an exact dependence into a direction.
    root = (
        np.sqrt(np.where(eigenvalues > EXACT_FIT, eigenvalues, 0))[:, None] * vectors.T
    )
    return np.vstack([root, -root])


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
    sample: RegressionData,
    alpha: float | None,
    l1_ratio: float | None,
    rng: np.random.RandomState,
) -> tuple[ElasticNet, float]:
    """Fit standardized y on standardized X, and return the model and its R²."""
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
    """Return the columns among which the lasso can shift coefficients at no cost."""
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
    """Fit the elastic net, after tuning whichever of its two parameters is open."""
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
