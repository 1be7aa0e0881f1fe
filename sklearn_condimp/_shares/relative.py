"""Shares of a model's held-out R², from its projections on subsets of the features."""

from typing import Any

import numpy as np

from .._data.containers import take_rows
from .._data.features import FeatureGroups, list_names
from .._data.target import Target
from .._diagnostics.diagnose import check_rows
from .._holdout.choose import held_out, out_of_bag
from .._holdout.study import Study
from .._inputs.checks import check_data, check_estimator
from .._inputs.options import Options, draw_seed
from .._method import with_auto_groups
from .._runtime.findings import warn_of
from .._runtime.parallel import one_blas_thread
from .checks import check_explains, check_size, choose_scoring, shortfall
from .copies import Copies
from .game import Bootstrap, Game
from .members import held_out_members, out_of_bag_members, visible_table
from .profiles import predict, with_profiles
from .projection import Projection
from .proportional import proportional_values
from .result import ShareResult
from .shapley import shapley_values

_METHODS = {"shapley": shapley_values, "proportional": proportional_values}
# Trees to project. With the fewest, a row still has about nine. Where there are few
# subsets, or rows that are seldom out-of-bag, more are worth their time.
_MIN_MEMBERS, _MAX_MEMBERS = 24, 96
_PROJECTIONS = 6144  # trees times subsets: the fewest trees from eight features on
_HELD_OUT = "pass held-out rows with oob=False"
_NO_LOSS = (
    "Shares are of the squared error alone, so for loss= or a scorer call "
    "conditional_permutation_importance."
)


def relative_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    method: str = "shapley",
    feature_groups: FeatureGroups | str | None = None,
    oob: bool = True,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> ShareResult:
    """Divide a fitted model's held-out R² among its features.

    What correlated features explain together is shared out, so the shares add up to
    the R², or to a classifier's Brier skill. See :doc:`/shares`.

    Parameters
    ----------
    estimator : fitted estimator
        A RandomForest, ExtraTrees or Bagging of trees, alone or inside a Pipeline, a
        fitted search, a FrozenEstimator or a TransformedTargetRegressor. With
        ``oob=False``, any regressor, any classifier with ``predict_proba``, or a
        Booster of LightGBM or XGBoost. It then predicts 8 mixed rows for each row and
        feature. It is never refitted or changed.
    X : array, DataFrame, Arrow table or sparse matrix of shape (n_samples, n_features)
        The data, as the estimator takes it. Shares are by its columns. A column that a
        Pipeline drops gets 0.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The target. Of several, the mean R² is divided.
    method : {"shapley", "proportional"}, default="shapley"
        "shapley" generalises LMG: a proxy gets a part of what it stands in for. It
        takes at most 60 features or groups. "proportional" generalises PMVD: a pure
        proxy gets 0. It takes at most 30. Beyond 10, subsets are sampled.
    feature_groups : dict, "auto" or None, default=None
        ``{name: [features]}``. A group is known or unknown as a whole, and gets one
        share. "auto" joins near-copies: see :doc:`/clusters`.
    oob : bool, default=True
        If True, X and y are the training rows in their order, and each tree is judged
        on the rows of which it saw no copy. If False, they are held-out rows.
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the intervals. Needs ``oob=False``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the rows. Those of zero weight take no part.
    n_jobs : int or None, default=None
        The number of threads, as in joblib. It does not change the result.
    random_state : int, RandomState or None, default=None
        Seeds the projections, the sample of subsets and the bootstrap.
    verbose : int, default=0
        If positive, print the progress and the time left.

    Returns
    -------
    ShareResult
        One entry per feature or group, in input order.

    Raises
    ------
    ValueError
        If the model does no better than a constant, so that there is nothing to share.

    Warns
    -----
    ImportanceWarning
        If the model has seen the rows, or they are too few to reproduce it from.

    See Also
    --------
    conditional_permutation_importance : What a feature adds to all the others.
    sklearn_condimp.linear.relative_importance : The same for a linear regression.

    Examples
    --------
    Shoe size shares in what age explains, but is a pure proxy for it.

    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import relative_importance
    >>> from sklearn_condimp.datasets import make_reading_skills
    >>> X, y = make_reading_skills(1000, as_frame=True, random_state=0)
    >>> forest = RandomForestRegressor(50, random_state=0).fit(X, y)
    >>> relative_importance(forest, X, y, random_state=0).importances_mean.round(1)
    array([0.1, 0.5, 0.3])
    >>> result = relative_importance(forest, X, y, method="proportional")
    >>> result.importances_mean.round(2)[-1].item()
    0.0
    """
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(
            f"method must be one of {list_names(_METHODS)}, got {method!r}. They "
            "generalise 'lmg' and 'pmvd' of linear.relative_importance."
        )
    options = Options(
        scoring=choose_scoring(estimator, y),
        feature_groups=feature_groups,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    study = _make_study(
        estimator, X, y, options, oob, sample_weight=sample_weight, groups=groups
    )
    check_size(study, method)
    warn_of(study.findings)
    rng = np.random.default_rng(study.seed)
    score_name = "Brier skill" if study.target.classes else "R²"
    with one_blas_thread():
        game, r2, missed = _make_game(study, rng)
        total = game(game.full)
        check_explains(r2[0], total[0], score_name)
        warn_of(shortfall(r2, total, missed, score_name))
        values = _METHODS[method](game, rng)
        unique_fractions = game.unique_fractions(values[:, 0])
        game.expect(0)

    # Of a weak signal, a replicate may explain nothing, and then has no proportions.
    values = np.where(values.sum(axis=0) > 0, values, values[:, :1])
    # The projection on all features scores near the model, but not the same.
    visible = study.folds[0].model.visible
    shares = np.zeros((len(study.features), len(r2)))
    shares[visible] = r2 * values / values.sum(axis=0)
    unique = np.zeros(len(study.features))
    unique[visible] = r2[0] * unique_fractions
    return ShareResult(
        feature_names=np.array(study.features.names, dtype=object),
        importances_mean=shares[:, 0].copy(),
        unique=unique,
        method=method,
        r2=float(r2[0]),
        score_name=score_name,
        n_subsets=game.n_evaluated,
        bootstrap_importances=shares[:, 1:].copy(),
    )


def _make_study(
    estimator: Any, X: Any, y: Any, options: Options, oob: bool, **rows: Any
) -> Study:
    """As `study_model`, with advice that suits a function without cv= or loss=."""
    model = check_estimator(estimator, options.scoring, oob)
    data = check_data(estimator, X, y, options, **rows)
    seed = draw_seed(options.random_state)
    try:
        if oob:
            study = out_of_bag(model, data, options, seed, _HELD_OUT)
        else:
            study = held_out(model, data, options, seed)
    except ValueError as error:
        if "loss=" not in str(error):
            raise
        raise ValueError(f"{error} {_NO_LOSS}") from None
    return with_auto_groups(check_rows([study]))[0]


def _make_game(
    study: Study, rng: np.random.Generator
) -> tuple[Game, np.ndarray, float]:
    """v(S) over the visible features, and the draws of the model's own R².

    With them, the part of the predictions that the projection is known to miss.
    """
    model, target = study.folds[0].model, study.loss.target
    table, feature_of = visible_table(study)
    copies, n_columns = Copies(table, feature_of), len(feature_of)
    units = np.arange(len(study.weights)) if study.subjects is None else study.subjects
    units = np.unique(units, return_inverse=True)[1]
    n_members = min(max(_PROJECTIONS >> len(model.visible), _MIN_MEMBERS), _MAX_MEMBERS)
    if study.is_out_of_bag:
        n_members = _MAX_MEMBERS if study.is_uneven else n_members
        members, predictions = out_of_bag_members(study, table, n_members)
    else:
        # A copy, since a step with copy=False would write into the caller's table.
        predictions = predict(study, take_rows(model.inputs.X, np.arange(len(units))))
        table, feature_of = with_profiles(study, table, feature_of, predictions, rng)
        members = held_out_members(table, predictions, units, n_members, rng)

    weights = study.weights / study.weights.max()
    judged_weights = weights * (study.coverage > 0)
    columns, centre, scale = _standard_units(target, judged_weights)
    y = (target.values[:, columns] - centre) / scale
    predictions = (predictions[:, columns] - centre) / scale
    members = [
        member._replace(values=(member.values[:, columns] - centre) / scale)
        for member in members
    ]
    n_profiles = len(feature_of) - n_columns
    projection = Projection(
        table, feature_of, n_profiles, members, y, weights, study.seed
    )
    bootstrap, squares = Bootstrap(units, rng), (y**2).sum(axis=1)
    # The few trees that are projected may leave out rows that the whole forest judges.
    null = bootstrap.total(projection.weights * squares)
    game = Game(
        lambda known: (
            1 - bootstrap.total(projection.losses(copies.implied(known))) / null
        ),
        len(model.visible),
        study.options.n_jobs,
        study.options.verbose,
        lambda: projection.resolution() / null[0],
        copies.originals,
    )
    lost = bootstrap.total(judged_weights * ((predictions - y) ** 2).sum(axis=1))
    r2 = 1 - lost / bootstrap.total(judged_weights * squares)
    # Out-of-bag predictions come from other trees for each row, so they hold noise.
    return game, r2, 0.0 if study.is_out_of_bag else projection.missed(predictions)


def _standard_units(
    target: Target, weights: np.ndarray
) -> tuple[slice, np.ndarray, np.ndarray]:
    """The columns of y that are needed, with a centre and a scale for each.

    Every output gets the same sum of squares, so the joint R² is the mean of theirs.
    """
    judged = target.values[weights > 0]
    spans = np.ptp(judged, axis=0).reshape(-1, target.n_classes).max(axis=1)
    if not spans.all():
        raise ValueError(
            "y, or one of its columns, is constant on the judged rows, so there is "
            "nothing to explain. Use rows where it varies."
        )
    centre = np.average(target.values, axis=0, weights=weights)
    spans = np.repeat(spans, target.n_classes)  # they keep the squares from overflowing
    variances = np.average(((target.values - centre) / spans) ** 2, 0, weights)
    by_output = variances.reshape(-1, target.n_classes).sum(axis=1)
    scale = spans * np.repeat(np.sqrt(by_output), target.n_classes)
    # Of two classes, one's errors mirror the other's.
    columns = slice(1, None, 2) if target.n_classes == 2 else slice(None)
    return columns, centre[columns], scale[columns]
