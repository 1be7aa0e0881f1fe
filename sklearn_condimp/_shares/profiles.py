"""What the model itself says of each value of a feature, as further columns.

Held-out rows are far fewer than those that the model learned from, too few to learn its
rare levels and fine shapes again. So it is asked: a row's value is put into some other
rows, and their predictions are that value's profile. A profile depends on no other
feature and not on y, so it adds nothing to what a subset knows.
"""

import numpy as np
from scipy import sparse

from .._data.containers import Container, stack_exchanges
from .._data.table import Table, kernel_layout
from .._holdout.study import Study
from .._models.response import Response, respond

# The rows that take each value. They differ, and so show the feature's interactions.
_N_HOSTS = 8
# A profile is kept as its principal components: so many at most, each with this much
# of the predictions' variance. Weaker ones would add more noise than they explain.
_MAX_COMPONENTS, _MIN_VARIANCE = 3, 0.002
_BATCH_CELLS = 2**23  # in one call of the model, unless X has more


def predict(study: Study, X: Container) -> np.ndarray:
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
    """The table with the profiles as its first columns, and each column's feature."""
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
    """(n_rows, n_hosts, n_outputs): the hosts' predictions, with each row's value."""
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
    columns = profile.reshape(len(profile), -1)
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    columns -= columns.mean(axis=0)
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    return columns @ axes[:, variances > floor][:, ::-1][:, :_MAX_COMPONENTS]
