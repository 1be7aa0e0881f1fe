"""Meinshausen's (2008) hierarchical test, on the conditional importance of groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._conditioning.dependence import dependence
from .._conditioning.sampler import Context
from .._data.features import FeatureGroups, Groups, join
from .._estimator.checks import check_has_pvalues
from .._estimator.training import Training
from .._holdout.context import make_context
from .._holdout.study import Study, regroup
from .._inputs.options import Options, Request, check_share
from .._losses import LossFunction
from .._method import Measurement, measure, study_model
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
    rows: dict[str, Any] = {
        "sample_weight": sample_weight,
        "strata": strata,
        "groups": groups,
    }
    if cv is None:
        (study,) = study_model(estimator, X, y, [options], oob=oob, **rows)
    else:
        *_, study = Training.read(
            estimator, X, y, options, cv=cv, fit_params={}, tested_by=_NAME, **rows
        ).run()
    check_has_pvalues(study.loss, _NAME)
    context, names = make_context(study), study.features.names
    tree = (
        make_linkage(context) if linkage is None else read_linkage(linkage, len(names))
    )
    tests = _descend(study, context, tree, alpha)
    significant = {test.node for test in tests if test.adjusted <= alpha}
    is_smallest = [
        test.node in significant and significant.isdisjoint(children(tree, test.node))
        for test in tests
    ]
    # A doubt about a larger cluster is moot once a part of it is significant. One
    # about a cluster that is not significant may be why the search stopped there.
    warn_of(
        finding
        for test, is_reported in zip(tests, is_smallest, strict=True)
        for finding in test.findings(is_reported or test.node not in significant)
    )
    root = tests[0].result

    def gathered(field: str) -> np.ndarray:
        return np.array([getattr(test.result, field)[test.at] for test in tests])

    return ClusterResult(
        feature_names=np.array(names, dtype=object),
        linkage=tree,
        nodes=np.array([test.node for test in tests]),
        importances_mean=gathered("importances_mean"),
        standard_errors=gathered("standard_errors"),
        pvalues=gathered("pvalues"),
        pvalues_adjusted=np.array([test.adjusted for test in tests]),
        is_smallest=np.array(is_smallest),
        is_reliable=gathered("is_reliable"),
        alpha=float(alpha),
        scoring=root.scoring,
        label=root.label,
    )


@dataclass(frozen=True)
class _Test:
    node: int
    adjusted: float  # the p-value, for the whole dendrogram
    result: ImportanceResult  # of its level
    at: int  # its position in that
    feature: int  # its position in the findings
    level_findings: list[Finding]

    def findings(self, is_shown: bool) -> list[Finding]:
        """Those about the whole table, and perhaps those about this cluster."""
        return [
            finding
            for finding in self.level_findings
            if not isinstance(finding.unreliable, list)
            or not finding.unreliable
            or (is_shown and self.feature in finding.unreliable)
        ]


def _descend(
    study: Study, context: Context, linkage: np.ndarray, alpha: float
) -> list[_Test]:
    """Test the root, and then the children of each significant cluster.

    The largest clusters that do not matter are disjoint, so their shares of `alpha`
    add up to at most all of it, and no error is made before one of them is passed.
    """
    n_features, tests = len(linkage) + 1, []
    level = {2 * len(linkage): 0.0}  # each node with its parent's adjusted p-value
    while level:
        members = [leaves(linkage, node) for node in level]
        (result, findings, *_), features = _measure_groups(study, context, members)
        entries = np.argsort(np.argsort(features))  # in the result, which has no others
        if np.isnan(result.pvalues).any():
            raise ValueError(
                "cluster_importance needs p-values, and those need at least two "
                "held-out groups. Hold out more."
            )
        below: dict[int, float] = {}
        for k, (node, above) in enumerate(level.items()):
            at, size = entries[k], len(members[k])
            adjusted = min(1.0, max(above, result.pvalues[at] * n_features / size))
            tests.append(_Test(node, adjusted, result, at, features[k], findings))
            if adjusted <= alpha:
                below |= dict.fromkeys(children(linkage, node), adjusted)
        level = below
    return tests


def _measure_groups(
    study: Study, context: Context, groups: Groups
) -> tuple[Measurement, np.ndarray]:
    """Each group given all features outside it, and its position among those."""
    features = join(study.features, groups)
    positions = features.of_column[[study.features.columns[g[0]][0] for g in groups]]
    joined = regroup(study, features)
    context = make_context(joined).with_design_of(context)
    return measure([joined], Request(np.sort(positions)), context)[0], positions


def make_linkage(context: Context) -> np.ndarray:
    """Ward's linkage on the root of 1 less the dependence of two features.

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
    """A checked copy of the user's."""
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
