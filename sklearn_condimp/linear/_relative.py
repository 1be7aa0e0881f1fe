"""One importance per feature of a linear regression, with bootstrap intervals."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar

from .._data.features import FeatureGroups, Features, list_names
from .._runtime.exceptions import warn
from ._elastic_net import check_penalty, fit_elastic_net
from ._inputs import Sample, read_sample
from ._least_squares import DegenerateSampleError, LeastSquares, fit_least_squares
from ._pmvd import pmvd
from ._results import METHOD_LABELS, RelativeImportanceResult
from ._subsets import MAX_FEATURES, check_feature_count, gains_by_size, tabulate_lost_r2

_SIGNED = ("standardized_beta", "partial_correlation", "elastic_net")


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

    def measure(rows: Sample) -> tuple[np.ndarray, float, float | None, float | None]:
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
    measure: Callable[[Sample], np.ndarray],
    sample: Sample,
    n_bootstrap: int,
    rng: np.random.RandomState,
) -> np.ndarray:
    """The measure on resampled rows, with a column per resample that has a fit."""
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
