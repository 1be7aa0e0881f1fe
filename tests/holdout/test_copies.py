"""The copies of a row are one unit in bags, folds and errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as folds
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sklearn_condimp import ImportanceWarning, oob_impurity_importance
from sklearn_condimp._holdout.splits import is_forward, keep_together

from ..cases import drops_in_score, importance, in_pairs, make_data
from ..estimator.cases import classifier, regressor, wrap

X, y = make_data(300)


def copied(n_copies, seed=0):
    rng = np.random.default_rng(seed)
    return rng.permutation(np.r_[np.arange(300), rng.integers(300, size=n_copies)])


@pytest.mark.parametrize("n_copies", [2, 30, 100])
def test_a_row_is_judged_by_the_trees_that_saw_no_copy(n_copies):
    rows = copied(n_copies)
    forest = regressor(30, random_state=0).fit(X[rows], y[rows])
    masks = np.array([~np.isin(rows, rows[bag]) for bag in forest.estimators_samples_])
    is_judged = masks.any(axis=0)

    def score(table):
        each = np.array([tree.predict(table) for tree in forest.estimators_])
        means = np.average(each[:, is_judged], 0, masks[:, is_judged])
        return -np.mean((means - y[rows][is_judged]) ** 2)

    result = in_pairs(forest, X[rows], y[rows], aggregate="forest", n_repeats=1)
    assert_allclose(result.importances_mean, drops_in_score(score, X[rows]), atol=1e-9)
    assert result.degrees_of_freedom == len(set(rows[is_judged])) - 1


@pytest.mark.slow
@pytest.mark.parametrize("cv", [None, 3, folds.KFold(3)], ids=str)
@pytest.mark.parametrize("n_copies", [30, 150])
def test_noise_is_seldom_significant(n_copies, cv):
    pvalues = []
    for seed in range(6):
        rng, rows = np.random.default_rng(seed), copied(n_copies, seed)
        table = rng.normal(size=(300, 8))
        target = table[:, 0] + rng.normal(size=300)
        result = wrap(regressor(25), cv=cv).fit(table[rows], target[rows]).result_
        assert result.pvalues[0] < 0.001
        pvalues += list(result.pvalues[1:])
    assert np.sum(np.array(pvalues) < 0.05) <= 7  # Binomial(42, 0.05): 99.9%


def test_copies_do_not_shrink_the_standard_error():
    model = LinearRegression().fit(*make_data(seed=1))
    once, thrice = (
        importance(model, X[rows], y[rows], oob=False, conditioning="none")
        for rows in (np.arange(300), np.arange(900) % 300)
    )
    # Independent rows would give 0.58.
    assert 0.8 < thrice.standard_errors[0] / once.standard_errors[0] < 1.2


@pytest.mark.slow
@pytest.mark.parametrize("cv", [None, 3])
def test_an_id_that_the_pipeline_drops_parts_no_copies(cv):
    rows = copied(60)
    table = np.c_[X[rows], np.arange(360)]
    drop = make_column_transformer(("passthrough", [0, 1, 2, 3]))
    model = wrap(make_pipeline(drop, regressor(100)), cv=cv).fit(table, y[rows])
    # One of a few rows that were entered four times may never be out-of-bag.
    assert 295 < model.result_.degrees_of_freedom < 300


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("is_class", [False, True])
def test_replicates_keep_their_rows(is_class, cv):
    rng = np.random.default_rng(0)
    table = rng.integers(3, size=(600, 3))
    target = 0.4 * table[:, 0] + rng.normal(size=600)
    model = wrap((classifier if is_class else regressor)(40), cv=cv)
    result = model.fit(table, target > 0.4 if is_class else target).result_
    assert result.degrees_of_freedom == 599
    assert result.pvalues[0] < 0.01


def test_a_class_that_was_oversampled():
    is_rare = y > np.quantile(y, 0.9)
    rows = np.r_[np.arange(300), np.tile(np.flatnonzero(is_rare), 8)]
    forest = classifier(30, random_state=0).fit(X[rows], is_rare[rows])
    with pytest.raises(ValueError, match=r"never out-of-bag.*Drop the copies"):
        importance(forest, X[rows], is_rare[rows])
    result = wrap(forest).fit(X[rows], is_rare[rows]).result_
    assert result.degrees_of_freedom == 299
    assert set(np.argsort(result.importances_mean)[2:]) == {0, 2}  # the causes


def test_a_common_state_is_no_unit():
    is_idle = np.arange(300) < 20
    table, target = X * ~is_idle[:, np.newaxis], y * ~is_idle
    forest = regressor(40, random_state=0).fit(table, target)
    assert importance(forest, table, target).degrees_of_freedom == 299


def test_impurity_importance_of_noise_averages_zero():
    rows, found = np.arange(600) % 300, []
    for seed in range(12):
        table, target = (a[rows] for a in make_data(300, seed=seed))
        forest = regressor(random_state=seed).fit(table, target)
        found.append(oob_impurity_importance(forest, table, target).importances_mean[3])
    assert np.mean(found) < 3 * np.std(found) / np.sqrt(len(found))


@pytest.mark.parametrize(
    "cv",
    [
        folds.KFold(4),
        folds.ShuffleSplit(3, random_state=0),
        folds.TimeSeriesSplit(3),
        folds.GroupKFold(3),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_no_fold_parts_copies(cv):
    copies = np.arange(120) % 80
    groups = np.arange(120) // 7 if isinstance(cv, folds.GroupKFold) else None
    splits = list(cv.split(copies, groups=groups))
    together = keep_together(splits, copies, groups is not None)
    assert is_forward(together) == is_forward(splits)
    for train, test in together:
        assert not np.isin(copies[test], copies[train]).any()
        assert groups is None or not np.isin(groups[test], groups[train]).any()
    if isinstance(cv, folds.KFold | folds.GroupKFold):
        held_out = np.concatenate([test for _, test in together])
        assert_array_equal(np.sort(held_out), np.arange(120))


@pytest.mark.filterwarnings("ignore:Too few rows are alike")
@pytest.mark.parametrize("most", [12, 80])
def test_rows_with_so_many_copies_that_they_are_seldom_out_of_bag(most):
    rows = np.r_[:150, np.arange(150, 175).repeat(most)]
    case = regressor(50, random_state=0).fit(X[rows], y[rows]), X[rows], y[rows]
    if most == 80:
        with pytest.raises(ValueError, match="every bag has a copy"):
            importance(*case)
    else:
        with pytest.warns(ImportanceWarning, match="every bag has a copy"):
            assert not importance(*case).is_reliable.any()


def test_copies_in_different_groups_make_those_one_unit():
    X, y = make_data(160)
    model = LinearRegression().fit(*make_data(seed=1))
    rows = np.tile(np.arange(160), 2)
    # Each of 20 groups comes again under another label.
    groups = np.arange(320) // 8
    result = importance(model, X[rows], y[rows], oob=False, groups=groups)
    assert result.degrees_of_freedom == 20 - 1
