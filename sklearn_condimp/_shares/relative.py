"""Shares of a model's held-out R², from its projections on subsets of the features."""

from typing import Any

import numpy as np

from .._data.containers import take_rows
from .._data.features import FeatureGroups, list_names
from .._data.target import Target
from .._diagnostics.diagnose import check_rows
from .._diagnostics.fit import extreme_units
from .._holdout.choose import held_out, out_of_bag
from .._holdout.study import Study
from .._inputs.checks import check_data, check_estimator
from .._inputs.options import Options, draw_seed
from .._method import with_auto_groups
from .._runtime.exceptions import warn_of
from .._runtime.parallel import one_blas_thread
from .checks import check_explains, check_size, choose_scoring, crowding, shortfall
from .game import Bootstrap, Game, pool_weak_features
from .members import (
    held_out_members,
    out_of_bag_members,
    predict,
    prior_correction,
    visible_table,
    with_odds,
    with_profiles,
)
from .projection import Copies, Projection
from .result import ShareResult
from .values import proportional_values, shapley_values

_METHODS = {"shapley": shapley_values, "proportional": proportional_values}
# A subset must fit one integer. The proportional value's screen grows with the square.
_MAX_PLAYERS = {"shapley": 60, "proportional": 30}
# Trees to project. With the fewest, over nine rows in ten have the two that show
# their variance. Up to four times as many are worth their time on few subsets.
_MIN_MEMBERS, _MAX_MEMBERS = 12, 96
_FEW_SUBSETS = 64  # so the most trees serve six features, and the fewest eight
# Trees times rows. The trees' noise averages out over the rows, so from 5,000 rows on
# fewer trees do as well.
_MEMBER_ROWS = 480_000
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
    the R², or to a classifier's Brier skill. Probabilities that class weights have
    shifted are first calibrated. See :doc:`/shares`.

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
        "shapley" generalises LMG: a proxy gets a part of what it stands in for.
        "proportional" generalises PMVD: a pure proxy gets 0. Beyond 10 features or
        groups, subsets are sampled. Beyond 60, or 30 for "proportional", those that
        explain nothing clear are taken as one.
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
        If the model has seen the rows, if they are too few to reproduce it from, or
        if a column's units are too small for the trees to split on.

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
    check_size(study)
    warn_of(study.findings + extreme_units(study))
    rng = np.random.default_rng(study.seed)
    visible = study.folds[0].model.visible
    with one_blas_thread():
        value = _ValueFunction(study, rng)
        r2, score_name = value.model_r2, value.score_name
        total = value(np.ones(len(visible), dtype=bool))
        total -= value(np.zeros(len(visible), dtype=bool))
        check_explains(r2[0], total[0], score_name)
        # Out-of-bag predictions come from other trees for each row, so they hold noise.
        missed = 0.0 if study.is_out_of_bag else value.projection.missed()
        warn_of(shortfall(r2, total, missed, score_name))
        shares = np.zeros((len(study.features), len(r2)))
        unique = np.zeros(len(study.features))
        shares[visible], unique[visible], n_subsets = _divide(value, method, study, rng)

    # The projection on all features scores near the model, but not the same.
    shares, unique = r2 * shares, r2[0] * unique
    return ShareResult(
        feature_names=np.array(study.features.names, dtype=object),
        importances_mean=shares[:, 0].copy(),
        unique=unique,
        method=method,
        r2=float(r2[0]),
        score_name=score_name,
        n_subsets=n_subsets,
        bootstrap_importances=shares[:, 1:].copy(),
    )


def _make_study(
    estimator: Any, X: Any, y: Any, options: Options, oob: bool, **rows: Any
) -> Study:
    """Act as `study_model`, with advice that suits a function without cv= or loss=."""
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


class _ValueFunction:
    """v(S): a call maps a mask of the visible features to the draws of their R²."""

    def __init__(self, study: Study, rng: np.random.Generator) -> None:
        target, weights = study.loss.target, study.weights / study.weights.max()
        is_predicted = study.coverage > 0
        judged_weights = weights * is_predicted
        units = np.arange(len(weights)) if study.subjects is None else study.subjects
        units = np.unique(units, return_inverse=True)[1]
        table, feature_of = visible_table(study)
        self.copies = Copies(table, feature_of)
        if study.is_out_of_bag:
            members, predictions = out_of_bag_members(study, table, _n_members(study))
        else:
            # A copy, since a step with copy=False would write into the caller's table.
            X = take_rows(study.folds[0].model.inputs.X, np.arange(len(units)))
            predictions = predict(study, X)
            table, feature_of = with_profiles(
                study, table, feature_of, predictions, rng
            )
            members = held_out_members(
                table, predictions, units, _n_members(study), rng
            )

        columns, centre, scale = _standard_units(target, judged_weights)
        self.score_name, odds = "R²", None
        if target.classes:
            odds = prior_correction(predictions, target, judged_weights, units)
            self.score_name = (
                "Brier skill" if odds is None else "calibrated Brier skill"
            )

        def standard(values: np.ndarray) -> np.ndarray:
            if odds is not None:
                values = with_odds(values, odds, target.n_classes)
            return (values[:, columns] - centre) / scale

        y = (target.values[:, columns] - centre) / scale
        predictions = standard(predictions)
        members = [m._replace(values=standard(m.values)) for m in members]
        self.projection = Projection(
            table,
            feature_of,
            members,
            y,
            predictions,
            is_predicted,
            weights,
            units.max() + 1,
            study.seed,
        )
        self._bootstrap, squares = Bootstrap(units, rng), (y**2).sum(axis=1)
        total, errors = self._bootstrap.total, ((predictions - y) ** 2).sum(axis=1)
        # The few trees that are projected may leave out rows that the forest judges.
        self._null = total(self.projection.weights * squares)
        self.model_r2 = 1 - total(judged_weights * errors) / total(
            judged_weights * squares
        )

    def __call__(self, known: np.ndarray) -> np.ndarray:
        losses = self.projection.losses(self.copies.implied(known))
        return 1 - self._bootstrap.total(losses) / self._null

    def resolution(self) -> float:
        """Return the largest gap between two values that may be due to chance."""
        return self.projection.resolution() / self._null[0]


def _n_members(study: Study) -> int:
    """Return the number of trees to project."""
    if study.is_out_of_bag and study.is_uneven:
        return _MAX_MEMBERS  # some rows are seldom out-of-bag
    most = min(max(_MEMBER_ROWS // len(study.weights), 4 * _MIN_MEMBERS), _MAX_MEMBERS)
    affordable = most * _FEW_SUBSETS >> len(study.folds[0].model.visible)
    return min(max(affordable, most // 4), most)


def _divide(
    value: _ValueFunction, method: str, study: Study, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int]:
    """Divide the total among the visible features.

    Return their fractions (n_features, n_draws), their unique fractions (n_features,),
    and the number of subsets from which those come.
    """
    originals, options = value.copies.originals, study.options
    n_features, limit = len(originals), _MAX_PLAYERS[method]
    player_of, parts = np.arange(n_features), np.ones((n_features, 1))
    if n_features > limit:
        player_of, parts = pool_weak_features(value, n_features, limit, options.n_jobs)
    # A copy of a pooled feature is a player in its own right.
    first = np.unique(player_of, return_index=True)[1]
    is_alone = np.bincount(player_of)[player_of] == 1
    originals = np.where(
        is_alone & is_alone[originals], player_of[originals], player_of
    )
    game = Game(
        lambda known: value(known[player_of]),
        len(first),
        options.n_jobs,
        options.verbose,
        value.resolution,
        originals[first],
    )
    values = _METHODS[method](game, rng)
    unique = game.unique_fractions(values[:, 0])
    game.expect(0)
    # Of a weak signal, a replicate may explain nothing, and then has no proportions.
    values = np.where(values.sum(axis=0) > 0, values, values[:, :1])
    fractions = (values / values.sum(axis=0))[player_of] * parts
    warn_of(crowding(fractions[~is_alone].sum(axis=0), int(np.sum(~is_alone))))
    return fractions, unique[player_of] * parts[:, 0], game.n_evaluated


def _standard_units(
    target: Target, weights: np.ndarray
) -> tuple[slice, np.ndarray, np.ndarray]:
    """Return the columns of y that are needed, with a centre and a scale for each.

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
