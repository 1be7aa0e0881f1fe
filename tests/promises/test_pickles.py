"""Users' pickles must open in later releases, so they may hold nothing private."""

import dataclasses
import io
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sklearn_condimp
from sklearn_condimp import linear

from ..estimator.cases import linear as table
from ..estimator.cases import mixed, regressor, wrap

FOLDER = Path(__file__).parents[1] / "fixtures" / "pickles"
STORED = sorted(FOLDER.glob("*/*Result.pkl"))
RELEASES = sorted(path.parent for path in FOLDER.glob("*/estimator.pkl"))
MAKE = runpy.run_path(str(FOLDER / "make.py"))


class Recorder(pickle.Unpickler):
    def __init__(self, stored):
        super().__init__(io.BytesIO(stored))
        self.found = set()

    def find_class(self, module, name):
        self.found.add((module, name))
        return super().find_class(module, name)


def classes_in(value, besides):
    """The classes and functions that a pickle needs, from outside these packages."""
    recorder = Recorder(pickle.dumps(value))
    recorder.load()
    return {pair for pair in recorder.found if pair[0].split(".")[0] not in besides}


@pytest.fixture(scope="module")
def fresh():
    results = MAKE["make_results"]()
    return {type(result).__name__: result for result in results}


@pytest.mark.parametrize("cv", [None, KFold(2)])
def test_a_fitted_estimator_holds_only_public_things(cv):
    steps = make_column_transformer(
        (OneHotEncoder(), ["town", "colour"]), remainder="passthrough"
    )
    search = GridSearchCV(regressor(3), {"max_depth": [5]}, cv=2)
    selector = wrap(
        make_pipeline(steps, search),
        cv=cv,
        feature_groups={"pair": ["noise", "other"]},
        n_features_to_select=2,
    ).fit(*mixed())
    libraries = "builtins", "collections", "numpy", "pandas", "pyarrow", "sklearn"
    assert classes_in(selector, libraries) == {
        ("sklearn_condimp._models.restore", "RestoreColumns"),
        ("sklearn_condimp._estimator.estimator", "ConditionalPermutationImportance"),
        ("sklearn_condimp._results.importance", "ImportanceResult"),
        ("sklearn_condimp._results.effects", "Effects"),
        ("sklearn_condimp._selection.path", "SelectionPath"),
    }
    assert set(vars(selector)) - set(selector.get_params(deep=False)) == {
        "estimator_",
        "feature_importances_",
        "feature_names_in_",
        "n_features_in_",
        "ranking_",
        "reduced_estimator_",
        "result_",
        "selection_path_",
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_selector_that_restores_columns_between_steps_predicts_the_same():
    stored = pickle.loads((FOLDER / "0.2.0" / "restored.pkl").read_bytes())
    for selector, X, predicted in stored:
        names = [name for name, _ in selector.reduced_estimator_.steps]
        assert names[1].startswith("restore_columns")
        np.testing.assert_allclose(selector.predict(X), predicted)


def test_a_score_function_stays_where_pickles_look_for_it():
    score_func = sklearn_condimp.make_score_func(regressor(), cv=2)
    assert classes_in(score_func, ("builtins", "numpy", "sklearn")) == {
        ("sklearn_condimp._score_func", "_ScoreFunction")
    }


def test_the_scorer_of_a_weighted_search_stays_where_pickles_look_for_it():
    X, y = table()
    search = GridSearchCV(make_pipeline(regressor(3)), {}, cv=2)
    fitted = wrap(search).fit(X, y, np.ones(len(y))).estimator_
    assert classes_in(fitted, ("builtins", "collections", "numpy", "sklearn")) == {
        ("sklearn_condimp._models.routing", "WeightedScorer")
    }


def test_results_hold_only_plain_data(fresh):
    for name, result in fresh.items():
        found = {kind for _, kind in classes_in(result, ("numpy",))}
        assert found - {"Effects"} == {name}


def test_the_next_release_will_store_every_public_result_class(fresh):
    names = sklearn_condimp.__all__ + linear.__all__
    assert set(fresh) == {name for name in names if name.endswith("Result")}
    version = sklearn_condimp.__version__
    assert "dev" in version or version in [folder.name for folder in RELEASES]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_release_stored_every_result_class_that_it_had(release):
    names = json.loads((release / "signatures.json").read_text())
    public = {name.rpartition(".")[2] for name in names if name.endswith("Result")}
    assert {path.stem for path in release.glob("*Result.pkl")} == public


@pytest.mark.parametrize("path", STORED, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_stored_result_opens_whole(path, fresh):
    old, new = pickle.loads(path.read_bytes()), fresh[path.stem]
    assert type(old) is type(new)
    fields = {field.name for field in dataclasses.fields(new)}
    assert set(vars(old)) <= fields
    if path.parent.name in {"0.1.0", "0.2.0"}:
        assert getattr(old, "effects", None) is None
        fields -= {"effects"}
    elif "effects" in fields:
        assert set(vars(old.effects)) >= {
            f.name for f in dataclasses.fields(new.effects)
        }
        slopes = old.effects.to_frame().set_index("feature")
        assert slopes.loc["age", "ci_low"] > 0
        assert len(old.effects.curve("age")) == len(new.effects.curve("age"))
    for name in fields:
        value, expected = getattr(old, name), getattr(new, name)
        assert type(value) is type(expected)
        assert np.shape(value) == np.shape(expected)

    if isinstance(old, sklearn_condimp.ClusterResult):
        assert old.clusters == new.clusters
        assert old.to_frame().columns.tolist() == new.to_frame().columns.tolist()
        assert "age" in repr(old)
        old.plot(ax=Figure().subplots(1, 2))
        return
    if isinstance(old, sklearn_condimp.InteractionResult):
        assert old.to_frame().columns.tolist() == new.to_frame().columns.tolist()
        assert "age * shoe_size" in repr(old)
        old.plot(ax=Figure().subplots())
        old.plot_pair("age", "native_speaker", ax=Figure().subplots())
        return
    if isinstance(old, sklearn_condimp.ImportanceResult):
        # These releases kept no description, and a single tree's score at most.
        is_early = path.parent.name in {"0.1.0", "0.2.0", "0.3.0"}
        assert ("compute the result again" in old.describe_method()) == is_early
        assert ("The model's" not in repr(old)) == is_early
    table = old.to_frame()
    assert table.index.tolist() == ["native_speaker", "age", "shoe_size"]
    assert table.columns.tolist() == new.to_frame().columns.tolist()
    assert table["importance"].idxmax() == new.to_frame()["importance"].idxmax()
    if type(old).__module__.startswith("sklearn_condimp.linear"):
        np.testing.assert_allclose(old.importances_mean, new.importances_mean)
    assert "shoe_size" in repr(old)
    assert old.plot(ax=Figure().subplots()).labels == [new.label]


def load(path):
    return MAKE["Unpickler"](io.BytesIO(path.read_bytes())).load()


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_estimator_has_all_that_a_new_one_has_and_works(release):
    old, new = load(release / "estimator.pkl"), MAKE["make_tools"]()["estimator"]
    X, y = MAKE["X"], MAKE["y"]
    assert [name for name in vars(new) if not hasattr(old, name)] == []
    assert repr(old) == repr(new)
    assert old.get_params().keys() == new.get_params().keys()
    kept = X[["native_speaker", "age"]]
    assert old.transform(X).equals(kept)
    np.testing.assert_allclose(old.predict(X), old.reduced_estimator_.predict(kept))
    assert old.result_.to_frame()["importance"].idxmax() == "age"
    for again in (clone(old), pickle.loads(pickle.dumps(old))):
        np.testing.assert_array_equal(
            again.fit(X, y).result_.importances, new.result_.importances
        )


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_scorer_works(release):
    scorer, forest = load(release / "scorer.pkl"), regressor(random_state=0)
    assert repr(scorer) == repr(MAKE["make_tools"]()["scorer"])
    scores = cross_validate(forest, MAKE["X"], MAKE["y"], scoring=scorer, cv=2)
    plain = cross_validate(forest, MAKE["X"], MAKE["y"], scoring="r2", cv=2)
    np.testing.assert_allclose(scores["test_score"], plain["test_score"])
    assert (scores["test_importance_growth"] > 0.5).all()
