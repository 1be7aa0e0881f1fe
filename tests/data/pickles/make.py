"""Store what users of this release may have pickled, and its public signatures.

Run it once per release. Never replace an older folder: it stands for the files and the
programs that users already have.
"""

import inspect
import io
import json
import pickle
from pathlib import Path

from sklearn.ensemble import RandomForestRegressor

import sklearn_condimp
from sklearn_condimp import datasets, linear

X, y = datasets.make_reading_skills(100, as_frame=True, random_state=0)


def make_results():
    forest = RandomForestRegressor(8, random_state=0).fit(X, y)
    return [
        sklearn_condimp.conditional_permutation_importance(
            forest, X, y, random_state=0
        ),
        sklearn_condimp.cluster_importance(forest, X, y, random_state=0),
        sklearn_condimp.oob_impurity_importance(forest, X, y),
        linear.relative_importance(X, y, n_bootstrap=50, random_state=0),
        linear.dominance_analysis(X, y),
        linear.hierarchical_partitioning(X, y, family="gaussian"),
    ]


def make_tools():
    selector = sklearn_condimp.ConditionalPermutationImportance(
        RandomForestRegressor(30, random_state=0),
        n_features_to_select=2,
        random_state=0,
    )
    return {
        "estimator": selector.fit(X, y),
        "scorer": sklearn_condimp.make_importance_scorer(
            scoring="r2", feature_groups={"growth": ["age", "shoe_size"]}
        ),
    }


class Pickler(pickle.Pickler):
    """Stores a forest as its recipe, since its own pickle suits one scikit-learn."""

    def persistent_id(self, value):
        if not isinstance(value, RandomForestRegressor):
            return None
        columns = list(getattr(value, "feature_names_in_", []))
        return value.n_estimators, value.random_state, columns


class Unpickler(pickle.Unpickler):
    def persistent_load(self, recipe):
        n_estimators, random_state, columns = recipe
        forest = RandomForestRegressor(n_estimators, random_state=random_state)
        return forest.fit(X[columns], y) if columns else forest


def signatures():
    """Each public name's parameters as [name, kind, default], or None if not called."""
    found = {}
    for module in (sklearn_condimp, linear, datasets):
        own = [n for n in vars(module) if n.startswith("make_")]
        for name in getattr(module, "__all__", own):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _parameters(value)
            for owner in getattr(value, "__mro__", []):
                if owner.__module__.startswith("sklearn_condimp"):
                    members = [*vars(owner), *vars(owner).get("__annotations__", [])]
                    for member in members:
                        if not member.startswith(("_", "set_")):
                            attribute = getattr(value, member, None)
                            found[f"{path}.{member}"] = _parameters(attribute)
    return found


def _parameters(value):
    if not callable(value) or value is sklearn_condimp.ImportanceWarning:
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


if __name__ == "__main__":
    folder = Path(__file__).parent / sklearn_condimp.__version__
    folder.mkdir()
    values = {type(result).__name__: result for result in make_results()}
    for name, value in (values | make_tools()).items():
        stream = io.BytesIO()
        Pickler(stream, 3).dump(value)
        # NumPy 1 and 2 both read NumPy 1's module name, which protocol 3 holds as text.
        stored = stream.getvalue().replace(b"cnumpy._core.", b"cnumpy.core.")
        (folder / f"{name}.pkl").write_bytes(stored)
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in signatures().items()]
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
