"""From a study to the trees that are projected, and the model's own predictions."""

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from .._core.records import Nodes
from .._data.containers import Container, stack_exchanges
from .._data.dataset import Partition
from .._data.table import Table, kernel_layout
from .._data.target import Target
from .._holdout.study import Study
from .._inference.errors import Units
from .._models.pipeline import chain_sources
from .._models.response import Response, respond
from .._models.trees import Tree
from .trend import Member

_N_FOLDS = 3  # so a tree has about as many donors among held-out rows as in a bag
# A guide only proposes cuts, for which these are enough rows and small enough leaves.
_GUIDE_ROWS, _GUIDE_LEAF = 10_000, 3
# The rows that take each value. They differ, and so show the feature's interactions.
_N_HOSTS = 8
# A profile is kept as its principal components: so many at most, each with this much
# of the predictions' variance. Weaker ones would add more noise than they explain.
_MAX_COMPONENTS, _MIN_VARIANCE = 3, 0.002
_BATCH_CELLS = 2**23  # in one call of the model, unless X has more
# The standard errors by which a class's mean probability must miss its frequency to be
# corrected. Chance seldom gives so many, and a model with class weights gives far more.
_MISCALIBRATED = 4.0
_N_SCALINGS = 200  # of iterative proportional fitting; confident models need this many


def visible_table(study: Study) -> tuple[Table, np.ndarray]:
    """Return the columns that reach the last step, and their places in `visible`."""
    model = study.folds[0].model
    table, feature_of = _traced_table(study)
    columns = np.flatnonzero(np.isin(feature_of, model.visible))
    if len(columns) < len(feature_of):
        values = kernel_layout(table.values[:, columns])
        table = Table(values, table.unordered[columns], table.is_float[columns])
    return table, np.searchsorted(model.visible, feature_of[columns])


def _traced_table(study: Study) -> tuple[Table, np.ndarray]:
    """Return the last step's input, unless a step mixes columns, and their features.

    A booster's bins would not do: they hide a feature that it passed over for a copy.
    """
    model, feature_of = study.folds[0].model, study.features.of_column
    if model.space.is_traced:
        return model.space.table, model.space.feature_of
    steps = model.inputs.steps
    if steps and (source := chain_sources(steps, len(feature_of))) is not None:
        table = Table.encode(model.inputs.transformed())
        if table.values.shape[1] == len(source):
            return table, feature_of[source]
    return study.table, feature_of


def out_of_bag_members(
    study: Study, table: Table, n_members: int
) -> tuple[list[Member], np.ndarray]:
    """Return the first trees as members, and the forest's out-of-bag predictions.

    Those have shape (n_rows, n_outputs), and are 0 for a row that is in every bag.
    """
    (fold,) = study.folds
    target, link = study.loss.target, fold.link or (lambda values: values)
    everyone, members = fold.rows.everyone(), list[Member]()
    predictions = np.zeros(target.values.shape)
    for tree in fold.model.trees:
        judged, values = fold.rows.judged(tree), tree.values(target)
        if not len(judged):
            continue
        rows, leaves = fold.model.route(tree, judged)
        predictions[rows] += values[leaves]
        if len(members) < n_members and len(judged) < len(everyone):
            donors, leaves = fold.model.route(tree, np.delete(everyone, judged))
            fitted = link(values[leaves])
            is_plain = fold.model.is_walkable and tree.categories is None
            nodes = tree.nodes if is_plain else _guide(table, donors, fitted)
            members.append(Member(nodes, donors, fitted, judged))
    is_judged = study.coverage > 0
    means = predictions[is_judged] / study.coverage[is_judged, None]
    predictions[is_judged] = link(means)
    return members, predictions


def held_out_members(
    table: Table,
    predictions: np.ndarray,
    units: np.ndarray,
    n_members: int,
    rng: np.random.Generator,
) -> list[Member]:
    """Return members whose donors are random folds, with the model's predictions.

    No row has a donor of its own unit, or any column that tells the units apart would
    seem to explain the prediction.
    """
    members = []
    for _ in range(-(-n_members // _N_FOLDS)):
        folds = rng.permutation(units.max() + 1)[units] % _N_FOLDS
        for k in np.unique(folds):
            donors = np.flatnonzero(folds != k).astype(np.int32)
            judged = np.flatnonzero(folds == k).astype(np.int32)
            nodes = _guide(table, donors, predictions[donors])
            members.append(Member(nodes, donors, predictions[donors], judged))
    return members


def _guide(table: Table, donors: np.ndarray, values: np.ndarray) -> Nodes:
    """Grow a tree on the predictions of a model that has none for these columns."""
    some = slice(None, None, 1 + len(donors) // _GUIDE_ROWS)
    X, values = table.values[donors[some]], values[some] - values.mean(axis=0)
    if sparse.issparse(X):
        X.data = np.nan_to_num(X.data, posinf=0, neginf=0)
    else:
        X[np.isinf(X)] = np.nan
    guide = DecisionTreeRegressor(min_samples_leaf=_GUIDE_LEAF, random_state=0)
    return Tree(guide.fit(X, values / (np.abs(values).max() or 1)), []).nodes


def predict(study: Study, X: Container) -> np.ndarray:
    """Return the model's means or probabilities, of shape (n_rows, n_outputs)."""
    target = study.loss.target
    response: Response = "probabilities" if target.classes else "predict"
    estimator = study.folds[0].model.estimator
    return respond(estimator, X, target, response).astype(np.float64)


def with_profiles(
    study: Study,
    table: Table,
    feature_of: np.ndarray,
    predictions: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Table, np.ndarray]:
    """Return the table with further columns in front, and each column's feature.

    Held-out rows are too few to learn the model's rare levels and fine shapes again. So
    it is asked: a row's value is put into some other rows, and their predictions are
    that value's profile, as in an ICE plot. A profile depends on no other feature and
    not on y, so it adds nothing to what a subset knows.
    """
    hosts = rng.permutation(len(predictions))[:_N_HOSTS]
    spreads = predictions.std(axis=0)
    # As in the R², every output counts equally, and every class by its variance.
    scale = np.linalg.norm(spreads) if study.loss.target.classes else spreads
    scale = np.where(scale > 0, scale, 1)
    floor = _MIN_VARIANCE * _N_HOSTS * np.sum((predictions / scale).var(axis=0))
    blocks = [
        _components(_profile(study, feature, hosts) / scale, floor)
        for feature in study.folds[0].model.visible
    ]
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    blocks.append(table.values)
    values = (
        sparse.hstack([sparse.csr_array(block) for block in blocks])
        if sparse.issparse(table.values)
        else np.hstack(blocks)
    )
    flags = np.pad([table.unordered, table.is_float], [(0, 0), (len(owners), 0)])
    return Table(kernel_layout(values), *flags), np.append(owners, feature_of)


def _profile(study: Study, feature: int, hosts: np.ndarray) -> np.ndarray:
    """Predict the hosts with each row's value: (n_rows, n_hosts, n_outputs)."""
    X, rows = study.folds[0].model.inputs.X, np.arange(len(study.weights))
    others = np.flatnonzero(study.features.of_column != feature).tolist()
    exchanges = [(others, np.full(len(rows), host)) for host in hosts]
    step = max(1, _BATCH_CELLS // (len(rows) * X.shape[1]))
    found = []
    for start in range(0, len(hosts), step):
        mixed = stack_exchanges(X, rows, exchanges[start : start + step])
        try:
            with np.errstate(all="ignore"):
                found.append(predict(study, mixed))
        except ValueError:
            # Such rows may be impossible. The projection can do without a profile.
            return np.zeros((len(rows), 1, 1))
    return np.vstack(found).reshape(len(hosts), len(rows), -1).swapaxes(0, 1)


def _components(profile: np.ndarray, floor: float) -> np.ndarray:
    """Return the leading principal components whose variance is above `floor`."""
    columns = profile.reshape(len(profile), -1)
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    columns -= columns.mean(axis=0)
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    return columns @ axes[:, variances > floor][:, ::-1][:, :_MAX_COMPONENTS]


def prior_correction(
    probabilities: np.ndarray, target: Target, weights: np.ndarray, units: np.ndarray
) -> np.ndarray | None:
    """Return factors for the classes' odds that restore their frequencies, if needed.

    Class weights and resampling multiply each class's odds by a constant (Elkan 2001).
    `probabilities` are (n_rows, n_outputs * n_classes), and there is a factor for each
    column. The result is None unless the frequencies are clearly off, and the factors
    lower the Brier score.
    """
    rows = Units(weights / weights.sum(), Partition(units))
    bias, error = rows.mean((probabilities - target.values).T)
    if not np.any(np.abs(bias) > _MISCALIBRATED * error):
        return None
    frequencies, odds = rows.weights @ target.values, np.ones(len(bias))
    for _ in range(_N_SCALINGS):
        means = rows.weights @ with_odds(probabilities, odds, target.n_classes)
        odds *= np.divide(frequencies, means, np.ones(len(odds)), where=means > 0)
        odds = (odds / odds.max()).clip(1e-100)
    before, after = (
        rows.weights @ np.square(each - target.values).sum(axis=1)
        for each in (probabilities, with_odds(probabilities, odds, target.n_classes))
    )
    return odds if after < before else None


def with_odds(
    probabilities: np.ndarray, odds: np.ndarray, n_classes: int
) -> np.ndarray:
    """Multiply each column by its factor, and make each output's classes sum to 1."""
    scaled = (probabilities * odds).reshape(len(probabilities), -1, n_classes)
    scaled /= scaled.sum(axis=2, keepdims=True).clip(1e-300)
    return scaled.reshape(probabilities.shape)
