"""Meinshausen's (2008) hierarchical test, on the conditional importance of groups."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._conditioning.dependence import dependence
from .._conditioning.sampler import Context
from .._data.features import FeatureGroups, join
from .._diagnostics.features import DISTANT_DONORS
from .._estimator.checks import check_has_pvalues
from .._estimator.training import Training
from .._holdout.context import make_context
from .._holdout.study import Study, regroup
from .._inference.estimates import Caveat
from .._inputs.options import Options, Request, check_share
from .._losses import LossFunction
from .._method import measure, study_model
from .._results.importance import ImportanceResult
from .._runtime.exceptions import Finding, warn_of
from .result import ClusterResult, children, leaves

_NAME = "cluster_importance"


def cluster_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    linkage: ArrayLike | None = None,
    alpha: float = 0.05,
    oob: bool = True,
    cv: Any = None,
    conditioning: str = "matched",
    association_threshold: float | None = None,
    conditioning_estimator: Any = None,
    strata: ArrayLike | None = None,
    feature_groups: FeatureGroups | str | None = None,
    scoring: Any = None,
    loss: LossFunction | None = None,
    aggregate: str | None = None,
    n_repeats: int | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    time_ordered: bool | str = "auto",
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> ClusterResult:
    """Find the smallest clusters of features that matter, given all other features.

    Correlated features may each add nothing to the rest, and yet matter together.
    This tests clusters from the root of a dendrogram downwards, for as long as they
    are significant. See :doc:`/clusters`.

    Parameters
    ----------
    estimator : estimator
        The model, fitted unless ``cv`` is given. This and all parameters but
        ``linkage``, ``alpha`` and ``cv`` are those of
        :func:`conditional_permutation_importance`.
    X : array, DataFrame, Arrow table or sparse matrix of shape (n_samples, n_features)
        The data, as the estimator takes it.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The target.
    linkage : array-like of shape (n_features - 1, 4) or None, default=None
        A dendrogram of the features, as :func:`scipy.cluster.hierarchy.linkage` gives
        it. It must be made without y. None joins the features that predict each other
        best, in a line, a curve or by level.
    alpha : float, default=0.05
        The family-wise error rate: the chance that any cluster is wrongly significant.
    oob : bool, default=True
        Whether X and y are the training rows, and not held-out ones.
    cv : int, splitter, iterable or None, default=None
        If given, a clone of the model is fitted for each fold and judged on its
        held-out rows, as by :class:`ConditionalPermutationImportance`. ``oob`` then
        has no effect.
    conditioning : {"matched", "permimp", "party", "none"}, default="matched"
        The rule for which rows are alike.
    association_threshold : float or None, default=None
        How associated a feature must be to be conditioned on, as ``1 - p``.
    conditioning_estimator : regressor or None, default=None
        Predicts a cluster's columns from the others, in place of the built-in learner.
    strata : array-like of shape (n_samples,) or None, default=None
        A label per row. Rows are never exchanged across strata.
    feature_groups : dict, "auto" or None, default=None
        Groups that are never split. Each is one leaf of the dendrogram, in the place
        of its first column.
    scoring : str, scorer or None, default=None
        One scoring, which must have p-values.
    loss : callable or None, default=None
        In place of ``scoring``: ``loss(y_true, y_pred)`` gives a value per row.
    aggregate : {"tree", "forest"} or None, default=None
        Average the trees' losses, or take the loss of their averaged prediction.
    n_repeats : int or None, default=None
        Exchanges per cluster. None is 1 per tree, or 5 for "forest".
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the standard errors. Needs ``oob=False`` or
        ``cv``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the loss, and with ``cv`` the fits. Rows of zero weight take no part.
    time_ordered : bool or "auto", default="auto"
        Whether the rows are consecutive in time. True removes their autocorrelation
        before the test. "auto" widens the errors if the rows look like a series, and is
        True for a ``cv`` that trains on earlier rows only. False takes the order to
        mean nothing.
    n_jobs : int or None, default=None
        The number of joblib workers. It never changes the result.
    random_state : int, RandomState or None, default=None
        Seeds the exchanges, and with ``cv`` the folds and the clones.
    verbose : int, default=0
        If positive, show the progress of each level on standard error.

    Returns
    -------
    ClusterResult
        The smallest significant clusters, and every cluster that was tested.

    Warns
    -----
    ImportanceWarning
        Where a reported cluster would mislead. See :doc:`/interpretation`.

    Examples
    --------
    The blood lipid s5 scores about 0 by itself, as other lipids all but determine it.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import cluster_importance
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> cluster_importance(forest, X, y, random_state=0).clusters
    [['bmi'], ['s1', 's2', 's5'], ['bp'], ['sex']]
    """
    options = Options.pick(locals())
    check_share(alpha, "alpha")
    rows: dict = {"sample_weight": sample_weight, "strata": strata, "groups": groups}
    if cv is None:
        (study,) = study_model(estimator, X, y, [options], oob=oob, **rows)
    else:
        *_, study = Training.read(
            estimator, X, y, options, cv=cv, fit_params={}, tested_by=_NAME, **rows
        ).run()
    check_has_pvalues(study.loss, _NAME)
    context, n_features = make_context(study), len(study.features)
    tree = (
        make_linkage(context) if linkage is None else read_linkage(linkage, n_features)
    )
    return _descend(study, context, tree, alpha)


class _Test(NamedTuple):
    """The test of one cluster, as an entry of the measurement of its level."""

    adjusted: float  # the p-value, for the whole dendrogram
    result: ImportanceResult
    entry: int  # its position in the result
    marks: list[Finding]  # those of its level's findings that mark it


def _descend(
    study: Study, context: Context, linkage: np.ndarray, alpha: float
) -> ClusterResult:
    """Test the root, and then the children of each significant cluster.

    The largest clusters that do not matter are disjoint, so their shares of `alpha`
    add up to at most all of it, and no error is made before one of them is passed.
    """
    features, tests, findings = study.features, {}, []
    level = {2 * len(linkage): 0.0}  # each node with its parent's adjusted p-value
    while level:
        members = [leaves(linkage, node) for node in level]
        joined = regroup(study, join(features, members))
        at = joined.features.of_column[[features.columns[m[0]][0] for m in members]]
        given = make_context(joined).with_design_of(context)
        ((result, found, _),) = measure([joined], Request(np.sort(at)), given)
        if np.isnan(result.pvalues).any():
            raise ValueError(
                "cluster_importance needs p-values, and those need at least two "
                "held-out groups. Hold out more."
            )
        findings += [one for one in found if one.unreliable in ([], ...)]
        below: dict[int, float] = {}
        for k, (node, above) in enumerate(level.items()):
            entry, size = int(np.sum(at < at[k])), len(members[k])
            adjusted = min(
                1.0, max(above, result.pvalues[entry] * len(features) / size)
            )
            marks = [
                f for f in found if f.unreliable is not ... and at[k] in f.unreliable
            ]
            tests[node] = _Test(adjusted, result, entry, marks)
            if adjusted <= alpha:
                below |= dict.fromkeys(children(linkage, node), adjusted)
        level = below

    significant = {node for node, test in tests.items() if test.adjusted <= alpha}
    split = {node for node in tests if significant & {*children(linkage, node)}}
    # A doubt about a larger cluster is moot once a part of it is significant. One
    # about a cluster that is not significant may be why the search stopped there,
    # unless it is that the parts of a reported cluster cannot be told apart, or that
    # such a part's importance is too high.
    expected = Caveat.STRUCTURE.value, DISTANT_DONORS
    parts = {part for node in significant - split for part in children(linkage, node)}
    findings += [
        mark
        for node in sorted(tests.keys() - split)
        for mark in tests[node].marks
        if node not in parts or mark.reason not in expected
    ]
    warn_of(findings)

    def gathered(field: str) -> np.ndarray:
        return np.array([getattr(t.result, field)[t.entry] for t in tests.values()])

    return ClusterResult(
        feature_names=np.array(features.names, dtype=object),
        linkage=linkage,
        nodes=np.array(list(tests)),
        importances_mean=gathered("importances_mean"),
        standard_errors=gathered("standard_errors"),
        pvalues=gathered("pvalues"),
        pvalues_adjusted=np.array([test.adjusted for test in tests.values()]),
        is_smallest=np.isin(list(tests), list(significant - split)),
        is_reliable=gathered("is_reliable"),
        alpha=float(alpha),
        scoring=result.scoring,
        label=result.label,
    )


def make_linkage(context: Context) -> np.ndarray:
    """Cluster the features by Ward's method on the root of 1 less their dependence.

    Average linkage adds features to one cluster one by one, and each link of such a
    chain is a large cluster to measure.
    """
    n_features = len(context.visible)
    if n_features < 2:
        return np.empty((0, 4))
    distances = squareform(dependence(context), checks=False)
    np.subtract(1, distances, out=distances)
    np.sqrt(distances.clip(0, out=distances), out=distances)
    return hierarchy.linkage(distances, "ward")


def read_linkage(linkage: ArrayLike, n_features: int) -> np.ndarray:
    """Return a checked copy of the user's linkage, of shape (n_features - 1, 4)."""
    remedy = (
        f"Pass what scipy.cluster.hierarchy.linkage returns for the {n_features} "
        "features, such as linkage(X.T, 'average', 'correlation'). A group counts as "
        "one feature."
    )
    try:
        matrix = np.array(linkage, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"linkage must be a matrix, got {linkage!r}. {remedy}"
        ) from None
    if matrix.shape != (n_features - 1, 4):
        raise ValueError(
            f"linkage must have the shape {(n_features - 1, 4)}, got {matrix.shape}. "
            f"{remedy}"
        )
    children = matrix[:, :2]
    if not (
        np.array_equal(np.sort(children, axis=None), np.arange(children.size))
        and (n_features + np.arange(len(matrix)) > children.T).all()
        and np.isfinite(matrix).all()
        and (matrix >= 0).all()
    ):
        raise ValueError(f"linkage does not describe a tree. {remedy}")
    return matrix
