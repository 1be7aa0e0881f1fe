"""The hierarchical test, against its definition and on tables with known answers."""

import inspect

import calibration
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_condimp import (
    ConditionalPermutationImportance,
    ImportanceWarning,
    cluster_importance,
    conditional_permutation_importance,
)

from ..cases import assert_same_result, importance
from .cases import clusters, fitted, twins

lenient = pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
X, y = twins()


@pytest.fixture(scope="module")
def case():
    return fitted(X, y)


@pytest.fixture(scope="module")
def result(case):
    return clusters(*case)


def test_copies_are_reported_together(result):
    assert result.clusters == [["a", "a2"], ["b"]]
    assert "a & a2" in repr(result)
    frame = result.to_frame()
    assert frame.loc["a & a2", "features"] == ["a", "a2"]
    assert set(frame.index[frame["is_smallest"]]) == {"a & a2", "b"}


@lenient
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (RandomForestRegressor(5, random_state=0), {}),
        (
            RandomForestRegressor(5, random_state=0),
            {"sample_weight": np.arange(300) % 3},
        ),
        (RandomForestRegressor(5, random_state=0), {"conditioning": "permimp"}),
        (GradientBoostingRegressor(n_estimators=10), {"oob": False}),
        (make_pipeline(StandardScaler(), Ridge()), {"oob": False}),
    ],
    ids=["forest", "weights", "permimp", "booster", "pipeline"],
)
def test_a_cluster_is_measured_as_the_group_of_its_features(model, options):
    result = clusters(model.fit(X, y), X, y, **options)
    # The root, and its two children, which leave no other feature.
    for level in ([0], [1, 2]):
        groups = {f"g{k}": result.members[k] for k in level}
        flat = importance(model, X, y, feature_groups=groups, **options)
        at = [list(flat.feature_names).index(name) for name in groups]
        for field in ("importances_mean", "standard_errors", "pvalues", "is_reliable"):
            assert_allclose(getattr(result, field)[level], getattr(flat, field)[at])


@lenient
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (RandomForestRegressor(5), {}),
        (Ridge(), {"groups": np.arange(300) // 3, "sample_weight": np.arange(300) % 3}),
    ],
)
def test_with_cv_a_cluster_is_measured_as_by_the_estimator(model, rows):
    result = clusters(model, X, y, cv=3, **rows)
    assert result.clusters == [["a", "a2"], ["b"]]
    assert not hasattr(model, "n_features_in_")
    groups = {f"g{k}": result.members[k] for k in (1, 2)}
    flat = ConditionalPermutationImportance(
        model, cv=3, feature_groups=groups, random_state=0
    )
    flat = flat.fit(X, y, **rows).result_
    at = [list(flat.feature_names).index(name) for name in groups]
    for field in ("importances_mean", "standard_errors", "pvalues"):
        assert_allclose(getattr(result, field)[1:3], getattr(flat, field)[at])


def test_the_adjustment_and_the_descent_follow_meinshausen(result):
    members = list(map(set, result.members))
    scaled = result.pvalues * X.shape[1] / np.array(list(map(len, members)))
    for k, cluster in enumerate(members):
        expected = min(1, scaled[[cluster <= other for other in members]].max())
        assert result.pvalues_adjusted[k] == pytest.approx(expected, abs=0)
        is_split = any(other < cluster for other in members)
        assert is_split == (expected <= 0.05 and len(cluster) > 1)


def test_alpha_decides(case):
    result = clusters(*case, alpha=1e-300)
    assert result.clusters == []
    assert result.members == [list(X)]
    assert len(result.plot(ax=Figure().subplots(1, 2)).ax_[1].get_yticklabels()) == 1


def test_n_jobs_changes_nothing(case, result):
    assert_same_result(clusters(*case, n_jobs=2), result)


def test_it_takes_the_options_of_the_function():
    ours, theirs = (
        inspect.signature(function).parameters
        for function in (cluster_importance, conditional_permutation_importance)
    )
    for name in set(ours) - {"alpha", "cv", "linkage"}:
        assert ours[name].default == theirs[name].default


def test_a_linkage_of_ones_own(case):
    # Here a is nearest to b, and a2 joins them next.
    tree = hierarchy.linkage(np.array([[0, 1, 50, 60, 5, 80]]).T)
    before, result = tree.copy(), clusters(*case, linkage=tree)
    assert ["a", "b", "a2"] in result.members
    assert ["a", "a2"] not in result.members
    assert_array_equal(result.linkage, before)
    assert not np.shares_memory(result.linkage, tree)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"linkage": "ward"}, "must be a matrix"),
        ({"linkage": np.zeros((4, 4))}, r"shape \(5, 4\)"),
        ({"linkage": np.zeros((5, 4))}, "does not describe a tree"),
        ({"linkage": np.arange(10.0)[::-1].reshape(5, 2)[:, [0, 1, 0, 1]]}, "a tree"),
        ({"alpha": 1}, "alpha"),
        (
            {"oob": False, "scoring": lambda model, X, y: np.mean(X["a"])},
            "needs p-values",
        ),
        ({"oob": False, "groups": np.zeros(300)}, "two held-out groups"),
        ({"cv": 2, "scoring": lambda model, X, y: np.mean(X["a"])}, "needs p-values"),
        ({"feature_groups": "all"}, "or 'auto'"),
    ],
)
def test_refusals(case, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        clusters(*case, **options)


def test_a_group_is_never_split(case):
    result = clusters(*case, feature_groups={"bd": ["b", "d"]})
    assert result.clusters == [["a", "a2"], ["bd"]]
    assert clusters(*case, feature_groups="auto").clusters == [["a & a2"], ["b"]]


def test_one_feature_and_a_sparse_table():
    result = clusters(*fitted(X[["a"]], y))
    assert result.clusters == [["a"]]
    result.plot(ax=Figure().subplots(1, 2))
    table = sparse.csr_array(X.assign(constant=0.0))
    assert clusters(*fitted(table, y)).clusters == [["x0", "x4"], ["x1"]]


@lenient
def test_the_dendrogram_sees_curves_levels_and_totals():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 8)), columns=list("abcdefgh"))
    level = rng.integers(6, size=400)
    table = table.assign(
        square=table["a"] ** 2,
        town=np.array(list("pqrstu"))[level],
        rate=np.array([0, 5, 2, 3, 4, 1])[level] + 0.1 * table.pop("h"),
        region=np.array(list("NSNSWW"))[level],
        total=table[list("bcd")].sum(axis=1),
        hidden=table["e"],
    )
    steps = make_column_transformer(
        (OneHotEncoder(), ["town", "region"]),
        ("drop", ["hidden"]),
        remainder="passthrough",
    )
    model = make_pipeline(steps, RandomForestRegressor(10, random_state=0))
    result = clusters(model.fit(table, table["rate"]), table, table["rate"])
    nodes = hierarchy.to_tree(result.linkage, rd=True)[1]
    found = [set(result.feature_names[node.pre_order()]) for node in nodes]
    assert {"a", "square"} in found
    assert {"town", "rate", "region"} in found
    assert {"b", "c", "d", "total"} in found
    height = hierarchy.cophenet(result.linkage)
    pairs = np.array(np.triu_indices(table.shape[1], 1))
    assert height[(pairs == list(table).index("hidden")).any(axis=0)].min() > 0.8


@lenient
def test_iris_and_diabetes():
    X, y = load_iris(return_X_y=True, as_frame=True)
    found = clusters(RandomForestClassifier(random_state=0).fit(X, y), X, y).clusters
    assert any(all("petal" in name for name in cluster) for cluster in found)
    found = clusters(
        *fitted(*load_diabetes(return_X_y=True, as_frame=True), 50)
    ).clusters
    assert any("s5" in cluster and len(cluster) <= 6 for cluster in found)


def test_a_mark_is_shown_and_warned_of_once():
    with pytest.warns(ImportanceWarning, match="X holds the rows") as caught:
        result = clusters(*fitted(X, y), oob=False)
    assert sum("X holds the rows" in str(w.message) for w in caught) == 1
    assert not result.to_frame()["is_reliable"].any()
    assert "unreliable" in repr(result)
    ax = result.plot(ax=Figure().subplots(1, 2)).ax_[1]
    assert "cross: unreliable" in ax.get_xlabel()
    assert {bar.lines[0].get_marker() for bar in ax.containers} == {"x"}


def test_the_plot_breaks_a_long_name_between_its_members():
    table = X.add_prefix("a column with the long name ")
    ax = clusters(*fitted(table, y)).plot(ax=Figure().subplots(1, 2)).ax_[1]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert len(names) < table.shape[1]
    assert sorted("\n& ".join(names).split("\n& ")) == sorted(table)


def test_the_plot_has_each_feature_once_and_names_as_text():
    table = X.rename(columns={"b": r"$\bad{$"})
    result = clusters(*fitted(table, y))
    figure = Figure()
    ax = result.plot(ax=figure.subplots(1, 2)).ax_[1]
    figure.draw_without_rendering()
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert sorted(" & ".join(names).split(" & ")) == sorted(table)
    drawn = [bar.lines[0].get_xdata()[0] for bar in ax.containers]
    assert_allclose(drawn, result.to_frame().loc[names, "importance"])
    with pytest.raises(ValueError, match="one Axes per panel: 2"):
        result.plot(ax=ax)


@lenient
@pytest.mark.slow
def test_planted_features_are_covered_and_errors_are_rare():
    calibration.test_planted_features_are_covered_and_errors_are_rare(n_sets=6)
