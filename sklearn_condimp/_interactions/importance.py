"""The pairs of features that interact, and how much a fitted model relies on each."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.dataset import Dataset
from .._data.features import Key, check_positions, list_names
from .._diagnostics.fit import worse_than_constant
from .._holdout.context import make_context
from .._holdout.study import Study
from .._inference.errors import Units
from .._inference.estimates import Estimates
from .._inference.independence import NOTABLE
from .._inputs.checks import check_data, check_estimator
from .._inputs.options import Options
from .._losses import Loss
from .._method import study_model
from .._models.estimators import task_of
from .._models.objectives import gives_probabilities
from .._models.response import offers
from .._regression.solver import spread, standardize
from .._runtime.exceptions import warn_of
from .._runtime.parallel import Progress, in_threads, one_blas_thread, workers_for
from .additive import Outcome
from .effects import contrast, curves
from .reliance import Predictions, Surrogate, importance
from .result import InteractionResult, pair_name
from .search import MAX_LEADING, Search
from .terms import Pair, PairTerms

MAX_PAIRS = 100  # that may be named; each costs several regressions
_N_REPORTED = 10  # pairs that the search reports: more than it keeps, and a short table
_MIN_ROWS = 30  # for two curves, a product and an error
_MIN_CLASS = 10  # rows; the usual least for one term of a logistic regression
_MIN_GROUPS = 5  # fewer tell next to nothing of a variance between them
# A class's variance is greatest at even odds, where the rarer of two has half the rows.
_ROWS_PER_EVENT = 2


class _Task(NamedTuple):
    """One regression: of a number, or of one class against the reference."""

    outcome: Outcome
    classes: tuple[int, int] | None
    unit: float
    scale: str


def interaction_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    pairs: Iterable[Sequence[Key]] | None = None,
    oob: bool = True,
    scoring: str | Callable[..., float] | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> InteractionResult:
    """Find the pairs of features in which the effect of one depends on the other.

    Each pair is tested given a curve in every feature and given the other leading
    pairs. Its importance is the loss that the model suffers without the pair's joint
    part. For a classifier, effects are meant to add up in the log-odds. See
    :doc:`/interactions`.

    Parameters
    ----------
    estimator : fitted estimator
        A regressor, or a classifier with ``predict_proba``, of one target. It is taken
        as by :func:`conditional_permutation_importance`, and is never refitted.
    X : array, DataFrame, Arrow table or sparse matrix of shape (n_samples, n_features)
        The data, as the estimator takes it.
    y : array-like of shape (n_samples,)
        The target.
    pairs : list of pairs or None, default=None
        Up to 100 pairs of features, by name or position, such as ``[("age", "sex")]``.
        None reports the ten that the table and the model's predictions suggest most.
    oob : bool, default=True
        If True, X and y are the training rows of a forest, in their order. If False,
        they are held-out rows.
    scoring : str, scorer or None, default=None
        What the importances are in. None is the squared error, or for a classifier the
        Brier score. The tests and the estimates do not depend on it.
    groups : array-like of shape (n_samples,) or None, default=None
        A subject per row: the unit of the standard errors. Needs ``oob=False``.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weighs the loss and the regressions. Rows of zero weight take no part.
    n_jobs : int or None, default=None
        The number of threads that share out the pairs. It never changes the result.
    random_state : int, RandomState or None, default=None
        Accepted as by the other functions. Nothing is drawn, so it has no effect.
    verbose : int, default=0
        If positive, show progress and the time left on standard error.

    Returns
    -------
    InteractionResult
        Each pair's importance, estimate and p-values.

    Warns
    -----
    ImportanceWarning
        Where the rows would make the importances mislead. See :doc:`/interpretation`.

    Examples
    --------
    Friedman's first function has one interaction.

    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn_condimp import interaction_importance
    >>> X, y = make_friedman1(500, noise=1, random_state=0)
    >>> forest = RandomForestRegressor(30, random_state=0).fit(X, y)
    >>> interaction_importance(forest, X, y).significant()
    [('x0', 'x1')]
    """
    options = Options.pick(locals())
    if _check_model(check_estimator(estimator, scoring, oob)) and scoring is None:
        options = Options.pick(locals() | {"scoring": "neg_brier_score"})
    rows: dict[str, Any] = {"sample_weight": sample_weight, "groups": groups}
    named = _read_pairs(pairs, check_data(estimator, X, y, options, **rows))
    (study,) = study_model(estimator, X, y, [options], oob=oob, **rows)
    _check_study(study)
    predictions, nothing = Predictions.of(study), np.zeros(1)
    judged = Estimates({}, nothing, predictions.mean, predictions.counts, nothing, None)
    study = replace(study, findings=study.findings + worse_than_constant(study, judged))
    with one_blas_thread():
        result = _measure(study, predictions, named)
    warn_of(study.findings)
    return result


def _measure(
    study: Study, predictions: Predictions, named: list[Pair] | None
) -> InteractionResult:
    """Search the table for each outcome, and then judge the pairs one by one."""
    context, names, loss = make_context(study), study.features.names, study.loss
    assert isinstance(loss, Loss)
    wanted = sorted({j for pair in named or [] for j in pair})
    if dropped := [names[j] for j in wanted if not context.visible[j]]:
        raise ValueError(
            f"pairs names {list_names(dropped)}, which the Pipeline drops before the "
            "model. Name features that the model is given."
        )
    given = np.flatnonzero(context.visible[context.feature_of])
    tasks, n_informative = _tasks(study, tuple(context.design.factors(given)))
    y = loss.target.values[:, loss.target.outputs]
    terms = PairTerms.of(study.data, context, y, n_informative, wanted)
    if void := [names[j] for j in wanted if j not in terms.sides]:
        raise ValueError(
            f"pairs names {list_names(void)}: a feature that is constant, or whose "
            "levels hardly repeat, has no interaction to estimate. Leave it out."
        )
    searches = [Search.of(terms, task.outcome) for task in tasks]
    surrogates = [
        Surrogate.of(search, predictions, study.weights, task.classes)
        for search, task in zip(searches, tasks, strict=True)
    ]
    if not (pairs := named or _suggest(surrogates)):
        raise ValueError(
            "X has no pair of features that vary apart from each other, so there is no "
            "interaction to estimate. Pass more features or more rows."
        )
    weights = loss.row_weights(study.weights * (predictions.counts > 0))
    units = Units(weights / weights.sum(), context.subject_partition)
    doubts = [one.reason for one in study.findings if one.unreliable is ...]
    if any(search.additive.is_separated for search in searches):
        doubts.append("the classes hardly overlap, so the log-odds are unknown")
    n_candidates = len(named) if named else terms.n_possible
    progress = Progress(len(pairs), study.options.verbose)

    def judge(ordered: Pair) -> dict[str, Any]:
        pair = min(ordered), max(ordered)
        verdicts = [search.test(pair) for search in searches]
        k = min(range(len(tasks)), key=lambda k: verdicts[k].pvalue)
        verdict, task = verdicts[k], tasks[k]
        # Bonferroni's bound shows that the pair or one like it acts. That it is this
        # one takes a test against each rival. All must pass, so they share no level.
        pvalue = min(len(tasks) * verdict.against_rival, 1)
        screened = len(tasks) * verdict.pvalue * n_candidates
        reason = doubts[0] if doubts else ""
        if verdict.is_determined:
            reason = "the other terms determine it"
        elif verdict.rival and screened < NOTABLE <= pvalue:
            reason = "cannot be told from " + pair_name(
                *(names[j] for j in verdict.rival)
            )
        elif len(searches[k].leading) == MAX_LEADING and screened < NOTABLE:
            reason = reason or "more pairs interact than are adjusted for"
        parts = {
            one.classes[0] if one.classes else 0: surrogate.joint_part(pair)
            for one, surrogate in zip(tasks, surrogates, strict=True)
        }
        numbers, levels = contrast(terms, pair, verdict, task.unit)
        drawn = curves(terms, pair, verdict, task.unit)
        rise = importance(study, predictions, parts, units)
        adjusted = min(max(screened, pvalue), 1)
        if adjusted > NOTABLE:  # the interval does not overrule the test
            rise[1] = np.minimum(rise[1], 0)
        progress.advance(1)
        return {
            "importance": rise,
            "estimate": numbers * (np.nan if verdict.is_determined else 1),
            "contrast": ", ".join(
                filter(None, levels[:: 1 if pair == ordered else -1])
            ),
            "scale": task.scale,
            "pvalue": pvalue,
            "adjusted": adjusted,
            "reason": reason,
            "curves": {
                (names[a], names[b]): one | {"scale": task.scale}
                for (a, b), one in zip([pair, pair[::-1]], drawn, strict=True)
            },
        }

    found = in_threads(judge, pairs, workers_for(study.options.n_jobs, len(weights)))
    order = np.arange(len(pairs))
    if not named:
        keys = [(-one["importance"][0], one["adjusted"]) for one in found]
        order = np.lexsort(np.transpose(keys))

    def gathered(key: str, dtype: type = float) -> np.ndarray:
        return np.array([found[k][key] for k in order], dtype=dtype)

    first, second = np.array(names, dtype=object)[np.array(pairs)[order].T]
    return InteractionResult(
        first=first,
        second=second,
        importances_mean=gathered("importance")[:, 0],
        importance_intervals=gathered("importance")[:, 1:],
        estimates=gathered("estimate")[:, 0],
        estimate_intervals=gathered("estimate")[:, 1:],
        contrasts=gathered("contrast", object),
        scales=gathered("scale", object),
        pvalues=gathered("pvalue"),
        pvalues_adjusted=gathered("adjusted"),
        is_reliable=gathered("reason", object) == "",
        reasons=gathered("reason", object),
        n_candidates=n_candidates,
        scoring=loss.name,
        curves={key: curve for one in found for key, curve in one["curves"].items()},
    )


def _suggest(surrogates: list[Surrogate]) -> list[Pair]:
    """Return the leading pairs, and then by turns the model's next and the table's."""
    leading = [pair for one in surrogates for pair in one.search.leading]
    rankings = [
        one.search.screen.ranking(fit)
        for one in surrogates
        for fit in (one.full, one.search.full)
    ]
    others = filter(None, chain.from_iterable(zip_longest(*rankings)))
    size = max(_N_REPORTED, len(set(leading)))
    return list(dict.fromkeys(chain(leading, others)))[:size]


def _tasks(study: Study, factors: tuple) -> tuple[list[_Task], int]:
    """Return the regressions, and the number of rows that sets the size of each."""
    target, weights = study.loss.target, study.weights / study.weights.mean()
    values = target.values
    if not target.classes:
        if not np.ptp(values):
            raise ValueError("y is constant, so nothing acts on it. Pass other rows.")
        outcome = Outcome(standardize(values[:, 0]), weights, False, factors)
        name = getattr(study.data.y, "name", None)
        scale = name if name and isinstance(name, str) else "y"
        return [_Task(outcome, None, float(spread(values)[0]), scale)], len(values)
    counts, labels = values.sum(axis=0), target.classes[0]
    present = np.flatnonzero(counts >= _MIN_CLASS).tolist()
    if len(present) < 2:
        raise ValueError(
            f"interaction_importance needs two classes of {_MIN_CLASS} rows or more, "
            f"but y has {len(present)}. Pass more rows, or merge classes."
        )
    # Among the rows of two classes, a softmax of sums is a logistic curve of a sum. One
    # class against all others is not, and would show interactions that are not there.
    reference = 0 if len(labels) == 2 else int(counts.argmax())
    tasks = []
    for k in [k for k in present if k != reference]:
        own = weights * (values[:, k] + values[:, reference])
        outcome = Outcome(values[:, k], own / own[own > 0].mean(), True)
        scale = f"log-odds of {labels[k]} vs {labels[reference]}"
        tasks.append(_Task(outcome, (k, reference), 1.0, scale))
    return tasks, int(_ROWS_PER_EVENT * np.sort(counts)[-2])


def _check_model(model: Any) -> bool:
    """Refuse a model without a scale for effects, and tell if it classifies."""
    if (task := task_of(model)) not in ("regressor", "classifier"):
        raise ValueError(
            "interaction_importance needs a regressor or a classifier, as only there "
            "is it known on which scale effects add up. For survival times, fit a "
            "classifier of the event by a fixed time."
        )
    if task == "classifier" and not (
        offers(model, "probabilities") and gives_probabilities(model)
    ):
        raise ValueError(
            "A classifier's interactions are in the log-odds, which need "
            "predict_proba. Wrap the model in CalibratedClassifierCV."
        )
    return task == "classifier"


def _check_study(study: Study) -> None:
    """Refuse a target, a scorer or rows for which there is no answer."""
    target = study.loss.target
    if (len(target.classes) or target.values.shape[1]) > 1 or target.is_survival:
        raise ValueError(
            "interaction_importance takes one target, but y has several columns. Fit a "
            "model for each."
        )
    if not isinstance(study.loss, Loss):
        raise ValueError(
            "This scorer reads X or the model, so it cannot judge predictions without "
            "a pair's joint part. Use a scorer made with sklearn.metrics.make_scorer."
        )
    if (n_rows := len(study.weights)) < _MIN_ROWS:
        raise ValueError(
            f"interaction_importance needs {_MIN_ROWS} rows with weight to tell a "
            f"product from two curves, but X has {n_rows}. Pass more rows."
        )
    if study.data.groups is not None:
        n_groups = len(np.unique(study.data.groups[study.data.rows]))
        if n_groups < _MIN_GROUPS:
            raise ValueError(
                f"interaction_importance needs {_MIN_GROUPS} groups for a standard "
                f"error, but groups has {n_groups}. Hold out more."
            )


def _read_pairs(pairs: Any, data: Dataset) -> list[Pair] | None:
    """Return the positions of the pairs that the user has named, in their order."""
    if pairs is None:
        return None
    form = "pairs must be a list of pairs of features, such as [('age', 'sex')]"
    if isinstance(pairs, str | Mapping) or not isinstance(pairs, Iterable):
        raise TypeError(f"{form}, got {pairs!r}.")
    if not (pairs := list(islice(pairs, MAX_PAIRS + 1))):
        raise ValueError("pairs is empty. Name at least one, or pass None to search.")
    if len(pairs) > MAX_PAIRS:
        raise ValueError(
            f"pairs takes at most {MAX_PAIRS} pairs. Name fewer, or None to search."
        )
    found: list[Pair] = []
    for pair in pairs:
        if isinstance(pair, str) or not isinstance(pair, Collection) or len(pair) != 2:
            raise TypeError(f"{form}, but it holds {pair!r}.")
        check_positions(data.X, {"pairs": pair})
        (a,), (b,) = (data.features.find([key], "pairs") for key in pair)
        names = data.features.names
        if a == b:
            raise ValueError(
                f"pairs pairs {names[a]!r} with itself. Name two features: the curve "
                "of one is in conditional_permutation_importance(...).effects."
            )
        if (a, b) in found or (b, a) in found:
            raise ValueError(
                f"pairs repeats {pair_name(names[a], names[b])!r}. List each pair once."
            )
        found.append((a, b))
    return found
