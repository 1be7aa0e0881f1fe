"""The published rules against R's permimp, which ran on the very same trees."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn import ensemble

from .cases import importance, load

N_RUNS = 16


@cache
def reference(name):
    path = Path(__file__).parent / "fixtures" / f"permimp_{name}.json"
    stored = json.loads(path.read_text())
    X, y = load(*stored["rdatasets"], stored["target"])
    complete = X.notna().all(axis=1) & y.notna()
    X, y = X.loc[complete, stored["features"]].astype(np.float32), y[complete]
    forest = getattr(ensemble, stored["forest"])(**stored["params"]).fit(X, y)
    return stored, forest, X, y


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The grid is too fine")
@pytest.mark.parametrize("rule", ["none", "party@0.2", "party@0.95", "permimp@0.95"])
@pytest.mark.parametrize("name", ["airquality", "pima"])
def test_within_four_standard_errors(name, rule):
    stored, forest, X, y = reference(name)
    n_nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    assert n_nodes == stored["total_nodes"], "this is not the forest that R saw"
    conditioning, _, threshold = rule.partition("@")
    result = importance(
        forest,
        X,
        y,
        conditioning=conditioning,
        association_threshold=float(threshold) if threshold else None,
        n_repeats=N_RUNS * stored["permutations_per_tree"],
    )
    theirs = stored["importances"][rule]
    # The same law gives the same variance per permutation, over N_RUNS times as many.
    error = np.array(theirs["monte_carlo_se"]) * np.sqrt(1 + 1 / N_RUNS)
    z = (result.importances_mean - theirs["mean"]) / error
    assert np.abs(z).max() < 4, z


@pytest.mark.filterwarnings("ignore:The grid is too fine")
@pytest.mark.parametrize(("rule", "default"), [("party", 0.2), ("permimp", 0.95)])
def test_default_thresholds_are_those_of_r(regression, rule, default):
    results = [
        importance(*regression, conditioning=rule, association_threshold=threshold)
        for threshold in (None, default, 1)
    ]
    assert np.array_equal(results[0].importances, results[1].importances)
    assert not np.array_equal(results[0].importances, results[2].importances)
